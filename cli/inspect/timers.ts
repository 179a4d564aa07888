/** Timers for a time that is read from a recording. */
export class Timers {
  /** The latest first. */
  private readonly waiting: { at: number; run: () => void }[] = [];

  /** Timers of one moment run in the order in which they were set. */
  set(at: number, run: () => void): void {
    let [low, high] = [0, this.waiting.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.waiting[middle]?.at ?? 0) > at) low = middle + 1;
      else high = middle;
    }
    this.waiting.splice(low, 0, { at, run });
  }

  runUntil(time: number): void {
    while ((this.waiting.at(-1)?.at ?? Infinity) <= time) this.waiting.pop()?.run();
  }
}
