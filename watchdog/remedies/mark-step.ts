import { isAgent } from "../../core/argo/agent.ts";
import { markPatch } from "../../core/argo/pod-writes.ts";
import { markFor, markForAgent } from "../../core/decision/ending.ts";
import { SECOND } from "../../core/policy/duration.ts";
import type { Permission } from "../../kube/permission.ts";
import { type MarkedPod, type MarkedPods, trimMarkedPod } from "../cache/marked-pods.ts";
import type { StepCache } from "../cache/step-cache.ts";
import { isDue, type TrackedStep } from "../cache/tracked-step.ts";
import type { Context } from "../context.ts";
import { toFailAStep, toFailTasks } from "../permissions.ts";
import { reportNotFailed, reportWouldFail } from "../report/failures.ts";
import { podTarget } from "./moves.ts";
import type { Decision, Obstacle, Remedy } from "./remedy.ts";

/** After this many refusals every other try leaves the pod's deadline out of the mark. */
const REFUSALS_WITH_DEADLINE = 3;

/** Begins the remedy of last resort by marking the pod. `FailStep` does the rest, or for an agent pod `FailTasks`. */
export class MarkStep implements Remedy<MarkedPod> {
  readonly name = "fail";
  readonly permissions: Permission[];

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly marked: MarkedPods,
    private readonly kind: "step" | "agent",
  ) {
    this.permissions = kind === "agent" ? toFailTasks : toFailAStep;
  }

  isDue(tracked: TrackedStep): boolean {
    const { pod, gone } = tracked.step;
    return !gone && isDue(tracked) && isAgent(pod) === (this.kind === "agent");
  }

  async begin({ tracked, step, workflow, judgement: { verdict }, refusals }: Decision): Promise<MarkedPod | undefined> {
    if (verdict.kind !== "fail") return undefined;
    const { client, metrics } = this.context;
    const { stall } = verdict;
    const mark = (this.kind === "agent" ? markForAgent : markFor)(step, workflow, stall, client.clock.now());
    const withDeadline = refusals < REFUSALS_WITH_DEADLINE || refusals % 2 === 0;
    const answer = await client.patch(podTarget(step.pod), markPatch(step.pod, mark, withDeadline), { urgent: true });
    metrics.lateness.observe((client.clock.now() - Math.max(stall.due, stall.hold?.until ?? 0)) / SECOND);
    this.steps.drop(tracked, mark.cause);
    return this.marked.begin({ mark, pod: trimMarkedPod(answer), template: step.template });
  }

  /** The step is still followed, to see whether it recovers. */
  observe({ tracked, judgement: { verdict } }: Decision): void {
    if (verdict.kind !== "fail") return;
    reportWouldFail(this.context, tracked.step.pod, tracked.workflow, verdict);
    this.steps.noteReported(tracked, { wouldFail: verdict.stall.cause.name });
  }

  report({ workflow, step }: TrackedStep, { reason }: Obstacle): void {
    reportNotFailed(this.context, step.pod, workflow, reason);
  }
}
