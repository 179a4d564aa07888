import { absentPod } from "../../core/argo/attempt.ts";
import { newBar } from "../../core/argo/bar.ts";
import { workflowKey, workflowOfKey } from "../../core/argo/identity.ts";
import { askPatch, failPodlessPatch } from "../../core/argo/podless.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { markForNode } from "../../core/decision/ending.ts";
import { firstHold, type NamedHold } from "../../core/decision/holds.ts";
import type { PodlessStep } from "../../core/decision/judge-wait.ts";
import { ANSWER_LASTS, nextInRound, type Round, roundOf } from "../../core/decision/round.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { hasStatus, messageOf } from "../../kube/api-error.ts";
import { backoff } from "../../kube/clock.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { Controls } from "../cache/controls.ts";
import { readPodsOf } from "../cache/node-pods.ts";
import type { StepCache } from "../cache/step-cache.ts";
import type { Waiting, WaitJudge } from "../cache/wait-judge.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { permissionCheck, toFailPodless } from "../permissions.ts";
import { reportNotFailed, reportWouldFail } from "../report/failures.ts";
import type { LatePods } from "./late-pods.ts";

export interface FailPodlessParts {
  reader: WorkflowReader;
  judge: WaitJudge;
  steps: StepCache;
  controls: Controls;
  latePods: LatePods;
  caughtUpIn(namespace: string): number;
}

/** What this process knows of one workflow whose steps are due. */
interface Effort {
  round?: Round;
  /** Tries in a row that came to nothing. */
  setbacks: number;
  /** The reason that has been reported. */
  reported?: string;
}

type Due = Waiting & { step: PodlessStep };

interface Confirmed {
  due: Due[];
  /** One that is due and must wait. No change to the Workflow will say when it need not. */
  held?: { step: PodlessStep; hold: NamedHold };
}

const isDue = (one: Waiting): one is Due => one.step?.verdict.kind === "fail";
const stepsOf = (due: readonly Due[]): PodlessStep[] => due.map(({ step }) => step);

/** The oldest that a read may be when the nodes are written. */
const FRESH = 5 * SECOND;
const POLL = 2 * SECOND;
const UNANSWERED = "Argo has not tried again to create the pod, so nothing shows that the refusal still holds";

/** Fails the steps that have no pod, in rounds. Its key is a workflow. */
export class FailPodless implements Reconciler {
  readonly workers = 32;
  private readonly efforts = new Map<string, Effort>();
  private readonly missingPermissions: (namespace: string) => Promise<string[]>;

  constructor(
    private readonly context: Context,
    private readonly parts: FailPodlessParts,
  ) {
    this.missingPermissions = permissionCheck(context.client, toFailPodless);
  }

  async reconcile(key: string): Promise<Requeue> {
    const ref = workflowOfKey(key);
    const effort = this.efforts.getOrInsert(key, { setbacks: 0 });
    const requeue = await this.parts.reader.with(ref, {}, ({ workflow, readAt }) =>
      workflow && !workflow.over ? this.advance(effort, workflow, readAt) : NEVER,
    );
    if (requeue === NEVER) this.efforts.delete(key);
    return requeue;
  }

  private async advance(effort: Effort, workflow: Workflow, readAt: number): Promise<Requeue> {
    const { controls } = this.parts;
    const candidates = this.parts.judge.judge(workflow).filter(isDue);
    // While Argo's answer is awaited nothing is written, so nothing more is read.
    const early = nextInRound(effort.round, stepsOf(candidates), this.now());
    if (early.kind === "wait")
      return this.poll(effort, workflow, early.isUnanswered ? candidates[0]?.step : undefined, readAt);

    const { due, held } = await this.confirm(candidates, workflow, readAt, effort.round);
    const move = nextInRound(effort.round, stepsOf(due), this.now());
    if (move.kind === "wait") return POLL;
    if (effort.round?.stage === "barred" && move.kind !== "fail")
      await controls.bars.lift(workflow, effort.round.steps);
    if (move.kind === "end") {
      effort.round = undefined;
      const [unanswered] = move.unanswered;
      if (unanswered) this.report(effort, workflow, unanswered, UNANSWERED);
      // Argo's answer changes the Workflow, which brings this key back.
      return held
        ? this.setback(effort, workflow, held.step, held.hold.kind === "routine" ? undefined : held.hold.reason)
        : NEVER;
    }
    try {
      if (move.kind === "fail") await this.fail(effort, workflow, move.steps, due);
      else await this[move.kind](effort, workflow, move.steps);
    } catch (error) {
      const [first] = move.steps;
      return this.setback(effort, workflow, first, hasStatus(error, 409) ? undefined : messageOf(error));
    }
    return POLL;
  }

  /** `unanswered` is one of the steps, if Argo has answered for none. */
  private poll(effort: Effort, workflow: Workflow, unanswered: PodlessStep | undefined, readAt: number): Requeue {
    const { round } = effort;
    if (!round || !unanswered) return POLL;
    round.unansweredAt = readAt;
    if (readAt - round.at > ANSWER_LASTS) this.report(effort, workflow, unanswered, UNANSWERED);
    return Math.min(Math.max((readAt - round.at) / 5, POLL), ANSWER_LASTS / 2);
  }

  /** Judges them again from live reads. */
  private async confirm(
    candidates: Due[],
    workflow: Workflow,
    readAt: number,
    round: Round | undefined,
  ): Promise<Confirmed> {
    const { client } = this.context;
    const { judge, controls, steps } = this.parts;
    const { namespace } = workflow;
    if (candidates.length === 0) return { due: [] };
    const missingPermissions = candidates.some(({ mode }) => mode === "enforce")
      ? await this.missingPermissions(namespace)
      : [];
    await client.turn(namespace); // For the write, which must not wait once it has been decided on.
    const askedAt = this.now();
    const nodes = candidates.map(({ step }) => step.attempt.node);
    const [pods, live] = await Promise.all([readPodsOf(client, workflow, nodes), controls.live(namespace)]);
    const watchdog = {
      isCaughtUp: this.parts.caughtUpIn(namespace) === 0,
      readsAreFresh: this.now() - Math.min(readAt + FRESH, askedAt, live.readAt) <= FRESH,
      argoIsAtWork: true,
      missingPermissions,
      hasRoom: round?.stage === "barred" || controls.bars.hasRoom(namespace),
    };
    const checked = new Set(nodes.map(({ id }) => id));
    const result: Confirmed = { due: [] };
    for (const one of judge.judge(workflow, live.settings).filter(isDue)) {
      const { step, mode, lost } = one;
      const hasPod = pods.has(step.attempt.node.id) || !checked.has(step.attempt.node.id);
      const hold = firstHold({ ...step, hasPod, mode, workflow, watchdog });
      if (!hold) result.due.push(one);
      else if (hold.name === "Observing" && lost && !lost.wouldFail && step.verdict.kind === "fail") {
        reportWouldFail(this.context, lost.step.pod, workflow, step.verdict);
        steps.noteReported(lost, { wouldFail: step.verdict.stall.cause.name });
      } else if (mode === "enforce") result.held ??= { step, hold };
    }
    return result;
  }

  private async ask(effort: Effort, workflow: Workflow, steps: PodlessStep[]): Promise<void> {
    const round = roundOf("asked", steps, this.now());
    const nodes = steps.map(({ attempt }) => attempt.node);
    // Only a question that is known to have landed can be answered.
    effort.round = undefined;
    await this.parts.reader.patch(workflow, askPatch(workflow, nodes), { urgent: true });
    effort.round = round;
  }

  /** Without the bar it goes on as it does with the webhook down. */
  private async bar(effort: Effort, workflow: Workflow, steps: PodlessStep[]): Promise<void> {
    const { client, log } = this.context;
    const causes = new Map(steps.map(({ attempt, verdict }) => [attempt.node.id, verdict.stall.cause.name]));
    const began = this.now();
    await this.parts.controls.bars
      .set(workflow, newBar(workflow, causes, client.clock.now()))
      .catch((error: unknown) => {
        const { namespace, name } = workflow;
        log.warn(
          { namespace, workflow: name, error: messageOf(error) },
          "could not ask the webhook to turn a step's pod away",
        );
      });
    effort.round = roundOf("barred", steps, began);
  }

  private async fail(effort: Effort, workflow: Workflow, steps: PodlessStep[], due: Due[]): Promise<void> {
    const { client } = this.context;
    const [{ latePods, reader }, key, now] = [this.parts, workflowKey(workflow), client.clock.now()];
    const failures = steps.map(({ attempt, verdict }) => {
      const { node, template, podName } = attempt;
      return { node, template, podName, mark: markForNode(attempt, workflow, verdict.stall, now) };
    });
    const lostPods = new Map(due.flatMap(({ step, lost }) => (lost ? [[step.attempt.node.id, lost] as const] : [])));
    // First, since the write can land without an answer.
    latePods.expect(key, failures, lostPods);
    try {
      await reader.failNodes(workflow, (at) => failPodlessPatch(workflow, failures, at), { urgent: true });
      latePods.confirm(key);
    } finally {
      latePods.wake(key);
    }
    Object.assign(effort, { round: undefined, setbacks: 0, reported: undefined });
  }

  private setback(
    effort: Effort,
    workflow: Workflow,
    step: PodlessStep | undefined,
    reason: string | undefined,
  ): Requeue {
    effort.setbacks += 1;
    if (step && reason !== undefined && effort.setbacks > 2) this.report(effort, workflow, step, reason);
    return backoff(effort.setbacks, SECOND / 2, MINUTE);
  }

  private report(effort: Effort, workflow: Workflow, { attempt }: PodlessStep, reason: string): void {
    if (effort.reported === reason) return;
    effort.reported = reason;
    reportNotFailed(this.context, absentPod(workflow, attempt), workflow, reason);
  }

  private now(): number {
    return this.context.client.localClock.now();
  }
}
