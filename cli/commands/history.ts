import type { Command } from "commander";
import { Sources } from "../inspect/history/sources.ts";
import { hasStatus } from "../../kube/api-error.ts";
import { addClusterFlags, type ClusterFlags, withCluster } from "../cluster.ts";
import { durationFlag } from "../flag-values.ts";
import { readHistoryFiles } from "../history-files.ts";
import { InputError } from "../input-error.ts";
import { addOutputFlag, type OutputFlags, print, printJson, warn } from "../output.ts";
import { addScopeFlags, liveNamespace, type ScopeFlags, selectionOf } from "../step-flags.ts";
import { readsInputOnce } from "../step-source.ts";

interface HistoryFlags extends ClusterFlags, ScopeFlags, OutputFlags {
  filename?: string[];
  since?: number;
}

interface Read {
  sources: Sources;
  now: number;
}

export function addHistory(program: Command): void {
  const command = program
    .command("history")
    .description("List the steps that were failed or healed, why, and what became of them.")
    .option("--since <duration>", "only this far back from now, such as 12h (default: all that is found)", durationFlag)
    .option(
      "-f, --filename <file...>",
      "read the watchdog's logs or saved Workflows, or a folder of them, and no cluster; - is standard input",
    );
  for (const add of [addOutputFlag, addScopeFlags, addClusterFlags]) add(command);
  command.action(run);
}

async function run(flags: HistoryFlags): Promise<void> {
  const { sources, now } = await (flags.filename ? fromFiles(flags.filename, flags) : fromCluster(flags));
  const since = flags.since === undefined || flags.since === Infinity ? undefined : now - flags.since;
  const all = sources.entries();
  const entries = all.filter(({ at }) => at >= (since ?? at));
  const notes = [...sources.notes];
  const view = { entries, namespace: sources.namespace, since, earlier: all.length - entries.length, notes };
  notes.forEach(warn);
  const { historyJson, historyText } = await import("../inspect/history/view.ts");
  if (flags.output === "json") printJson(historyJson(view));
  else print(historyText(view));
}

async function fromFiles(paths: string[], flags: ScopeFlags): Promise<Read> {
  readsInputOnce(paths);
  const sources = new Sources(selectionOf(undefined, flags).namespace);
  await readHistoryFiles(paths, sources);
  return { sources, now: Date.now() };
}

function fromCluster(flags: HistoryFlags): Promise<Read> {
  return withCluster(flags, async (cluster) => {
    const sources = new Sources(liveNamespace(flags, cluster));
    await sources.addLabelled(cluster.client).catch((error: unknown) => {
      throw hasStatus(error, 404) ? new InputError(`the cluster at ${cluster.server} has no Argo Workflows`) : error;
    });
    if (sources.entries().length === 0)
      sources.notes.add("a Workflow that has been deleted shows only in the watchdog's logs; pass them with -f");
    return { sources, now: cluster.client.clock.now() };
  });
}
