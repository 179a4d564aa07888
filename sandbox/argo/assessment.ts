import { type Pod, type PodStatus, stateOf } from "../objects.ts";
import { isFinal, type WorkflowNode } from "./workflow.ts";

type Outcome = Pick<WorkflowNode, "phase" | "message">;

/** A pod that Argo can see decides its node, even one that someone else has finished. */
export function assessed(old: WorkflowNode, pod: Pod, holdsUntilWaitEnds: boolean, now: string): WorkflowNode {
  const { status } = pod;
  const node = { ...old, ...outcomeOf(status, old), hostNodeName: pod.spec.nodeName };
  const main = stateOf(status, "main")?.terminated;
  if (main) node.outputs = { ...node.outputs, exitCode: String(main.exitCode) };
  const wait = stateOf(status, "wait");
  if (holdsUntilWaitEnds && isFinal(node.phase) && wait && !wait.terminated) node.phase = old.phase;
  if (wait?.terminated?.exitCode) node.taskResultSynced = true;
  if (isFinal(node.phase)) node.finishedAt ??= now;
  return node;
}

function outcomeOf(status: PodStatus, old: WorkflowNode): Outcome {
  if (status.phase === "Pending") return { phase: "Pending", message: pendingReason(status) };
  if (status.phase === "Failed") return failure(status);
  return { phase: status.phase, message: old.phase === "Pending" ? undefined : old.message };
}

const sentence = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join(": ");

function pendingReason({ containerStatuses = [], conditions = [] }: PodStatus): string | undefined {
  const why =
    containerStatuses.find(({ state }) => state.waiting)?.state.waiting ??
    conditions.find(({ reason }) => reason === "Unschedulable");
  return why && sentence(why.reason, why.message);
}

/** The codes of SIGKILL and SIGTERM, which Argo takes for its own doing when a sidecar has them. */
const KILLED = [137, 143];

function failure(status: PodStatus): Outcome {
  const { message, initContainerStatuses = [], containerStatuses = [] } = status;
  if (message) return { phase: "Failed", message };
  const own = ["main", "wait"].flatMap((name) => containerStatuses.find((one) => one.name === name) ?? []);
  const sidecars = containerStatuses.filter(
    (one) => !own.includes(one) && !KILLED.includes(one.state.terminated?.exitCode ?? 0),
  );
  for (const { name, state } of [...initContainerStatuses, ...own, ...sidecars]) {
    if (state.waiting) return { phase: "Error", message: `Pod failed before ${name} container starts` };
    if (!state.terminated?.exitCode) continue;
    const { reason, exitCode, message } = state.terminated;
    const phase = name === "init" || name === "wait" ? "Error" : "Failed";
    return { phase, message: sentence(name, `${reason} (exit code ${exitCode})`, message) };
  }
  if (stateOf(status, "main")?.terminated && stateOf(status, "wait")?.terminated)
    return { phase: "Succeeded", message: undefined };
  return { phase: "Failed", message: "can't find failed message for pod" };
}
