import { type Clock } from "../clock.ts";
import { type KubeObject, timestamp } from "../objects.ts";
import { type Address, type Plural, resources } from "../resources.ts";

export interface Change<T = KubeObject> {
  version: number;
  /** Absent when the object is new. */
  before?: T;
  /** When it is gone, its last state. */
  object: T;
  isGone: boolean;
}

class Collection {
  readonly namespaces = new Map<string, Map<string, KubeObject>>();
  readonly listeners = new Set<(change: Change) => void>();
  history: Change[] = [];
  /** Changes up to this version are forgotten. */
  horizon = 0;
}

const HISTORY = 2000;

/** The simulated etcd. It checks nothing: the kubelet writes here directly, and so may a test that sets a scene. */
export class Store {
  version = 1;
  private serial = 0;
  private readonly collections = Object.fromEntries(
    Object.keys(resources).map((plural) => [plural, new Collection()]),
  ) as Record<Plural, Collection>;

  constructor(private readonly clock: Clock) {}

  get<T = KubeObject>({ plural, namespace = "", name = "" }: Address): T | undefined {
    return this.collections[plural].namespaces.get(namespace)?.get(name) as T | undefined;
  }

  list<T = KubeObject>({ plural, namespace }: Address): T[] {
    const { namespaces } = this.collections[plural];
    const groups = namespace === undefined ? [...namespaces.values()] : [namespaces.get(namespace)];
    return groups.flatMap((group) => [...(group?.values() ?? [])]) as T[];
  }

  /** Counted, not random, so that a run can be repeated. */
  newUid(): string {
    return `00000000-0000-4000-8000-${(++this.serial).toString(16).padStart(12, "0")}`;
  }

  put<T extends KubeObject>(plural: Plural, object: T): T {
    return this.commit(plural, object, false);
  }

  remove<T extends KubeObject>(plural: Plural, object: T): T {
    return this.commit(plural, object, true);
  }

  /** Listeners are called in the middle of a write, so they must leave their own writes for later. */
  subscribe<T = KubeObject>(plural: Plural, listener: (change: Change<T>) => void): () => void {
    const { listeners } = this.collections[plural];
    listeners.add(listener as (change: Change) => void);
    return () => listeners.delete(listener as (change: Change) => void);
  }

  /** Undefined when that version is too old. */
  changesSince(plural: Plural, version: number): Change[] | undefined {
    const { history, horizon } = this.collections[plural];
    return version < horizon ? undefined : history.filter((change) => change.version > version);
  }

  /** Forgets all history: a watch from any earlier version gets 410. */
  compact(): void {
    for (const collection of Object.values(this.collections)) {
      collection.history = [];
      collection.horizon = this.version;
    }
  }

  private commit<T extends KubeObject>(plural: Plural, given: T, isGone: boolean): T {
    const collection = this.collections[plural];
    const { namespace = "", name, uid, creationTimestamp } = given.metadata;
    const group = collection.namespaces.getOrInsertComputed(namespace, () => new Map());
    const before = group.get(name);
    const metadata = {
      ...given.metadata,
      uid: uid ?? before?.metadata.uid ?? this.newUid(),
      creationTimestamp: creationTimestamp ?? before?.metadata.creationTimestamp ?? timestamp(this.clock.now()),
      resourceVersion: String(++this.version),
    };
    const { kind, apiVersion } = resources[plural];
    const object = { kind, apiVersion, ...given, metadata };
    if (isGone) group.delete(name);
    else group.set(name, object);

    const change = { version: this.version, before, object, isGone };
    if (collection.history.push(change) > 2 * HISTORY) {
      collection.horizon = collection.history.splice(0, HISTORY).at(-1)!.version;
    }
    for (const listener of collection.listeners) listener(change);
    return object;
  }
}
