import { LRUCache } from "lru-cache";
import type { Step } from "../../core/diagnosis/step.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { SECOND } from "../../core/policy/duration.ts";
import type { Context } from "../context.ts";

/** An ordinary step costs 20, so a namespace gets some 2,000 changes a second, and a burst of ten seconds' worth. */
const UNITS_PER_SECOND = 40_000;
const BURST = 10 * UNITS_PER_SECOND;
const CHARACTERS_PER_UNIT = 256;

/** Judging takes about one unit for each of a step's containers, Events and annotations, and more for a long message. */
function costOf({ pod, events }: Step): number {
  return [...pod.containers, ...events].reduce(
    (units, { message }) => units + 1 + Math.floor(message.length / CHARACTERS_PER_UNIT),
    Object.keys(pod.annotations).length,
  );
}

/** For each namespace, whether the cache has all of its steps and follows every change to them. */
export class Coverage {
  /** Namespaces that have had steps shed, until all of those have been taken up again. */
  readonly shedding = new Set<string>();
  /** `full` takes no new step. `unlisted` takes them, but they lack their Events until the namespace has been listed. */
  private readonly gaps = new Map<string, "full" | "unlisted">();
  /** For each namespace that is being listed, the pods that the watch has brought meanwhile. The list's copy may be older. */
  private readonly heard = new Map<string, Set<string>>();
  /** When each namespace's allowance of work is whole again. */
  private readonly restedAt = new Map<string, number>();

  private readonly refused = new LRUCache<string, true>({ max: 1000 });

  constructor(private readonly context: Context) {}

  gapIn(namespace: string): "full" | "unlisted" | undefined {
    return this.gaps.get(namespace);
  }

  /** Its pods and Events have been thrown away until now. */
  optIn(namespace: string): void {
    this.gaps.set(namespace, "unlisted");
    this.context.queue.add("relist", `${namespace}/`);
  }

  optOut(namespace: string): void {
    for (const books of [this.gaps, this.shedding, this.restedAt]) books.delete(namespace);
  }

  shed(namespace: string): void {
    const { log, queue } = this.context;
    if (!this.shedding.has(namespace))
      log.warn({ namespace }, "too many waiting steps; some of this namespace's are not followed for now");
    this.shedding.add(namespace);
    if (this.gaps.get(namespace) !== "full") queue.add("relist", `${namespace}/`, RELIST_EVERY);
    this.gaps.set(namespace, "full");
  }

  /** For a pod that is past a limit. Each is logged once. */
  refuse({ namespace, name, uid }: Pod, reason: string): void {
    if (!this.refused.has(uid)) this.context.log.warn({ namespace, pod: name, reason }, "step is not followed");
    this.refused.set(uid, true);
  }

  beginList(namespace: string): void {
    this.gaps.set(namespace, "unlisted");
    this.heard.set(namespace, new Set());
  }

  /** Whether a copy of a pod is worth taking. */
  isLatest(namespace: string, name: string, isFromWatch: boolean): boolean {
    const heard = this.heard.get(namespace);
    if (isFromWatch) heard?.add(name);
    return isFromWatch || !heard?.has(name);
  }

  endList(namespace: string, isWhole: boolean): void {
    this.heard.delete(namespace);
    if (!isWhole || this.gaps.get(namespace) !== "unlisted") return;
    this.gaps.delete(namespace);
    if (this.shedding.delete(namespace))
      this.context.log.info({ namespace }, "following all of this namespace's steps again");
  }

  /** Takes from a namespace's allowance of work in the watch handlers. False if that is used up. */
  mayJudge(step: Step): boolean {
    const [{ namespace }, units] = [step.pod, costOf(step)];
    const now = this.context.client.localClock.now();
    const restedAt = Math.max(this.restedAt.get(namespace) ?? 0, now) + (units / UNITS_PER_SECOND) * SECOND;
    if (restedAt > now + (BURST / UNITS_PER_SECOND) * SECOND) return false;
    this.restedAt.set(namespace, restedAt);
    return true;
  }
}

/** How often a namespace that was shed is considered again. */
export const RELIST_EVERY = 30 * SECOND;
