import type { Clock } from "./clock.ts";
import { Turns } from "./turns.ts";

type Queue = Turns<() => void>;

/** While others wait, one turn in this many goes to a request that can wait, so that those are late but never starved. */
const PATIENT_SHARE = 4;

/**
 * A token bucket that holds one second's worth. Requests that can wait leave half of it to the others, which therefore
 * go at once however long that backlog is.
 */
export class RateLimiter {
  private readonly prompt: Queue = new Turns();
  private readonly patient: Queue = new Turns();
  private readonly capacity: number;
  private tokens: number;
  private filledAt: number;
  /** How many prompt requests have gone ahead since a patient one went. */
  private overtaken = 0;
  private cancelTimer?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly perSecond: number,
  ) {
    this.capacity = Math.max(perSecond, 1);
    this.tokens = perSecond;
    this.filledAt = clock.now();
  }

  turn(namespace: string, canWait = false): Promise<void> {
    return new Promise((resolve) => {
      (canWait ? this.patient : this.prompt).add(namespace, resolve);
      this.serve();
    });
  }

  private serve(): void {
    const now = this.clock.now();
    const earned = (Math.max(now - this.filledAt, 0) * this.perSecond) / 1000;
    this.tokens = Math.min(this.tokens + earned, this.capacity);
    this.filledAt = now;
    this.cancelTimer?.();

    for (let next = this.next(); next; next = this.next()) {
      const lacking = next.needs - this.tokens;
      if (lacking > 0) {
        this.cancelTimer = this.clock.after(Math.ceil((lacking * 1000) / this.perSecond), () => this.serve());
        return;
      }
      this.tokens -= 1;
      this.overtaken = next.queue === this.patient || this.patient.isEmpty ? 0 : this.overtaken + 1;
      next.queue.take()?.();
    }
  }

  /** Whose turn it is, and how many tokens the bucket must hold for that. */
  private next(): { queue: Queue; needs: number } | undefined {
    if (this.overtaken >= PATIENT_SHARE - 1) return { queue: this.patient, needs: 1 };
    if (!this.prompt.isEmpty) return { queue: this.prompt, needs: 1 };
    return this.patient.isEmpty ? undefined : { queue: this.patient, needs: Math.max(this.capacity / 2, 1) };
  }
}
