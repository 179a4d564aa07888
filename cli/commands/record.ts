import { open } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { PassThrough, type Writable } from "node:stream";
import { constants, createGzip } from "node:zlib";
import { type Command, InvalidArgumentError } from "commander";
import { Recorder } from "../inspect/recorder.ts";
import { messageOf } from "../../kube/api-error.ts";
import { DAY } from "../../core/policy/duration.ts";
import { addClusterFlags, type Cluster, type ClusterFlags, withCluster } from "../cluster.ts";
import { durationFlag } from "../flag-values.ts";
import { InputError } from "../input-error.ts";
import { warn } from "../output.ts";
import { addScopeFlags, liveNamespace, type ScopeFlags, selectionOf } from "../step-flags.ts";

interface RecordFlags extends ClusterFlags, ScopeFlags {
  for?: number;
  file?: string;
}

/** A longer timer overflows, and fires at once. */
const LONGEST = 24 * DAY;
const SIGNALS = ["SIGINT", "SIGTERM"] as const;

export function addRecord(program: Command): void {
  const command = program
    .command("record")
    .description("Save what happens to workflow pods, for `replay` or a bug report, until interrupted.")
    .argument("[workflow]", "record only this workflow, and stop when it ends")
    .option("--for <duration>", "stop after this long; 0s saves only the present state", parseLength)
    .option("--file <file>", "write here and not to standard output; gzipped if it ends in .gz");
  for (const add of [addScopeFlags, addClusterFlags]) add(command);
  command.action((target: string | undefined, flags: RecordFlags) =>
    withCluster(flags, (cluster) => record(cluster, target, flags)),
  );
}

async function record(cluster: Cluster, target: string | undefined, flags: RecordFlags): Promise<void> {
  const { workflow, pod } = selectionOf(target, flags);
  if (pod !== undefined) throw new InputError("record takes a workflow's name, since Argo can replace a pod");

  const namespace = liveNamespace(flags, cluster);
  const lines = flags.file?.endsWith(".gz") ? createGzip({ flush: constants.Z_SYNC_FLUSH }) : new PassThrough();
  const written = pipeline(lines, await destination(flags.file), { end: flags.file !== undefined });

  const { promise: finished, resolve: finish } = Promise.withResolvers<void>();
  const write = (line: string): void => void lines.write(line);
  const recorder = new Recorder(cluster.client, { selection: { namespace, workflow }, write, warn, onEnd: finish });
  let timer: NodeJS.Timeout | undefined;
  try {
    await Promise.race([recorder.start(), written]);
    for (const signal of SIGNALS) process.once(signal, finish);
    if (flags.for !== undefined) timer = setTimeout(finish, flags.for);
    warn(`recording ${namespace === undefined ? "every namespace" : `namespace ${namespace}`}; Ctrl-C stops`);
    await Promise.race([finished, written]);
  } finally {
    clearTimeout(timer);
    for (const signal of SIGNALS) process.off(signal, finish);
    recorder.stop();
    lines.end();
  }
  await written;
}

async function destination(path: string | undefined): Promise<Writable> {
  if (path === undefined) return process.stdout;
  const file = await open(path, "w").catch((error: unknown) => {
    throw new InputError(`cannot write ${path}: ${messageOf(error)}`);
  });
  return file.createWriteStream();
}

function parseLength(written: string): number {
  const value = durationFlag(written);
  if (value > LONGEST) throw new InvalidArgumentError("For more than 24 days, leave --for out.");
  return value;
}
