import { keys } from "../argo/names.ts";
import type { Cause } from "./cause.ts";
import { HOUR } from "./duration.ts";
import { ANY_CAUSE, type Layer, type OverrideProblem, readOverrides } from "./overrides.ts";
import type { Rules } from "./rules.ts";
import { readStamp, type Source, sources, type Stamp, type Wait, writeStamp } from "./stamp.ts";
import { type AfterStart, type Mode, modes, type Outcome, parseWord } from "./words.ts";

type Annotations = Record<string, string>;

/** The annotations of each layer. One that is not at hand is left out. */
export interface PolicySources {
  namespace?: Annotations;
  workflow?: Annotations;
  /** What the Workflow's `spec.workflowMetadata` asks for. */
  workflowMetadata?: Annotations;
  pod?: Annotations;
}

/** Everything that bears on one pod. */
export interface Policy {
  rules: Rules;
  /** Strongest first. */
  layers: { source: Source; layer: Layer }[];
  stamp: Stamp | undefined;
  problems: (OverrideProblem & { source: Source })[];
}

/** What the policy says of one cause. */
export interface Terms {
  deadline: number;
  source: Source;
  /** The other cause whose deadline it has, if any. */
  setFor?: string;
  /** No hold of the breaker's lasts beyond this. */
  ceiling: number;
  outcome: Outcome;
}

export function policyOf(rules: Rules, given: PolicySources): Policy {
  const stamp = readStamp(given.pod?.[keys.policy]);
  const completed =
    stamp && given.workflowMetadata ? withWorkflowMetadata(stamp, given.workflowMetadata, rules) : stamp;
  const policy: Policy = { rules, layers: [], stamp: completed, problems: [] };
  for (const source of ["pod", "workflow", "namespace"] as const) {
    if (!given[source]) continue;
    const { layer, problems } = readOverrides(given[source], rules.causes);
    policy.layers.push({ source, layer });
    policy.problems.push(...problems.map((problem) => ({ ...problem, source })));
  }
  if (stamp?.problem) policy.problems.push({ key: keys.policy, message: stamp.problem, source: "pod" });
  policy.layers.push({ source: "policy file", layer: rules.layer });
  return policy;
}

/**
 * Argo creates a workflow's first pods before it stores the annotations that `workflowMetadata` asks for, so their stamps
 * lack them. They are no later edit, and count as if they had been stamped.
 */
function withWorkflowMetadata(stamp: Stamp, annotations: Annotations, { causes }: Rules): Stamp {
  const { deadlines, heals, outcomes, afterStart = stamp.afterStart } = readOverrides(annotations, causes).layer;
  const isOutranked = ({ source }: { source: Source }): boolean => source !== "workflow" && source !== "pod";
  return {
    mode: stamp.mode,
    isLegacy: stamp.isLegacy,
    afterStart,
    heal(name) {
      const [stamped, cause] = [stamp.heal(name), causes.find((known) => known.name === name)];
      const value = stamped && cause && isOutranked(stamped) ? entryFor(heals, cause) : undefined;
      return value === undefined ? stamped : { value, source: "workflow" };
    },
    terms(name) {
      const [stamped, cause] = [stamp.terms(name), causes.find((known) => known.name === name)];
      if (!stamped || !cause) return stamped;
      const deadline = isOutranked(stamped) ? deadlineIn(deadlines, cause) : undefined;
      const outcome = entryFor(outcomes, cause) ?? outcomes[ANY_CAUSE] ?? stamped.outcome;
      return deadline === undefined ? { ...stamped, outcome } : { deadline, source: "workflow", outcome };
    },
  };
}

/** For those who cannot read the cluster's policy file: what a stamp says of it then stands. */
export function withoutPolicyFile(policy: Policy): Policy {
  return { ...policy, layers: policy.layers.filter(({ source }) => source !== "policy file") };
}

/** What a step's evidence adds to its cause. */
export interface Leniency {
  /** It may be slow work. */
  slow?: boolean;
  /** Causes whose longer overrides also apply, unless the cause has an override by its own name. */
  relatedCauses?: readonly Cause[];
  /** It does not say what is wrong, and may be a sign of one of these. */
  mayBe?: readonly Cause[];
}

/** The least built-in deadline for an error that may be slow work: as long as silence gets. */
const SLOW_WORK = 2 * HOUR;

export function termsOf(policy: Policy, cause: Cause, { slow, relatedCauses = [], mayBe = [] }: Leniency = {}): Terms {
  let { value, source } = unlimitedDeadline(policy, cause);
  const isBuiltIn = !isSet(policy, cause, source);
  const hasOwn = isNamed(policy, cause, source);
  if (slow && isBuiltIn) [value, source] = [Math.max(value, SLOW_WORK), "default"];
  let setFor: string | undefined;
  for (const other of [...relatedCauses, ...mayBe]) {
    const terms = termsOf(policy, other);
    // Whoever gave the other cause a long deadline meant it for these steps too.
    const applies = isSet(policy, other, terms.source) ? !hasOwn : isBuiltIn && mayBe.includes(other);
    if (applies && terms.deadline > value) [value, source, setFor] = [terms.deadline, terms.source, other.name];
  }
  const { min, max } = limitsOf(policy.rules, cause);
  const outcome = strongest(policy, (layer) => entryFor(layer.outcomes, cause) ?? layer.outcomes[ANY_CAUSE]);
  const stampedOutcome = outcome?.source === "pod" ? undefined : policy.stamp?.terms(cause.name)?.outcome;
  return {
    deadline: Math.min(Math.max(value, min), max),
    source: value < min ? "floor" : value > max ? "ceiling" : source,
    setFor,
    ceiling: max,
    outcome: stampedOutcome ?? outcome?.value ?? "auto",
  };
}

/**
 * How long a cause waits before its cure is tried; undefined if it has no cure. `terms` are the step's for that cause.
 * Whoever gave it a deadline of `never` wanted the step left alone, and that is then the source.
 */
export function healOf(policy: Policy, cause: Cause, terms: Terms = termsOf(policy, cause)): Wait | undefined {
  const heal = chosenHeal(policy, cause);
  if (!heal) return undefined;
  const chosen = terms.source === "ceiling" ? unlimitedDeadline(policy, cause) : { ...terms, value: terms.deadline };
  const isLeftAlone = chosen.value === Infinity && !NOT_CHOSEN.includes(chosen.source);
  if (isLeftAlone && heal.source === "default") return { value: Infinity, source: chosen.source };
  const floor = cause.cure?.floor ?? 0;
  return heal.value < floor ? { value: floor, source: "floor" } : heal;
}

function chosenHeal(policy: Policy, cause: Cause): Wait | undefined {
  const current =
    cause.cure && (strongest(policy, (layer) => entryFor(layer.heals, cause)) ?? builtIn(cause.cure.after));
  const stamped = current && policy.stamp?.heal(cause.name);
  // To set a heal that is as long as the default is still to ask for the cure.
  const isOnlyNamed = stamped?.source === "default" && stamped.value === current?.value;
  return current && sinceStamp(policy, current, isOnlyNamed ? undefined : stamped);
}

/** As with a deadline, only the pod's own override can make a stamped policy firmer. */
export function afterStartOf(policy: Policy): AfterStart {
  const current = strongest(policy, (layer) => layer.afterStart);
  const stamped = policy.stamp?.afterStart;
  if (!stamped || current?.source === "pod") return current?.value ?? "report";
  return current?.value === "report" ? "report" : stamped;
}

/** A guard rail that moves the built-in deadline is nobody's choice of one. */
const NOT_CHOSEN: readonly Source[] = ["default", "floor", "ceiling"];

/** Whether somebody chose the cause's deadline, by its name or its family's. */
function isSet({ layers }: Policy, cause: Cause, source: Source): boolean {
  return !NOT_CHOSEN.includes(source) || layers.some(({ layer }) => deadlineIn(layer.deadlines, cause) !== undefined);
}

/** Whether the cause has an override by its own name. A stamp does not say, so one from a layer not at hand is taken to be. */
function isNamed({ layers }: Policy, { name }: Cause, source: Source): boolean {
  const isAtHand = NOT_CHOSEN.includes(source) || layers.some((one) => one.source === source);
  return !isAtHand || layers.some(({ layer }) => layer.deadlines[name] !== undefined);
}

export function limitsOf({ limits }: Rules, { name, family, floor = 0 }: Cause): { min: number; max: number } {
  const [own, shared] = [limits[name], family && limits[family]];
  const max = own?.max ?? shared?.max ?? Infinity;
  return { min: own?.min ?? Math.max(shared?.min ?? 0, Math.min(floor, max)), max };
}

/** The mode that a Namespace's labels ask for. A word that is not understood starts nothing. */
export function namespaceMode(labels: Record<string, string> | undefined): Mode {
  const label = labels?.[keys.mode];
  return label === undefined ? "off" : (parseWord(label, modes).value ?? "off");
}

/** The softest mode that anyone asked for. */
export function modeOf(policy: Policy, ofNamespace: Mode): Mode {
  const asked = [ofNamespace, policy.stamp?.mode, ...policy.layers.map(({ layer }) => layer.mode)];
  return modes.findLast((mode) => asked.includes(mode)) ?? ofNamespace;
}

/** The value of `stallwatch.io/policy` for a new pod. A stamp that the pod came with counts for nothing. */
export function stampFor(policy: Policy): string {
  const fresh = { ...policy, stamp: undefined };
  return writeStamp(
    policy.rules.causes.map((cause) => [cause.name, { heal: chosenHeal(fresh, cause), ...termsOf(fresh, cause) }]),
    modeOf(fresh, "enforce"),
    afterStartOf(fresh),
  );
}

function builtIn(value: number): Wait {
  return { value, source: "default" };
}

function unlimitedDeadline(policy: Policy, cause: Cause): Wait {
  const current = strongest(policy, (layer) => deadlineIn(layer.deadlines, cause)) ?? builtIn(cause.deadline);
  const stamped = policy.stamp?.terms(cause.name);
  return sinceStamp(policy, current, stamped && { value: stamped.deadline, source: stamped.source });
}

/** The pod's own override always decides. Otherwise edits since the stamp can lengthen a wait and never shorten it. */
function sinceStamp(policy: Policy, current: Wait, stamped: Wait | undefined): Wait {
  if (!stamped || current.source === "pod") return current;
  // When the layer that set the stamp is not at hand, a longer deadline from below may be only what it had overridden.
  const origin = stamped.source === "floor" || stamped.source === "ceiling" ? "policy file" : stamped.source;
  const isBelow = stamped.source === "ceiling" || sources.indexOf(current.source) < sources.indexOf(origin);
  const isMasked = isBelow && !policy.layers.some(({ source }) => source === origin);
  return current.value > stamped.value && !isMasked ? current : stamped;
}

function strongest<T>(policy: Policy, pick: (layer: Layer) => T | undefined): { value: T; source: Source } | undefined {
  for (const { source, layer } of policy.layers) {
    const value = pick(layer);
    if (value !== undefined) return { value, source };
  }
  return undefined;
}

function entryFor<T>(entries: Record<string, T>, { name, family }: Cause): T | undefined {
  return entries[name] ?? (family && entries[family]);
}

function deadlineIn(deadlines: Record<string, number>, cause: Cause): number | undefined {
  const deadline = entryFor(deadlines, cause);
  const isSpared = cause.outlastsFamily && deadlines[cause.name] === undefined && (deadline ?? 0) < cause.deadline;
  return isSpared ? undefined : deadline;
}
