import type { PodEvent } from "../objects/event.ts";
import type { Cause } from "../policy/cause.ts";
import { SECOND } from "../policy/duration.ts";
import type { DiagnosisContext, Fault, Sightings, Strength } from "./fault.ts";
import { EVENT_BURST, firstSeen, isRepeated, THROTTLED_GAP, timesSent } from "./history.ts";

/**
 * An error can fail a step only while there is proof that it still holds. A mount error, with 5 minutes to its deadline:
 *
 * | Time | What is seen                  | Strength    | At 5:00 the step would be   |
 * |------|-------------------------------|-------------|-----------------------------|
 * | 0:00 | FailedMount                   | unconfirmed | left: once proves nothing   |
 * | 0:01 | the same, and so on to 1:04   | standing    | failed, were that still so  |
 * | 3:34 | nothing for its 150 s         | lapsed      | left, as NoProgress         |
 * | 4:00 | the same again                | standing    | failed: its clock ran on    |
 */

/** For a cause whose row does not say: the kubelet's longest back-off, and the sync that follows it. */
const SLOWEST_REPEAT = 330 * SECOND;

/** What the kubelet has been doing since, as far as it bears on an error. */
export interface Work {
  /** It works on one thing at a time, so while it pulls an image it tries nothing else again. */
  isBusy: boolean;
  /** The first Event of a new kind since the error was last seen. */
  sign?: PodEvent;
}

export interface Weighed {
  fault: Fault;
  /** When silence would weaken it. */
  changesAt: number;
}

/** For the errors of a bound pod. One that the scheduler reports stays until the scheduler says otherwise. */
export function weigh(fault: Fault, work: Work, { causes, now, seenUntil = now }: DiagnosisContext): Weighed {
  const { seen } = fault;
  const cause = causes.find(({ name }) => name === fault.cause);
  if (!seen || cause?.final) return { fault, changesAt: Infinity };

  const lastSeen = lastSighting(seen)?.lastAt;
  const [provenUntil, lapsesAt] = shelfLife(seen, lastSeen ?? now, cause, causes);
  let strength: Strength = seenUntil < provenUntil ? "standing" : "unconfirmed";
  if (work.isBusy || work.sign) strength = "superseded";
  if (seenUntil >= lapsesAt) strength = "lapsed";
  // The end of a recording is no silence, so it weakens nothing.
  const changesAt = Math.min(...[provenUntil, lapsesAt].filter((at) => at > now));
  return { fault: { ...fault, strength, lastSeen }, changesAt };
}

/** Where no silence says anything: an error counts once it has been repeated, or stands in the pod's status. */
export function weighRefusal(fault: Fault, causes: readonly Cause[]): Fault {
  const { seen } = fault;
  if (!seen) return fault;
  const isProved = seen.inStatus || isRepeated(seen.events) || causes.find(({ name }) => name === fault.cause)?.final;
  return { ...fault, strength: isProved ? "standing" : "unconfirmed", lastSeen: seen.events.at(-1)?.lastAt };
}

/** An echo only keeps alive an error that has been proved. */
function lastSighting({ events, echoes = [], inStatus }: Sightings): PodEvent | undefined {
  const [last, echo] = [events.at(-1), inStatus || isRepeated(events) ? echoes.at(-1) : undefined];
  return echo && echo.lastAt >= (last?.lastAt ?? 0) ? echo : last;
}

/** Until when the error is proved, and when its source would certainly have repeated it. */
function shelfLife(
  seen: Sightings,
  lastSeen: number,
  cause: Cause | undefined,
  all: readonly Cause[],
): [number, number] {
  const { events, tries = events, inStatus, saidOnce, sentInAll = 0 } = seen;
  if (inStatus || saidOnce) return [Infinity, Infinity];
  // A cause from the policy file is repeated like the rest of its family.
  const row = cause?.custom ? all.findLast(({ family }) => family === cause.family) : cause;
  const gap = row?.repeatsWithin ?? SLOWEST_REPEAT;
  const times = timesSent(tries);
  const isThrottled = Math.max(sentInAll, times) >= EVENT_BURST;
  if (!isRepeated(events)) return [-Infinity, lastSeen + gap + (isThrottled ? THROTTLED_GAP : 0)];

  const spanOf = (some: readonly PodEvent[]): number => lastSeen - Math.min(lastSeen, ...some.map(firstSeen));
  // The silence of a throttled kubelet proves little either way, so an error is trusted for no longer than it has lasted.
  if (isThrottled) return [lastSeen + gap + Math.min(spanOf(events), THROTTLED_GAP), lastSeen + gap + THROTTLED_GAP];
  // A try that takes minutes to fail adds that to each gap. Gaps longer than any throttling are between separate bouts.
  const [usual, longest] = [spanOf(tries) / Math.max(times - 1, 1), gap + THROTTLED_GAP];
  const until = lastSeen + (usual > longest ? gap : Math.max(gap, Math.min(2 * usual, longest)));
  return [until, until];
}

/** The first Event of each reason and container that the kubelet has reported, oldest first. */
export function firstsOfKind(events: readonly PodEvent[]): PodEvent[] {
  const firsts = new Map<string, PodEvent>();
  for (const event of events) {
    const kind = `${event.reason}/${event.container}`;
    if (event.source === "kubelet" && event.firstAt < (firsts.get(kind)?.firstAt ?? Infinity)) firsts.set(kind, event);
  }
  return [...firsts.values()].sort((a, b) => a.firstAt - b.firstAt);
}

/** The Events with which the kubelet goes round an error of a container. */
const RETRY_CYCLE = ["Pulling", "Pulled", "Failed", "BackOff", "InspectFailed", "ErrImageNeverPull"];

/** Of `firsts`, one that came after the error was last seen. It need not be of a reason that we know. */
export function signOfWork({ seen, container }: Fault, firsts: readonly PodEvent[]): PodEvent | undefined {
  const last = seen && lastSighting(seen);
  if (!last) return undefined;
  const isLater = ({ firstAt, count, sequence = 0 }: PodEvent): boolean =>
    firstAt > last.lastAt || (firstAt === last.lastAt && count === 1 && sequence > (last.sequence ?? Infinity));
  return firsts.find(
    (event) =>
      isLater(event) &&
      event.reason !== "BackOff" &&
      !(event.container === container && RETRY_CYCLE.includes(event.reason)),
  );
}
