import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { workflowKey, type WorkflowRef } from "../../core/argo/identity.ts";
import { argoLabels, PREFIX, workflows } from "../../core/argo/names.ts";
import { readWorkflow, type Workflow } from "../../core/argo/workflow.ts";
import { withoutCourtesies } from "../../core/argo/workflow-writes.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import { type Metadata, trimMetadata } from "../../core/objects/metadata.ts";
import type { Target } from "../../core/objects/resources.ts";
import { isRefusal } from "../../kube/api-error.ts";
import type { CallOptions } from "../../kube/client.ts";
import { sleep } from "../../kube/clock.ts";
import type { Context } from "../context.ts";
import { SMALL, WorkflowBudget } from "./workflow-budget.ts";

/** One read of a Workflow. It can be many megabytes, so it must not be kept once the work is done. */
export interface WorkflowRead {
  /** Undefined when it is gone, even if another has taken its name. */
  workflow: Workflow | undefined;
  /** When the answer came, by the local clock. */
  readAt: number;
  /** In bytes of JSON, unpacked. */
  size: number;
}

export interface ReadOptions {
  canWait?: boolean;
  /** Whether an answer from the last three seconds will do. */
  willDo?: (recent: Workflow) => boolean;
}

/** Learns from the reads that others make. `sentAt` is by the local clock. */
export interface Follower {
  see(workflow: Workflow, sentAt: number): void;
}

/** The room that is asked for before a Workflow's size is known. */
const LIKELY_SIZE = 2 ** 19;
const RECENT = 3000;
/** In milliseconds: enough for the answers that have arrived meanwhile to be read. */
const BREATH = 20;

export function workflowTarget({ namespace, name }: WorkflowRef): Target {
  return { resource: workflows, namespace, name };
}

/** Every read of a Workflow goes through here, so that those in hand share one budget. */
export class WorkflowReader {
  private readonly budget = new WorkflowBudget();
  private readonly sizes = new LRUCache<string, number>({ max: 20_000 });
  private readonly recent: LRUCache<string, WorkflowRead>;
  /** Decoding compressed nodes can stop the process for a quarter of a second. Back to back, a few dozen would outlast the Lease. */
  private readonly decoding = pLimit(1);
  readonly followers: Follower[];

  constructor(private readonly context: Context) {
    this.followers = [context.nodeEvents, context.retryLog];
    this.recent = new LRUCache({
      maxSize: 8 * SMALL,
      maxEntrySize: SMALL,
      sizeCalculation: ({ size }) => size + 1,
      ttl: RECENT,
      ttlResolution: 0,
      perf: context.client.localClock,
    });
  }

  /** Reads a Workflow, and keeps room for it until the work is done. */
  async with<T>(
    ref: WorkflowRef,
    { canWait, willDo }: ReadOptions,
    work: (read: WorkflowRead) => Promise<T> | T,
  ): Promise<T> {
    const recent = this.recent.get(workflowKey(ref));
    if (recent?.workflow && willDo?.(recent.workflow)) return work(recent);
    for (;;) {
      const done = await this.tryWith(ref, canWait, work);
      if (done) return done.result;
    }
  }

  /** For use within `with`, as is `patch`. */
  get(ref: WorkflowRef, options?: CallOptions): Promise<WorkflowRead> {
    return this.take(ref, (onSize) => this.context.client.get(workflowTarget(ref), { onSize, ...options }));
  }

  patch(ref: WorkflowRef, patch: Json, options?: CallOptions): Promise<WorkflowRead> {
    this.recent.delete(workflowKey(ref));
    return this.take(ref, (onSize) => this.context.client.patch(workflowTarget(ref), patch, { onSize, ...options }));
  }

  /** Like `patch`, for a write that fails nodes, which owes Argo's Events. */
  failNodes(workflow: Workflow, patchAt: (now: number) => Json, options?: CallOptions): Promise<WorkflowRead> {
    const now = this.context.client.clock.now();
    this.context.nodeEvents.expect(workflow, now);
    const patch = patchAt(now);
    return this.patch(workflow, patch, options).catch((error: unknown) => {
      const bare = isRefusal(error) && withoutCourtesies(patch);
      if (!bare) throw error;
      return this.patch(workflow, bare, options);
    });
  }

  /** By default of the unfinished Workflows. It comes from the API server's cache, and may be a little behind. */
  async listMetadata(
    namespace: string | undefined,
    take: (metadata: Metadata) => void,
    labelSelector = `${argoLabels.completed}!=true`,
  ): Promise<void> {
    const { client, stop: signal } = this.context;
    const query = { labelSelector, resourceVersion: "0" };
    const onItem = (raw: Json): void => take(trimMetadata(raw, (key) => key.startsWith(PREFIX)));
    await client.list({ resource: workflows, namespace }, onItem, { query, signal, onlyMetadata: true });
  }

  /**
   * Undefined if the Workflow turns out too large for the room that there is. It is a function of its own because a loop
   * would keep that copy alive while it waits for more.
   */
  private async tryWith<T>(
    ref: WorkflowRef,
    canWait: boolean | undefined,
    work: (read: WorkflowRead) => Promise<T> | T,
  ): Promise<{ result: T } | undefined> {
    const { client, stop } = this.context;
    // The rate limit first, so that no room is kept for a request that is only waiting.
    await client.turn(ref.namespace, canWait);
    const claim = await this.budget.claim(ref.namespace, this.sizes.get(workflowKey(ref)) ?? LIKELY_SIZE);
    try {
      const read = await this.get(ref, { urgent: true, signal: canWait ? stop : undefined });
      return claim.fit(read.size) ? { result: await work(read) } : undefined;
    } finally {
      claim.release();
    }
  }

  private async take(
    ref: WorkflowRef,
    send: (onSize: (size: number) => void) => Promise<Json | undefined>,
  ): Promise<WorkflowRead> {
    let size = 0;
    const sentAt = this.context.client.localClock.now();
    const raw = await send((answered) => (size = answered));
    const readAt = this.context.client.localClock.now();
    const workflow = raw && record(raw.metadata).uid === ref.uid ? await this.decode(raw) : undefined;
    const read = {
      workflow,
      readAt,
      size: workflow ? size + ((workflow.map.nodes && workflow.map.unpackedSize) ?? 0) : 0,
    };
    this.sizes.set(workflowKey(ref), read.size);
    this.recent.set(workflowKey(ref), read);
    if (workflow) for (const follower of this.followers) follower.see(workflow, sentAt);
    return read;
  }

  private async decode(raw: Json): Promise<Workflow> {
    if (text(record(raw.status).compressedNodes) === "") return readWorkflow(raw);
    return this.decoding(async () => {
      await sleep(this.context.client.localClock, BREATH);
      return readWorkflow(raw);
    });
  }
}
