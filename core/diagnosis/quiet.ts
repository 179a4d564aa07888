import type { PodEvent } from "../objects/event.ts";
import { VIRTUAL_TAINT } from "../objects/pod.ts";
import { type Diagnosis, type Fault, isProved, stages } from "./fault.ts";
import { firstSeen } from "./history.ts";
import { LIFECYCLE_REASONS, type Progress } from "./progress.ts";
import { isAboutSetup } from "./setup.ts";
import type { Step } from "./step.ts";

/** What a bound pod is waiting for when no error is proved, and user code has not started. */

export interface Quiet {
  all: Progress[];
  /** The init container whose turn it is. */
  blocking: Progress | undefined;
  /** The errors that are not proved. */
  doubted: Fault[];
  /** The first Event of each kind that the kubelet has reported. */
  firsts: PodEvent[];
  /** No Event speaks of the volumes or the sandbox. Some may have expired. */
  isSilent: boolean;
}

export function quietFault({ pod }: Step, { all, blocking, doubted, firsts, isSilent }: Quiet): Fault {
  if (blocking?.ran) {
    const { name, startedAt, restarts } = blocking.container;
    return {
      cause: "InitRunning",
      stage: stages.start(name),
      container: name,
      evidence: `init container ${name} is still running${restarts > 0 ? ` (restarts: ${restarts})` : ""}`,
      reportedAt: startedAt,
    };
  }
  const next = blocking ?? all.find(({ container, ran }) => container.kind === "regular" && !ran);
  const name = next?.container.name ?? "main";
  const newsAt = Math.max(0, ...firsts.map(firstSeen), ...doubted.map(({ lastSeen = 0 }) => lastSeen));
  const lastNews = Math.max(
    newsAt,
    pod.acknowledgedAt ?? 0,
    ...all.flatMap(({ container, events }) => [container.finishedAt ?? 0, ...events.map(({ lastAt }) => lastAt)]),
  );
  const unknown = firsts.findLast(
    (event) => event.isWarning && !LIFECYCLE_REASONS.includes(event.reason) && !isAboutSetup(event),
  );
  const error = doubted.toSorted((a, b) => (b.lastSeen ?? 0) - (a.lastSeen ?? 0))[0];
  const quotes = [
    unknown && `the kubelet said: ${unknown.reason}: ${unknown.message}`,
    error && `the last error, which has not been seen again, was: ${error.evidence}`,
  ].filter(Boolean);
  return {
    cause: "NoProgress",
    stage: stages.create(name),
    evidence: `container ${name} has not been created${quotes.length > 0 ? `; ${quotes.join("; ")}` : ", and nothing says why"}`,
    estimate: lastNews || undefined,
    notBefore: newsAt,
    lastSeen: error?.lastSeen,
    relatedCauses: doubted.map(({ cause }) => cause),
    asOf: isSilent ? 0 : undefined,
  };
}

/** A virtual kubelet hands the pod to another system, such as Slurm, and says nothing while it queues there. */
export function withVirtualKubelet(
  { pod, surroundings }: Step,
  events: readonly PodEvent[],
  bound: Diagnosis,
): Diagnosis {
  const silence = bound.faults.find(
    ({ cause, reprieve }) => (cause === "NoProgress" || cause === "KubeletSilent") && !reprieve,
  );
  if (!silence) return bound;
  const seemsVirtual = pod.mayBeVirtual || VIRTUAL_TAINT.test(pod.machine) || events.some(isFromVirtualKubelet);
  const wants = { ...bound.wants, ownMachine: true };
  if (!(surroundings?.isVirtual ?? seemsVirtual)) return { ...bound, wants };
  const warning = events.findLast((event) => event.isWarning && isFromVirtualKubelet(event));
  const { reason, message } = pod.message ? pod : (warning ?? pod);
  const said = [reason, message].filter(Boolean).join(": ");
  const queued: Fault = {
    cause: "Queued",
    stage: silence.stage,
    evidence: `virtual kubelet ${pod.machine} has not started the pod${said && `: ${said}`}`,
    estimate: silence.estimate,
  };
  return { ...bound, wants, faults: bound.faults.map((fault) => (fault === silence ? queued : fault)) };
}

function isFromVirtualKubelet({ source }: PodEvent): boolean {
  return source.endsWith("/pod-controller");
}

/** Whether something other than silence accounts for the wait. */
export function isAccountedFor(faults: readonly Fault[]): boolean {
  return faults.some((fault) => isProved(fault) && fault.reprieve !== "trying" && fault.reprieve !== "dependency");
}
