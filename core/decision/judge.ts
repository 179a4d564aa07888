import { FREEING_THE_WORKFLOW } from "../argo/artifact-gc.ts";
import { argoLabels } from "../argo/names.ts";
import { findCause } from "../diagnosis/classify.ts";
import { diagnose } from "../diagnosis/diagnose.ts";
import { type Fault, isProved, stages } from "../diagnosis/fault.ts";
import type { Step } from "../diagnosis/step.ts";
import type { Wants } from "../diagnosis/surroundings.ts";
import type { Cause } from "../policy/cause.ts";
import { listImpliedCauses } from "../policy/legacy-stamp.ts";
import { afterStartOf, healOf, type Policy, termsOf } from "../policy/policy.ts";
import { advance, type StallClock, startOf } from "./clocks.ts";
import { afterGrace, type Cure, nextCure } from "./cure.ts";
import type { LastMove } from "./move-note.ts";
import { withRemembered } from "./remembered.ts";
import { mayBeMachines, timesOf } from "./stall-times.ts";
import { type StallState, recall } from "./stall-state.ts";
import { pullHistories, watchPulls } from "./pulls.ts";
import { termsOfTasks } from "./task-terms.ts";
import { decide, type Hold, type Stall, type Verdict } from "./verdict.ts";

export interface Circumstances {
  policy: Policy;
  now: number;
  /** For one look at a step whose past nobody watched. The watchdog never estimates. */
  mayEstimate?: boolean;
  /** Where a recording ends before `now`, the silence after it is no evidence. */
  seenUntil?: number;
  holdOf?: (stall: Stall) => Hold | undefined;
  /** Likewise for a cure, whose time is the stall's `due`. */
  cureHoldOf?: (stall: Stall) => Hold | undefined;
  /** The latest move of a pod of this name. */
  move?: LastMove;
}

export interface Judgement {
  verdict: Verdict;
  cure?: Cure;
  /** Every running clock, the verdict's among them. */
  stalls: Stall[];
  /** For the next judgement of this attempt. */
  state: StallState;
  /** When to judge again if nothing changes before; Infinity for never. */
  reviewAt: number;
  /** What to look up for the step's `surroundings`. */
  wants: Wants | undefined;
}

/** The one decision that the watchdog, `explain`, `status` and `replay` share. Call it after every change to a step. */
export function judge(seen: Step, previous: StallState | undefined, circumstances: Circumstances): Judgement {
  const { policy, now, mayEstimate = false, seenUntil = now, holdOf, cureHoldOf, move } = circumstances;
  // A pod that is deleted by force shows for an instant as past its grace period.
  const isMovedOff = seen.pod.deletedAt !== undefined && move?.podUid === seen.pod.uid;
  const step = isMovedOff && !seen.gone ? { ...seen, gone: { unexplained: false } } : seen;
  const { causes } = policy.rules;
  const state = recall(previous, step, now, move);
  const pulls = watchPulls(state.pulls, step, now);
  const diagnosis = diagnose(step, {
    causes,
    now,
    seenUntil: Math.min(seenUntil, now),
    recreated: state.recreated,
    userCodeStarted: state.userCodeStarted,
    afterStart: afterStartOf(policy),
    blocked: state.blocked,
    mayEstimate,
    pulls: pullHistories(pulls, Math.min(seenUntil, now), mayEstimate),
  });
  const interval = {
    now,
    from: state.at,
    watched: state.watched,
    hasLooked: state === previous,
    earliest: step.pod.createdAt ?? 0,
    mayEstimate,
  };
  // A cause can leave the policy file while its clock runs.
  const known = state.clocks.filter(
    ({ cause, evidence }) => causes.some(({ name }) => name === cause) && !diagnosis.isPutRight?.(evidence),
  );
  const faults = withRemembered(diagnosis, known, causes);
  const { clocks, running } = advance(known, { ...diagnosis, faults }, interval);

  const stalls = running.flatMap(({ fault, clock }) => {
    const stall = stallOf(fault, clock, clocks, step, policy, now);
    if (stall) stall.hold = holdOf?.(stall);
    return stall ?? [];
  });

  const verdict = decide(stalls, now);
  const userCodeStarted = state.userCodeStarted || diagnosis.passed(stages.startup);
  const next: StallState = { ...state, clocks, pulls, userCodeStarted, at: now, watched: true };
  if (diagnosis.blocked ?? state.blocked) next.blocked = diagnosis.blocked;
  if (isInQueue(step, stalls)) next.wasQueued = true;
  const cure = nextCure(stalls, next, now, cureHoldOf);
  return {
    verdict,
    cure,
    stalls,
    state: next,
    reviewAt: Math.min(
      verdict.kind === "wait" ? verdict.until : Infinity,
      cure && !cure.isDue ? cure.at : Infinity,
      diagnosis.changesAt ?? Infinity,
      ...stalls.map(({ signAt = Infinity }) => signAt),
    ),
    wants:
      step.pod.machine &&
      stalls.some(({ cause }) => state.moves !== undefined || (state.recreated && mayBeMachines(cause)))
        ? { ...diagnosis.wants, ownMachine: true, ownAge: true }
        : diagnosis.wants,
  };
}

/** Every pod is `Queued` until a scheduler has answered. This is a gate, or a scheduler that says so. */
function isInQueue({ pod }: Step, stalls: readonly Stall[]): boolean {
  return (
    pod.gates.length > 0 || (pod.scheduled?.holds === false && stalls.some(({ cause }) => cause.name === "Queued"))
  );
}

function stallOf(
  fault: Fault,
  clock: StallClock,
  clocks: StallClock[],
  { pod, surroundings, tasks }: Step,
  policy: Policy,
  now: number,
): Stall | undefined {
  const named = (names: readonly string[]): Cause[] =>
    names.flatMap((name) => policy.rules.causes.find((cause) => cause.name === name) ?? []);
  const cause = findCause(policy.rules.causes, clock.cause, clock.evidence);
  if (!cause) return undefined;
  const { container, strength, lastSeen } = fault;
  const { evidence, subject, estimated = false, slow = false } = clock;
  const relatedCauses = named(fault.relatedCauses ?? listImpliedCauses(policy.stamp, cause.name, evidence));
  const leniency = { slow, relatedCauses, mayBe: named(fault.mayBe ?? []) };
  const ofTasks = tasks && termsOfTasks(tasks, startOf(clock), policy, (own) => termsOf(own, cause, leniency));
  const terms = ofTasks?.first.terms ?? termsOf(policy, cause, leniency);
  const others = clocks.filter((other) => other !== clock && other.stage === clock.stage && other.subject === subject);
  const since = startOf(clock);
  const heal = cause.cure && afterGrace(healOf(policy, cause, terms), cause, pod, terms.deadline);
  const { deadline } = terms;
  const { due, healDue, signAt } = timesOf(clock, {
    cause,
    deadline,
    heal,
    joinedAt: surroundings?.joinedAt,
  });
  const component = pod.labels[argoLabels.component];
  return {
    cause: component === "artifact-gc" ? { ...cause, hint: `${cause.hint}. ${FREEING_THE_WORKFLOW}` } : cause,
    container,
    evidence,
    subject,
    image: fault.image ?? pod.containers.find(({ name }) => name === container)?.image,
    earlier: named(others.map((other) => other.cause)),
    strength,
    slow,
    lastSeen,
    inStatus: fault.seen?.inStatus ?? false,
    since,
    estimated,
    terms,
    due: Math.max(due, ofTasks?.first.due ?? -Infinity),
    taskTerms: ofTasks?.byOverrides,
    isArgos: component !== undefined || undefined,
    stage: clock.stage,
    interrupts: fault.interrupts,
    heal: heal && { due: healDue, ...heal },
    signAt: cause.floor !== undefined && now < signAt ? signAt : undefined,
    reprieve: fault.reprieve ?? (isProved(fault) ? undefined : strength === "superseded" ? "trying" : "unproven"),
    hold: undefined,
  };
}
