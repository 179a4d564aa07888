import type { PodEvent } from "../objects/event.ts";
import type { Pod } from "../objects/pod.ts";
import type { Cause } from "../policy/cause.ts";
import { isAutoscaler, SCHEDULER_RETRY, withAutoscaler } from "./autoscalers.ts";
import { classify } from "./classify.ts";
import { type Diagnosis, type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { onset } from "./history.ts";
import { isQueueMessage, machinesCounted, schedulerObstacles } from "./refusals.ts";
import type { Step } from "./step.ts";
import type { MachineFit } from "./surroundings.ts";

/** The second is YuniKorn's, for a pod over its queue's quota. */
const QUEUED_REASONS = ["SchedulingGated", "SchedulingSkipped"];
const AWAITS_DEVICE_CLAIM = /ResourceClaim not created yet|to create the resourceclaim/i;

export type Scheduling = Pick<Diagnosis, "changesAt" | "wants"> & { fault: Fault };

/** Why a pod has no machine. */
export function schedulingFault(step: Step, events: readonly PodEvent[], context: DiagnosisContext): Scheduling {
  const { pod, surroundings } = step;
  const stage = stages.scheduling;
  const refusals = events.filter((event) => event.reason === "FailedScheduling" && !isAutoscaler(event));
  const message = pod.scheduled?.message || refusals.at(-1)?.message;
  const queued = (evidence: string): Scheduling => ({
    fault: { cause: "Queued", stage, evidence, estimate: pod.createdAt },
  });
  if (pod.gates.length > 0) return queued(`held by scheduling gates: ${pod.gates.join(", ")}`);
  if (QUEUED_REASONS.includes(pod.scheduled?.reason ?? "")) return queued(message ?? "no scheduler has answered");
  const noClaim = !message || AWAITS_DEVICE_CLAIM.test(message) ? deviceClaimFault(pod, events, context) : undefined;
  if (noClaim) return { fault: noClaim };
  if (!message && pod.scheduled?.reason !== "Unschedulable") return queued("no scheduler has answered");

  const evidence = message ?? "the scheduler gives no reason";
  const cause = schedulerCause(context.causes, evidence);
  const signs = refusals.map((event) => ({ cause: schedulerCause(context.causes, event.message), event }));
  const fault: Fault = {
    cause,
    stage,
    evidence,
    estimate: pod.scheduled?.changedAt ?? pod.createdAt,
    seen: { events: refusals.filter((event) => event.message === evidence), inStatus: pod.scheduled !== undefined },
    ...onset(signs, cause, SCHEDULER_RETRY),
  };
  // The scheduler has chosen a machine since it wrote that message, and is making room or waiting for a volume.
  if (pod.nominated && cause !== "Queued" && cause !== "NoCapacity") {
    const waitsFor = cause.startsWith("VolumeClaim") ? "VolumeClaimUnbound" : "NoCapacity";
    return { fault: { ...fault, cause: waitsFor, ...(waitsFor === cause ? {} : { began: undefined }) } };
  }
  const isAboutMachines = cause === "NoCapacity" || cause === "NoMatchingNode";
  if (pod.nominated) return { fault };
  if (isAboutMachines) {
    const fit = credibleFit(surroundings?.machines, evidence);
    const refused = withAutoscaler(fault, events.filter(isAutoscaler), fit, context);
    // The Event can come before the status, and until that does the pod's placement is not kept.
    return pod.scheduled ? refused : { ...refused, wants: undefined };
  }
  if (cause !== "VolumeClaimUnbound") return { fault };

  const answered = lacksVolumes(evidence) && withAutoscaler(fault, events.filter(isAutoscaler), undefined, context);
  if (answered && answered.fault.cause !== cause) return answered;
  const unbound = answered ? answered.fault : fault;
  const why = surroundings?.claimError;
  return {
    fault: why ? { ...unbound, evidence: `${why}. Scheduler: ${evidence}` } : unbound,
    wants: pod.claims.length > 0 ? { claims: [...pod.claims] } : undefined,
  };
}

/** The scheduler does not look at a pod until its ResourceClaims have been made from their templates. */
function deviceClaimFault(pod: Pod, events: readonly PodEvent[], { causes }: DiagnosisContext): Fault | undefined {
  const isUnmade = ({ message }: PodEvent): boolean =>
    !pod.deviceClaimsMade.includes(/^PodResourceClaim ([^:]*):/.exec(message)?.[1] ?? "");
  const signs = events
    .filter((event) => event.reason === "FailedResourceClaimCreation" && isUnmade(event))
    .map((event) => ({ cause: classify(causes, "Unschedulable", event.message), event }));
  const latest = signs.at(-1);
  // Any other error, such as a quota's, is a wait.
  if (!latest || latest.cause === "NoCapacity") return undefined;
  const { cause, event } = latest;
  // The status bears the error out, since it lists no such claim.
  const seen = { events: [event], inStatus: true };
  return { cause, stage: stages.scheduling, evidence: event.message, seen, ...onset(signs, cause, SCHEDULER_RETRY) };
}

function schedulerCause(causes: readonly Cause[], message: string): string {
  const cause = classify(causes, "Unschedulable", message);
  if (cause !== "NoCapacity") return cause;
  if (isQueueMessage(message)) return "Queued";
  if (lacksVolumes(message)) return "VolumeClaimUnbound";
  const obstacles = schedulerObstacles(message);
  return obstacles.length > 0 && obstacles.every((obstacle) => obstacle === "mismatch") ? "NoMatchingNode" : cause;
}

/** No machine that the pod may use has a volume for its claim. */
function lacksVolumes(message: string): boolean {
  const obstacles = schedulerObstacles(message).filter((obstacle) => obstacle !== "mismatch");
  return obstacles.length > 0 && obstacles.every((obstacle) => obstacle === "no-volume");
}

/** The Nodes prove nothing if the scheduler has counted machines that we have not seen, or misses no such device. */
function credibleFit(fit: MachineFit | undefined, scheduler: string): MachineFit | undefined {
  const device = fit?.misfit?.device;
  const isWhole = fit !== undefined && fit.count >= (machinesCounted(scheduler) ?? Infinity);
  return isWhole && (device === undefined || scheduler.includes(`Insufficient ${device}`)) ? fit : undefined;
}
