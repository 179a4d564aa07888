import { LRUCache } from "lru-cache";
import type { Clock } from "./clock.ts";

/** How many `Date` headers have a say. The median decides, so a few wrong ones move nothing. */
const ANSWERS = 9;
/** A `Date` header is cut to the second. */
const PRECISION = 1000;
/** A larger disagreement is somebody's clock being set, and is followed only once it has lasted. */
const LARGEST_DRIFT = 2 * PRECISION;
const STEP_LASTS = 60_000;

const median = (values: number[]): number => values.sort((a, b) => a - b)[(values.length - 1) >> 1] ?? 0;

/** A monotonic clock that is held to the API server's, which dates the objects that deadlines are counted from. */
export class ClusterClock implements Clock {
  /** How far it has jumped in all since it was first set. Whoever keeps its times adds each jump to them. A jump is
   * rounded up by the second that the clock may yet gain. */
  jumped = 0;
  private offset = 0;
  private answers = 0;
  /** For each recent answer, the offsets that would fit it. */
  private readonly recent: { least: number; most: number }[] = [];
  private disagreesSince: number | undefined;
  /** For each time that `past` has seen, what `jumped` was then. */
  private readonly passed = new LRUCache<number, number>({ max: 20_000 });

  constructor(private readonly local: Clock) {}

  now(): number {
    return this.local.now() + this.offset;
  }

  after(delay: number, callback: () => void): () => void {
    return this.local.after(delay, callback);
  }

  /** The API server's recent answers all agree with this machine's own clock. */
  get agreesWithLocal(): boolean {
    const fitLocal = this.recent.every(({ least, most }) => least <= PRECISION && most >= -PRECISION);
    return fitLocal && Math.abs(this.offset) <= LARGEST_DRIFT;
  }

  /** A time on an object, such as when a pause ended. Once it has been seen to have passed, no jump changes how long ago that was. */
  past(time: number): number {
    if (time > 0 && time <= this.now() && !this.passed.has(time)) this.passed.set(time, this.jumped);
    return time + this.jumped - (this.passed.get(time) ?? this.jumped);
  }

  /** Takes the `Date` of an answer that has just come. A correction errs on the slow side, so deadlines come late and not early. */
  align(serverDate: number, roundTrip: number): void {
    if (Number.isNaN(serverDate)) return;
    const now = this.local.now();
    if (this.recent.push({ least: serverDate - now, most: serverDate - now + PRECISION + roundTrip }) > ANSWERS)
      this.recent.shift();
    const [least, most] = [median(this.recent.map((one) => one.least)), median(this.recent.map((one) => one.most))];
    const correction = this.offset < least || this.offset > most ? least - this.offset : 0;

    const isSet = ++this.answers > ANSWERS;
    const isJump = isSet && Math.abs(correction) > LARGEST_DRIFT;
    if (isJump && now < (this.disagreesSince ??= now) + STEP_LASTS) return;
    this.disagreesSince = undefined;
    // A small step forward would shorten every wait that this clock has dated, and being a little slow does no harm.
    if (isSet && !isJump && correction > 0) return;
    this.offset += correction;
    if (Math.abs(correction) > LARGEST_DRIFT) this.jumped += correction + (isJump ? PRECISION : 0);
  }

  /** The API server has just dated an object so. That can win back the part of a second that `align` loses. */
  catchUp(serverTime: number | undefined): void {
    const behind = (serverTime ?? 0) - this.now();
    if (behind > 0 && behind <= PRECISION) this.offset += behind;
  }
}
