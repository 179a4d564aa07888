import type { Cause } from "../policy/cause.ts";
import { MINUTE } from "../policy/duration.ts";
import type { Wait } from "../policy/stamp.ts";
import { type StallClock, startOf } from "./clocks.ts";

interface Waits {
  cause: Cause;
  deadline: number;
  heal: Wait | undefined;
  /** When a replaced pod's machine joined the cluster. */
  joinedAt: number | undefined;
}

interface StallTimes {
  /** When the step is to be failed. */
  due: number;
  healDue: number;
  /** From when the stall counts towards an outage, if its cause has a floor. */
  signAt: number;
}

/** A deadline counts the time of the attempt's earlier pods. The other waits count only this pod's. */
export function timesOf(clock: StallClock, { cause, deadline, heal, joinedAt }: Waits): StallTimes {
  const since = startOf(clock);
  const sinceHere = since + (clock.inherited ?? 0);
  const [floor, healWait] = [cause.floor ?? 0, heal?.value ?? Infinity];
  // A pod that was replaced just before its deadline, or after it, must show the fault for a while on its new machine too.
  const trial = mayBeMachines(cause) && clock.inherited !== undefined ? Math.max(Math.min(healWait, MINUTE), floor) : 0;
  // A machine that has only just joined may still be setting up, so the time before that is not held against it.
  const counted = Math.max(since, Math.min(joinedAt ?? since, sinceHere));
  return {
    due: Math.max(counted + deadline, sinceHere + Math.min(trial, deadline)),
    healDue: sinceHere + healWait,
    // Otherwise a new pod on a healthy machine would make an outage of one silent machine.
    signAt: sinceHere + Math.min(floor / 2, healWait),
  };
}

/** Whether a cause may be one machine's fault. */
export function mayBeMachines({ cure }: Cause): boolean {
  return cure?.name === "move";
}
