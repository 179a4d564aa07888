import { waitingTasks } from "../argo/agent.ts";
import { attemptOf } from "../argo/attempt.ts";
import { nodeIdOfPod } from "../argo/identity.ts";
import { containersRun, type Mark, MOST_AT_ONCE, newMark, type Order } from "../argo/mark.ts";
import { retryParentOf } from "../argo/node.ts";
import { isThirdAlike, retryLevels } from "../argo/retries.ts";
import { hasFixedLocks } from "../argo/template.ts";
import type { Workflow } from "../argo/workflow.ts";
import type { Step } from "../diagnosis/step.ts";
import { overridesKey, taskOf } from "../diagnosis/tasks.ts";
import { SECOND } from "../policy/duration.ts";
import { failureMessage } from "./message.ts";
import type { Stall } from "./verdict.ts";

/** How a step ends when it is failed. */
export type Ending = Pick<Mark, "phase" | "endRetries" | "order">;

type Subject = Pick<Step, "node" | "template">;

/** What retry expressions already see for a lost pod. */
const NO_EXIT = -1;

/** The decision to fail a step that is due. The step must have its Workflow's facts. */
export function markFor(step: Step, workflow: Workflow, stall: Stall, now: number): Mark {
  const { pod } = step;
  const exited = (name: string | undefined): number | undefined =>
    pod.containers.find((container) => container.name === name)?.exitCode;
  // A step that is failed for another container must not look as if it had succeeded.
  const ofMain = stall.container === undefined ? exited("main") : exited("main") || undefined;
  return {
    ...markForNode(step, workflow, stall, now),
    ...endingOf(step, workflow, stall),
    podUid: pod.uid,
    nodeId: nodeIdOfPod(workflow.name, pod.name) ?? "",
    exitCode: String((step.gone ? undefined : (exited(stall.container) ?? ofMain)) ?? NO_EXIT),
    machineLost: stall.cause.family === "PodLost",
    containersRun: containersRun(pod),
  };
}

/** Likewise for a node that has no pod of its own. */
export function markForNode(subject: Subject, workflow: Workflow, stall: Stall, now: number): Mark {
  const { node } = subject;
  return newMark({
    cause: stall.cause.name,
    message: failureMessage(stall, now - stall.since),
    at: new Date(now).toISOString(),
    seconds: Math.max(Math.round((now - stall.since) / SECOND), 0),
    podUid: "",
    nodeId: node?.id ?? "",
    nodeStartedAt: node?.startedAt === undefined ? undefined : new Date(node.startedAt).toISOString(),
    order: "fence-first",
    exitCode: String(NO_EXIT),
    ...wantedEnding(subject, workflow, stall),
    seldomClears: !stall.cause.clearsByItself || undefined,
    isHopeless: isHopeless(subject, workflow, stall) || undefined,
    machineLost: false,
  });
}

/** For an agent pod: the steps that have waited for it for the whole deadline. The others go on with the next pod. */
export function markForAgent({ pod }: Step, workflow: Workflow, stall: Stall, now: number): Mark {
  const tasks = waitingTasks(workflow)
    .flatMap((node) => {
      const task = taskOf(workflow, node, pod);
      const terms = stall.taskTerms?.[overridesKey(task)];
      return terms && Math.max(task.since, stall.since) + terms.deadline <= now ? [{ node, terms }] : [];
    })
    .slice(0, MOST_AT_ONCE)
    .map(({ node, terms }) => markForNode(attemptOf(workflow, node), workflow, { ...stall, terms }, now))
    .map(({ nodeId, nodeStartedAt, phase, endRetries, isHopeless }) => ({
      nodeId,
      nodeStartedAt,
      phase,
      endRetries,
      isHopeless,
    }));
  const mark = markForNode({}, workflow, stall, now);
  return { ...mark, podUid: pod.uid, order: "node-first", containersRun: containersRun(pod), tasks };
}

/** Without the Workflow, or a node for the pod in it, this takes the node for an ordinary one that can be written. */
export function endingOf(step: Step, workflow: Workflow | undefined, stall: Stall): Ending {
  const wanted = wantedEnding(step, workflow, stall);
  // While user code runs, only the kubelet can tell when it is safe to start another attempt.
  const isLeftToArgo = workflow?.map.storage === "offloaded" || stall.cause.name === "ExecutorDied" || stall.interrupts;
  // From a stopped pod Argo can only infer Failed.
  if (isLeftToArgo) return { phase: "Failed", endRetries: false, order: "stop-only" };
  return { ...wanted, order: orderFor(step, wanted.phase === "Error" || wanted.endRetries) };
}

/** A retry with no limit would try for ever a step that has failed three times in a way that cannot clear. */
export function isHopeless({ node, template }: Subject, workflow: Workflow | undefined, stall: Stall): boolean {
  if (!stall.cause.cannotClear || !workflow || !node) return false;
  const isEndless = retryLevels(workflow, node, template).some(({ limit }) => limit === Infinity);
  return isEndless && isThirdAlike(workflow, node, failureMessage(stall, 0));
}

export function wantedEnding(step: Subject, workflow: Workflow | undefined, stall: Stall): Omit<Ending, "order"> {
  const { node, template } = step;
  const policy = template?.retry?.policy;
  const [own] = workflow && node && isHopeless(step, workflow, stall) ? retryLevels(workflow, node, template) : [];
  const outcome = own?.attempt === node && own?.limit === Infinity ? "no-retry" : stall.terms.outcome;
  switch (outcome) {
    case "auto":
      return { phase: policy === "OnError" ? "Error" : "Failed", endRetries: false };
    case "no-retry": {
      if (!workflow || !node) return { phase: "Failed", endRetries: true };
      const isRetried = retryParentOf(workflow, node) !== undefined;
      // Where finishing the Retry node could leak a lock, that is left to Argo, with a phase that the policy ignores.
      if (isRetried && template?.takesLock && !hasFixedLocks(workflow, node))
        return { phase: policy === "OnFailure" ? "Error" : "Failed", endRetries: false };
      return { phase: "Failed", endRetries: isRetried };
    }
    default:
      return { phase: outcome, endRetries: false };
  }
}

/** `mustBeatArgo`: what Argo would make of the stopped pod, Failed and retried, is not what is wanted. */
function orderFor({ pod, node, template, gone }: Step, mustBeatArgo: boolean): Order {
  if (gone || (pod.phase === "Pending" && node?.phase === "Pending")) return "fence-first";
  return mustBeatArgo || template?.daemon ? "node-first" : "stop-first";
}
