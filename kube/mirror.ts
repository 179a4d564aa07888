import { type Json, record, text } from "../core/json/fields.ts";
import type { KubeClient } from "./client.ts";
import { Reflector, type ReflectorOptions } from "./reflector.ts";

export interface MirrorOptions<T> extends Pick<ReflectorOptions, "target" | "query" | "onError" | "onListEnd"> {
  trim(object: Json, previous: T | undefined): T;
  onChange?(name: string, item: T | undefined, previous: T | undefined): void;
}

/** Trimmed copies of a small collection whose names are unique, kept current by a watch. */
export class Mirror<T> {
  readonly reflector: Reflector;
  readonly items = new Map<string, T>();
  private unlisted = new Set<string>();

  constructor(
    private readonly client: KubeClient,
    private readonly options: MirrorOptions<T>,
  ) {
    this.reflector = new Reflector(client, {
      ...options,
      onObject: (change, object) =>
        this.put(text(record(object.metadata).name), change === "DELETED" ? undefined : object),
      onListStart: () => (this.unlisted = new Set(this.items.keys())),
      onListEnd: () => {
        this.unlisted.forEach((name) => this.put(name, undefined));
        options.onListEnd?.();
      },
    });
  }

  /** Reads one item live, leaving the copies alone. It needs only the permission to list, as the watch does. */
  async read(name: string): Promise<T | undefined> {
    const query = { ...this.options.query, fieldSelector: `metadata.name=${name}` };
    const listed = await this.client.listAll(this.options.target, query);
    const object = listed.find((candidate) => record(candidate.metadata).name === name);
    return object && this.options.trim(object, this.items.get(name));
  }

  private put(name: string, object: Json | undefined): void {
    const previous = this.items.get(name);
    const item = object && this.options.trim(object, previous);
    this.unlisted.delete(name);
    if (item === undefined) this.items.delete(name);
    else this.items.set(name, item);
    this.options.onChange?.(name, item, previous);
  }
}
