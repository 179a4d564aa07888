import type { PodEvent } from "../objects/event.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import { latestBout, likeTheLatest } from "./bouts.ts";
import { classify } from "./classify.ts";
import { type Diagnosis, type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { firstSeen, isRepeated, onset } from "./history.ts";
import { isAttachedElsewhere, isDriverTimeout } from "./slow-work.ts";
import type { Step } from "./step.ts";
import type { Wants } from "./surroundings.ts";

const MOUNT_REASONS = ["FailedMount", "FailedAttachVolume", "FailedMapVolume"];
const PREPARING = "VolumePermissionChangeInProgress";

/** The kubelet's longest back-off on a volume is 2 minutes and 2 seconds. */
const MOUNT_RETRY = 150 * SECOND;
/** An ownership change is reported every minute, or by a throttled kubelet every 5. */
const PREPARING_GAP = 6 * MINUTE;

/** The kubelet has waited 2 minutes for the pod's volumes, and does not say why. */
const WAIT_TIMEOUT =
  /^Unable to (attach or )?mount volumes.*(timed out waiting|timeout expired|context deadline exceeded)/is;
/** The attach-detach controller says this once, however long it lasts. It names only the pods of our own namespace. */
const IN_USE = /Volume is already (exclusively attached|used by (?:pod\(s\) ([\w., -]+?))?( and )?(\d+ pod\(s\).*)?$)/;
/** The controller's errors, and the kubelet's as it waits for the controller. */
const ABOUT_ATTACHING = /^(AttachVolume\.|Multi-Attach|MountVolume\.WaitForAttach|Volume not attached)/;

export function isAboutVolumes({ reason }: PodEvent): boolean {
  return MOUNT_REASONS.includes(reason) || reason === PREPARING;
}

/** One fault for each volume that has not been mounted, by its latest specific error, and one for the time-outs. */
export function volumeFaults(
  step: Step,
  events: readonly PodEvent[],
  sentInAll: number,
  context: DiagnosisContext,
): Pick<Diagnosis, "faults" | "wants" | "isPutRight"> {
  const mounts = events.filter(({ reason }) => MOUNT_REASONS.includes(reason));
  const attached = events.filter(({ reason }) => reason === "SuccessfulAttachVolume");
  const specific = mounts.filter((event) => !WAIT_TIMEOUT.test(event.message) && !wasAttachedSince(event, attached));
  const timeouts = mounts.filter(
    ({ message, lastAt }) => WAIT_TIMEOUT.test(message) && attached.every((success) => success.lastAt < lastAt),
  );
  // A dump that was cut down may lack the pod's volumes.
  const hasDisk = step.pod.hasPersistentVolume || attached.length > 0 || mounts.some(isAboutClaim);

  const errors = [...new Set(specific.map(volumeOf))].flatMap((volume) => {
    const history = specific.filter((event) => volumeOf(event) === volume);
    const echoes = timeouts.filter((timeout) => awaited(timeout)?.includes(volume) ?? !hasDisk);
    return latestError(latestBout(history, MOUNT_RETRY, sentInAll), context, { echoes, hasDisk });
  });
  const vague = latestError(timeouts, context, { echoes: [], hasDisk }).map((fault) => ({
    ...fault,
    // The same Event may have been repeated since before a volume was attached, which was progress.
    began: fault.began && Math.max(fault.began, ...attached.map(({ lastAt }) => lastAt)),
    slow: hasDisk,
    isVague: true,
    asOf: specific.length === 0 ? 0 : undefined,
  }));

  const { fault: held, wants } = heldVolume(step, specific);
  const wait = held ?? preparing(events, errors);
  const faults = [...errors, ...vague];
  const awaitsAttach = specific.filter(isAboutAttaching).map(volumeOf);
  const done = attached.map(volumeOf).filter((volume) => !awaitsAttach.includes(volume));
  return {
    // Either wait is what the catch-all's errors are about.
    faults: wait ? [...faults.filter(({ cause }) => cause !== "VolumeMountFailed"), wait] : faults,
    wants,
    isPutRight: (message) => ABOUT_ATTACHING.test(message) && done.includes(volumeOf({ message })),
  };
}

function latestError(
  history: readonly PodEvent[],
  { causes }: DiagnosisContext,
  { echoes, hasDisk }: { echoes: PodEvent[]; hasDisk: boolean },
): Fault[] {
  const signs = history.map((event) => {
    const cause = classify(causes, "FailedMount", event.message);
    const mayBeWork = isAttachedElsewhere(event.message) || (hasDisk && isDriverTimeout(event.message));
    return { cause, slow: cause === "VolumeMountFailed" && mayBeWork && !WAIT_TIMEOUT.test(event.message), event };
  });
  return signs.slice(-1).map(({ cause, slow, event }) => ({
    cause,
    slow,
    stage: stages.volumes,
    evidence: event.message,
    subject: driverOf(event),
    seen: {
      ...likeTheLatest(signs.filter((sign) => sign.cause === cause && sign.slow === slow).map((sign) => sign.event)),
      // A disk's time-outs go on through its ownership change, long after an error has passed.
      echoes: hasDisk && cause === "VolumeMountFailed" ? [] : echoes,
      saidOnce: IN_USE.test(event.message),
    },
    ...onset(signs, cause, MOUNT_RETRY, slow),
  }));
}

/** A volume that another pod is using comes free when that pod ends, so the step is in a queue. */
function heldVolume({ pod, surroundings }: Step, errors: PodEvent[]): { fault?: Fault; wants?: Wants } {
  const uses = errors.flatMap((event) => {
    const [, state = "", names, , elsewhere] = IN_USE.exec(event.message.trim()) ?? [];
    return state.startsWith("used") ? [{ event, names: names?.split(", ") ?? [], elsewhere }] : [];
  });
  const last = uses.at(-1)?.event;
  if (!last) return {};
  const wants = uses.some(({ elsewhere }) => elsewhere)
    ? undefined
    : { holders: uses.flatMap(({ names }) => names), heldClaims: pod.claims };
  if (wants && surroundings?.holdersHaveEnded) return { wants };
  const fault = { cause: "Queued", stage: stages.volumes, evidence: last.message, began: firstSeen(last) };
  return { fault, wants };
}

/** An ownership change goes on until an error that keeps being repeated has taken its place. */
function preparing(events: readonly PodEvent[], errors: Fault[]): Fault | undefined {
  const reports = events.filter(({ reason }) => reason === PREPARING);
  const last = reports.at(-1);
  const hasOutlasted = ({ seen }: Fault): boolean =>
    isRepeated(seen?.events ?? []) && (seen?.events.at(-1)?.lastAt ?? 0) - (last?.lastAt ?? 0) >= PREPARING_GAP;
  if (!last || errors.some(hasOutlasted)) return undefined;
  const began = Math.min(...reports.map(firstSeen));
  return { cause: "VolumePreparing", stage: stages.volumes, evidence: last.message, began };
}

function volumeOf({ message }: Pick<PodEvent, "message">): string {
  return /for volume "([^"]*)"/.exec(message)?.[1] ?? "";
}

/** Only a persistent volume is attached, or has a name that a provisioner gave it. */
function isAboutClaim(event: PodEvent): boolean {
  return event.reason !== "FailedMount" || volumeOf(event).startsWith("pvc-");
}

function driverOf({ message }: PodEvent): string | undefined {
  return /(?:driver name|contain driver|external-attacher of) ([\w.-]+)/.exec(message)?.[1];
}

function isAboutAttaching({ reason, message }: PodEvent): boolean {
  return reason === "FailedAttachVolume" || ABOUT_ATTACHING.test(message);
}

function wasAttachedSince(failure: PodEvent, successes: PodEvent[]): boolean {
  return (
    isAboutAttaching(failure) &&
    successes.some((success) => volumeOf(success) === volumeOf(failure) && success.lastAt >= failure.lastAt)
  );
}

/** A time-out lists the volumes that are still awaited. */
function awaited({ message }: PodEvent): string[] | undefined {
  return /unmounted volumes=\[([^[\]]*)\]/.exec(message)?.[1]?.split(" ");
}
