import { performance } from "node:perf_hooks";

/** Every wait goes through a Clock, so that the demo can speed time up and tests can step it. Times are milliseconds. */
export interface Clock {
  now(): number;
  /** Calls back once after a delay. Returns a function that cancels the call. */
  after(delay: number, callback: () => void): () => void;
}

/** Node runs a timer at once if its delay does not fit in 32 bits. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** Monotonic: a step of the machine's clock moves no deadline. */
export const systemClock: Clock = {
  now: () => Math.floor(performance.timeOrigin + performance.now()),
  after(delay, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(delay, 0), LONGEST_TIMER));
    return () => clearTimeout(timer);
  },
};

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(delay, wake);
    signal?.addEventListener("abort", wake);
  });
}

/** The delay before the next try: it doubles with each failure, with jitter so that clients do not return together. */
export function backoff(failures: number, first: number, longest: number): number {
  return Math.min(first * 2 ** Math.max(failures - 1, 0), longest) * (0.75 + Math.random() / 4);
}
