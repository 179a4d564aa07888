import { type Diagnosis, type Fault, isProved, isPullStage, type Strength } from "../diagnosis/fault.ts";
import { SECOND } from "../policy/duration.ts";

/**
 * Each cause has a clock at each stage. With `main`'s tag missing, 3 minutes for ImageNotFound and 2 hours for ImagePullSlow:
 *
 * | Time | What is seen                     | ImageNotFound                 | ImagePullSlow          | Waits until |
 * |------|----------------------------------|-------------------------------|------------------------|-------------|
 * | 0:00 | Pulling                          |                               | starts                 | 2:00:00     |
 * | 0:01 | Failed: not found                | starts                        | cleared                | 3:01        |
 * | 0:17 | Pulling, and Failed at once      | runs on                       | starts, and is cleared | 3:01        |
 * | 2:50 | the tag has been pushed; Pulling | runs on                       | starts                 | 3:01        |
 * | 3:01 |                                  | due, but a pull is under way  | runs                   | 2:02:50     |
 * | 6:00 | Pulled                           | cleared                       | cleared                |             |
 *
 * Had the last pull failed at 6:00, the step would have been failed then. After a restart at 4:00 the first clock comes from
 * the countdown, and the pull from its Event.
 */

/** How far apart a fault's Event and the pod's status can be: one sync of the kubelet, and the lag of a watch. */
const REPORTING_LAG = 30 * SECOND;

/** How long Argo and a kubelet may take to bring a moved step back to its error. A longer gap was a queue, or work. */
const MOVE_TIME = 60 * SECOND;

/** The time that one cause has taken at one stage. */
export interface StallClock {
  cause: string;
  stage: string;
  /** Slow work that looks like an error has a clock of its own, so that its time never counts towards a shorter deadline. */
  slow?: boolean;
  /** Set while nothing proves that its error still holds. It runs on, in case that is seen again. */
  doubted?: Strength;
  running: boolean;
  /** When it last started or stopped. */
  at: number;
  /** Counted before that. */
  spent: number;
  /** The part of that which the attempt's earlier pods took. */
  inherited?: number;
  /** It stopped because its pod was moved. If the error comes back, the time between counts, so the deadline stays. */
  isBridged?: boolean;
  /** Its start was guessed from the pod's conditions. */
  estimated?: boolean;
  /** It began when it was first seen, and the Event that dates it may be on its way. A restart forgets this. */
  undated?: boolean;
  evidence: string;
  subject?: string;
  /** When that evidence was last known to be current. */
  seenAt: number;
}

export interface Interval {
  now: number;
  /** When the clocks were last advanced. */
  from: number;
  /** Every change since then has been seen. If not, only time that can be proved is counted. */
  watched: boolean;
  /** The clocks come from an earlier look at this very pod, so a fault that they lack was not there then. */
  hasLooked: boolean;
  /** When the pod was created. */
  earliest: number;
  /** `explain` sees a pod once, with no history, so it estimates the start from the pod's conditions. */
  mayEstimate: boolean;
}

/** When a running clock would have started had it never stopped. */
export function startOf(clock: StallClock): number {
  return clock.at - clock.spent;
}

export function stop(clock: StallClock, at: number): StallClock {
  return clock.running ? { ...clock, running: false, at, spent: clock.spent + Math.max(at - clock.at, 0) } : clock;
}

/** Runs the clocks of the causes shown, stops the others, and drops those whose stage is passed. */
export function advance(
  clocks: readonly StallClock[],
  diagnosis: Diagnosis,
  interval: Interval,
): { clocks: StallClock[]; running: { fault: Fault; clock: StallClock }[] } {
  const running: { fault: Fault; clock: StallClock }[] = [];
  const isRunning = (one: Fault | StallClock): boolean => running.some(({ clock }) => isSame(clock, one));
  const { faults } = diagnosis;
  const displaced = clocks.filter((clock) => clock.running && !faults.some((fault) => isSame(clock, fault)));
  // When an error turns out to have passed, the silence that follows it began when it was last seen.
  const hasJustPassed = faults.some(
    (fault) =>
      !isProved(fault) &&
      !fault.seen?.inStatus &&
      clocks.some((clock) => clock.running && !clock.doubted && isSame(clock, fault)),
  );
  for (const fault of faults) {
    if (isRunning(fault)) continue;
    const clock = run(credible(fault, displaced, interval), clocks, interval);
    const notBefore = Math.min(fault.notBefore ?? 0, interval.now);
    const isNewSilence = fault.cause === "NoProgress" && notBefore > 0 && hasJustPassed && interval.watched;
    const isRedated = startOf(clock) < notBefore || isNewSilence;
    running.push({ fault, clock: isRedated ? { ...clock, at: notBefore, spent: 0 } : clock });
  }
  const stopped = clocks
    .filter((clock) => !isRunning(clock) && !diagnosis.passed(clock.stage))
    .map((clock) => stop(clock, interval.watched ? interval.now : interval.from));
  return { clocks: [...running.map(({ clock }) => clock), ...stopped], running };
}

export function isSame(a: Fault | StallClock, b: Fault | StallClock): boolean {
  return a.cause === b.cause && a.stage === b.stage && Boolean(a.slow) === Boolean(b.slow);
}

/** Events that were lost or have expired can make a fault look unbroken over a time when we saw another in its place. */
function credible(fault: Fault, displaced: readonly StallClock[], interval: Interval): Fault {
  const { now, watched, hasLooked, mayEstimate } = interval;
  if (mayEstimate && fault.reportedAt !== undefined) return { ...fault, began: fault.reportedAt };
  // A watcher sees a fault as it begins. An Event that is much older is from an earlier bout, and has only been repeated.
  if (watched && hasLooked && (fault.began ?? now) < now - REPORTING_LAG) return { ...fault, began: undefined };
  // After an interruption the Events give only a guess at the start, and a watcher has just seen it.
  const isGuess = watched && fault.interruptedAt !== undefined;
  const isDisproved = displaced.some(
    ({ cause, stage, seenAt }) =>
      cause !== "NoProgress" && stage === fault.stage && (isGuess || seenAt > (fault.began ?? 0)),
  );
  return isDisproved ? { ...fault, began: undefined, estimate: undefined } : fault;
}

function run(fault: Fault, clocks: readonly StallClock[], interval: Interval): StallClock {
  const { now, from, watched, earliest } = interval;
  const { cause, stage, evidence, subject, began } = fault;
  const doubted = isProved(fault) || fault.seen?.inStatus ? undefined : fault.strength;
  const seenAt = Math.min(fault.asOf || (doubted && fault.lastSeen) || (fault.asOf ?? now), now);
  const seen = { cause, stage, slow: fault.slow || undefined, doubted, evidence, subject, seenAt, running: true };
  const within = (at: number): number => Math.min(Math.max(at, earliest), now);

  const clock = clocks.find((candidate) => isSame(candidate, fault));
  const isUnbroken =
    fault.interruptedAt === undefined && clocks.every((other) => other === clock || other.stage !== stage);
  // Each pull has its own time, even if the end of the last one was missed.
  const isNewPull = isPullStage(stage) && (began ?? 0) > (clock?.at ?? Infinity);
  // An error that began after the last one had passed is another, such as another volume's.
  const isNewError =
    clock?.doubted && clock.evidence !== evidence && fault.interruptedAt === undefined && (began ?? 0) > clock.seenAt;
  if (!clock || isNewPull || isNewError) {
    const guess = began === undefined && interval.mayEstimate ? fault.estimate : undefined;
    const undated = began === undefined && isUnbroken;
    return {
      at: within(began ?? guess ?? now),
      spent: 0,
      estimated: guess !== undefined || undefined,
      undated,
      ...seen,
    };
  }
  // Pods and Events come on separate watches, and which of them is ahead must not move a deadline.
  if (clock.undated && clock.running && isUnbroken && watched && began !== undefined)
    return { ...clock, ...seen, at: Math.min(clock.at, within(began)), undated: false };

  // While nobody watched, a stage that has shown several causes may have gone back and forth.
  const hasFlapped = clocks.some(
    (other) => !other.running && other.stage === stage && !["Queued", "NoProgress"].includes(other.cause),
  );
  const mayHaveStopped = !watched && (hasFlapped || fault.interruptedAt !== undefined);
  if (clock.running && !mayHaveStopped) return { ...clock, ...seen };

  // Nor do Events say when it last came back, since a repeat only moves an Event's last time.
  const stopped = stop(clock, from);
  const isDated = began !== undefined && began >= stopped.at && (watched || interval.mayEstimate);
  const at = within(isDated ? began : now);
  const spent = stopped.spent + Math.min(Math.max(at - stopped.at, 0), MOVE_TIME);
  const bridge = stopped.isBridged && { spent, inherited: spent, isBridged: undefined };
  return { ...stopped, ...seen, at, undated: false, ...bridge };
}
