import type { PodEvent } from "../objects/event.ts";
import type { Container, Pod } from "../objects/pod.ts";
import { MINUTE } from "../policy/duration.ts";
import type { Family } from "../policy/families.ts";
import { classify, customCause } from "./classify.ts";
import { type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { firstSeen, onset } from "./history.ts";
import { failedToStart, type Progress } from "./progress.ts";
import { isCreateTimeout } from "./slow-work.ts";

const CREATE_ERRORS: Record<string, Family> = {
  CreateContainerConfigError: "CreateContainerConfigError",
  CreateContainerError: "CreateContainerError",
  PreCreateHookError: "CreateContainerError",
};

const PULL_ERROR = /^Error: (ErrImage|Image[A-Z]|InvalidImageName|RegistryUnavailable|SignatureValidationFailed)/;

/** The kubelet has the image and cannot create the container. */
export function createFault(
  pod: Pod,
  { container, events }: Progress,
  { causes }: DiagnosisContext,
): Fault | undefined {
  const family = Object.hasOwn(CREATE_ERRORS, container.reason) ? CREATE_ERRORS[container.reason] : undefined;
  if (!family) return undefined;
  const cause = classify(causes, family, container.message);
  // An Event does not say which family its error is of, and an earlier one may have been of the other.
  const causeOf = ({ message }: PodEvent): string => {
    const config = classify(causes, "CreateContainerConfigError", message);
    return config === "ConfigFailed" ? classify(causes, family, message) : config;
  };
  const isSlow = (of: string, message: string): boolean =>
    of === "ContainerCreateFailed" && pod.hasPersistentVolume && isCreateTimeout(message);
  const signs = events
    .filter(({ reason, message }) => reason === "Failed" && message.startsWith("Error: ") && !PULL_ERROR.test(message))
    .map((event) => ({ cause: causeOf(event), slow: isSlow(causeOf(event), event.message), event }));
  const { name, message } = container;
  const slow = isSlow(cause, message);
  return {
    cause,
    slow,
    stage: stages.create(name),
    container: name,
    evidence: message || container.reason,
    seen: {
      events: signs.filter((sign) => sign.cause === cause).map(({ event }) => event),
      // Each try begins by finding the image, and a throttled kubelet may get no further word out.
      echoes: events.filter(({ reason }) => reason === "Pulled"),
      inStatus: true,
    },
    ...onset(signs, cause, MINUTE, slow),
  };
}

/** The container exists, and did not start or did not last. */
export function startFault(
  { container, events, done }: Progress,
  { causes, now }: DiagnosisContext,
): Fault | undefined {
  const { name, kind, state, exitCode, restarts } = container;
  const fault = (cause: string, rest: Partial<Fault>): Fault => {
    const evidence = describeExit(container);
    return {
      cause: customCause(causes, "StartError", evidence) ?? cause,
      stage: stages.start(name),
      container: name,
      evidence,
      ...rest,
    };
  };
  const hasCrashed = failedToStart(container) || (state === "terminated" && exitCode !== 0);

  if (kind === "restartable" || (kind === "init" && container.isRestarted)) {
    if (done || !(hasCrashed || restarts > 0 || state === "terminated" || container.reason === "CrashLoopBackOff"))
      return undefined;
    // An ordinary init container's run is the work itself, so only the time between runs counts.
    if (kind === "init" && state === "running") return undefined;
    const backOff = events.find(({ reason, message }) => reason === "BackOff" && /restarting/i.test(message));
    const ranFor = (container.finishedAt ?? NaN) - (container.startedAt ?? NaN) || container.lastExit?.ranFor;
    // After long runs, the first back-off says nothing of how much time that has been.
    if (kind === "init" && (ranFor ?? 0) >= MINUTE) return fault("SidecarCrashLoop", { estimate: now });
    // A restart is not progress, but the run that is under way may be the one that lasts.
    return fault("SidecarCrashLoop", {
      began: backOff && firstSeen(backOff),
      reprieve: state === "running" ? "trying" : undefined,
    });
  }
  const failure = events.findLast(({ reason }) => reason === "Failed");
  const start = container.finishedAt ? { reportedAt: container.finishedAt } : { began: failure && firstSeen(failure) };
  if (kind === "init")
    return hasCrashed && container.reason !== "ContainerStatusUnknown"
      ? fault("InitContainerFailed", start)
      : undefined;
  if (!failedToStart(container)) return undefined;
  return fault(container.isRestarted ? "ContainerCreateFailed" : "ContainerStartFailed", start);
}

export function describeExit(container: Container): string {
  const { exitCode, reason, message } =
    container.state === "terminated" || failedToStart(container) ? container : (container.lastExit ?? container);
  const how = `${reason || "ended"}${exitCode === undefined ? "" : ` (exit code ${exitCode})`}`;
  // A container that ran wrote its termination message itself, and may have put anything there.
  return `container ${container.name}: ${how}${failedToStart({ ...container, reason }) && message ? `: ${message}` : ""}`;
}
