import { integer, type Json, parseJson, record, text, time } from "../core/json/fields.ts";
import { ApiError, hasStatus } from "./api-error.ts";
import { type KubeClient, withTimeLimit } from "./client.ts";
import { backoff, type Clock, sleep } from "./clock.ts";
import { pathOf, type Query, type Target } from "../core/objects/resources.ts";

export type Change = "LISTED" | "ADDED" | "MODIFIED" | "DELETED";

interface WatchEvent {
  type: Change | "BOOKMARK";
  object: Json;
}

export interface ReflectorOptions {
  target: Target;
  /** Label and field selectors. */
  query?: Query;
  /** Gets raw objects and keeps what it needs: the reflector keeps nothing. */
  onObject(change: Change, object: Json): void;
  /** Between these two every object is LISTED. Whatever was held and has not been listed is gone. `brokenFor` is
   * how long the watch has been failing. */
  onListStart?(brokenFor: number): void;
  onListEnd?(): void;
  /** The watch is open again after a failure that lasted this long. */
  onRecovery?(outage: number): void;
  /** A failure that the reflector will get over by itself, or a handler's exception. */
  onError(error: unknown): void;
}

/** The server ends each watch after this long or up to half as long again. That bounds how long a dead one goes unnoticed. */
const WATCH_SECONDS = 30;
const WATCH_SLACK = 5000;
const OPEN_AFTER = 1000;
/** After this many milliseconds of work a watch gives up the event loop, so that a burst holds up no timer or answer. */
const SLICE = 10;
/** A break shorter than this is a dropped connection, and the watch goes on where it left off. */
export const BLIP = 10_000;
const LONGEST_SETTLING = 60_000;

/** How long to leave kubelets to report what has recovered, after the API server may have been away for this long. */
export function settlingTime(outage: number): number {
  return outage > BLIP ? Math.min(outage, LONGEST_SETTLING) : 0;
}

/** How long `start` waits for a cluster that is busy, and for one that refuses or seems absent. */
const BUSY_PATIENCE = 120_000;
const ABSENT_PATIENCE = 2000;

/** Lists, then watches, for ever: through resets, silent connections, refusals, 410 and 429. Its times are the local clock's. */
export class Reflector {
  /** When the API server last showed that this view is current. */
  heardAt: number;
  /** No list is owed or under way. */
  hasListed = false;
  private listedAt = -Infinity;
  private version = "";
  private failingSince: number | undefined;
  private session: AbortController | undefined;
  private starting: { resolve(): void; reject(error: unknown): void } | undefined;
  private readonly stopped = new AbortController();
  private readonly clock: Clock;

  constructor(
    private readonly client: KubeClient,
    private readonly options: ReflectorOptions,
  ) {
    this.clock = client.localClock;
    this.heardAt = this.clock.now();
  }

  /** It has a whole list, and its watch is open. */
  get isCurrent(): boolean {
    return this.hasListed && this.failingSince === undefined;
  }

  /** It has a whole list, and will bring every change since, at most a blip late. */
  get isUnbroken(): boolean {
    return this.hasListed && this.clock.now() - Math.max(this.failingSince ?? Infinity, this.listedAt) <= BLIP;
  }

  /** Resolves after the first list, and rejects if that keeps failing. Either way it goes on until it is stopped. */
  start(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.starting = { resolve, reject };
      void this.follow().then(resolve);
    });
  }

  stop(): void {
    this.stopped.abort();
    this.session?.abort();
  }

  /** Starts again from a new list. `brokenSince` is when it may have begun to miss changes. */
  relist(brokenSince?: number): void {
    this.hasListed = false;
    this.failingSince ??= brokenSince;
    this.session?.abort();
  }

  private async follow(): Promise<void> {
    const { clock } = this;
    let failures = 0;
    while (!this.stopped.signal.aborted) {
      const { signal } = (this.session = new AbortController());
      const began = clock.now();
      let retryAfter = 0;
      try {
        // Changes that are replayed long after they happened would be taken for news.
        if (!this.isUnbroken) await this.list(signal);
        await this.watch(signal);
      } catch (error) {
        if (signal.aborted) continue;
        this.noteFailure(error);
        retryAfter = error instanceof ApiError ? error.retryAfter : 0;
      }
      // A server that closes each watch at once is backed away from like one that fails.
      failures = clock.now() - began > 10_000 ? 0 : failures + 1;
      const delay = Math.max(retryAfter, failures === 0 ? 0 : backoff(failures, 200, 10_000));
      if (delay > 0) await sleep(clock, delay, this.stopped.signal);
    }
  }

  private noteFailure(error: unknown): void {
    const now = this.clock.now();
    this.failingSince ??= now;
    if (hasStatus(error, 410)) this.hasListed = false;
    if (!this.starting) return hasStatus(error, 410) ? undefined : this.options.onError(error);
    if (now - this.failingSince < (hasStatus(error, 410, 429) ? BUSY_PATIENCE : ABSENT_PATIENCE)) return;
    this.starting.reject(error);
    this.starting = undefined;
  }

  private async list(signal: AbortSignal): Promise<void> {
    const { target, query } = this.options;
    this.hasListed = false;
    this.options.onListStart?.(this.clock.now() - (this.failingSince ?? this.clock.now()));
    this.version = await this.client.list(target, (object) => this.deliver("LISTED", object), { query, signal });
    if (signal.aborted) return;
    this.hasListed = true;
    this.listedAt = this.heardAt = this.clock.now();
    this.options.onListEnd?.();
    this.starting?.resolve();
    this.starting = undefined;
  }

  private watch(session: AbortSignal): Promise<void> {
    const { clock } = this;
    const timeoutSeconds = Math.round(WATCH_SECONDS * (1 + Math.random() / 2));
    const query = {
      ...this.options.query,
      watch: true,
      allowWatchBookmarks: true,
      timeoutSeconds,
      resourceVersion: this.version,
    };
    return withTimeLimit(clock, timeoutSeconds * 1000 + WATCH_SLACK, session, async (signal) => {
      // A watch that outlasts its time was not reset just now. It may have been dead since it was last heard.
      const endsAt = clock.now() + timeoutSeconds * 1000;
      signal.addEventListener("abort", () => {
        if (!session.aborted && clock.now() > endsAt) this.failingSince ??= this.heardAt;
      });
      const chunks = await this.client.open("GET", pathOf(this.options.target, query), signal);
      // A proxy can answer 200 and then nothing, so a watch counts as open once it has said something or has lasted.
      let isOpen = false;
      const confirm = (): void => {
        if (!isOpen && this.isUnbroken) this.noteOpen();
        else if (!isOpen) this.relist();
        isOpen = true;
      };
      const cancel = clock.after(OPEN_AFTER, confirm);
      try {
        let [unfinished, worked] = ["", 0];
        for await (const chunk of chunks) {
          const lines = chunk.split("\n");
          lines[0] = unfinished + lines[0];
          unfinished = lines.pop() ?? "";
          for (const line of lines.filter((one) => one !== "")) {
            const began = clock.now();
            const event = readEvent(line);
            confirm();
            if (session.aborted) return;
            this.receive(event);
            worked += clock.now() - began;
            if (worked < SLICE) continue;
            worked = 0;
            await sleep(clock, 0);
          }
        }
      } finally {
        cancel();
      }
      if (!isOpen) throw new ApiError(0, "the watch ended as soon as it began");
    });
  }

  private noteOpen(): void {
    const now = this.clock.now();
    const outage = this.failingSince === undefined ? undefined : now - this.failingSince;
    this.failingSince = undefined;
    this.heardAt = now;
    if (outage !== undefined) this.options.onRecovery?.(outage);
  }

  private receive({ type, object }: WatchEvent): void {
    this.version = text(record(object.metadata).resourceVersion) || this.version;
    this.client.clock.catchUp(time(record(object.metadata).creationTimestamp));
    this.heardAt = this.clock.now();
    if (type !== "BOOKMARK") this.deliver(type, object);
  }

  private deliver(change: Change, object: Json): void {
    try {
      this.options.onObject(change, object);
    } catch (error) {
      this.options.onError(error);
    }
  }
}

function readEvent(line: string): WatchEvent {
  const event = record(parseJson(line));
  const object = record(event.object);
  if (event.type === "ERROR") throw new ApiError(integer(object.code) ?? 0, text(object.message));
  // What the line held is unknown, so only a new list can be trusted.
  if (event.type === undefined) throw new ApiError(410, "the watch sent a line that is not an event");
  return { type: event.type as WatchEvent["type"], object };
}
