import pLimit from "p-limit";
import type { Clock } from "./clock.ts";

const AT_ONCE = 4;
/** A request that hangs must not keep other requests from trying their luck. */
const LONGEST_TURN = 1000;

/** Lets a few requests at a time through a stage that is costly in a crowd. */
export class Gate {
  private readonly limit = pLimit(AT_ONCE);

  constructor(private readonly clock: Clock) {}

  /** Resolves to a function that ends the turn. Rejects as soon as the signal aborts. */
  turn(signal = new AbortController().signal): Promise<() => void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => reject(signal.reason as Error);
      signal.addEventListener("abort", abort, { once: true });
      const hold = (passOn: () => void): void => {
        signal.removeEventListener("abort", abort);
        if (signal.aborted) return passOn();
        const cancel = this.clock.after(LONGEST_TURN, passOn);
        resolve(() => {
          cancel();
          passOn();
        });
      };
      void this.limit(() => new Promise<void>(hold));
    });
  }
}
