import { nodeIdOfPod, type WorkflowRef } from "../../core/argo/identity.ts";
import { readStopping } from "../../core/argo/sidecars.ts";
import { type Cure, cureWords } from "../../core/decision/cure.ts";
import { safeText } from "../../core/decision/message.ts";
import type { PodMove } from "../../core/decision/move-note.ts";
import type { Pod } from "../../core/objects/pod.ts";
import type { CureName } from "../../core/policy/cause.ts";
import { formatRoughly, SECOND } from "../../core/policy/duration.ts";
import type { Context } from "../context.ts";

type PodRef = Pick<Pod, "namespace" | "name" | "uid">;

/** What can come of a cure. They are public interface. */
const results = {
  started: "The step has started in its new pod.",
  "moved-again": "The new pod stalled too, and was moved again.",
  failed: "The cure did not help, and the step was failed.",
  vanished: "The pod went, or was ended by something else, before the cure could show.",
  ended: "The sidecars have stopped, and the step ends as its main did.",
  undone: "The pod has not ended. The sidecars that still run have their images back.",
} as const;

export function reportMoved(context: Context, workflow: WorkflowRef, move: PodMove): void {
  const { pod: name, podUid: uid, cause, machine, spent } = move;
  const message = `${cause}: after ${formatRoughly(spent)} on ${machine}, the pod is being replaced on another Kubernetes node. No attempt is used.`;
  reportHealed(context, { namespace: workflow.namespace, name, uid }, workflow, {
    cure: "move",
    cause,
    node: machine,
    message,
    at: move.at,
    waited: spent,
  });
}

export function reportSidecarsStopped(context: Context, pod: Pod, workflow: WorkflowRef, since?: number): void {
  const at = context.client.clock.now();
  const names = Object.keys(readStopping(pod)?.images ?? {}).join(", ");
  const message = `MainFinished: main has ended, so stallwatch is stopping ${names} by giving it an image with an invalid name.`;
  reportHealed(context, pod, workflow, {
    cure: "stop-sidecars",
    cause: "MainFinished",
    node: pod.machine,
    message,
    at,
    waited: since && at - since,
  });
}

interface Healed {
  cure: CureName;
  cause: string;
  node: string;
  message: string;
  at: number;
  waited: number | undefined;
}

function reportHealed(
  { log, metrics, events, history }: Context,
  pod: PodRef,
  workflow: WorkflowRef,
  { cure, cause, node, message, at, waited }: Healed,
): void {
  const nodeId = nodeIdOfPod(workflow.name, pod.name) ?? "";
  const seconds = waited && Math.max(Math.round(waited / SECOND), 0);
  log.info(
    { ...fieldsOf(pod, workflow), nodeId, cause, cure, node, seconds, message: safeText(message) },
    "step healed",
  );
  const machine = cure === "move" ? node : undefined;
  history.add(workflow, {
    at: new Date(at).toISOString(),
    remedy: cure,
    cause,
    nodeId,
    pod: pod.name,
    seconds,
    machine,
  });
  metrics.heals.inc({ namespace: pod.namespace, cause, cure });
  events.record(pod, workflow, { reason: "StepHealed", topic: cause, message });
}

export function reportWouldHeal({ log, metrics, events }: Context, pod: Pod, workflow: WorkflowRef, cure: Cure): void {
  const cause = cure.stall.cause.name;
  const message = `${cause}: observe mode, so stallwatch did not ${cureWords[cure.name]}.`;
  log.info({ ...fieldsOf(pod, workflow), cause, cure: cure.name, node: pod.machine, message }, "step would be healed");
  metrics.wouldHeal.inc({ namespace: pod.namespace, cause, cure: cure.name });
  events.record(pod, workflow, { reason: "StepWouldHeal", topic: cause, message });
}

/** `isBlocked` means that something is wrong with stallwatch's own means, and not that the step is one to leave. */
export function reportNotHealed(
  { log, metrics, events }: Context,
  pod: Pod,
  workflow: WorkflowRef,
  { cure, reason, isBlocked }: { cure: CureName; reason: string; isBlocked: boolean },
): void {
  log[isBlocked ? "warn" : "info"](
    { ...fieldsOf(pod, workflow), cure, reason: safeText(reason) },
    "step is not healed",
  );
  if (isBlocked) metrics.healsBlocked.inc({ namespace: pod.namespace, cure });
  const message = `stallwatch did not ${cureWords[cure]}: ${reason}`;
  events.record(pod, workflow, { reason: "StepNotHealed", topic: cure, message });
}

export function reportHealEnd(
  { log, metrics, events }: Context,
  pod: PodRef,
  workflow: WorkflowRef,
  cure: CureName,
  result: keyof typeof results,
): void {
  log.info({ ...fieldsOf(pod, workflow), cure, result }, "heal ended");
  metrics.healsEnded.inc({ namespace: pod.namespace, cure, result });
  const isNormal = result === "started" || result === "ended";
  events.record(pod, workflow, { reason: "HealEnded", topic: result, message: results[result], isNormal });
}

export function reportSickMachine({ log, events }: Context, machine: string, steps: number): void {
  log.warn({ node: machine, steps }, "several steps have been moved off one Kubernetes node");
  const message = `${steps} workflow steps could not start here in the last hour, and were moved. stallwatch has not changed this node.`;
  events.recordOnMachine(machine, { reason: "StepsMovedOff", topic: "", message });
}

function fieldsOf({ namespace, name }: PodRef, workflow: WorkflowRef): Record<string, string> {
  return { namespace, workflow: workflow.name, workflowUid: workflow.uid, pod: name };
}
