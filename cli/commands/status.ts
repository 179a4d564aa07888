import type { Command } from "commander";
import { installedPolicy } from "../inspect/installed-policy.ts";
import { takeSnapshot } from "../inspect/live-snapshot.ts";
import { type Status, statusOf } from "../inspect/status.ts";
import { ApiError, ignoring, messageOf } from "../../kube/api-error.ts";
import { sleep, systemClock } from "../../kube/clock.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { addClusterFlags, type Cluster, type ClusterFlags, withCluster } from "../cluster.ts";
import { addOutputFlag, type OutputFlags, print, printJson, warn } from "../output.ts";
import { findStates } from "../state.ts";
import { addScopeFlags, liveNamespace, type ScopeFlags } from "../step-flags.ts";

interface StatusFlags extends ClusterFlags, ScopeFlags, OutputFlags {
  watch?: boolean;
}

interface Look {
  status: Status;
  /** What could not be read. */
  gaps: string[];
}

const SHORTEST_REST = 3 * SECOND;
/** On a large cluster a look is costly, so --watch rests this many times as long as the last one took. */
const REST_PER_LOOK = 5;
const CLEAR_SCREEN = "\x1b[H\x1b[2J";

export function addStatus(program: Command): void {
  const command = program
    .command("status")
    .description("List the stalled steps, with the time that each has left, and any pause.")
    .option("-w, --watch", "keep looking; redraw on a terminal, and elsewhere print when something changes");
  for (const add of [addOutputFlag, addScopeFlags, addClusterFlags]) add(command);
  command.action((flags: StatusFlags) => withCluster(flags, (cluster) => run(cluster, flags)));
}

async function run(cluster: Cluster, flags: StatusFlags): Promise<void> {
  const namespace = liveNamespace(flags, cluster);
  const redraws = flags.watch === true && process.stdout.isTTY && flags.output !== "json";
  let shown: string | undefined;
  for (;;) {
    // Not the client's clock, which jumps when it learns the cluster's time.
    const began = systemClock.now();
    try {
      const look = await lookAt(cluster, namespace);
      const gist = JSON.stringify([
        look.status.pauses,
        look.status.missingPods,
        look.status.steps.map(gistOf(look.status.at)),
      ]);
      if (redraws) process.stdout.write(CLEAR_SCREEN);
      if (redraws || gist !== shown) await show(look, namespace, flags);
      shown = gist;
    } catch (error) {
      if (shown === undefined || !(error instanceof ApiError)) throw error;
      warn(`cannot read from ${cluster.server}, so this is out of date; trying again: ${messageOf(error)}`);
    }
    if (!flags.watch) return;
    await sleep(systemClock, Math.max(SHORTEST_REST, REST_PER_LOOK * (systemClock.now() - began)));
  }
}

/** An estimate can move with every look, which is no news. */
function gistOf(now: number): (step: Status["steps"][number]) => unknown {
  return ({ cure, ...step }) => ({
    ...step,
    ...(step.estimated && { since: 0, failsAt: 0 }),
    isDue: step.failsAt <= now,
    cure: cure && [cure.name, cure.obstacle?.name, cure.at <= now],
  });
}

async function lookAt(cluster: Cluster, namespace: string | undefined): Promise<Look> {
  const { client } = cluster;
  const selection = { namespace };
  const [snapshot, { rules }, states] = await Promise.all([
    takeSnapshot(client, selection),
    installedPolicy(client, namespace),
    findStates(cluster).catch(ignoring(403)),
  ]);
  const pauses = (states ?? []).map((state) => state.pauses);
  const unread = states ? [] : ["you may not read ConfigMaps, so a pause shows only on the steps that it holds"];
  return {
    status: statusOf(snapshot, { rules, selection, now: client.clock.now() }, pauses),
    gaps: [...snapshot.notes, ...unread],
  };
}

async function show({ status, gaps }: Look, namespace: string | undefined, { output }: OutputFlags): Promise<void> {
  const { statusJson, statusNotes, statusTable } = await import("../inspect/status-view.ts");
  gaps.forEach(warn);
  if (output === "json") return printJson(statusJson(status));
  const colour = process.stdout.isTTY && process.stdout.hasColors();
  const notes = statusNotes(status);
  print([statusTable(status, { namespace, colour }), ...(notes.length > 0 ? ["", ...notes] : [])].join("\n"));
}
