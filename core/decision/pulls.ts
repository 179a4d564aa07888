import type { PullHistory } from "../diagnosis/fault.ts";
import { EVENT_BURST, eventsOf, timesSent } from "../diagnosis/history.ts";
import { isPullError, PULL_RETRY } from "../diagnosis/image.ts";
import type { Step } from "../diagnosis/step.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";

/**
 * The kubelet's Events are throttled after a few pulls, but its status changes to ErrImagePull after each one that
 * fails. Following those changes shows pulls ending, and pulls under way, that no Event tells of.
 */
export interface PullWatch {
  reason: string;
  watchedSince: number;
  /** The latest Pulling Event's own time, and when it reached us. */
  announced?: { at: number; noticedAt: number };
  ended?: number;
  failures: number;
  lastFailureAt?: number;
  /** The latest Event that shows the kubelet idle, and when it reached us. */
  idle?: { at: number; noticedAt: number };
  /** The kubelet has said so much of this pod that it drops most of what follows. */
  throttled: boolean;
  /** It was failing to pull when it was first seen, and has no Events. The one that announced a long pull may have expired. */
  unheard: boolean;
}

/** The status can report the last failure in the very sync that begins the next pull. */
const SAME_SYNC = 5 * SECOND;
/** The kubelet comes back to a failing pod after this long, and the pod's status is one such sync behind. */
const SYNC_INTERVAL = { min: 10 * SECOND, max: 15 * SECOND };
/** After this many the kubelet is known to report each failure, so the lack of a report means something. */
const FAILURES_TO_TRUST = 3;
/** A younger pod that has no Events has only been quicker to reach us than they are. */
const EVENTS_ARRIVE = MINUTE;

export function watchPulls(previous: Record<string, PullWatch>, step: Step, now: number): Record<string, PullWatch> {
  const events = eventsOf(step.pod, step.events);
  const sent = timesSent(events.filter(({ source }) => source === "kubelet"));
  const waiting = step.pod.containers.filter(({ state }) => state === "waiting");
  return Object.fromEntries(
    waiting.map(({ name, reason }) => {
      const before = Object.hasOwn(previous, name) ? previous[name] : undefined;
      const notice = (reasons: string[], known: PullWatch["announced"]): PullWatch["announced"] => {
        const at = events.findLast((event) => event.container === name && reasons.includes(event.reason))?.lastAt;
        return at === undefined || at === known?.at ? known : { at, noticedAt: now };
      };
      const announced = notice(["Pulling"], before?.announced);
      const idle = notice(["BackOff", "Failed"], before?.idle);
      const watch: PullWatch = {
        watchedSince: now,
        failures: 0,
        ...before,
        reason,
        announced,
        // What is there at the first look is not news.
        idle: before || !idle ? idle : { at: idle.at, noticedAt: Math.min(idle.at, now) },
        throttled: before?.throttled === true || sent >= EVENT_BURST,
        unheard:
          !announced &&
          !idle &&
          (before?.unheard ?? (isFailingToPull(reason) && now - (step.pod.createdAt ?? now) > EVENTS_ARRIVE)),
      };
      if (!before || before.reason === reason || reason !== "ErrImagePull") return [name, watch];
      // Two failures in a row make one change of status, and some may be from before we watched.
      const reported = timesSent(events.filter((event) => event.container === name && isPullError(event)));
      // A status can be late. While it has yet to show a failure that an Event has reported, it may be showing that one.
      const hadShownAll = before.reason === "ImagePullBackOff" && watch.lastFailureAt === undefined;
      const mayBeLate = !hadShownAll && reported > watch.failures && !watch.throttled;
      const ended = announced && !mayBeLate && now - announced.noticedAt >= SAME_SYNC ? announced.at : watch.ended;
      return [name, { ...watch, ended, failures: Math.max(watch.failures + 1, reported), lastFailureAt: now }];
    }),
  );
}

function isFailingToPull(reason: string): boolean {
  return reason === "ErrImagePull" || reason === "ImagePullBackOff";
}

/** `seenUntil` is the end of what could have been seen. `isOnlyLook` means that nobody will see the next pull fail. */
export function pullHistories(
  watches: Record<string, PullWatch>,
  seenUntil: number,
  isOnlyLook = true,
): Record<string, PullHistory> {
  return Object.fromEntries(
    Object.entries(watches).map(([name, watch]) => {
      // An Event that shows the kubelet idle speaks for one sync.
      const since = Math.max(unannouncedFrom(watch, isOnlyLook), (watch.idle?.noticedAt ?? 0) + SYNC_INTERVAL.min);
      return [
        name,
        { ended: watch.ended, presumedSince: seenUntil >= since ? since : undefined, isThrottled: watch.throttled },
      ];
    }),
  );
}

/** From when the kubelet may be pulling without our having been told. */
function unannouncedFrom(watch: PullWatch, isOnlyLook: boolean): number {
  const { reason, throttled, unheard, failures, lastFailureAt, watchedSince } = watch;
  if (!isFailingToPull(reason)) return Infinity;
  if (lastFailureAt === undefined) return (throttled || unheard) && !isOnlyLook ? watchedSince : Infinity;
  if (!throttled) return failures >= FAILURES_TO_TRUST ? lastFailureAt + PULL_RETRY : Infinity;
  // Failures that we did not see make the real back-off longer than this, which errs towards waiting.
  const backOff = Math.min(10 * SECOND * 2 ** (failures - 1), 5 * MINUTE);
  return lastFailureAt + Math.max(backOff - SYNC_INTERVAL.max, SAME_SYNC);
}
