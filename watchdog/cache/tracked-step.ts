import { isDeepStrictEqual } from "node:util";
import type { WorkflowRef } from "../../core/argo/identity.ts";
import { keys } from "../../core/argo/names.ts";
import { graceIn, type LastWritten, lastWritten, readCountdown, stateOf } from "../../core/decision/countdown.ts";
import { firstHold } from "../../core/decision/holds.ts";
import type { Judgement } from "../../core/decision/judge.ts";
import type { Look } from "../../core/decision/looking.ts";
import { shiftedState, type StallState } from "../../core/decision/stall-state.ts";
import { shiftedEvent } from "../../core/diagnosis/event-log.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import type { Pod } from "../../core/objects/pod.ts";
import type { CureName } from "../../core/policy/cause.ts";
import { keptAnnotations, keptOverrides } from "../../core/policy/overrides.ts";
import { type Policy, policyOf, type PolicySources } from "../../core/policy/policy.ts";
import type { Rules } from "../../core/policy/rules.ts";
import { readStamp } from "../../core/policy/stamp.ts";
import { failsAt, unlessOverdue } from "../../core/decision/verdict.ts";
import type { Mode } from "../../core/policy/words.ts";

/** One pod of a step that has not started, or that shows a fault. Only `StepCache` writes it. */
export interface StepRecord {
  readonly key: string;
  readonly workflow: WorkflowRef;
  step: Step;
  readonly seenAt: number;
  /** If its pod were deleted now, Argo would make another for the same attempt. */
  replaceable: boolean;
  /** It came from a list, and its Events have not yet. */
  awaitsEvents: boolean;

  state: StallState | undefined;
  judgement: Judgement | undefined;
  /** Something has changed since the judgement. */
  isStale: boolean;
  mode: Mode;
  hasBadOverrides: boolean;

  /** From the last read of its Workflow. */
  workflowLayers: Pick<PolicySources, "workflow" | "workflowMetadata"> | undefined;
  /** For a pod with no valid stamp, the one worked out when its Workflow was first read. */
  stamp: string | undefined;
  /** The last look at its surroundings, for as long as it wants any. */
  look: Look | undefined;
  /** The outage that it has been part of. */
  outage: string | undefined;
  /** The end of the grace that an earlier watchdog promised it. */
  graceUntil: number | undefined;
  /** The countdown that is on its pod. */
  countdown: LastWritten | undefined;
  /** In observe mode, the cause for which it would have been failed. */
  wouldFail: string | undefined;
  /** A try at this pod's cure has come to nothing, or in observe mode has been reported. */
  isCureTried: boolean;
}

export type TrackedStep = Readonly<StepRecord>;

export function stepKey({ namespace, name }: Pick<Pod, "namespace" | "name">): string {
  return `${namespace}/${name}`;
}

/** It carries on from the record of the pod that it replaces, or else from the countdown that an earlier watchdog wrote. */
export function newRecord(
  step: Step,
  workflow: WorkflowRef,
  previous: TrackedStep | undefined,
  now: number,
): StepRecord {
  const countdown = readCountdown(step.pod);
  return {
    key: stepKey(step.pod),
    workflow,
    step: { ...step, pod: held(step.pod) },
    seenAt: now,
    replaceable: step.pod.phase === "Pending",
    awaitsEvents: false,
    state: previous?.state ?? (countdown && stateOf(countdown)),
    judgement: undefined,
    isStale: true,
    mode: previous?.mode ?? "off",
    hasBadOverrides: false,
    workflowLayers: undefined,
    look: undefined,
    stamp: previous?.stamp ?? countdown?.policy,
    outage: previous?.outage ?? countdown?.outage,
    graceUntil: previous?.graceUntil ?? (countdown && graceIn(countdown, now)),
    countdown: countdown && lastWritten(countdown),
    wouldFail: previous?.wouldFail,
    isCureTried: false,
  };
}

/** Without the annotations that are never read again. The countdown has been taken in, and is the largest. */
export function held(pod: Pod): Pod {
  const annotations = keptAnnotations(pod.annotations);
  return { ...pod, annotations: Object.fromEntries(Object.entries(annotations).filter(([key]) => key !== keys.stall)) };
}

/** It is stalled or may yet be, Argo may replace its pod, or its countdown is still to be taken off. */
export function isWorthKeeping({ step, judgement, replaceable, countdown, mode }: TrackedStep): boolean {
  const { gone, over, pod, node } = step;
  const isGoing = gone !== undefined || pod.deletedAt !== undefined;
  if (judgement?.verdict.kind !== "ok" || judgement.reviewAt !== Infinity) return true;
  return isGoing
    ? replaceable && !over && !node?.finished
    : countdown !== undefined && mode !== "off" && pod.phase !== "Failed";
}

/** Its times after the cluster's clock has jumped. A pause that holds it keeps its length too. */
export function shifted(
  { state, step, judgement, look, graceUntil = 0 }: TrackedStep,
  by: number,
): Pick<StepRecord, "state" | "step" | "look" | "graceUntil"> {
  const pauses = (judgement?.stalls ?? []).map(({ hold }) =>
    hold?.reason === "paused" && hold.until < Infinity ? hold.until : 0,
  );
  return {
    state: state && shiftedState(state, by),
    step: { ...step, events: step.events.map((event) => shiftedEvent(event, by)) },
    look: look && { ...look, nextAt: look.nextAt + by },
    graceUntil: Math.max(graceUntil, ...pauses) + by,
  };
}

/** `namespace` is that object's annotations. */
export function policyOfStep(tracked: TrackedStep, rules: Rules, namespace: Record<string, string>): Policy {
  const policy = policyOf(rules, { namespace, pod: tracked.step.pod.annotations, ...tracked.workflowLayers });
  return policy.stamp || tracked.stamp === undefined ? policy : { ...policy, stamp: readStamp(tracked.stamp) };
}

/** Its deadline has passed, and there is something to do about that. */
export function isDue(tracked: TrackedStep): boolean {
  const { judgement, mode, wouldFail, isCureTried } = tracked;
  if (judgement?.verdict.kind !== "fail") return false;
  // After a pause, an outage or a restart both can be due at once, and the cure gets one try first.
  const awaitsCure =
    !isCureTried && judgement.cure?.stall === judgement.verdict.stall && dueCure(tracked) !== undefined;
  return !awaitsCure && (mode === "enforce" || (mode === "observe" && wouldFail === undefined));
}

/** Whether its Workflow's overrides have been edited since they were read. */
export function hasOldOverrides({ workflowLayers }: TrackedStep, annotations: Record<string, string>): boolean {
  return workflowLayers !== undefined && !isDeepStrictEqual(workflowLayers.workflow, keptOverrides(annotations));
}

/** When it will be failed if nothing changes. Infinity if it will not, or should have been by now. */
export function failsAtOf({ judgement, step, mode }: TrackedStep, now: number): number {
  if (!judgement || judgement.verdict.kind === "ok" || mode !== "enforce") return Infinity;
  const { verdict } = judgement;
  return firstHold({ step, verdict, mode, workflow: undefined }, "lasting")
    ? Infinity
    : unlessOverdue(failsAt(verdict), now);
}

/** The cure that is due, unless the step itself shows a reason not to try it. Such a step costs no read. */
export function dueCure({ judgement, step, mode, isCureTried }: TrackedStep): CureName | undefined {
  const cure = judgement?.cure;
  if (!judgement || !cure?.isDue || mode === "off" || (mode === "observe" && isCureTried)) return undefined;
  const hold = firstHold({ step, verdict: judgement.verdict, cure, mode, workflow: undefined }, "lasting");
  return hold ? undefined : cure.name;
}
