import { type Command, Option } from "commander";
import { pino } from "pino";
import { DRAIN, pauseKey, writePause } from "../../core/decision/pause.ts";
import { parseJson, record, text, timestamp } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import { sleep } from "../../kube/clock.ts";
import { HOUR, MINUTE, SECOND } from "../../core/policy/duration.ts";
import { drain, settleMoves } from "../../watchdog/drain.ts";
import { addClusterFlags, type Cluster, type ClusterFlags, withCluster } from "../cluster.ts";
import { durationFlag } from "../flag-values.ts";
import { print, warn } from "../output.ts";
import { findStates, writeState } from "../state.ts";
import { addScopeFlags, type ScopeFlags } from "../step-flags.ts";

interface DrainFlags extends ClusterFlags, ScopeFlags {
  timeout: number;
}

/** Time to uninstall in. If that is called off, enforcement comes back by itself. */
const PAUSE = HOUR;
/** A step that was decided on just before the pause has its mark by then. */
const LAST_COMMITS = 2 * SECOND;

export function addDrain(program: Command): void {
  addScopeFlags(addClusterFlags(program.command("drain")))
    .description(
      "Pause for an hour, finish the enforcements and moves in flight, and clear our Workflow messages, everywhere or with -n. Run it before an uninstall.",
    )
    .addOption(new Option("--timeout <duration>", "how long to try").argParser(durationFlag).default(3 * MINUTE, "3m"))
    .action((flags: DrainFlags) => withCluster(flags, (cluster) => run(cluster, flags)));
}

async function run(cluster: Cluster, flags: DrainFlags): Promise<void> {
  const { client } = cluster;
  const namespace = flags.allNamespaces ? undefined : flags.namespace;
  const key = pauseKey(namespace);
  const states = await findStates(cluster);
  const until = client.clock.now() + PAUSE;
  const running = states.filter(({ pauses }) => (pauses[key] ?? 0) < until);
  if (running.length > 0) {
    await Promise.all(running.map((state) => writeState(cluster, state, { [key]: writePause(until, DRAIN) })));
    print(
      `Paused until ${timestamp(until)}, so that nothing new begins. \`stallwatch resume${namespace ? ` -n ${namespace}` : ""}\` undoes that.`,
    );
    await sleep(client.clock, LAST_COMMITS);
  }

  const write = (line: string): void => {
    const { msg, error } = record(parseJson(line));
    warn(`${text(msg)}: ${text(error)}`);
  };
  const { found, left, cleared } = await drain({
    client,
    log: pino({ level: "warn" }, { write }),
    namespace,
    timeout: flags.timeout,
  });
  if (cleared > 0) print(`Took the countdown off ${cleared} Workflow${cleared === 1 ? "" : "s"}.`);
  for (const state of states) {
    const settled = await settleMoves({ client, namespace }, state);
    if (settled > 0) print(`Settled ${settled} move${settled === 1 ? "" : "s"}.`);
  }
  if (left.length === 0)
    return print(
      found === 0
        ? "No enforcement is in flight."
        : `Finished ${found} enforcement${found === 1 ? "" : "s"}; none is in flight.`,
    );
  print("Not finished; run it again, or see why with `stallwatch explain`:");
  for (const pod of left) print(plainText(`  -n ${pod.namespace} pod/${pod.name}`));
  process.exitCode = 1;
}
