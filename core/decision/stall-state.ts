import { isAgent } from "../argo/agent.ts";
import { type Blocked, isPullStage } from "../diagnosis/fault.ts";
import type { Step } from "../diagnosis/step.ts";
import { SECOND } from "../policy/duration.ts";
import { type StallClock, stop } from "./clocks.ts";
import type { LastMove } from "./move-note.ts";
import type { PullWatch } from "./pulls.ts";

/** What one judgement of an attempt hands to the next. */
export interface StallState {
  podUid: string;
  /** When the attempt's first pod was created. */
  firstPodAt: number;
  /** This pod replaces one that someone else deleted before user code started. */
  recreated: boolean;
  /** How often stallwatch has moved the attempt's pod. */
  moves?: number;
  /** A scheduling gate or a queue has held this pod. */
  wasQueued?: boolean;
  userCodeStarted: boolean;
  blocked?: Blocked;
  clocks: StallClock[];
  pulls: Record<string, PullWatch>;
  /** When it was judged. */
  at: number;
  /** No change since then has been missed. Whoever finds that one may have been clears it. */
  watched: boolean;
}

/** Argo dates a node just before it creates the pod, both to the second and by different clocks. */
const NODE_TO_POD = 2 * SECOND;
/** Two watchdogs can read the API server's clock this differently. */
const SAME_CLOCK = 5 * SECOND;

/** The part of a state that applies to the step's present pod. `move` is the latest that a pod of its name has had. */
export function recall(known: StallState | undefined, step: Step, now: number, move?: LastMove): StallState {
  const { pod, node, offloaded } = step;
  const state = known ?? (move && move.podUid !== pod.uid ? stateBefore(move) : undefined);
  const firstPodAt = pod.createdAt ?? now;
  const blank = {
    podUid: pod.uid,
    firstPodAt,
    recreated: false,
    userCodeStarted: false,
    clocks: [],
    pulls: {},
    at: now,
    watched: true,
  };
  if (!state) return blank;
  const isNewPod = state.podUid !== pod.uid;
  const isMoved = isNewPod && move?.podUid === state.podUid;
  const recreated = isNewPod ? !isMoved : state.recreated;
  // `argo retry` uses the same pod name for what is a new attempt. Without the node, any pod that we did not cause may be one.
  const isNewAttempt = offloaded
    ? recreated
    : (isNewPod || recreated || state.moves) && (node?.startedAt ?? 0) > state.firstPodAt + NODE_TO_POD;
  // A step may have come to an agent since its last pod stalled, and the new pod does not show when.
  if (isNewAttempt || (isNewPod && (state.userCodeStarted || isAgent(pod)))) return blank;
  if (!isNewPod) return state;

  // Each deletion is a new PodRecreated, and a pull does not carry on where another pod's left off.
  const inherited = state.clocks.filter(({ cause, stage }) => cause !== "PodRecreated" && !isPullStage(stage));
  const handOn = (clock: StallClock): StallClock => {
    const isBridged = (isMoved && clock.cause === move.cause && clock.stage === move.stage && !clock.slow) || undefined;
    return { ...clock, inherited: clock.spent, isBridged };
  };
  return {
    ...blank,
    firstPodAt: state.firstPodAt,
    recreated,
    moves: isMoved ? Math.max(move.count, (state.moves ?? 0) + 1) : state.moves,
    clocks: inherited.map((clock) => handOn(stop(clock, state.at))),
  };
}

/** What the note of a move says of the pod that it removed, for one who did not see that pod. */
function stateBefore({ podUid, firstPodAt, cause, stage, spent, at, isOpen }: LastMove): StallState {
  const clocks = isOpen ? [{ cause, stage, running: false, at, spent, evidence: "", seenAt: at }] : [];
  return { podUid, firstPodAt, recreated: false, userCodeStarted: false, clocks, pulls: {}, at, watched: false };
}

/** Changes since `at` may have been missed. */
export function unwatched(state: StallState, at = state.at): StallState {
  return { ...state, at, watched: false, pulls: {} };
}

/** For when the clock that dated it has jumped: every duration stays as it was. */
export function shiftedState(state: StallState, by: number): StallState {
  const clocks = state.clocks.map((clock) => ({ ...clock, at: clock.at + by, seenAt: clock.seenAt + by }));
  const blocked = state.blocked && { ...state.blocked, since: state.blocked.since + by };
  return unwatched({ ...state, clocks, blocked }, state.at + by);
}

/** A state that is dated later than now was stored before the clock was set back. Its waits go on from where they stood. */
export function resumed(state: StallState, now: number): StallState {
  return state.at - now > SAME_CLOCK ? shiftedState(state, now - state.at) : state;
}
