import type { CureName } from "../../core/policy/cause.ts";
import type { Permission } from "../../kube/permission.ts";
import type { Reconciler, Requeue } from "../../kube/work-queue.ts";
import type { StepCache } from "../cache/step-cache.ts";
import { dueCure, type TrackedStep } from "../cache/tracked-step.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportNotHealed, reportWouldHeal } from "../report/heals.ts";
import type { Commit } from "./commit.ts";
import type { Decision, Obstacle, Remedy } from "./remedy.ts";

/** What the cures have in common. */
export abstract class CureRemedy implements Remedy {
  abstract readonly name: CureName;
  abstract readonly permissions: Permission[];

  constructor(
    protected readonly context: Context,
    protected readonly steps: StepCache,
  ) {}

  abstract begin(decision: Decision): Promise<number | undefined>;

  isDue(tracked: TrackedStep): boolean {
    return dueCure(tracked) === this.name;
  }

  observe({ tracked, step, judgement: { cure } }: Decision): void {
    if (cure) reportWouldHeal(this.context, step.pod, tracked.workflow, cure);
    this.steps.noteReported(tracked, { isCureTried: true });
  }

  report({ step, workflow }: TrackedStep, obstacle: Obstacle): void {
    reportNotHealed(this.context, step.pod, workflow, { cure: this.name, ...obstacle });
  }
}

/** Tries the cures that are due. Its key is a workflow, whose steps share one read of it. */
export class Heal implements Reconciler {
  readonly workers = 16;

  constructor(
    private readonly reader: WorkflowReader,
    private readonly commits: Commit[],
  ) {}

  async reconcile(key: string): Promise<Requeue> {
    for (const commit of this.commits) {
      const { batch } = commit.due(key);
      if (!batch[0]) continue;
      await this.reader
        .with(batch[0].workflow, {}, (read) => commit.commit(batch, read))
        .catch((error: unknown) => batch.forEach((tracked) => commit.noteError(tracked, error)));
    }
    return Math.min(...this.commits.map((commit) => commit.due(key).requeue));
  }
}
