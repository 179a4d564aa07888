import { setImmediate as settle, setTimeout as realSleep } from "node:timers/promises";

/** Times are milliseconds. Everything in the sandbox waits through one of these. */
export interface Clock {
  now(): number;
  /** Calls back once after a delay. Returns a function that cancels the call. */
  after(delay: number, callback: () => void): () => void;
  /** On a simulated clock: real I/O is under way, so time must not run ahead of it. */
  during?<T>(io: Promise<T>): Promise<T>;
}

interface Timer {
  at: number;
  order: number;
  callback: (() => void) | undefined;
}

const isBefore = (a: Timer, b: Timer): boolean => (a.at - b.at || a.order - b.order) < 0;

/**
 * Time moves only when asked to. Each timer fires at its own moment, and the promises that it sets off settle before
 * the next fires, so a busy machine makes a run slower and never different.
 */
export class VirtualClock implements Clock {
  /** A binary heap. */
  private readonly timers: Timer[] = [];
  private made = 0;
  private pendingIo = 0;

  constructor(private time = Date.parse("2030-01-01T00:00:00Z")) {}

  now(): number {
    return this.time;
  }

  after(delay: number, callback: () => void): () => void {
    const timer: Timer = { at: this.time + Math.max(Math.ceil(delay) || 0, 0), order: this.made++, callback };
    let index = this.timers.length;
    for (let parent; index > 0 && isBefore(timer, this.timers[(parent = (index - 1) >> 1)]!); index = parent) {
      this.timers[index] = this.timers[parent]!;
    }
    this.timers[index] = timer;
    return () => (timer.callback = undefined);
  }

  during<T>(io: Promise<T>): Promise<T> {
    this.pendingIo++;
    return io.finally(() => this.pendingIo--);
  }

  async advance(span: number): Promise<void> {
    await this.advanceUntil(() => false, span);
  }

  /** Stops at the first moment at which the condition holds. False if that does not come within the limit. */
  async advanceUntil(condition: () => boolean, limit: number): Promise<boolean> {
    const end = this.time + limit;
    await settle();
    while (!condition()) {
      const due = this.timers[0]?.at ?? Infinity;
      if (this.pendingIo > 0 && this.time < Math.min(due, end)) {
        // Not a standstill: whoever answers may be waiting on this clock too.
        await realSleep(1);
        this.time++;
      } else if (due > end) {
        this.time = end;
        return false;
      } else {
        const { callback } = this.takeFirst();
        if (!callback) continue;
        this.time = Math.max(this.time, due);
        callback();
        await settle();
      }
    }
    return true;
  }

  /** Lets time pass until work that waits on this clock is done. */
  async run<T>(work: Promise<T>, limit = 3_600_000): Promise<T> {
    let done = false;
    const finish = (): boolean => (done = true);
    work.then(finish, finish);
    if (!(await this.advanceUntil(() => done, limit))) throw new Error(`not done after ${limit} simulated ms`);
    return work;
  }

  private takeFirst(): Timer {
    const { timers } = this;
    const first = timers[0]!;
    const last = timers.pop()!;
    if (timers.length === 0) return first;
    let index = 0;
    for (let child = 1; child < timers.length; index = child, child = 2 * index + 1) {
      if (child + 1 < timers.length && isBefore(timers[child + 1]!, timers[child]!)) child++;
      if (!isBefore(timers[child]!, last)) break;
      timers[index] = timers[child]!;
    }
    timers[index] = last;
    return first;
  }
}

const TICK = 10;

/** Runs by itself until stopped, at `speed` times the real rate if the machine can keep up. */
export class SpedUpClock extends VirtualClock {
  private stopped = false;
  private readonly ticking: Promise<void>;

  constructor(speed: number, start = Date.now()) {
    super(start);
    this.ticking = this.tick(speed);
  }

  stop(): Promise<void> {
    this.stopped = true;
    return this.ticking;
  }

  private async tick(speed: number): Promise<void> {
    for (let last = performance.now(); !this.stopped;) {
      await realSleep(TICK);
      const elapsed = Math.min(performance.now() - last, 10 * TICK);
      last = performance.now();
      await this.advanceUntil(() => this.stopped, Math.round(elapsed * speed));
    }
  }
}

export const sleep = (clock: Clock, delay: number): Promise<void> =>
  new Promise((resolve) => clock.after(delay, resolve));
