import { keys } from "../../core/argo/names.ts";
import { countdownOf, stateOf, readCountdown, writeCountdown } from "../../core/decision/countdown.ts";
import { judge, type Judgement } from "../../core/decision/judge.ts";
import type { StallState } from "../../core/decision/stall-state.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import { policyOf } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { T0 } from "../support/pods.ts";

/** What the watcher is shown, and how long after the first pod's creation. With no step, nothing has changed. */
export type Look = [after: number, step?: Step] | "restart";

export function policyWith(deadlines: Record<string, string> = {}) {
  const pod = Object.entries(deadlines).map(([name, value]) => [`stallwatch.io/deadline.${name}`, value]);
  return policyOf(defaultRules, { pod: Object.fromEntries(pod) });
}

/** What a new process would know: only what the last one wrote on the pod. */
export function afterRestart(judgement: Judgement, { pod }: Step): StallState | undefined {
  const made = countdownOf(judgement);
  const written = made && writeCountdown(made);
  const countdown = written && readCountdown({ ...pod, annotations: { [keys.stall]: written } });
  return countdown ? stateOf(countdown) : undefined;
}

/** Judges each look in turn, as the watchdog does, and gives the last judgement. */
export function watch(looks: Look[], policy = policyWith()): Judgement {
  let step: Step | undefined;
  let judgement: Judgement | undefined;
  let state: StallState | undefined;
  for (const look of looks) {
    if (look === "restart") {
      state = afterRestart(judgement!, step!);
      continue;
    }
    step = look[1] ?? step!;
    judgement = judge(step, state, { policy, now: T0 + look[0] });
    state = judgement.state;
  }
  return judgement!;
}

/** A verdict in few words, with the time since the first pod's creation at which a wait ends. */
export function summary({ verdict }: Judgement) {
  if (verdict.kind === "ok") return ["ok"];
  const cause = verdict.stall.cause.name;
  return verdict.kind === "fail" ? ["fail", cause] : ["wait", cause, verdict.until - T0];
}
