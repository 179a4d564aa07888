import { workflowKey } from "../core/argo/identity.ts";
import { keys } from "../core/argo/names.ts";
import { readWorkflowMarks } from "../core/argo/podless.ts";
import { safeText } from "../core/decision/message.ts";
import { isOlder, type Metadata } from "../core/objects/metadata.ts";
import { MINUTE, SECOND } from "../core/policy/duration.ts";
import { messageOf } from "../kube/api-error.ts";
import { namespaceOf, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { Controls } from "./cache/controls.ts";
import type { LivePods } from "./cache/live-pods.ts";
import type { MarkedPods } from "./cache/marked-pods.ts";
import type { StepCache } from "./cache/step-cache.ts";
import { hasOldOverrides } from "./cache/tracked-step.ts";
import type { WorkflowIndex } from "./cache/workflow-index.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";

export interface SurveyParts {
  index: WorkflowIndex;
  live: LivePods;
  steps: StepCache;
  marked: MarkedPods;
  controls: Controls;
  reader: WorkflowReader;
  /** Told of each Workflow that has steps being failed with no pod. */
  onMarks(key: string): void;
  /** Likewise of each that has the label which goes with our message. */
  onMessage(key: string): void;
}

/** Soon, because an earlier watchdog may have left a step half failed. */
export const FIRST_SURVEY = 5 * SECOND;
const SURVEY_EVERY = MINUTE;
/** How long a change may go unread while the workflow has a live pod. The reads are spread over the second half. */
const BUSY_PATIENCE = 7 * MINUTE;

/**
 * Lists the metadata of the unfinished Workflows, and has those read that have changed: at once if one may be waiting, and
 * otherwise within minutes. Its key is a watched namespace, or none for the whole cluster.
 */
export class Survey implements Reconciler {
  readonly workers = 4;

  constructor(
    private readonly context: Context,
    private readonly parts: SurveyParts,
  ) {}

  async reconcile(key: string): Promise<Requeue> {
    const { client, log, stop, retryLog } = this.context;
    const { index, reader } = this.parts;
    const [namespace, began] = [namespaceOf(key) || undefined, client.localClock.now()];
    const unlisted = new Set([...index.entries(namespace).map(([one]) => one), ...retryLog.keys(namespace)]);
    try {
      await reader.listMetadata(namespace, (metadata) => {
        if (this.note(metadata)) unlisted.delete(workflowKey(metadata));
      });
      for (const ended of unlisted) this.noteEnd(ended);
    } catch (error) {
      // The back-off would list everything again within seconds.
      if (!stop.aborted) log.warn({ namespace, error: safeText(messageOf(error)) }, "could not list the Workflows");
    }
    return Math.max(SURVEY_EVERY - (client.localClock.now() - began), SURVEY_EVERY / 2);
  }

  private noteEnd(key: string): void {
    const entry = this.parts.index.get(key);
    this.context.queue.add("retryLog", key);
    if (!entry?.hasClocks) return this.parts.index.delete(key);
    Object.assign(entry, { hasClocks: false, readAt: 0 });
    this.context.queue.add("waits", key);
  }

  /** Returns whether it is followed. */
  private note(metadata: Metadata): boolean {
    const { client, queue } = this.context;
    const { index, live, steps, marked, controls } = this.parts;
    const key = workflowKey(metadata);
    // What has been begun is finished even after an opt-out.
    if (readWorkflowMarks(metadata).length > 0) this.parts.onMarks(key);
    if (keys.stalled in metadata.labels) this.parts.onMessage(key);
    const entry = controls.modeOf(metadata.namespace) === "off" ? undefined : index.add(key, client.clock.jumped);
    if (!entry) return false;

    const { resourceVersion } = metadata;
    const isRead = resourceVersion === entry.readVersion || isOlder(metadata, { resourceVersion: entry.readVersion });
    if (isRead || entry.isReading) return true;
    const isBusy = live.hasStep(metadata) || marked.ofWorkflow(key).length > 0;
    const mayWait = entry.isWaiting || keys.stall in metadata.annotations || !isBusy;
    const now = client.localClock.now();
    // Someone who has given a step more time looks for that in the countdown.
    const [step] = steps.ofWorkflow(key);
    if (mayWait || (step && hasOldOverrides(step, metadata.annotations))) entry.readAt = now;
    else if (entry.readAt === Infinity) entry.readAt = now + (BUSY_PATIENCE * (1 + Math.random())) / 2;
    if (entry.readAt < now + SURVEY_EVERY) queue.add("waits", key, entry.readAt - now);
    return true;
  }
}
