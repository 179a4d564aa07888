import { time } from "../json/fields.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { argoHasActedOn } from "./confirmation.ts";
import { isOwnedBy, nodeIdOfPod, nodeOfPod } from "./identity.ts";
import { containersRun, enforcing, type Mark, type Order } from "./mark.ts";
import { argoLabels, keys } from "./names.ts";
import { type Node, retryParentOf } from "./node.ts";
import { podGcFate, podGcTime } from "./pod-gc.ts";
import { needsEndedContainers } from "./pod-writes.ts";
import { type Template, templateOfNode } from "./template.ts";
import type { Workflow } from "./workflow.ts";

/**
 * How a step is failed from outside Argo. docs/architecture.md says why each move is there. Their order after the mark:
 *
 * - The pod never reached Running: fence, stop, seal, fail the node. Argo leaves a Pending node alone when it sees no pod.
 * - It is Running or already Failed, and Failed is wanted: seal, stop, fail the node, fence. Argo turns a Running node with no
 *   pod into Error. With the pod stopped first, whichever of us is faster says Failed.
 * - It is Running, and Error or `no-retry` is wanted, or it is a daemon: seal, fail the node, fence, stop. From the stopped pod
 *   Argo would infer Failed, or for a daemon Succeeded.
 * - The nodes are offloaded, or user code still runs: seal, stop. Argo ends the node once the containers have ended.
 *
 * A move that keeps failing is done without:
 *
 * - The seal, the node write, the fence or reading the Workflow: the fence is lifted, and Argo ends the node from the stopped
 *   pod, as Failed. Argo 3.4 does not end the node of a failed init container even then.
 * - Lifting the fence: the pod is deleted, and Argo replaces it.
 * - `activeDeadlineSeconds`, which a `Terminating` quota can refuse: the pod is deleted once its node has failed.
 */

type Action = "seal" | "setDeadline" | "setStatus" | "failNode" | "fence";

const actions: Record<Order, readonly Action[]> = {
  "fence-first": ["fence", "setDeadline", "setStatus", "seal", "failNode"],
  "stop-first": ["seal", "setDeadline", "setStatus", "failNode", "fence"],
  "node-first": ["seal", "failNode", "fence", "setDeadline", "setStatus"],
  "stop-only": ["seal", "setDeadline", "setStatus"],
};

export type Move =
  | { kind: Action | "restoreMessage" }
  /** Let Argo see the pod again and end the node itself: stallwatch cannot write the node after all. */
  | { kind: "handOver" }
  /** Take the seal back: the attempt goes on after all. */
  | { kind: "unseal" }
  /** Put the mark on a pod that Argo made for an attempt that has been failed. */
  | { kind: "adopt"; pod: Pod }
  | { kind: "delete"; force: boolean }
  /** Keep the pod in sight only to collect it later. */
  | { kind: "linger" }
  /** `abandon` also takes back the mark and the fence: the step was not failed after all. */
  | { kind: "release"; abandon: boolean }
  | { kind: "forget" }
  | { kind: "wait"; on: "settling"; until: number }
  | { kind: "wait"; on: "turn" | "argo" | "pod" | "podGC" };

/** An enforcement in flight. Only the mark outlives a crash; the rest is read or done again. */
export interface Enforcement {
  mark: Mark;
  /** As last seen. */
  pod: Pod;
  template: Template | undefined;
  /** The pod no longer exists, though another may have taken its name. */
  gone?: { replacement: Pod | undefined };
  sealedAt?: number;
  /** A seal may have landed unanswered, or be from before a crash. */
  mayBeSealed?: boolean;
  statusSetAt?: number;
  deleted?: boolean;
  /** Argo has written the Workflow since the node was finished, and kept it so. */
  accepted?: boolean;
  /** Moves that have been given up, whatever the error. */
  refused: Move["kind"][];
}

export interface Situation {
  /** Undefined when it has been deleted. */
  workflow: Workflow | undefined;
  now: number;
  /** Each write makes Argo discard a pass, so they take turns. */
  mayWrite: boolean;
  /**
   * From then on a stopped pod whose node has failed is released without waiting for Argo or podGC. Argo may have nothing to
   * do about the node for hours, and `drain`, or a watchdog that needs the memory, cannot wait for that.
   */
  releasesAt?: number;
}

/** For Argo's informers to see the sealed task result. */
const SETTLE = 2000;
/** A live kubelet may put the phase back once before it takes the pod for finished. */
const STATUS_RETRY = 5000;
const STOP_TIME = 120_000;

export function nextMove(enforcement: Enforcement, situation: Situation): Move {
  const { mark, pod, gone, refused } = enforcement;
  const { workflow } = situation;
  if (!gone && pod.labels[keys.enforcing] === undefined) return { kind: "forget" };

  // Anyone who can edit a pod can write a mark, so whose pod it is gets checked every time.
  const isOurs = workflow && isOwnedBy(pod, workflow) && nodeIdOfPod(workflow.name, pod.name) === mark.nodeId;
  const node = isOurs ? markedNode(workflow, enforcement) : undefined;
  if (isOurs && node && wasRevertedAtEnd(mark, workflow, node) && !refused.includes("failNode"))
    return { kind: "failNode" };
  if (!isOurs || (workflow.map.nodes && !node) || (workflow.over && !node?.finished))
    return finishStopping(enforcement) ?? (isOurs ? makeWay(enforcement, workflow) : undefined) ?? release(enforcement);

  const hasSucceeded = node?.finished ? node.phase === "Succeeded" : pod.phase === "Succeeded" || node?.daemoned;
  if (hasSucceeded) return release(enforcement, true);
  if (!node?.finished && hasMovedOn(enforcement)) return unsealIfNeeded(enforcement) ?? release(enforcement, true);
  const cannotFailNode =
    !node || (!node.finished && (["seal", "failNode", "fence"] as const).some((kind) => refused.includes(kind)));
  if (cannotFailNode && mark.order !== "stop-only")
    return gone ? letAttemptRun(enforcement, node) : handOver(enforcement);

  if (gone?.replacement) {
    const isSpent = node && (node.finished || argoHasActedOn(workflow, node, mark.endRetries));
    return isSpent && isOwnedBy(gone.replacement, workflow)
      ? { kind: "adopt", pod: gone.replacement }
      : letAttemptRun(enforcement, node);
  }
  return nextAction(enforcement, node, situation) ?? afterFailing(enforcement, workflow, node, situation);
}

/** Before the fence, one pass of Argo's can both put the node back and end the workflow on the Retry node that we finished. */
function wasRevertedAtEnd(mark: Mark, workflow: Workflow, node: Node): boolean {
  return workflow.over && !node.finished && retryParentOf(workflow, node)?.message === mark.message;
}

/** The undo of a fence. If not even that can be written, Argo replaces a pod that is deleted. */
function handOver({ pod, refused }: Enforcement): Move {
  return refused.includes("handOver") && isFenced(pod) ? { kind: "delete", force: false } : { kind: "handOver" };
}

/** The pod has gone. If Argo carries on with the attempt in another, that must report its own outputs. */
function letAttemptRun(enforcement: Enforcement, node: Node | undefined): Move {
  const { gone } = enforcement;
  const goesOn = gone?.replacement
    ? !node?.finished && !hasEndedContainer(gone.replacement)
    : node?.phase === "Pending";
  return (goesOn ? unsealIfNeeded(enforcement) : undefined) ?? { kind: "forget" };
}

function unsealIfNeeded({ pod, gone, sealedAt, mayBeSealed, refused }: Enforcement): Move | undefined {
  // Once a container has ended, the executor may have reported the real outputs.
  const isSealed = (sealedAt !== undefined || mayBeSealed) && (gone !== undefined || !hasEndedContainer(pod));
  return isSealed && !refused.includes("unseal") ? { kind: "unseal" } : undefined;
}

/** Another container has run since the mark, and nothing has been done to stop the pod. It must be judged afresh. */
function hasMovedOn({ mark, pod, gone }: Enforcement): boolean {
  return !gone && !isStopping(pod) && !isTerminal(pod) && containersRun(pod) > (mark.containersRun ?? Infinity);
}

/** After `argo retry` a new attempt needs the fenced pod's name, and would wait for it for ever. */
function makeWay({ pod, gone, deleted, refused }: Enforcement, workflow: Workflow): Move | undefined {
  if (gone || deleted || !isFenced(pod) || workflow.over || nodeOfPod(workflow, pod)?.finished !== false)
    return undefined;
  return refused.includes("delete") ? { kind: "release", abandon: true } : { kind: "delete", force: false };
}

/** The marked attempt's node. After `argo retry` another attempt has its id. */
export function markedNode(workflow: Workflow, { mark, pod }: Pick<Enforcement, "mark" | "pod">): Node | undefined {
  const node = nodeOfPod(workflow, pod);
  return mark.nodeStartedAt === undefined || node?.startedAt === Date.parse(mark.nodeStartedAt) ? node : undefined;
}

function nextAction(enforcement: Enforcement, node: Node | undefined, { now, mayWrite }: Situation): Move | undefined {
  const { mark, sealedAt, refused } = enforcement;
  const todo = actions[mark.order].filter(
    (action) => !refused.includes(action) && isNeeded(action, enforcement, node, now),
  );
  const [next] = todo;
  if (next === undefined || next === "seal") return next && { kind: next };
  const followsSeal = actions[mark.order].indexOf(next) > actions[mark.order].indexOf("seal");
  if (followsSeal && sealedAt !== undefined && now < sealedAt + SETTLE)
    return { kind: "wait", on: "settling", until: sealedAt + SETTLE };
  // A pod that Argo can see is not stopped until its node can be written straight after.
  return followsSeal && todo.includes("failNode") && !mayWrite ? { kind: "wait", on: "turn" } : { kind: next };
}

function isNeeded(
  action: Action,
  { mark, pod, gone, sealedAt, statusSetAt }: Enforcement,
  node: Node | undefined,
  now: number,
): boolean {
  switch (action) {
    case "seal":
      // Argo deletes task results when the workflow ends, and a node that it has taken in needs none.
      return sealedAt === undefined && !(node?.finished && node.raw.taskResultSynced !== false && isFenced(pod));
    case "failNode":
      return !node?.finished;
    case "fence":
      return !gone && !isFenced(pod);
    case "setDeadline": {
      // Another watchdog may have set the phase after its deadline was refused, and the kubelet would put that back.
      const isOthersPhase = statusSetAt === undefined && pod.machine !== "" && pod.message === mark.message;
      return !gone && !isStopping(pod) && (!isTerminal(pod) || isOthersPhase);
    }
    case "setStatus": {
      if (gone) return false;
      const lacksEnds = needsEndedContainers(pod, mark) && !hasEndedContainer(pod);
      // Without a message, Argo would infer the node's phase from the containers.
      return statusSetAt === undefined
        ? !isTerminal(pod) || ((pod.message === "" || lacksEnds) && !isFenced(pod))
        : !isTerminal(pod) && now >= statusSetAt + STATUS_RETRY;
    }
  }
}

function afterFailing(
  enforcement: Enforcement,
  workflow: Workflow,
  node: Node | undefined,
  { now, mayWrite, releasesAt }: Situation,
): Move {
  const { mark, pod, gone, accepted, refused } = enforcement;
  const isHidden = gone !== undefined || isFenced(pod);
  const isLate = now >= Date.parse(mark.at) + STOP_TIME;
  // While Argo can see the pod it rewrites the node from it.
  const hasLostMessage = isHidden && node?.finished && node.phase === mark.phase && node.message !== mark.message;
  if (hasLostMessage && workflow.shutdown === "" && !refused.includes("restoreMessage")) {
    return mayWrite || workflow.over ? { kind: "restoreMessage" } : { kind: "wait", on: "turn" };
  }

  // Without its deadline a kubelet takes no notice of the phase, and could start the pod beside its retry.
  const mayStillRun =
    !gone && pod.machine !== "" && refused.includes("setDeadline") && !isStopping(pod) && pod.deletedAt === undefined;
  if (mayStillRun && (node ? node.finished : isHidden) && !enforcement.deleted && !refused.includes("delete"))
    return { kind: "delete", force: false };

  if (mark.order === "stop-only") {
    if (gone) return letAttemptRun(enforcement, node);
    if (!isHidden) return isTerminal(pod) && isLate ? release(enforcement) : { kind: "wait", on: "pod" };
    return isStuckTerminating(enforcement, workflow, node) ? { kind: "delete", force: true } : release(enforcement);
  }
  // Never on a timer: an Argo whose view is stale would re-create a pod that had been deleted.
  const isCollecting = pod.labels[keys.enforcing] === enforcing.collecting;
  if (!accepted && !isCollecting && !(node && argoHasActedOn(workflow, node, mark.endRetries)))
    return now > (releasesAt ?? Infinity) && isTerminal(pod) ? release(enforcement) : { kind: "wait", on: "argo" };
  if (gone || enforcement.deleted || refused.includes("delete")) return release(enforcement);
  if (pod.deletedAt !== undefined)
    return isStuckTerminating(enforcement, workflow, node) ? { kind: "delete", force: true } : release(enforcement);
  if (!isTerminal(pod)) return isLate ? { kind: "delete", force: false } : { kind: "wait", on: "pod" };

  const fate = podGcFate(workflow, pod);
  if (fate === "keep") return release(enforcement);
  const failedAt = Math.max(Date.parse(mark.at), time(node?.raw.finishedAt) ?? 0);
  if (fate === "delete" && now >= podGcTime(workflow, pod, failedAt)) return { kind: "delete", force: false };
  if (releasesAt !== undefined) return release(enforcement);
  return isCollecting ? { kind: "wait", on: "podGC" } : { kind: "linger" };
}

/** The machine may be alive and cut off, so the pod of a step that held a lock is left for a person to judge. */
function isStuckTerminating(
  { mark, pod, gone, template, deleted, refused }: Enforcement,
  workflow: Workflow,
  node: Node | undefined,
): boolean {
  const heldLock = templateOfNode(workflow, node, template).takesLock || workflow.spec.synchronization !== undefined;
  return (
    mark.machineLost && pod.deletedAt !== undefined && !gone && !deleted && !heldLock && !refused.includes("delete")
  );
}

/** With no node left to fail, a pod that is half stopped must still not run later. */
function finishStopping({ pod, gone, statusSetAt, refused }: Enforcement): Move | undefined {
  const isHalfStopped = !gone && isStopping(pod) && !isTerminal(pod) && statusSetAt === undefined;
  return isHalfStopped && !refused.includes("setStatus") ? { kind: "setStatus" } : undefined;
}

function release({ gone }: Enforcement, abandon = false): Move {
  return gone ? { kind: "forget" } : { kind: "release", abandon };
}

export function isFenced(pod: Pod): boolean {
  return pod.labels[argoLabels.completed] === "true";
}

function hasEndedContainer({ containers }: Pod): boolean {
  return containers.some(({ kind, state }) => kind === "regular" && state === "terminated");
}

function isStopping(pod: Pod): boolean {
  return pod.activeDeadlineSeconds === 1;
}
