import { LRUCache } from "lru-cache";
import type { Clock } from "./clock.ts";

export interface Read<Answer> {
  answer: Answer;
  /** When it was asked for. The answer is no older. */
  at: number;
}

/** So that a crowd of callers does not send a failing request once each. */
const FAILURE_LIFE = 10_000;

/** Like `sharedRead`, where each caller says how old an answer may be. */
export class RecentReads<Answer> {
  private readonly reads: LRUCache<string, { at: number; failedAt: number; read: Promise<Read<Answer>> }>;

  constructor(
    private readonly clock: Clock,
    most: number,
  ) {
    this.reads = new LRUCache({ max: most });
  }

  /** Shares a read of this key that was begun at `notBefore` or later, or else begins one. */
  get(key: string, notBefore: number, send: () => Promise<Answer>): Promise<Read<Answer>> {
    const [known, at] = [this.reads.get(key), this.clock.now()];
    if (known && known.at >= notBefore && at < known.failedAt + FAILURE_LIFE) return known.read;
    const entry = { at, failedAt: Infinity, read: send().then((answer) => ({ answer, at })) };
    entry.read.catch(() => (entry.failedAt = this.clock.now()));
    this.reads.set(key, entry);
    return entry.read;
  }

  forget(before: number): void {
    for (const [key, { at }] of [...this.reads]) if (at < before) this.reads.delete(key);
  }

  get isEmpty(): boolean {
    return this.reads.size === 0;
  }
}
