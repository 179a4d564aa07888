import type { PodEvent } from "../objects/event.ts";
import type { Pod } from "../objects/pod.ts";
import { MINUTE } from "../policy/duration.ts";
import type { Fault } from "./fault.ts";

/**
 * The burst size of a kubelet's rate limit on Events about one pod. From Kubernetes 1.32, Normal and Warning Events each
 * have such a limit; before, they share one. An Event's `count` includes the dropped occurrences.
 */
export const EVENT_BURST = 25;
/** The interval at which each of those limits admits one Event after its burst. */
export const THROTTLED_GAP = 5 * MINUTE;
export const IMAGE_REASONS = ["Pulling", "Pulled", "Failed", "BackOff", "InspectFailed", "ErrImageNeverPull"];

const COMBINED = "(combined from similar events): ";

/** A combined Event has the message of its last occurrence, but the time and container of its first. */
type Report = PodEvent & { combined?: boolean };

/** The Events of this very pod, oldest first. A namesake's do not count. */
export function eventsOf(pod: Pod, events: readonly PodEvent[]): Report[] {
  return events
    .filter((event) => event.namespace === pod.namespace && event.podUid === pod.uid && event.podName === pod.name)
    .map((event) =>
      event.message.startsWith(COMBINED)
        ? { ...event, message: event.message.slice(COMBINED.length), container: "", combined: true }
        : event,
    )
    .map((event) => (isAboutSomeImage(event) ? { ...event, container: containerOf(event, pod) } : event))
    .sort(compareEvents);
}

/** An image volume's Events name no container, and some tools drop every Event's fieldPath. */
export function isAboutSomeImage({ container, reason }: PodEvent): boolean {
  return container === "" && IMAGE_REASONS.includes(reason);
}

export function imageIn({ message }: Pick<PodEvent, "message">): string | undefined {
  return /\bimage (?:tag )?"([^"]+)"/i.exec(message)?.[1];
}

/** The first container that is not behind us and has that image, or else shows an error about it. */
function containerOf(event: PodEvent, { containers }: Pod): string {
  const ahead = containers.filter(
    ({ kind, state }) => state !== "terminated" && (kind === "init" || state !== "running"),
  );
  const quoted = `"${imageIn(event)}"`;
  const owner = ahead.find(({ image }) => image !== "" && event.message.includes(`"${image}"`));
  return (owner ?? ahead.find(({ message }) => message.includes(quoted)))?.name ?? "";
}

export function timesSent(events: readonly PodEvent[]): number {
  return events.reduce((sum, { count }) => sum + count, 0);
}

/** By count alone: an Event's two times can come apart when they are corrected for its reporter's clock. */
export function isRepeated(events: readonly PodEvent[]): boolean {
  return timesSent(events) > 1;
}

/** Times are in whole seconds, so the order of writing breaks ties. 0 means that the order is unknown. */
export function compareEvents(a: PodEvent, b: PodEvent): number {
  return a.lastAt - b.lastAt || (a.sequence && b.sequence ? a.sequence - b.sequence : 0);
}

/** An Event's first time. A reporter whose clock is behind cannot make it earlier than the API server stored it. */
export function firstSeen(event: PodEvent): number {
  return Math.max(event.firstAt, event.storedAt ?? 0);
}

/**
 * When a cause began, from Events that each show some cause at one stage. If another came between, it is only known to
 * have held since the next try after that, which is at most `retryInterval` later. A cause's slow work and its other errors
 * count as two.
 */
export function onset(
  signs: readonly { cause: string; slow?: boolean; event: Report }[],
  cause: string,
  retryInterval: number,
  slow = false,
): Pick<Fault, "began" | "interruptedAt"> {
  const isOwn = (sign: (typeof signs)[number]): boolean => sign.cause === cause && (sign.slow ?? false) === slow;
  const others = signs.filter((sign) => !isOwn(sign)).map(({ event }) => event);
  const own = signs
    .filter(isOwn)
    // Where causes have differed, a combined Event may hide any of them.
    .map(({ event }) => (event.combined && others.length > 0 ? { ...event, firstAt: event.lastAt } : event));
  const interruptedAt = Math.max(...others.map(({ lastAt }) => lastAt));
  if (own.length === 0) return others.length > 0 ? { interruptedAt } : {};
  const first = Math.min(...own.map(firstSeen));
  if (interruptedAt < Math.min(...own.map((event) => event.firstAt))) return { began: first };

  const later = own.flatMap((event) => [event.firstAt, event.lastAt]).filter((at) => at >= interruptedAt);
  if (later.length === 0) return { interruptedAt };
  // An Event that began after the interruption dates the return itself. One that spans it does not say when that was.
  const isSpanned = own.some(({ firstAt, lastAt }) => firstAt < interruptedAt && lastAt >= interruptedAt);
  return {
    began: Math.max(first, Math.min(...later, isSpanned ? interruptedAt + retryInterval : Infinity)),
    interruptedAt,
  };
}
