import { type Share, sharesOf } from "../../core/decision/breaker.ts";
import { longest, pauseOfCure, pauseOrGrace } from "../../core/decision/grace.ts";
import { judge, type Judgement } from "../../core/decision/judge.ts";
import { type Member, Outages } from "../../core/decision/outages.ts";
import type { ClearedClocks } from "../../core/decision/recovery.ts";
import type { Hold, Stall } from "../../core/decision/verdict.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { modeOf, type Policy } from "../../core/policy/policy.ts";
import type { Rules } from "../../core/policy/rules.ts";
import type { Mode } from "../../core/policy/words.ts";
import { type Context, SINGLETON } from "../context.ts";
import type { Controls, Settings } from "./controls.ts";
import type { Coverage } from "./coverage.ts";
import { policyOfStep, type TrackedStep } from "./tracked-step.ts";

/** Steps join and leave an outage in bursts, so the others are judged again at most this often. */
const OUTAGE_REVIEW = SECOND;

/** Gives `judge` a tracked step's policy and holds, and keeps the breaker's books. It changes no step. */
export class StepJudge {
  readonly outages: Outages;

  constructor(
    private readonly context: Context,
    private readonly rules: () => Rules,
    private readonly controls: Controls,
    private readonly coverage: Coverage,
  ) {
    this.outages = new Outages(rules);
  }

  policyOf(tracked: TrackedStep, settings = this.controls.current(tracked.workflow.namespace)): Policy {
    return policyOfStep(tracked, this.rules(), settings.annotations);
  }

  /** The commit passes its own live copies of the step and the settings. */
  judge(
    tracked: TrackedStep,
    step: Step = tracked.step,
    settings: Settings = this.controls.current(tracked.workflow.namespace),
  ): { judgement: Judgement; policy: Policy; mode: Mode } {
    const now = this.context.client.clock.now();
    const { graceUntil = 0, workflow } = tracked;
    const policy = this.policyOf(tracked, settings);
    const mode = modeOf(policy, settings.mode);
    const member = (stall: Stall): Pick<Member, "key" | "namespace" | "outage"> => ({
      key: tracked.key,
      namespace: workflow.namespace,
      outage: this.outageOf(tracked, [stall]),
    });
    const holdOf = (stall: Stall): Hold | undefined => {
      const outage = this.outages.holdOf(member(stall), stall);
      if (mode !== "enforce") return outage;
      const promised: Hold | undefined = graceUntil > stall.due ? { reason: "grace", until: graceUntil } : undefined;
      return longest(outage, pauseOrGrace(stall, settings, now), promised);
    };
    const cureHoldOf = (stall: Stall): Hold | undefined =>
      longest(
        this.outages.cureHoldOf(member(stall), stall),
        mode === "enforce" ? pauseOfCure(stall, settings) : undefined,
      );
    const move = this.controls.moves.lastMove(step.pod);
    return { judgement: judge(step, tracked.state, { policy, now, holdOf, cureHoldOf, move }), policy, mode };
  }

  /** Tells the breaker of a step's stalls, and returns the outage that it has been part of. */
  file(tracked: TrackedStep, stalls: readonly Stall[], cleared?: ClearedClocks): string | undefined {
    const { client, log } = this.context;
    const member = {
      key: tracked.key,
      namespace: tracked.workflow.namespace,
      workflow: tracked.workflow.uid,
      machine: tracked.step.pod.machine,
      outage: this.outageOf(tracked, stalls),
    };
    const { outage, opened } = this.outages.file(member, stalls, client.clock.now(), cleared);
    if (opened) log.warn(opened, "breaker opened; holding these steps past their deadlines");
    this.reviewOutages();
    return outage;
  }

  /** Takes the Pulled Event of any pod, followed or not. */
  notePull(event: Pick<PodEvent, "message" | "lastAt">): void {
    this.outages.notePull(event);
    this.reviewOutages();
  }

  private reviewOutages(): void {
    if (this.outages.hasChanged) this.context.queue.add("outages", SINGLETON, OUTAGE_REVIEW);
  }

  /** Where the breaker may have missed the rest of an outage, because of a restart or of shedding, a step is taken to be in one. */
  private outageOf(
    { workflow: { namespace }, outage, judgement }: TrackedStep,
    stalls: readonly Stall[],
  ): string | undefined {
    const shares = stalls.flatMap(sharesOf);
    if (shares.some(({ key }) => key === outage)) return outage;
    const isPresumed = ({ key, rule, isSign }: Share): boolean =>
      (judgement === undefined && this.controls.notedOutages.has(`${namespace}/${key}`)) ||
      (isSign && !rule.endedByPull && this.coverage.shedding.has(namespace));
    return shares.find(isPresumed)?.key ?? outage;
  }
}
