import type { PodEvent } from "../objects/event.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import { latestBout, likeTheLatest } from "./bouts.ts";
import { classify } from "./classify.ts";
import { type Diagnosis, type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { EVENT_BURST, isRepeated, onset, timesSent } from "./history.ts";
import { isCreateTimeout } from "./slow-work.ts";
import type { Step } from "./step.ts";
import { isAboutVolumes, volumeFaults } from "./volumes.ts";

/** The kubelet checks these before it mounts volumes. */
const EARLY_REASONS = ["FailedCreatePodContainer", "NetworkNotReady"];
const SANDBOX_REASONS = ["FailedCreatePodSandBox", "FailedPrepareDynamicResources", ...EARLY_REASONS];
/** Events that come before each try at the sandbox. Once Events are throttled, they take the place of its error. */
const FORERUNNERS = ["MissingClusterDNS", "DNSConfigForming", "FailedToRetrieveImagePullSecret", "SandboxChanged"];
/** The pod's resync, and the time that a driver is given. */
const SANDBOX_RETRY = 150 * SECOND;
/** How long the kubelet waits for a sandbox: twice its default `runtimeRequestTimeout`. */
const SANDBOX_TIMEOUT = 4 * MINUTE;
/** A mount error this long after the sandbox's last shows that the kubelet has begun again. */
const BEGUN_AGAIN = 6 * MINUTE;

export interface Setup extends Pick<Diagnosis, "faults" | "wants" | "isPutRight"> {
  volumesMounted: boolean;
  /** There are Events about this part of the start, so a lack of faults means that they were resolved. */
  hasEvidence: boolean;
}

export function isAboutSetup(event: PodEvent): boolean {
  return isAboutVolumes(event) || SANDBOX_REASONS.includes(event.reason) || FORERUNNERS.includes(event.reason);
}

/** What keeps a bound pod from its first container: volumes, then the sandbox. Both show only in Events. */
export function setupFaults(step: Step, events: readonly PodEvent[], context: DiagnosisContext): Setup {
  const sandboxes = events.filter(({ reason }) => SANDBOX_REASONS.includes(reason));
  const tries = sandboxes.filter(({ reason }) => !EARLY_REASONS.includes(reason));
  const [lastVolume, lastTry] = [events.findLast(isAboutVolumes), tries.at(-1)];
  // The kubelet keeps refreshing mounted Secrets, and an error in that holds nothing up.
  const volumesMounted = lastTry !== undefined && (lastVolume?.lastAt ?? 0) - lastTry.lastAt < BEGUN_AGAIN;
  const sentInAll = timesSent(events.filter((event) => event.source === "kubelet" && isAboutSetup(event)));
  const echoes = sentInAll < EVENT_BURST ? [] : events.filter(({ reason }) => FORERUNNERS.includes(reason));
  const volumes = volumeFaults(step, events, sentInAll, context);
  // One report is too little to end a wait that has no deadline.
  const isLeft = ({ seen }: Fault): boolean => !volumesMounted || (!seen && !isRepeated(tries));
  const lastTryTook = lastTry && isCreateTimeout(lastTry.message) ? SANDBOX_TIMEOUT : 0;
  const bout = latestBout(sandboxes, SANDBOX_RETRY + lastTryTook, sentInAll);
  const faults = [...volumes.faults.filter(isLeft), ...sandboxFaults(step, bout, echoes, context)];
  return {
    wants: volumesMounted ? undefined : volumes.wants,
    faults: faults.map((fault) => (fault.seen ? { ...fault, seen: { ...fault.seen, sentInAll } } : fault)),
    volumesMounted,
    isPutRight: volumes.isPutRight,
    hasEvidence: lastVolume !== undefined || sandboxes.length > 0,
  };
}

/** The latest error that says what is wrong, and the runtime's time-outs, which do not. */
function sandboxFaults(
  { pod }: Step,
  events: readonly PodEvent[],
  echoes: PodEvent[],
  { causes }: DiagnosisContext,
): Fault[] {
  const signs = events.map((event) => ({ cause: classify(causes, "FailedCreatePodSandBox", event.message), event }));
  const timeouts = signs.filter(({ cause, event }) => cause === "SandboxFailed" && isCreateTimeout(event.message));
  const specific = signs.filter((sign) => !timeouts.includes(sign));
  const faultOf = (history: typeof signs, alsoShownBy: PodEvent[], rest: Partial<Fault>): Fault[] =>
    history.slice(-1).map(({ cause, event }) => ({
      cause,
      stage: stages.sandbox,
      evidence: event.message,
      subject: /(?:plugin type=\\?["']|DRA driver |plugin name )([\w.-]+)/.exec(event.message)?.[1],
      seen: {
        ...likeTheLatest(history.filter((sign) => sign.cause === cause).map((sign) => sign.event)),
        echoes: alsoShownBy.toSorted((a, b) => a.lastAt - b.lastAt),
      },
      ...onset(history, cause, MINUTE),
      ...rest,
    }));
  const slow = pod.hasPersistentVolume;
  return [
    ...faultOf(specific, slow ? echoes : [...echoes, ...timeouts.map(({ event }) => event)], { slow: false }),
    ...faultOf(timeouts, echoes, { slow, isVague: true, asOf: specific.length > 0 ? undefined : 0 }),
  ];
}
