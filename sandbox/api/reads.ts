import type { Clock } from "../clock.ts";
import type { KubeObject } from "../objects.ts";
import { type Address, isCustom, resources } from "../resources.ts";
import { StatusError } from "../transport.ts";
import { filterOf } from "./selectors.ts";
import type { Change, Store } from "./store.ts";

const SNAPSHOT_LIFE = 300_000;
const BOOKMARK_EVERY = 60_000;
const PARTIAL = { kind: "PartialObjectMetadata", apiVersion: "meta.k8s.io/v1" };

const keyOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;

/** Lists and watches. */
export class Reads {
  /** Every page of a list comes from the moment of the first. */
  private readonly snapshots = new Map<string, { items: KubeObject[]; version: number }>();
  private readonly watches = new Set<(error?: Error) => void>();
  private lists = 0;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  list(address: Address, query: URLSearchParams, onlyMetadata = false): object {
    const token = query.get("continue");
    const [id = "", offset] = token ? token.split("-") : [String(this.lists++), "0"];
    const snapshot = token
      ? this.snapshots.get(id)
      : { items: this.select(address, query), version: this.store.version };
    if (!snapshot) throw new StatusError(410, "Expired", "The provided continue parameter is too old");

    const end = Number(offset) + (Number(query.get("limit")) || Infinity);
    const hasMore = end < snapshot.items.length;
    if (hasMore && !token) {
      this.snapshots.set(id, snapshot);
      this.clock.after(SNAPSHOT_LIFE, () => this.snapshots.delete(id));
    }
    const { kind, apiVersion } = resources[address.plural];
    const page = snapshot.items.slice(Number(offset), end);
    const metadata = { resourceVersion: String(snapshot.version), continue: hasMore ? `${id}-${end}` : undefined };
    if (onlyMetadata) {
      const items = page.map((item) => ({ ...PARTIAL, metadata: item.metadata }));
      return { ...PARTIAL, kind: `${PARTIAL.kind}List`, metadata, items };
    }
    return {
      kind: `${kind}List`,
      apiVersion,
      metadata,
      // A real list of a built-in kind does not repeat the kind on its items.
      items: isCustom(address.plural)
        ? page
        : page.map((item) => ({ ...item, kind: undefined, apiVersion: undefined })),
    };
  }

  watch(address: Address, query: URLSearchParams, signal: AbortSignal): AsyncIterable<string> {
    const { store, clock } = this;
    const matches = filterOf(address.plural, address.namespace, query);
    let unsent = "";
    let ending: { error?: Error } | undefined;
    let hasMoved = false;
    let wake = (): void => {};
    const send = (type: string, object: object): void => {
      unsent += `${JSON.stringify({ type, object })}\n`;
      wake();
    };
    const report = ({ version, before, object, isGone }: Change): void => {
      const wasIn = before !== undefined && matches(before);
      if (!isGone && matches(object)) send(wasIn ? "MODIFIED" : "ADDED", object);
      else if (wasIn) send("DELETED", { ...before, metadata: { ...before.metadata, resourceVersion: `${version}` } });
    };
    const bookmark = (): void => {
      // As on a real server, none comes until something of this kind has changed during the watch.
      if (query.get("allowWatchBookmarks") !== "true" || !hasMoved) return;
      const { kind, apiVersion } = resources[address.plural];
      send("BOOKMARK", { kind, apiVersion, metadata: { resourceVersion: String(store.version) } });
    };
    const keepBookmarking = (): (() => void) =>
      clock.after(BOOKMARK_EVERY, () => {
        bookmark();
        cancelBookmark = keepBookmarking();
      });
    const end = (error?: Error): void => {
      ending ??= { error };
      for (const cancel of [unsubscribe, cancelTimeout, cancelBookmark]) cancel();
      signal.removeEventListener("abort", abort);
      this.watches.delete(end);
      wake();
    };
    const abort = (): void => end(new Error("aborted"));

    const unsubscribe = store.subscribe(address.plural, (change) => {
      hasMoved = true;
      report(change);
    });
    let cancelBookmark = keepBookmarking();
    const cancelTimeout = clock.after((Number(query.get("timeoutSeconds")) || 1800) * 1000, () => {
      bookmark();
      end();
    });
    signal.addEventListener("abort", abort);
    this.watches.add(end);

    const from = Number(query.get("resourceVersion"));
    const missed = from ? store.changesSince(address.plural, from) : [];
    if (!from) for (const object of this.select(address, query)) send("ADDED", object);
    for (const change of missed ?? []) report(change);
    if (!missed) {
      send("ERROR", new StatusError(410, "Expired", `too old resource version: ${from} (${store.version})`));
      end();
    }

    return (async function* () {
      try {
        while (unsent !== "" || !ending) {
          if (unsent === "") await new Promise<void>((resolve) => (wake = resolve));
          if (ending?.error) break;
          const chunk = unsent;
          unsent = "";
          if (chunk !== "") yield chunk;
        }
        if (ending?.error) throw ending.error;
      } finally {
        end();
      }
    })();
  }

  /** Cuts every open watch, as a restart of the server would. */
  resetWatches(): void {
    for (const end of this.watches) end(new Error("connection reset"));
  }

  expireLists(): void {
    this.snapshots.clear();
  }

  private select(address: Address, query: URLSearchParams): KubeObject[] {
    return this.store
      .list(address)
      .filter(filterOf(address.plural, address.namespace, query))
      .map((object) => ({ key: keyOf(object), object }))
      .sort((a, b) => (a.key < b.key ? -1 : 1))
      .map(({ object }) => object);
  }
}
