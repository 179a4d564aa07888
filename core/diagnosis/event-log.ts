import type { PodEvent } from "../objects/event.ts";
import { SECOND } from "../policy/duration.ts";

/** How whoever follows a pod collects its Events. One that expires is kept: silence is not recovery. */

const EVENTS_PER_POD = 64;
/** Times are cut to the second, and an Event takes a moment to be stored and to reach us. */
const SAME_TIME = 2 * SECOND;
/** How late a busy API server's watch can bring an Event. */
const WATCH_LAG = 10 * SECOND;

export interface Arrival {
  now: number;
  /** A watch has just brought it. Otherwise it comes from a list, and may be of any age. */
  isLive: boolean;
  /** `now` is what both the API server and this machine say, so it is not the clock that is off. */
  isSurelyNow?: boolean;
}

/** Returns the same list if the Event is no news. */
export function withEvent(events: readonly PodEvent[], event: PodEvent, arrival: Arrival): readonly PodEvent[] {
  const known = events.find(({ name }) => name === event.name);
  if (known?.sequence !== undefined && (event.sequence ?? Infinity) <= known.sequence) return events;
  const others = events.filter((other) => other !== known);
  return withinLimit(inOrderOfWriting(others, onOurClock(event, known, arrival)));
}

/** For when the clock that dated them has jumped. */
export function shiftedEvent(event: PodEvent, by: number): PodEvent {
  const { firstAt, lastAt, storedAt } = event;
  return { ...event, firstAt: firstAt + by, lastAt: lastAt + by, storedAt: storedAt && storedAt + by };
}

/**
 * An Event's times are by its reporter's clock, which can be anything. One that a watch brings has just happened. One
 * from a list is corrected by how far its first time is from when the API server stored it.
 */
function onOurClock(event: PodEvent, known: PodEvent | undefined, arrival: Arrival): PodEvent {
  const { now, isLive, isSurelyNow } = arrival;
  const unlessOff = (at: number, truth: number): number => (Math.abs(at - truth) <= SAME_TIME ? at : truth);
  const isNew = isLive && event.count === 1 && !known;
  // When its reporter and the API server agree too, no clock is wrong: it has only been slow to reach us.
  const isAgreed = isSurelyNow && Math.abs(event.lastAt - (event.storedAt ?? 0)) <= SAME_TIME;
  if (isNew && isAgreed && event.lastAt <= now && now - event.lastAt <= WATCH_LAG) return event;
  const storedAt = isNew ? unlessOff(event.storedAt ?? now, now) : event.storedAt;
  const firstAt = unlessOff(event.firstAt, storedAt ?? event.firstAt);
  const corrected = event.lastAt + firstAt - event.firstAt;
  const lastAt = isLive ? unlessOff(event.lastAt, now) : Math.min(corrected, now);
  // A time that lies ahead is from before the cluster's clock went back, which what is known has followed.
  const kept = storedAt && known?.storedAt && storedAt > now + SAME_TIME ? known.storedAt : storedAt;
  return {
    ...event,
    firstAt: Math.min((isLive ? known?.firstAt : undefined) ?? firstAt, lastAt),
    lastAt,
    storedAt: kept && Math.max(kept, known?.storedAt ?? 0),
  };
}

/** A reporter writes its Events in order, so their resourceVersions are right even if its clock has been set back. */
function inOrderOfWriting(others: PodEvent[], event: PodEvent): PodEvent[] {
  const isBefore = (a: PodEvent, b: PodEvent): boolean =>
    a.source === b.source && (a.sequence ?? Infinity) < (b.sequence ?? 0);
  const lastAt = Math.max(event.lastAt, ...others.filter((other) => isBefore(other, event)).map((one) => one.lastAt));
  const later = others.map((other) => (isBefore(event, other) && other.lastAt < lastAt ? { ...other, lastAt } : other));
  return [...later, { ...event, lastAt }];
}

/** Past the limit, the commonest reason loses its oldest Event. */
function withinLimit(events: PodEvent[]): PodEvent[] {
  if (events.length <= EVENTS_PER_POD) return events;
  const alike = ({ reason }: PodEvent): number => events.filter((other) => other.reason === reason).length;
  const spare = events.reduce((worst, next) =>
    (alike(next) - alike(worst) || worst.lastAt - next.lastAt) > 0 ? next : worst,
  );
  return events.filter((other) => other !== spare);
}
