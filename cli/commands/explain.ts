import type { Command } from "commander";
import { explainSnapshot } from "../inspect/explanation.ts";
import { childrenOf } from "../inspect/children.ts";
import { takeWithLocks } from "../inspect/live-locks.ts";
import { withLockChains } from "../inspect/lock-chain.ts";
import type { Report } from "../inspect/report.ts";
import type { Snapshot } from "../inspect/snapshot.ts";
import { addClusterFlags } from "../cluster.ts";
import { InputError } from "../input-error.ts";
import { addOutputFlag, type OutputFlags, printReports, warn } from "../output.ts";
import { addPolicyFlag } from "../policy-flag.ts";
import { addScopeFlags, addTimeFlag, describeSelection } from "../step-flags.ts";
import { loadFiles, loadLive, type SourceFlags } from "../step-source.ts";

export function addExplain(program: Command): void {
  const command = program
    .command("explain")
    .description("Say why a step has not started, what will happen to it and when, and what to do.")
    .argument("[target]", "a workflow's name, or pod/NAME; by default, every unfinished step")
    .option(
      "-f, --filename <file...>",
      "read what kubectl or argo printed, or a folder of that, and no cluster; - is standard input",
    );
  addTimeFlag(command, "judge as of this time, and not now");
  for (const add of [addPolicyFlag, addOutputFlag, addScopeFlags, addClusterFlags]) add(command);
  command.action(explain);
}

async function explain(target: string | undefined, flags: SourceFlags & OutputFlags): Promise<void> {
  const { snapshot, ...inquiry } = await (flags.filename
    ? loadFiles(target, flags)
    : loadLive(target, flags, takeWithLocks));
  const reports = withLockChains(explainSnapshot(snapshot, inquiry), snapshot, inquiry);
  const { selection } = inquiry;
  const isKnown = snapshot.workflows.values().some(({ name }) => name === selection.workflow);
  if (target !== undefined && reports.length === 0 && !isKnown) {
    const hint =
      selection.pod === undefined ? `; for a pod write pod/${selection.workflow}, and for a file use -f` : "";
    throw new InputError(`found no ${describeSelection(selection)}${hint}`);
  }
  [...snapshot.notes, ...(snapshot.isLive ? [] : gapsIn(snapshot, reports))].forEach(warn);
  await printReports(reports, flags);
}

/** What the files hold that was not judged. */
function gapsIn(snapshot: Snapshot, reports: readonly Report[]): string[] {
  const { pods, offspring } = snapshot;
  const executors = pods.values().filter(({ manifest }) => manifest);
  const children = new Set(executors.flatMap(({ pod }) => childrenOf(pod, snapshot).map((child) => child.pod)));
  const foreignPods = offspring.pods.size - children.size;
  return [
    ...(foreignPods > 0 ? [`left out ${foreignPods} pod(s) that no Argo workflow owns`] : []),
    ...(pods.size === 0 && reports.some(({ isUnseen }) => isUnseen)
      ? ["a Workflow alone does not show why a pod waits; add `kubectl get pods,events -o yaml`"]
      : []),
  ];
}
