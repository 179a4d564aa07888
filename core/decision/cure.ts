import type { Pod } from "../objects/pod.ts";
import type { Cause, CureName } from "../policy/cause.ts";
import { MINUTE } from "../policy/duration.ts";
import type { Wait } from "../policy/stamp.ts";
import type { StallState } from "./stall-state.ts";
import type { Hold, Stall } from "./verdict.ts";

/** What is to be tried before a step is failed. cure-holds.ts has the reasons not to. */
export interface Cure extends Pick<StallState, "moves" | "wasQueued"> {
  name: CureName;
  stall: Stall;
  /** When it is tried if nothing changes, holds included. Infinity while the error awaits proof. */
  at: number;
  hold: Hold | undefined;
  isDue: boolean;
}

/**
 * The first to fall due. A cure needs the proof that a failure does, and is not for what may be slow work. `holdOf` is
 * given the stall with the cure's time as its `due`.
 */
export function nextCure(
  stalls: readonly Stall[],
  { moves, wasQueued }: StallState,
  now: number,
  holdOf?: (stall: Stall) => Hold | undefined,
): Cure | undefined {
  let first: Cure | undefined;
  for (const stall of stalls) {
    const { cause, heal, slow, strength, reprieve } = stall;
    const isExempt = slow || strength === "lapsed" || reprieve === "user-code" || stall.isArgos;
    if (!cause.cure || !heal || heal.due >= stall.due || isExempt) continue;
    const hold = holdOf?.({ ...stall, due: heal.due });
    const ready = Math.max(heal.due, hold?.until ?? 0);
    const at = reprieve === undefined || now < ready ? ready : Infinity;
    if (!first || at < first.at) first = { name: cause.cure.name, stall, at, hold, isDue: at <= now, moves, wasQueued };
  }
  return first;
}

/** Argo gives a sidecar the pod's grace period to end in, and the built-in wait cuts that short only to
 * come before the deadline. */
export function afterGrace(heal: Wait | undefined, { cure }: Cause, pod: Pod, deadline: number): Wait | undefined {
  const value = Math.min(pod.gracePeriod + MINUTE, deadline - MINUTE);
  const isTooSoon = cure?.name === "stop-sidecars" && heal?.source === "default" && heal.value < value;
  return isTooSoon ? { ...heal, value } : heal;
}

/** In the words of an Event or of `explain`. */
export const cureWords: Record<CureName, string> = {
  move: "move the pod to another Kubernetes node",
  "stop-sidecars": "stop the sidecars",
};
