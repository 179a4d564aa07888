import { backoff, type Clock } from "./clock.ts";
import { Turns } from "./turns.ts";

/** How many milliseconds from now to come back. */
export type Requeue = number;
export const NEVER: Requeue = Infinity;

export interface Reconciler {
  /** How many keys it works on at once. One namespace gets a quarter of them. */
  readonly workers: number;
  /** Never called twice at once for one key. If it throws, the key comes back after a back-off. */
  reconcile(key: string): Requeue | Promise<Requeue>;
}

interface Item {
  key: string;
  state: "waiting" | "ready" | "running";
  /** When it is to run. While it runs, when it has been asked for again. */
  at: number;
  failures: number;
  cancelTimer: (() => void) | undefined;
}

/** The keys of one reconciler. */
class Backlog {
  readonly items = new Map<string, Item>();
  /** Keys of namespaces that had nothing under way. They go ahead of `ready`, and may use spare workers. */
  readonly first: Item[] = [];
  readonly ready = new Turns<Item>();
  /** How many keys of each namespace are running or in `first`. */
  readonly busy = new Map<string, number>();
  running = 0;

  count(namespace: string, change: number): void {
    const busy = (this.busy.get(namespace) ?? 0) + change;
    if (busy > 0) this.busy.set(namespace, busy);
    else this.busy.delete(namespace);
  }

  take({ workers }: Reconciler): Item | undefined {
    if (this.first.length > 0 && this.running < workers * SPARE_WORKERS) return this.first.shift();
    if (this.running >= workers) return undefined;
    const item = this.ready.take((namespace) => (this.busy.get(namespace) ?? 0) < workers / 4);
    if (item) this.count(namespaceOf(item.key), 1);
    return item;
  }
}

/** So that namespaces whose requests hang cannot take every worker from one that has a single key. */
const SPARE_WORKERS = 4;
/** After so many keys, or so many milliseconds, the watches and the Lease get the event loop. */
const SLICE = { keys: 32, time: 10 };
const FIRST_RETRY = 250;
const LONGEST_RETRY = 30_000;

/** A key begins with its namespace and a slash. */
export function namespaceOf(key: string): string {
  return key.slice(0, key.indexOf("/"));
}

/** Gives keys to reconcilers, with de-duplication, timers, back-off, priority, and turns by namespace. */
export class WorkQueue<Kind extends string> {
  private readonly backlogs = new Map<Kind, Backlog>();
  private reconcilers: [Kind, Reconciler][] = [];
  private isScheduled = false;
  private isStopped = false;
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onError: (kind: Kind, key: string, error: unknown) => void,
  ) {}

  /** Reconcilers come in order of priority. Keys of any other kind wait. */
  run(reconcilers: Partial<Record<Kind, Reconciler>>): void {
    this.reconcilers = Object.entries(reconcilers) as [Kind, Reconciler][];
    this.schedule();
  }

  /** A key that is already there keeps the earlier time. One that is backing off keeps its own, or a busy watch would cause a flood. */
  add(kind: Kind, key: string, delay: Requeue = 0): void {
    if (this.isStopped || delay === NEVER) return;
    const backlog = this.backlogOf(kind);
    let item = backlog.items.get(key);
    if (!item)
      backlog.items.set(key, (item = { key, state: "waiting", at: NEVER, failures: 0, cancelTimer: undefined }));
    const at = this.clock.now() + Math.max(delay, 0);
    if (item.state === "running") item.at = Math.min(item.at, at);
    if (item.state !== "waiting" || item.failures > 0 || at >= item.at) return;
    item.cancelTimer?.();
    if (delay > 0) this.wait(backlog, item, delay);
    else this.makeReady(backlog, item);
  }

  /** Like `add`, for what cannot wait for a back-off to end. */
  addNow(kind: Kind, key: string): void {
    const item = this.backlogOf(kind).items.get(key);
    if (item) item.failures = 0;
    this.add(kind, key);
  }

  /** For each reconciler, how many keys wait for a worker, and how long the oldest has. */
  depths(): { kind: Kind; depth: number; age: number }[] {
    const now = this.clock.now();
    return this.reconcilers.map(([kind]) => {
      const ready = [...this.backlogOf(kind).items.values()].filter(({ state }) => state === "ready");
      return { kind, depth: ready.length, age: ready.reduce((oldest, { at }) => Math.max(oldest, now - at), 0) };
    });
  }

  /** Serves only these kinds from now on. Resolves when nothing is running. */
  finish(...kinds: Kind[]): Promise<void> {
    this.reconcilers = this.reconcilers.filter(([kind]) => kinds.includes(kind));
    this.schedule();
    return new Promise((resolve) => (this.onIdle = resolve));
  }

  stop(): void {
    this.isStopped = true;
    this.reconcilers = [];
    for (const { items } of this.backlogs.values()) for (const item of items.values()) item.cancelTimer?.();
  }

  private backlogOf(kind: Kind): Backlog {
    return this.backlogs.getOrInsertComputed(kind, () => new Backlog());
  }

  private wait(backlog: Backlog, item: Item, delay: number): void {
    item.state = "waiting";
    item.at = this.clock.now() + delay;
    item.cancelTimer = this.clock.after(delay, () => this.makeReady(backlog, item));
  }

  private makeReady(backlog: Backlog, item: Item): void {
    const namespace = namespaceOf(item.key);
    item.state = "ready";
    item.at = this.clock.now();
    item.cancelTimer = undefined;
    if (backlog.busy.has(namespace) || backlog.ready.has(namespace)) {
      backlog.ready.add(namespace, item);
    } else {
      backlog.first.push(item);
      backlog.count(namespace, 1);
    }
    this.schedule();
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    queueMicrotask(() => this.dispatch());
  }

  private dispatch(): void {
    const endsAt = this.clock.now() + SLICE.time;
    for (let started = 0; started < SLICE.keys && (started === 0 || this.clock.now() < endsAt); started++) {
      if (this.startNext()) continue;
      this.isScheduled = false;
      if (this.onIdle && [...this.backlogs.values()].every(({ running }) => running === 0)) this.onIdle();
      return;
    }
    this.clock.after(0, () => this.dispatch());
  }

  private startNext(): boolean {
    return this.reconcilers.some(([kind, reconciler]) => {
      const item = this.backlogOf(kind).take(reconciler);
      if (item) void this.work(kind, reconciler, item);
      return item !== undefined;
    });
  }

  private async work(kind: Kind, reconciler: Reconciler, item: Item): Promise<void> {
    const backlog = this.backlogOf(kind);
    item.state = "running";
    item.at = NEVER;
    backlog.running++;
    let delay: Requeue;
    try {
      const result = reconciler.reconcile(item.key);
      // One that needs no I/O ends here, so that it counts against this slice.
      delay = Math.min(typeof result === "number" ? result : await result, item.at - this.clock.now());
      item.failures = 0;
    } catch (error) {
      if (!this.isStopped) this.onError(kind, item.key, error);
      delay = backoff(++item.failures, FIRST_RETRY, LONGEST_RETRY);
    }
    backlog.running--;
    backlog.count(namespaceOf(item.key), -1);
    if (delay === NEVER || this.isStopped) backlog.items.delete(item.key);
    else this.wait(backlog, item, Math.max(delay, 0));
    this.schedule();
  }
}
