import { isAgent } from "../core/argo/agent.ts";
import { workflowKey } from "../core/argo/identity.ts";
import { readStopping } from "../core/argo/sidecars.ts";
import { announceAt } from "../core/decision/announcement.ts";
import { NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { StepCache } from "./cache/step-cache.ts";
import { dueCure, isDue } from "./cache/tracked-step.ts";
import type { Context } from "./context.ts";
import { CHECK_EVERY } from "./missing-pods.ts";
import type { Countdowns } from "./report/countdowns.ts";
import { GATHER } from "./report/workflow-messages.ts";
import type { SurroundingsReader } from "./surroundings.ts";
import { policyReadAt } from "./workflow-policy.ts";

export interface StepReconcilerParts {
  steps: StepCache;
  countdowns: Pick<Countdowns, "isBehind">;
  surroundings: Pick<SurroundingsReader, "dueAt">;
  /** How long until this namespace's steps may be failed. */
  caughtUpIn(namespace: string): number;
}

/** Decides what a step needs next and queues that. It sends no request, so no backlog can make it late. */
export class StepReconciler implements Reconciler {
  readonly workers = 4;

  constructor(
    private readonly context: Context,
    private readonly parts: StepReconcilerParts,
  ) {}

  reconcile(key: string): Requeue {
    const { client, queue } = this.context;
    const { steps, countdowns, surroundings } = this.parts;
    const tracked = steps.current(key);
    steps.shedExcess();
    if (!tracked?.judgement) return NEVER;
    const now = client.clock.now();
    const workflow = workflowKey(tracked.workflow);

    const failsIn = isDue(tracked) ? this.parts.caughtUpIn(tracked.workflow.namespace) : NEVER;
    const healsIn = dueCure(tracked) ? this.parts.caughtUpIn(tracked.workflow.namespace) : NEVER;
    const readAt = policyReadAt(tracked);
    const lookAt = surroundings.dueAt(tracked);
    const { pod, gone } = tracked.step;
    if (failsIn === 0) queue.add(gone ? "failPodless" : isAgent(pod) ? "failTasks" : "failStep", workflow);
    if (healsIn === 0) queue.add("heal", workflow);
    if (readStopping(pod)) queue.add("followSidecars", key);
    if (readAt <= now) queue.add("workflowPolicy", workflow);
    if (lookAt <= now) queue.add("surroundings", key);
    if (gone) queue.add("missingPods", workflow, CHECK_EVERY);
    // A countdown written now would only make the mark's write conflict.
    const isBeingFailed = failsIn === 0 && tracked.mode === "enforce";
    if (!isBeingFailed && countdowns.isBehind(tracked)) queue.add("countdown", key);
    if (tracked.countdown || announceAt(tracked.judgement) <= now) queue.add("workflowMessage", workflow, GATHER);

    const times = [
      now + failsIn,
      now + healsIn,
      readAt,
      lookAt,
      tracked.mode === "off" ? NEVER : announceAt(tracked.judgement),
    ];
    const { reviewAt, state } = tracked.judgement;
    return Math.min(reviewAt > state.at ? reviewAt : NEVER, ...times.filter((at) => at > now)) - now;
  }
}
