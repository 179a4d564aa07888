import { MINUTE } from "../policy/duration.ts";
import type { Hold, Stall } from "./verdict.ts";

export const GRACE = 5 * MINUTE;

/** What people have done to start or stop enforcement. */
export interface Switches {
  /** When the namespace moved to `enforce`. */
  enforcingSince: number;
  /** When the latest pause ends or ended. */
  pausedUntil: number;
}

/** Steps that fell due while nothing was being failed get five more minutes, in which people can see the countdown. */
export function pauseOrGrace({ due }: Stall, { enforcingSince, pausedUntil }: Switches, now: number): Hold | undefined {
  const releasedAt = Math.max(enforcingSince, pausedUntil);
  if (due >= releasedAt) return undefined;
  return { reason: now < pausedUntil ? "paused" : "grace", until: releasedAt + GRACE };
}

/** A cure costs nothing, so it needs no grace. It is tried as the pause ends, and may then spare the step. */
export function pauseOfCure({ due }: Stall, { pausedUntil }: Pick<Switches, "pausedUntil">): Hold | undefined {
  return due < pausedUntil ? { reason: "paused", until: pausedUntil } : undefined;
}

export function longest(...holds: (Hold | undefined)[]): Hold | undefined {
  return holds.reduce((best, hold) => (hold && (!best || hold.until > best.until) ? hold : best), undefined);
}
