import { LRUCache } from "lru-cache";
import { workflowKey, workflowOfKey, type WorkflowRef } from "../../core/argo/identity.ts";
import { hasMessageLabel, workflowMessagePatch } from "../../core/argo/message-writes.ts";
import { keys } from "../../core/argo/names.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { announceAt, showsFault } from "../../core/decision/announcement.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { safeText } from "../../core/decision/message.ts";
import { unlessOverdue } from "../../core/decision/verdict.ts";
import { type Counting, nextMessage, type WorkflowMessage } from "../../core/decision/workflow-message.ts";
import { withWorkflow } from "../../core/diagnosis/step.ts";
import { HOUR, MINUTE, SECOND } from "../../core/policy/duration.ts";
import { hasStatus, isGone, isRefusal, messageOf } from "../../kube/api-error.ts";
import { namespaceOf, NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { Controls } from "../cache/controls.ts";
import type { MarkedPods } from "../cache/marked-pods.ts";
import type { StepCache } from "../cache/step-cache.ts";
import { failsAtOf, type TrackedStep } from "../cache/tracked-step.ts";
import type { WorkflowIndex } from "../cache/workflow-index.ts";
import type { Follower, WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";

export interface WorkflowMessagesParts {
  steps: StepCache;
  index: WorkflowIndex;
  marked: MarkedPods;
  controls: Controls;
  reader: WorkflowReader;
  isWatched(namespace: string): boolean;
  /** When false it only clears what an earlier watchdog left. */
  isOn: boolean;
}

type TextFor = (workflow: Workflow) => string | undefined;

interface Shown {
  /** Undefined if an earlier watchdog wrote it, or it came with a resubmission. */
  message: WorkflowMessage | undefined;
  /** When that write was answered, and since when there has been nothing to say, by the local clock. */
  writtenAt?: number;
  quietSince?: number | undefined;
}

/** From a change in a step to the look at its workflow, so that a loop's steps are taken together. */
export const GATHER = 4 * SECOND;
/** How long a message outlasts its stall: usually, while another step or attempt is about to take its place, and in a series. */
const LINGER = { usual: 5 * SECOND, busy: MINUTE, series: 5 * MINUTE };
/** Some changes, such as a step that is overdue, queue nothing. */
const LOOK_AGAIN = MINUTE;
const LEFTOVERS_EVERY = 10 * MINUTE;

/** Keeps a Workflow's `status.message` saying which of its steps count down. Its key is a workflow. */
export class WorkflowMessages implements Reconciler, Follower {
  readonly workers = 8;
  private readonly shown = new Map<string, Shown>();
  /** The last message of each Workflow that no longer shows it. */
  private readonly earlier: LRUCache<string, WorkflowMessage>;
  /** What the last read said of each step: its node's name, or that it would not be failed and when to ask again. */
  private readonly checked = new WeakMap<TrackedStep, { name?: string | undefined; askAt?: number }>();

  /**
   * Finds what an earlier watchdog left or a resubmission copied, on finished Workflows too. Its key is a watched namespace,
   * or none for all.
   */
  readonly leftovers: Reconciler = {
    workers: 4,
    reconcile: (key) =>
      this.parts.reader
        .listMetadata(namespaceOf(key) || undefined, (found) => this.adopt(workflowKey(found)), keys.stalled)
        // The survey makes the same request, and logs why it fails.
        .catch(() => undefined)
        .then(() => LEFTOVERS_EVERY),
  };

  constructor(
    private readonly context: Context,
    private readonly parts: WorkflowMessagesParts,
  ) {
    this.earlier = new LRUCache({ max: 5000, ttl: HOUR, ttlResolution: 0, perf: context.client.localClock });
    parts.reader.followers.push(this);
  }

  /** The write that fails a node takes the message away with it. */
  see(workflow: Workflow, sentAt: number): void {
    const key = workflowKey(workflow);
    const { message, writtenAt = Infinity } = this.shown.get(key) ?? {};
    if (!message || sentAt <= writtenAt || hasMessageLabel(workflow)) return;
    this.shown.delete(key);
    this.earlier.set(key, message);
  }

  /** This Workflow has been listed with our label. */
  adopt(key: string): void {
    if (this.shown.has(key)) return;
    this.shown.set(key, { message: undefined });
    this.context.queue.add("workflowMessage", key, GATHER);
  }

  async reconcile(key: string): Promise<Requeue> {
    const { clock, localClock } = this.context.client;
    const { steps, index, controls, isOn } = this.parts;
    const [ref, shown] = [workflowOfKey(key), this.shown.get(key)];
    if (!this.parts.isWatched(ref.namespace) && controls.modeOf(ref.namespace) !== "off") return LOOK_AGAIN / 6;
    const now = clock.now();
    const isWanted = isOn && ref.uid !== "" && !controls.isDraining(ref.namespace);
    const tracked = isWanted ? steps.ofWorkflow(key) : [];
    const groups = (isWanted && controls.modeOf(ref.namespace) === "enforce" && index.get(key)?.groups) || [];
    const last = shown?.message ?? this.earlier.get(key);
    const wanted = (): WorkflowMessage | undefined => {
      const counting = [
        ...tracked.flatMap((one) => {
          const { name, askAt = 0 } = this.checked.get(one) ?? {};
          return (now >= askAt && countingOf(one, name, now)) || [];
        }),
        ...groups.flatMap(({ counting, count, showsAt }) =>
          counting && showsAt <= now ? { ...counting, count, failsAt: unlessOverdue(counting.failsAt, now) } : [],
        ),
      ];
      return counting.length > 0 ? nextMessage(ref.name, counting, last, shown?.message !== undefined, now) : undefined;
    };

    let message = wanted();
    const again = message || tracked.some((one) => this.checked.get(one)?.askAt) ? LOOK_AGAIN : NEVER;
    if (message && shown) shown.quietSince = undefined;
    if (message ? message === shown?.message : !shown) return again;
    if (!message && shown) {
      shown.quietSince ??= localClock.now();
      const left = shown.quietSince + (isWanted ? this.linger(key, shown, tracked) : 0) - localClock.now();
      if (left > 0) return Math.min(left, LINGER.usual);
    }
    const isWritten = await this.write(ref, shown, (workflow) => {
      this.check(tracked, workflow, now);
      return (message = wanted())?.text;
    });
    if (!isWritten) return GATHER;
    if (message) this.shown.set(key, { message, writtenAt: localClock.now() });
    else this.shown.delete(key);
    return again;
  }

  /** Only the Workflow shows that a pod is its own, and that its step can be failed. Argo may yet write the node. */
  private check(tracked: readonly TrackedStep[], workflow: Workflow, now: number): void {
    for (const one of tracked) {
      const { step, judgement, mode, seenAt } = one;
      const situation = judgement && { step: withWorkflow(step, workflow), verdict: judgement.verdict, mode, workflow };
      const askAt = situation && firstHold(situation, "lasting") && now + Math.max(now - seenAt, GATHER);
      this.checked.set(one, askAt ? { askAt } : { name: situation?.step.node?.name });
    }
  }

  private linger(key: string, { message }: Shown, tracked: readonly TrackedStep[]): number {
    // The index drops a workflow that has ended.
    if (message?.form === "series" && this.parts.index.get(key)) return LINGER.series;
    const isBusy =
      // A restarted watchdog has yet to read the steps that have no pod.
      this.parts.index.get(key)?.readVersion === "" ||
      this.parts.marked.ofWorkflow(key).length > 0 ||
      tracked.some(({ judgement, countdown }) => judgement && showsFault(judgement) && !countdown);
    return isBusy ? LINGER.busy : LINGER.usual;
  }

  /** False if it is to be tried again. */
  private async write(ref: WorkflowRef, shown: Shown | undefined, textFor: TextFor): Promise<boolean> {
    if (shown?.message) this.earlier.set(workflowKey(ref), shown.message);
    // First, since the write can land without an answer.
    this.shown.set(workflowKey(ref), { message: undefined, quietSince: shown?.quietSince });
    try {
      await writeWorkflowMessage(this.parts.reader, ref, textFor);
    } catch (error) {
      if (hasStatus(error, 409)) return false;
      if (!isRefusal(error)) throw error;
      const about = { namespace: ref.namespace, workflow: ref.name, error: safeText(messageOf(error)) };
      this.context.log.warn(about, "may not write the Workflow's message");
    }
    return true;
  }
}

/** With no text it takes ours away. Returns whether there was anything to write. */
export function writeWorkflowMessage(
  reader: WorkflowReader,
  ref: WorkflowRef,
  textFor: TextFor = () => undefined,
): Promise<boolean> {
  return reader.with(ref, { canWait: true }, async ({ workflow }) => {
    const patch = workflow && workflowMessagePatch(workflow, textFor(workflow));
    if (!patch) return false;
    // Not behind other requests that can wait: Argo may write at any moment, and the read would be wasted.
    await reader
      .patch(ref, patch)
      .catch((error: unknown) => (isGone(error, ref) ? undefined : Promise.reject(error as Error)));
    return true;
  });
}

function countingOf(tracked: TrackedStep, name: string | undefined, now: number): Counting | undefined {
  const { judgement, mode, step, workflowLayers } = tracked;
  if (!judgement || judgement.verdict.kind === "ok" || mode !== "enforce" || !workflowLayers) return undefined;
  const { cause, evidence, terms, hold } = judgement.verdict.stall;
  if (terms.deadline === Infinity || announceAt(judgement) > now) return undefined;
  return {
    step: step.tasks ? undefined : (name ?? step.node?.name ?? step.pod.name),
    count: 1,
    cause: cause.name,
    evidence,
    failsAt: failsAtOf(tracked, now),
    allowed: terms.deadline,
    hold: hold?.reason,
    cure: judgement.cure?.name,
  };
}
