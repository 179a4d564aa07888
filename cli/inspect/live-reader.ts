import type { Query, Resource } from "../../core/objects/resources.ts";
import { hasStatus } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Snapshot } from "./snapshot.ts";

/** Reads objects into a snapshot, from one namespace or from all. */
export class Reader {
  constructor(
    private readonly client: KubeClient,
    private readonly snapshot: Snapshot,
    private readonly namespace: string | undefined,
  ) {}

  async list(kind: string, resource: Resource, query: Query): Promise<void> {
    await this.client.list({ resource, namespace: this.namespace }, (item) => this.snapshot.add(kind, item), { query });
  }

  async named(kind: string, resource: Resource, name: string): Promise<void> {
    const { namespace } = this;
    if (namespace === undefined) return this.list(kind, resource, { fieldSelector: `metadata.name=${name}` });
    const found = await this.client.get({ resource, namespace, name });
    if (found) this.snapshot.add(kind, found);
  }

  async optional(what: string, read: () => Promise<void>): Promise<void> {
    try {
      await read();
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
      const note = error.status === 403 ? `you may not read ${what}` : `this cluster has no ${what}`;
      if (!this.snapshot.notes.includes(note)) this.snapshot.notes.push(note);
    }
  }
}
