import { keys } from "../core/argo/names.ts";
import { announceAt, showsFault } from "../core/decision/announcement.ts";
import { MINUTE, SECOND } from "../core/policy/duration.ts";
import { readStamp } from "../core/policy/stamp.ts";
import { NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { StepCache } from "./cache/step-cache.ts";
import type { TrackedStep } from "./cache/tracked-step.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";

/** A healthy pod has started by then, so it never costs a read of its Workflow. */
const UNSTAMPED_PATIENCE = 5 * SECOND;
const STAMPED_PATIENCE = MINUTE;

/**
 * Workflows are not watched. One is read once its step shows a fault or is slow to start, since it may hold a deadline
 * that the pod's stamp lacks.
 */
export function policyReadAt({ judgement, mode, workflowLayers, stamp, step, seenAt }: TrackedStep): number {
  if (workflowLayers || mode === "off" || !judgement || judgement.verdict.kind === "ok") return NEVER;
  if (showsFault(judgement) || judgement.state.recreated) return 0;
  const hasStamp = stamp !== undefined || readStamp(step.pod.annotations[keys.policy]) !== undefined;
  return Math.min(seenAt + (hasStamp ? STAMPED_PATIENCE : UNSTAMPED_PATIENCE), announceAt(judgement));
}

/** Gives all the steps of a workflow what one read of it says. */
export class WorkflowPolicy implements Reconciler {
  readonly workers = 32;

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly reader: WorkflowReader,
  ) {}

  async reconcile(key: string): Promise<Requeue> {
    // A pod that comes after the read may be of an attempt that the read does not show.
    const waiting = this.steps.ofWorkflow(key).filter(({ workflowLayers }) => !workflowLayers);
    const first = waiting.find((tracked) => policyReadAt(tracked) <= this.context.client.clock.now());
    if (!first) return NEVER;
    await this.reader.with(first.workflow, { canWait: true }, ({ workflow }) => {
      for (const tracked of waiting) if (!tracked.workflowLayers) this.steps.noteWorkflow(tracked, workflow);
    });
    return NEVER;
  }
}
