import { isTerminal } from "../objects/pod.ts";
import { type Enforcement, type Move } from "./protocol.ts";

/** When to write to a Workflow, to look at it again, and to nudge Argo. Each write makes Argo discard a pass. */

/** For all the enforcements of one workflow. Times are milliseconds, by a monotonic clock. */
export interface Pace {
  wroteAt: number;
  /** When something last happened. Polls and nudges grow rarer from then on. */
  activeAt: number;
  nudges: number;
  /** Since when a node has been ready to be written. */
  readySince: number | undefined;
}

type Wait = Extract<Move, { kind: "wait" }>["on"];

const SECOND = 1000;
/** One of Argo's requeue periods and a little: by then it has seen our last write, whether or not that shows. */
const WRITE_TURN = 12 * SECOND;
/** How long a node that is ready waits for its siblings to settle, so that they go in one write. */
const GATHER = 2 * SECOND;
const FIRST_NUDGE = 30 * SECOND;
const RAREST_POLL = 60 * SECOND;

export function waitsOn(move: Move | undefined, on: Wait): boolean {
  return move?.kind === "wait" && move.on === on;
}

/** One unconfirmed write at a time, and siblings together. `moves` are what each would do if it might not write. */
export function isTurnToWrite(moves: readonly Move[], { wroteAt, readySince }: Pace, now: number): boolean {
  const isGathering = moves.some((move) => waitsOn(move, "settling")) && now < (readySince ?? -Infinity) + GATHER;
  return !isGathering && !(moves.some((move) => waitsOn(move, "argo")) && now < wroteAt + WRITE_TURN);
}

export function isTimeToNudge(moves: readonly Move[], { activeAt, nudges }: Pace, now: number): boolean {
  return moves.some((move) => waitsOn(move, "argo")) && now >= activeAt + FIRST_NUDGE * 4 ** nudges;
}

/** How long until an enforcement is worth another read of its Workflow. `clusterNow` is the time that `move` is in. */
export function pollDelay(
  { mark, pod }: Pick<Enforcement, "mark" | "pod">,
  move: Move | undefined,
  pace: Pace,
  now: number,
  clusterNow: number,
): number {
  if (move?.kind === "wait" && move.on === "settling") return move.until - clusterNow;
  const poll = Math.min(Math.max((now - pace.activeAt) / 4, SECOND), RAREST_POLL);
  // Argo could not see the pod when its node was written, so it has no cause to undo that. Only the release waits on it.
  const isSafe = waitsOn(move, "argo") && mark.order === "fence-first" && isTerminal(pod);
  return isSafe ? Math.max(poll, pace.wroteAt + WRITE_TURN - now) : poll;
}
