import { isAgent } from "../core/argo/agent.ts";
import { absentPod, attemptOf } from "../core/argo/attempt.ts";
import { isInline, podNameOf, workflowOfKey } from "../core/argo/identity.ts";
import { awaitsItsPod, isUnexplained } from "../core/argo/lost-pod.ts";
import { MOST_AT_ONCE } from "../core/argo/mark.ts";
import { keys } from "../core/argo/names.ts";
import { allNodes } from "../core/argo/node.ts";
import { annotationPatch } from "../core/argo/workflow-writes.ts";
import { isNearArgosLimit, type Workflow } from "../core/argo/workflow.ts";
import { firstHold } from "../core/decision/holds.ts";
import { clocksOf } from "../core/decision/judge-wait.ts";
import { writeWaitClocks } from "../core/decision/wait-clocks.ts";
import { MINUTE, SECOND } from "../core/policy/duration.ts";
import { isRefusal, messageOf } from "../kube/api-error.ts";
import { NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { StepCache } from "./cache/step-cache.ts";
import { hasOldOverrides } from "./cache/tracked-step.ts";
import { stepKey } from "./cache/tracked-step.ts";
import type { Waiting, WaitJudge } from "./cache/wait-judge.ts";
import type { IndexedWorkflow, WorkflowIndex } from "./cache/workflow-index.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";
import type { MissingPods } from "./missing-pods.ts";
import { reportWouldFail } from "./report/failures.ts";
import { logWaitEnds } from "./report/stall-log.ts";
import type { WaitNotices } from "./report/wait-notices.ts";
import { GATHER } from "./report/workflow-messages.ts";

export interface WaitsParts {
  index: WorkflowIndex;
  reader: WorkflowReader;
  judge: WaitJudge;
  steps: StepCache;
  notices: WaitNotices;
  missingPods: Pick<MissingPods, "suspect">;
  /** Whether the pods of this namespace are known, so that a missing one means something. */
  knowsPods(namespace: string): boolean;
  isWatched(namespace: string): boolean;
}

const UNWATCHED_RETRY = 10 * SECOND;
/** For a read that could not do all its work. A Workflow that hangs does not change, so nothing else would bring it back. */
const TRY_AGAIN = 5 * MINUTE;
const MOST_ERRORS = 8;
const NEAR_THE_LIMIT = "the Workflow is too near the size at which Argo ends it to take a clock";

/** Follows the waits that no pod shows. Its key is a workflow, which it reads when the survey says so. */
export class Waits implements Reconciler {
  readonly workers = 8;

  constructor(
    private readonly context: Context,
    private readonly parts: WaitsParts,
  ) {}

  /** Something other than the Workflow has changed, on which its waits depend. */
  invalidate(key: string): void {
    const entry = this.parts.index.get(key);
    if (entry) entry.readAt = this.context.client.localClock.now();
    this.context.queue.add("waits", key);
  }

  async reconcile(key: string): Promise<Requeue> {
    const { clock, localClock } = this.context.client;
    const { index, reader, notices } = this.parts;
    const [entry, ref] = [index.get(key), workflowOfKey(key)];
    if (!entry) return NEVER;
    if (!this.parts.isWatched(ref.namespace)) return UNWATCHED_RETRY;
    const hasJumped = entry.isWaiting && entry.jumped !== clock.jumped;
    if (entry.readAt <= localClock.now() || entry.dueAt <= clock.now() || hasJumped) {
      // First, so that a reason to read it again that comes meanwhile stands.
      entry.readAt = NEVER;
      entry.isReading = true;
      await reader
        .with(ref, { canWait: true }, ({ workflow }) =>
          workflow ? this.take(key, entry, workflow) : index.delete(key),
        )
        .catch((error: unknown) => {
          entry.readAt = 0;
          throw error;
        })
        .finally(() => (entry.isReading = false));
    }
    if (index.get(key) !== entry) return NEVER;
    const next = Math.min(notices.announce(ref, entry.groups), entry.dueAt) - clock.now();
    if (entry.groups.some(({ counting }) => counting)) this.context.queue.add("workflowMessage", key, GATHER);
    return Math.max(Math.min(next, entry.readAt - localClock.now()), 0);
  }

  private async take(key: string, entry: IndexedWorkflow, workflow: Workflow): Promise<void> {
    const { client, queue } = this.context;
    const { judge, steps, notices } = this.parts;
    for (const tracked of steps.ofWorkflow(key))
      if (isAgent(tracked.step.pod) || hasOldOverrides(tracked, workflow.annotations))
        steps.noteWorkflow(tracked, workflow);
    const { jumped } = client.clock;
    const judged = judge.judge(workflow);
    entry.isWaiting = judged.length > 0;
    // A step whose pod was seen to go is followed with that pod's record.
    const waiting = judged.filter(({ mode, lost }) => mode !== "off" && !lost);
    const failable = waiting.filter((one) => mayBeFailed(workflow, one));
    const observed = failable.filter(
      ({ mode, step }) => mode === "observe" && step?.verdict.kind === "fail" && !step.clock?.wouldFail,
    );
    for (const { step } of observed) if (step?.clock) step.clock.wouldFail = true;
    const kept = await this.keepClocks(workflow, waiting).catch((error: unknown) => {
      // Waits are shown even if their clocks can never be written.
      if (!isRefusal(error) && (entry.errors = (entry.errors ?? 0) + 1) < MOST_ERRORS) throw error;
      return { readVersion: workflow.resourceVersion, obstacle: `its clock cannot be written: ${messageOf(error)}` };
    });
    const { readVersion, obstacle } = kept;
    const counting = obstacle === undefined ? failable : [];
    for (const { step } of obstacle === undefined ? observed : [])
      if (step?.verdict.kind === "fail")
        reportWouldFail(this.context, absentPod(workflow, step.attempt), workflow, step.verdict);
    if (failable.some(({ mode, step }) => mode === "enforce" && step?.verdict.kind === "fail"))
      queue.add("failPodless", key);

    notices.announceEnds(workflow, judged, entry.groups);
    if (entry.groups.some(({ counting }) => counting)) queue.add("workflowMessage", key, GATHER);
    const isSearched = this.lookForLostPods(key, workflow);
    if (obstacle !== undefined || !isSearched)
      entry.readAt = Math.min(entry.readAt, client.localClock.now() + TRY_AGAIN);
    Object.assign(entry, {
      readVersion,
      jumped,
      dueAt: counting.reduce(
        (soonest, { step }) => Math.min(soonest, step?.verdict.kind === "wait" ? step.verdict.until : NEVER),
        NEVER,
      ),
      groups: notices.groupsOf(workflow, waiting, entry.groups, obstacle),
      hasClocks: waiting.some(({ step }) => step?.clock),
      errors: obstacle === undefined ? undefined : entry.errors,
    });
  }

  /** Writes the clocks if they have changed. `readVersion` is the resourceVersion up to which the Workflow is then known. */
  private async keepClocks(
    workflow: Workflow,
    waiting: readonly Waiting[],
  ): Promise<{ readVersion: string; obstacle?: string }> {
    const { judge, reader } = this.parts;
    const [before, after] = [judge.clocksOn(workflow), clocksOf(waiting)];
    const written = writeWaitClocks(workflow, after);
    if (written === (workflow.annotations[keys.stall] ?? null)) return { readVersion: workflow.resourceVersion };
    if (written !== null && isNearArgosLimit(workflow))
      return { readVersion: workflow.resourceVersion, obstacle: NEAR_THE_LIMIT };
    const { workflow: patched } = await reader.patch(workflow, annotationPatch(workflow, keys.stall, written), {
      canWait: true,
    });
    logWaitEnds(this.context, workflow, before, after);
    // Argo may have written between the read and the patch.
    const isUnchanged =
      patched && JSON.stringify([patched.spec, patched.status]) === JSON.stringify([workflow.spec, workflow.status]);
    return { readVersion: (isUnchanged ? patched : workflow).resourceVersion };
  }

  /** Most of these turn out to be pods that have just started, which the first check finds. False if that must wait. */
  private lookForLostPods(key: string, workflow: Workflow): boolean {
    const [{ steps, judge }, { namespace }] = [this.parts, workflow];
    const awaited = workflow.over ? [] : allNodes(workflow).filter((node) => awaitsItsPod(node) && !isInline(node));
    if (!this.parts.knowsPods(namespace)) return awaited.length === 0;
    const suspects = awaited
      .filter((node) => !steps.current(stepKey({ namespace, name: podNameOf(workflow, node) })))
      .slice(0, MOST_AT_ONCE)
      .map((node) => attemptOf(workflow, node))
      .filter(({ node, overrides }) => judge.modeOf(workflow, overrides) !== "off" && isUnexplained(workflow, node));
    this.parts.missingPods.suspect(
      key,
      suspects.map(({ podName }) => podName),
    );
    return true;
  }
}

function mayBeFailed(workflow: Workflow, { step, mode }: Waiting): boolean {
  return step?.clock !== undefined && !firstHold({ ...step, mode, workflow }, "lasting");
}
