import { readMark } from "../argo/mark.ts";
import { nodeIdOfPod } from "../argo/identity.ts";
import { nodeOf } from "../argo/node.ts";
import type { Workflow } from "../argo/workflow.ts";
import { EXECUTORS, hasEnded, progressOf, userContainers } from "../diagnosis/progress.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import type { PodMove } from "./move-note.ts";

/** What is next for a move that has been noted. */
export type FollowUp =
  | { kind: "wait"; delay: number }
  /** The pod was not deleted after all. */
  | { kind: "undo"; pod: Pod }
  | { kind: "moved" }
  /** There is still no new pod. The move has vanished, unless its Workflow `awaitsPod`. */
  | { kind: "overdue" }
  | { kind: "ended"; result: Exclude<PodMove["progress"], "noted" | "moved"> }
  /** For the task result that the old pod's `wait` has left. */
  | { kind: "note-reopening" | "reopen" | "seal" | "leave" };

export const LOOK_EVERY = 30 * SECOND;
/** Longer than a note is acted on, and than the API server works on a request. */
const UNDO_AFTER = 90 * SECOND;
/** Argo has replaced the pod by then, unless it is down, is waiting for room, or has ended the step. */
const REPLACED_WITHIN = 10 * MINUTE;
/** How often the Workflow is read after that. */
export const LOOK_RARELY = 3 * MINUTE;
/** A status that still shows `wait` running after this long is no stale one. */
const STATUS_LAG = 5 * MINUTE;

/** `pod` is the one that has the moved pod's name now, and `next` is that name's next move. */
export function followUp(move: PodMove, next: PodMove | undefined, pod: Pod | undefined, now: number): FollowUp {
  const age = Math.abs(now - move.at);
  if (move.progress === "noted") {
    if (pod?.uid !== move.podUid) return { kind: "moved" };
    return age >= UNDO_AFTER ? { kind: "undo", pod } : { kind: "wait", delay: Math.min(UNDO_AFTER - age, LOOK_EVERY) };
  }
  if (move.progress !== "moved") return aboutTaskResult(move, next, pod, now);

  const result = resultOf(next, pod);
  if (result) return { kind: "ended", result };
  return !pod && age >= REPLACED_WITHIN ? { kind: "overdue" } : { kind: "wait", delay: LOOK_EVERY };
}

/** Whether Argo may yet replace a moved pod. Of offloaded nodes nothing is known. */
export function awaitsPod(workflow: Workflow | undefined, { pod }: PodMove): boolean {
  if (!workflow || workflow.over) return false;
  if (!workflow.map.nodes) return workflow.shutdown === "";
  return nodeOf(workflow, nodeIdOfPod(workflow.name, pod) ?? "")?.finished === false;
}

/** What a move is owed at once, if no watchdog is going to follow it further. */
export function lastWrite(
  move: PodMove,
  pod: Pod | undefined,
): Extract<FollowUp, { kind: "undo" }> | { kind: "seal" } | undefined {
  if (move.progress === "noted") return pod?.uid === move.podUid ? { kind: "undo", pod } : undefined;
  // A `wait` that is at work seals its own result, and a seal before then could pass on the default outputs.
  return move.taskResult && move.taskResult !== "sealed" && !isExecutorAtWork(pod) ? { kind: "seal" } : undefined;
}

function resultOf(
  next: PodMove | undefined,
  pod: Pod | undefined,
): Extract<FollowUp, { kind: "ended" }>["result"] | undefined {
  if (next && (next.progress !== "noted" || next.podUid !== pod?.uid)) return "moved-again";
  if (!pod) return undefined;
  if (userContainers(progressOf(pod, []), undefined).some(({ ran }) => ran) && !readMark(pod)) return "started";
  return readMark(pod) ? "failed" : isTerminal(pod) ? "vanished" : undefined;
}

/**
 * The old `wait` seals the task result as it is killed, with default outputs, and the new one leaves that label alone. Argo
 * would then not wait for the real outputs, and could pass on the defaults if it heard of the pod's end first. So the result
 * is reopened while the new `wait` runs. That may have sealed it a moment before, so it is sealed again once it has ended.
 */
function aboutTaskResult(
  { progress, taskResult }: PodMove,
  next: PodMove | undefined,
  pod: Pod | undefined,
  now: number,
): FollowUp {
  const isAtWork = isExecutorAtWork(pod);
  if (typeof taskResult === "object") {
    if (!isAtWork) return { kind: "seal" };
    const open = Math.abs(now - taskResult.reopened);
    return open >= STATUS_LAG
      ? { kind: "leave" }
      : { kind: "wait", delay: Math.min(Math.max(open / 2, SECOND), LOOK_EVERY) };
  }
  // A failure seals it by itself, and a further move takes it over.
  if (taskResult === "sealed" && (next || progress === "failed")) return { kind: "leave" };
  // If the old `wait` was killed before it could seal, and no other runs, Argo would wait for ever.
  if (!pod || !isAtWork || progress !== "started") return { kind: "seal" };
  // Argo turns a node that it has finished into Error if its result is then reopened, so a pod that is ending is left.
  const isEnding = userContainers(progressOf(pod, []), undefined).every(hasEnded);
  if (isEnding) return { kind: "wait", delay: LOOK_EVERY };
  return { kind: taskResult === "reopening" ? "reopen" : "note-reopening" };
}

function isExecutorAtWork(pod: Pod | undefined): boolean {
  if (!pod || isTerminal(pod)) return false;
  return pod.containers.some(({ name, state }) => EXECUTORS.includes(name) && state !== "terminated");
}
