import { type Attempt, attemptOf } from "../argo/attempt.ts";
import type { Workflow } from "../argo/workflow.ts";
import { stages } from "../diagnosis/fault.ts";
import type { Wait } from "../diagnosis/waits.ts";
import { keptOverrides } from "../policy/overrides.ts";
import { type Policy, policyOf, type Terms, termsOf } from "../policy/policy.ts";
import type { Rules } from "../policy/rules.ts";
import { summaryOf } from "./countdown.ts";
import { decide, type Hold, type Stall, type Verdict } from "./verdict.ts";
import type { WaitClock, WaitClocks } from "./wait-clocks.ts";

export interface WaitCircumstances {
  now: number;
  clocks: WaitClocks;
  /** Takes the annotations that the step's pod would have. */
  policyOf(overrides: Record<string, string> | undefined): Policy;
  /** With no clock, go by when the node began. That counts whatever it waited for before, so the watchdog never does. */
  mayEstimate?: boolean;
  /** For one who cannot read the policy file: the deadline in a clock is then the better word. */
  trustsClocks?: boolean;
  holdOf?(stall: Stall, policy: Policy, clock: WaitClock | undefined): Hold | undefined;
}

/** A step with no pod, whose cause takes a deadline. */
export interface PodlessStep {
  attempt: Attempt;
  verdict: Exclude<Verdict, { kind: "ok" }>;
  /** For the next judgement. Undefined while its deadline is never. */
  clock: WaitClock | undefined;
}

export interface JudgedWait {
  wait: Wait;
  policy: Policy;
  /** Undefined for a wait that is only reported. */
  step?: PodlessStep;
}

/** The decision on a wait that no pod shows, which the watchdog, `explain`, `status` and `replay` share. */
export function judgeWait(workflow: Workflow, wait: Wait, circumstances: WaitCircumstances): JudgedWait {
  const { now, clocks, mayEstimate = false } = circumstances;
  const { cause, node, evidence, subject } = wait;
  const attempt = node && attemptOf(workflow, node);
  const policy = circumstances.policyOf(attempt?.overrides);
  if (!attempt || !("deadline" in cause)) return { wait, policy };

  const kept = clocks.get(attempt.node.id);
  const known = kept?.cause === cause.name && kept.attempt === attempt.node.startedAt ? kept : undefined;
  const live = termsOf(policy, cause);
  const isTrusted = known && circumstances.trustsClocks && live.source === "default";
  const deadline = isTrusted ? known.allowed : Math.min(Math.max(live.deadline, known?.allowed ?? 0), live.ceiling);
  const terms: Terms = {
    ...live,
    deadline,
    source: isTrusted && deadline !== live.deadline ? "policy file" : live.source,
  };
  const estimated = !known && (mayEstimate || terms.deadline === Infinity);
  const since = Math.floor(Math.min(known?.since ?? (estimated ? wait.since : now), now));
  const stall: Stall = {
    cause,
    container: undefined,
    evidence,
    subject,
    image: undefined,
    earlier: [],
    strength: undefined,
    slow: false,
    lastSeen: undefined,
    inStatus: false,
    since,
    estimated,
    terms,
    due: since + terms.deadline,
    reprieve: undefined,
    stage: stages.creation,
    hold: undefined,
  };
  stall.hold = circumstances.holdOf?.(stall, policy, known);
  const verdict = decide([stall], now);
  if (verdict.kind === "ok") return { wait, policy };
  // The time that it shows stays the same once that has passed, so that the annotation is not written again.
  const until = Math.max(stall.due, stall.hold?.until ?? 0);
  const summary = summaryOf({ kind: "wait", stall, until });
  const clock = {
    ...summary,
    attempt: attempt.node.startedAt,
    allowed: terms.deadline,
    wouldFail: known?.wouldFail,
  };
  return { wait, policy, step: { attempt, verdict, clock: terms.deadline < Infinity ? clock : undefined } };
}

/** No stamp is made for a step with no pod, and one that its template brings counts for nothing. */
export function podlessPolicy(
  rules: Rules,
  namespace: Record<string, string> | undefined,
  { annotations, declaredAnnotations }: Workflow,
  overrides: Attempt["overrides"],
): Policy {
  return policyOf(rules, {
    namespace,
    workflow: { ...declaredAnnotations, ...annotations },
    pod: overrides && keptOverrides(overrides),
  });
}

/** The clocks to keep, by node id. */
export function clocksOf(judged: readonly JudgedWait[]): Map<string, WaitClock> {
  return new Map(judged.flatMap(({ step }) => (step?.clock ? [[step.attempt.node.id, step.clock] as const] : [])));
}
