import type { Reprieve, Strength } from "../diagnosis/fault.ts";
import type { Cause } from "../policy/cause.ts";
import { MINUTE } from "../policy/duration.ts";
import type { Terms } from "../policy/policy.ts";
import type { Wait } from "../policy/stamp.ts";

/** A reason to wait past a deadline. */
export interface Hold {
  reason: "outage" | "paused" | "grace";
  until: number;
}

/** A fault with its clock and its terms. Times are in milliseconds, and `never` is Infinity. */
export interface Stall {
  cause: Cause;
  container: string | undefined;
  evidence: string;
  subject: string | undefined;
  /** The container's image. */
  image: string | undefined;
  /** The other causes that the step has shown at this stage, with this subject. */
  earlier: readonly Cause[];
  /** Undefined for a state, which needs no proof. */
  strength: Strength | undefined;
  /** It may be slow work. */
  slow: boolean;
  /** When an Event last showed it. */
  lastSeen: number | undefined;
  /** The pod's status shows it. */
  inStatus: boolean;
  /** Now, less the time spent in this cause. */
  since: number;
  estimated: boolean;
  terms: Terms;
  /** When its deadline passes, holds and reprieves aside. */
  due: number;
  reprieve: Reprieve | undefined;
  /** The user's code is running in another container. */
  interrupts?: boolean;
  /** For an agent pod: the terms of its steps, by `overridesKey`. `terms` are those of the first to fall due. */
  taskTerms?: Record<string, Terms>;
  /** It is of an agent or artifact-GC pod, for which there is no cure. */
  isArgos?: boolean;
  /** Where the pod is blocked. */
  stage: string;
  /** For a cause that has a cure: how long that waits, and when it falls due on this pod. */
  heal?: Wait & { due: number };
  /** For a cause that every pod passes through, while it is too young to be a sign of an outage: when it will be one. */
  signAt?: number;
  hold: Hold | undefined;
}

export type Verdict =
  | { kind: "ok" }
  /** `until` is when the step is failed if nothing changes. */
  | { kind: "wait"; stall: Stall; until: number }
  | { kind: "fail"; stall: Stall; waited: number };

/** When the step is failed, or fell due. */
export function failsAt(verdict: Exclude<Verdict, { kind: "ok" }>): number {
  return verdict.kind === "wait" ? verdict.until : Math.max(verdict.stall.due, verdict.stall.hold?.until ?? 0);
}

/** A step that is still there long after it fell due is being kept from failing, and nobody can say until when. */
export function unlessOverdue(at: number, now: number): number {
  return now < at + 2 * MINUTE ? at : Infinity;
}

/** The earliest deadline wins, and of equals the first. A `never` is still reported. */
export function decide(stalls: readonly Stall[], now: number): Verdict {
  if (stalls.length === 0) return { kind: "ok" };
  // A try that is under way, or a report that is awaited, only puts off a failure that is due: the deadline may outlast it.
  const endsAt = ({ due, hold, reprieve, strength }: Stall): number => {
    const at = Math.max(due, hold?.until ?? 0);
    const isForNow = reprieve === "trying" || (reprieve === "unproven" && strength !== "lapsed");
    return reprieve === undefined || (isForNow && now < at) ? at : Infinity;
  };
  // Of stalls that never fall due, an error that has passed says least.
  const isSooner = (a: Stall, b: Stall): boolean =>
    endsAt(a) < endsAt(b) || (endsAt(a) === endsAt(b) && b.strength === "lapsed" && a.strength !== "lapsed");
  const stall = stalls.reduce((earliest, next) => (isSooner(next, earliest) ? next : earliest));
  const until = endsAt(stall);
  return now < until ? { kind: "wait", stall, until } : { kind: "fail", stall, waited: now - stall.since };
}
