import { type Json, record, timestamp } from "../json/fields.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { enforcing, type Mark } from "./mark.ts";
import { argoLabels, keys, STATUS_FINALIZER, taskResults, workflows } from "./names.ts";
import type { Workflow } from "./workflow.ts";

/** The merge patches of the protocol. Each holds only if the pod is still as it was read. */

/** None of the reasons for which Argo restarts a pod free of charge. */
const STOP_REASON = "FailedByStallwatch";

function metadata(pod: Pod, changes: Json = {}): Json {
  return { metadata: { uid: pod.uid, resourceVersion: pod.resourceVersion, ...changes } };
}

/**
 * The commit point. The fence and the deadline travel with it, so that the pod cannot start in between. `withDeadline`
 * is false where that is refused: a `Terminating` quota charges for a pod that gets one.
 */
export function markPatch(pod: Pod, mark: Mark, withDeadline = true): Json {
  const labels = { [keys.enforcing]: enforcing.active };
  const annotations = { [keys.verdict]: JSON.stringify(mark) };
  if (mark.order !== "fence-first") return metadata(pod, { labels, annotations });
  return { ...(withDeadline && deadlinePatch(pod)), ...metadata(pod, { ...fence(pod, labels), annotations }) };
}

/** For a pod that came after its node was failed. Nothing that it has done since can matter, so no change stops this. */
export function lateMarkPatch(pod: Pod, mark: Mark, withDeadline: boolean): Json {
  const patch = markPatch(pod, { ...mark, podUid: pod.uid, isLate: true }, withDeadline);
  return { ...patch, metadata: { ...record(patch.metadata), resourceVersion: undefined } };
}

/** Argo no longer sees the pod, which still holds its name, so Argo cannot re-create it. */
export function fencePatch(pod: Pod): Json {
  return metadata(pod, fence(pod));
}

function fence({ finalizers }: Pod, labels: Json = {}): Json {
  // Argo would never remove its finalizer from a pod that it cannot see.
  const kept = finalizers.includes(STATUS_FINALIZER)
    ? finalizers.filter((name) => name !== STATUS_FINALIZER)
    : undefined;
  return { labels: { ...labels, [argoLabels.completed]: "true" }, finalizers: kept };
}

export function deadlinePatch(pod: Pod): Json {
  return { ...metadata(pod), spec: { activeDeadlineSeconds: 1 } };
}

/** For `pods/status`. */
export function statusPatch(pod: Pod, mark: Mark, now: number): Json {
  const status: Json = { phase: "Failed", reason: STOP_REASON, message: mark.message };
  if (needsEndedContainers(pod, mark)) {
    status.containerStatuses = pod.containers
      .filter(({ kind }) => kind === "regular")
      .map(({ name, image, restarts, exitCode = 137 }) => ({
        name,
        image,
        imageID: "",
        ready: false,
        restartCount: restarts,
        state: { terminated: { exitCode, reason: STOP_REASON, finishedAt: timestamp(now) } },
      }));
  }
  return { ...metadata(pod), status };
}

/** Where Argo must end the node and no kubelet will report, it needs containers that have ended, and a time for its back-off. */
export function needsEndedContainers(pod: Pod, mark: Mark): boolean {
  return mark.order === "stop-only" && (pod.machine === "" || mark.machineLost);
}

/** Takes up again an enforcement whose label was removed too soon. */
export function resumePatch(pod: Pod): Json {
  return metadata(pod, { labels: { [keys.enforcing]: enforcing.active } });
}

export function handOverPatch(pod: Pod, mark: Mark): Json {
  const annotations = { [keys.verdict]: JSON.stringify({ ...mark, order: "stop-only" }) };
  return metadata(pod, { labels: { [argoLabels.completed]: "false" }, annotations });
}

export function lingerPatch(pod: Pod): Json {
  return metadata(pod, { labels: { [keys.enforcing]: enforcing.collecting } });
}

export function releasePatch(pod: Pod): Json {
  return metadata(pod, { labels: { [keys.enforcing]: null } });
}

/** Leaves the pod to Argo as if it had never been marked. Argo labels it completed again when it is done with it. */
export function abandonPatch(pod: Pod, workflowIsOver: boolean): Json {
  const labels = { [keys.enforcing]: null, ...(!workflowIsOver && { [argoLabels.completed]: "false" }) };
  return metadata(pod, { labels, annotations: { [keys.verdict]: null } });
}

/** Until a node's task result has this label, Argo waits for outputs that will never come. */
export const sealPatch: Json = { metadata: { labels: { [argoLabels.outputsReported]: "true" } } };

/**
 * For an attempt that runs after all. Argo would otherwise take our default outputs for its own, and not wait for those.
 * "false" makes it wait, so that is only for a pod whose executor has started and will report.
 */
export function unsealPatch(pod: Pod | undefined): Json {
  const hasExecutor = pod?.containers.some(({ kind, state }) => kind === "regular" && state === "running");
  return { metadata: { labels: { [argoLabels.outputsReported]: hasExecutor ? "false" : null } }, outputs: null };
}

/** Argo waits for the node's outputs again, and keeps those that are there until others come. */
export const reopenPatch: Json = { metadata: { labels: { [argoLabels.outputsReported]: "false" } } };

/** A pod that lingers on a finalizer shows Argo its phase Failed, and that costs an attempt. */
export function dropFinalizerPatch(pod: Pod): Json {
  return metadata(pod, { finalizers: pod.finalizers.filter((name) => name !== STATUS_FINALIZER) });
}

/**
 * The new resourceVersion also makes a deletion fail that is still on its way. The finalizer goes back only on a pod that
 * Argo has yet to finish with, since nobody else would take it off.
 */
export function stayPatch(pod: Pod, hadFinalizer: boolean, now: number): Json {
  const isArgos = pod.deletedAt === undefined && !isTerminal(pod) && pod.labels[argoLabels.completed] !== "true";
  const finalizers = hadFinalizer && isArgos ? [...new Set([...pod.finalizers, STATUS_FINALIZER])] : undefined;
  return metadata(pod, { finalizers, annotations: { [keys.nudge]: new Date(now).toISOString() } });
}

export function sealedTaskResult({ name, uid, instanceId }: Workflow, nodeId: string): Json {
  return {
    apiVersion: taskResults.apiVersion,
    kind: "WorkflowTaskResult",
    metadata: {
      name: nodeId,
      labels: {
        [argoLabels.workflow]: name,
        [argoLabels.instanceId]: instanceId,
        [argoLabels.outputsReported]: "true",
      },
      ownerReferences: [{ apiVersion: workflows.apiVersion, kind: "Workflow", name, uid }],
    },
  };
}
