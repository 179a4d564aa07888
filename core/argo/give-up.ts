/** When a move that keeps failing is done without. Whatever the error, an enforcement has an end. */

/** One move's run of failures. Times are milliseconds, by a monotonic clock. */
export interface Failures {
  first: number;
  last: number;
  count: number;
  /** How many were the API server's own "no": an admission policy, a quota, a missing permission. */
  refusals: number;
}

const PATIENCE = 3 * 60_000;
/** Two errors with an outage between them are not yet a pattern. */
const FEWEST_TRIES = 5;
/** A move that has been given up is tried again after this long, if the enforcement is still unfinished. */
const TRY_AGAIN = 10 * 60_000;

export function withFailure(known: Failures | undefined, now: number, isRefusal: boolean): Failures {
  const { first = now, count = 0, refusals = 0 } = known ?? {};
  return { first, last: now, count: count + 1, refusals: refusals + Number(isRefusal) };
}

export function isGivenUp(move: string, { first, last, count, refusals }: Failures, now: number): boolean {
  // The pod can start while its deadline is being refused, and deleting it will stop it as well.
  const isHopeless = move === "setDeadline" && refusals >= 2;
  return (isHopeless || (last - first >= PATIENCE && count >= FEWEST_TRIES)) && now < last + TRY_AGAIN;
}
