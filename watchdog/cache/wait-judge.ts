import { type Attempt, attemptOf } from "../../core/argo/attempt.ts";
import { nodeOfPod, workflowKey } from "../../core/argo/identity.ts";
import type { Node } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { graceIn } from "../../core/decision/countdown.ts";
import { longest, pauseOrGrace } from "../../core/decision/grace.ts";
import { type JudgedWait, judgeWait, podlessPolicy, type WaitCircumstances } from "../../core/decision/judge-wait.ts";
import { readWaitClocks, type WaitClocks } from "../../core/decision/wait-clocks.ts";
import { liveCopy } from "../../core/diagnosis/step.ts";
import { comingWaits, type Wait } from "../../core/diagnosis/waits.ts";
import { modeOf } from "../../core/policy/policy.ts";
import type { Rules } from "../../core/policy/rules.ts";
import type { Mode } from "../../core/policy/words.ts";
import type { Context } from "../context.ts";
import type { Controls, Settings } from "./controls.ts";
import type { LivePods } from "./live-pods.ts";
import type { StepCache } from "./step-cache.ts";
import type { StepJudge } from "./step-judge.ts";
import type { TrackedStep } from "./tracked-step.ts";
import type { WorkflowIndex } from "./workflow-index.ts";

export interface WaitJudgeParts {
  rules: () => Rules;
  controls: Controls;
  steps: StepCache;
  judge: StepJudge;
  live: LivePods;
  index: WorkflowIndex;
  /** For a node whose pod went while nobody was watching. */
  isAbandoned(workflow: string, node: Node): boolean;
}

export interface Waiting extends JudgedWait {
  mode: Mode;
  /** The record of its last pod, if that was seen to go. It has the clock then. */
  lost?: TrackedStep;
}

/** Gives `judgeWait` the policy, the clocks and the holds of a Workflow's waits. It changes nothing. */
export class WaitJudge {
  constructor(
    private readonly context: Context,
    private readonly parts: WaitJudgeParts,
  ) {}

  clocksOn(workflow: Workflow): WaitClocks {
    const { jumped } = this.context.client.clock;
    return readWaitClocks(workflow, jumped - (this.parts.index.get(workflowKey(workflow))?.jumped ?? jumped));
  }

  modeOf(workflow: Workflow, overrides: Attempt["overrides"]): Mode {
    const { annotations, mode } = this.parts.controls.current(workflow.namespace);
    return modeOf(podlessPolicy(this.parts.rules(), annotations, workflow, overrides), mode);
  }

  /** The commit passes its own live settings. */
  judge(workflow: Workflow, settings: Settings = this.parts.controls.current(workflow.namespace)): Waiting[] {
    const { rules, steps, live } = this.parts;
    const [key, now] = [workflowKey(workflow), this.context.client.clock.now()];
    const tracked = new Map(steps.ofWorkflow(key).map((one) => [nodeOfPod(workflow, one.step.pod)?.id, one]));
    const waits = comingWaits(workflow, now, {
      causes: rules().causes,
      hasPod: ({ id }) => tracked.has(id) && !tracked.get(id)?.step.gone,
      isAbandoned: (node) => !tracked.has(node.id) && this.parts.isAbandoned(key, node),
      lacksAgent: !live.hasAgent(workflow),
    });
    const circumstances: WaitCircumstances = {
      now,
      clocks: this.clocksOn(workflow),
      policyOf: (overrides) => podlessPolicy(rules(), settings.annotations, workflow, overrides),
      holdOf: (stall, policy, clock) => {
        if (modeOf(policy, settings.mode) !== "enforce") return undefined;
        // A pause that was deleted by hand while nobody watched leaves no other trace.
        const isForgotten = clock?.hold !== undefined && settings.pausedUntil === 0;
        const promised = (isForgotten ? graceIn(clock, now) : undefined) ?? 0;
        return longest(
          pauseOrGrace(stall, settings, now),
          promised > stall.due ? { reason: "grace", until: promised } : undefined,
        );
      },
    };
    const judged = waits.map((wait) => {
      const one = judgeWait(workflow, wait, circumstances);
      return { mode: modeOf(one.policy, settings.mode), ...one };
    });
    return [...judged, ...[...tracked.values()].flatMap((one) => this.judgeLost(one, workflow, settings) ?? [])];
  }

  /** Its pod was seen, so its stamp, its clocks and the breaker apply as they did. */
  private judgeLost(lost: TrackedStep, workflow: Workflow, settings: Settings): Waiting | undefined {
    const step = lost.step.gone?.unexplained ? liveCopy(lost.step, undefined, workflow) : undefined;
    if (!step?.node) return undefined;
    const { judgement, policy, mode } = this.parts.judge.judge(lost, step, settings);
    const { verdict } = judgement;
    if (verdict.kind === "ok") return undefined;
    const { cause, evidence, since } = verdict.stall;
    const wait: Wait = { cause, node: step.node, evidence, since };
    const presumed = attemptOf(workflow, step.node);
    const attempt = {
      ...presumed,
      template: step.template ?? presumed.template,
      podName: step.pod.name,
      overrides: {},
      lacksTemplate: false,
    };
    return { wait, policy, mode, lost, step: { attempt, verdict, clock: undefined } };
  }
}
