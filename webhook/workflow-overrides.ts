import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { workflows } from "../core/argo/names.ts";
import { record, stringMap, text } from "../core/json/fields.ts";
import { MINUTE, SECOND } from "../core/policy/duration.ts";
import { isOverride, keptAnnotations } from "../core/policy/overrides.ts";
import type { KubeClient } from "../kube/client.ts";
import { OverLimit } from "./bodies.ts";

type Annotations = Record<string, string>;
type Owner = { namespace: string; name: string; uid: string };
type Found = { overrides: Annotations; isSettled: boolean };
type Share = { waiting: number; turn: LimitFunction };

/** Inside the API server's 3 s. Past it the pod goes unstamped, and the watchdog works the policy out itself. */
const READ_TIME = 2 * SECOND;
/** A Workflow's annotations are seldom edited. The watchdog reads them live before it fails anything. */
const WORKFLOW_LIFE = MINUTE;
const CACHE_BYTES = 4 * 2 ** 20;
/** Each answer may be 1.5 MB. */
const READS = { namespace: 3, all: 9 };
/** What the pods that wait for a read may hold meanwhile. */
const WAITING_BYTES = { namespace: 2 * 2 ** 20, all: 8 * 2 ** 20 };
/** What a request holds besides its annotations. */
const REQUEST_BYTES = 8192;

/** The overrides in an object's metadata, in a bounded form. */
export function overridesIn(metadata: unknown): Annotations {
  return keptAnnotations(stringMap(record(metadata).annotations, isOverride));
}

/** Roughly, in memory. */
export function sizeOf(annotations: Annotations): number {
  return Object.entries(annotations).reduce((sum, [key, value]) => sum + 2 * (key.length + value.length) + 64, 0);
}

/** The overrides of the Workflows that own new pods. Pods that arrive together share one read. */
export class WorkflowOverrides {
  private readonly cache: LRUCache<string, Found, { owner: Owner; share: Share }>;
  private readonly all: Share = { waiting: 0, turn: pLimit(READS.all) };
  private readonly shares = new Map<string, Share>();

  constructor(private readonly client: KubeClient) {
    this.cache = new LRUCache({
      maxSize: CACHE_BYTES,
      sizeCalculation: ({ overrides }, key) => 512 + key.length + sizeOf(overrides),
      ttl: WORKFLOW_LIFE,
      ttlResolution: 0,
      perf: client.clock,
      // A read that is pushed out of the cache still answers the pods that wait for it.
      ignoreFetchAbort: true,
      fetchMethod: (_key, _stale, { context: { owner, share } }) => {
        const deadline = client.clock.now() + READ_TIME;
        return share.turn(() => this.all.turn(() => this.read(owner, deadline)));
      },
    });
  }

  /** `held` is how many bytes the caller keeps while it waits. Rejects if the Workflow cannot be read in time. */
  async of(owner: Owner, held: number): Promise<Annotations> {
    const key = `${owner.namespace}/${owner.name}/${owner.uid}`;
    const known = this.cache.get(key);
    if (known?.isSettled) return known.overrides;

    const share = this.shares.get(owner.namespace) ?? { waiting: 0, turn: pLimit(READS.namespace) };
    const bytes = REQUEST_BYTES + held + key.length;
    if (share.waiting + bytes > WAITING_BYTES.namespace || this.all.waiting + bytes > WAITING_BYTES.all)
      throw new OverLimit(503, "too many pods are waiting for their Workflows to be read");
    this.shares.set(owner.namespace, share);
    for (const one of [share, this.all]) one.waiting += bytes;
    try {
      const options = { context: { owner, share }, forceRefresh: known !== undefined };
      return (await this.cache.forceFetch(key, options)).overrides;
    } finally {
      for (const one of [share, this.all]) one.waiting -= bytes;
      if (share.waiting === 0) this.shares.delete(owner.namespace);
    }
  }

  private async read({ namespace, name, uid }: Owner, deadline: number): Promise<Found> {
    const timeout = deadline - this.client.clock.now();
    if (timeout <= 0) throw new OverLimit(503, "too many Workflows are waiting to be read");
    const workflow = await this.client.get({ resource: workflows, namespace, name }, { timeout, urgent: true });
    if (record(workflow?.metadata).uid !== uid) return { overrides: {}, isSettled: false };
    // Argo's first write, which gives it a phase, also merges in its template's annotations and the defaults.
    return { overrides: overridesIn(workflow?.metadata), isSettled: text(record(workflow?.status).phase) !== "" };
  }
}
