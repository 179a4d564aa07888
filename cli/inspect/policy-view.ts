import type { Json } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import { formatDuration } from "../../core/policy/duration.ts";
import { afterStartOf, healOf, limitsOf, modeOf, type Policy, termsOf } from "../../core/policy/policy.ts";
import type { Mode } from "../../core/policy/words.ts";
import { table } from "./terminal.ts";

export interface PolicyView {
  policy: Policy;
  /** Where the policy file came from. */
  origin: string | undefined;
  /** Why the cluster's policy file was not read, if it was wanted. */
  policyProblem: string | undefined;
  /** Undefined when no Namespace is at hand. */
  namespaceMode: Mode | undefined;
}

interface Row {
  cause: string;
  family: string | null;
  deadline: string;
  source: string;
  outcome: string;
  min: string | null;
  max: string | null;
  cure: string | null;
  heal: string | null;
  healSource: string | null;
}

function rowsOf(policy: Policy): Row[] {
  return policy.rules.causes.map((cause) => {
    const { deadline, source, outcome } = termsOf(policy, cause);
    // These are the policy file's. A built-in floor shows as the source of a deadline that it raises.
    const { min, max } = limitsOf(policy.rules, { ...cause, floor: undefined });
    const heal = healOf(policy, cause);
    return {
      cause: cause.name,
      family: cause.family ?? null,
      deadline: formatDuration(deadline),
      source,
      outcome,
      min: min > 0 ? formatDuration(min) : null,
      max: max < Infinity ? formatDuration(max) : null,
      cure: cause.cure?.name ?? null,
      heal: heal ? formatDuration(heal.value) : null,
      healSource: heal?.source ?? null,
    };
  });
}

export function policyJson({ policy, origin, policyProblem, namespaceMode }: PolicyView): Json {
  const { steps, hold } = policy.rules.breaker;
  return {
    policyFile: origin ?? null,
    policyFileProblem: policyProblem ?? null,
    mode: namespaceMode ? modeOf(policy, namespaceMode) : null,
    breaker: { steps, hold: formatDuration(hold) },
    afterStart: afterStartOf(policy),
    causes: rowsOf(policy),
  };
}

export function policyText({ policy, origin, policyProblem, namespaceMode }: PolicyView): string {
  const { steps, hold } = policy.rules.breaker;
  const rows = rowsOf(policy).map(({ cause, family, deadline, source, outcome, min, max, cure, heal, healSource }) =>
    [cause, family, deadline, source, outcome, min, max, cure, heal, healSource].map((cell) => cell ?? "-"),
  );
  const tooLate = policy.rules.causes.filter((cause) => {
    const heal = healOf(policy, cause)?.value ?? Infinity;
    return heal < Infinity && heal >= termsOf(policy, cause).deadline;
  });
  return [
    ...table([
      ["CAUSE", "FAMILY", "DEADLINE", "SET BY", "OUTCOME", "MIN", "MAX", "CURE", "HEAL", "HEAL SET BY"],
      ...rows,
    ]),
    "",
    `Policy file: ${plainText(origin ?? (policyProblem === undefined ? "none" : `not read (${policyProblem}), so the true deadlines may differ`))}`,
    ...(namespaceMode ? [`Mode: ${modeOf(policy, namespaceMode)}`] : []),
    `Breaker: ${hold === 0 ? "off" : `${steps} steps make an outage, which holds them for up to ${formatDuration(hold)}`}`,
    `After start: ${afterStartOf(policy)}`,
    ...(tooLate.length > 0
      ? [`Never healed, since the deadline comes first: ${tooLate.map(({ name }) => name).join(", ")}`]
      : []),
  ].join("\n");
}
