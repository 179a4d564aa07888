import type { PodEvent } from "../objects/event.ts";
import { MINUTE } from "../policy/duration.ts";
import { classify, customCause } from "./classify.ts";
import type { DiagnosisContext, Fault } from "./fault.ts";
import { isRepeated, onset } from "./history.ts";
import { autoscalerObstacles, fitsNoEmptyMachine, machinesCounted, schedulerObstacles } from "./refusals.ts";
import type { Scheduling } from "./scheduling.ts";
import type { MachineFit } from "./surroundings.ts";

/** The scheduler tries an unschedulable pod at least this often, and an autoscaler repeats its answer as often. */
export const SCHEDULER_RETRY = 5 * MINUTE;
/** How long an autoscaler's attempt is taken to be under way. */
const SCALE_UP_TIME = 15 * MINUTE;
const REFUSAL_REASONS = ["NotTriggerScaleUp", "FailedScheduling"];
const SCALE_UP_REASONS = ["TriggeredScaleUp", "Nominated"];

interface Answer {
  /** What it would make of the pod. */
  cause: string;
  event: PodEvent;
}

/**
 * The scheduler speaks of the machines that there are, and only by the first test that each failed. The Nodes say whether
 * one could ever hold the pod. An autoscaler may add others, or know that it cannot.
 */
export function withAutoscaler(
  refused: Fault,
  answers: PodEvent[],
  fit: MachineFit | undefined,
  { causes, now }: DiagnosisContext,
): Scheduling {
  const answer = answers.at(-1);
  const custom = answer && customCause(causes, "Unschedulable", answer.message);
  if (custom) {
    const signs = answers.map((event) => ({ cause: classify(causes, "Unschedulable", event.message), event }));
    const events = signs.filter(({ cause }) => cause === custom).map(({ event }) => event);
    const began = { began: undefined, ...onset(signs, custom, SCHEDULER_RETRY) };
    return { fault: { ...refused, cause: custom, evidence: answer.message, seen: { events }, ...began } };
  }

  const scheduler = refused.evidence;
  const signs = answers.map((event) => ({ cause: verdictOf(event, scheduler, fit), event }));
  const hope = signs.findLast(({ cause }) => cause === "NoCapacity")?.event;
  // The Nodes are worth reading unless an autoscaler may add to them.
  const lastOffer = answers.findLastIndex((event) => verdictOf(event, "", undefined) === "NoCapacity");
  const mayHelp = lastOffer >= 0 && !isRepeated(answers.slice(lastOffer + 1).filter(isRefusal));
  const wants = mayHelp || machinesCounted(scheduler) === undefined ? undefined : { machines: true };
  const hopeEnds = isAtLimit(signs) ? Infinity : (hope?.lastAt ?? -Infinity) + SCALE_UP_TIME;
  if (hope && now < hopeEnds) {
    const evidence = `${scheduler} Autoscaler: ${hope.message}`;
    return { fault: { ...refused, cause: "NoCapacity", evidence }, changesAt: hopeEnds, wants };
  }

  const fault = tooLarge(refused, signs, fit) ?? withMisfit(refused, mayHelp ? undefined : fit);
  if (!hope || fault.cause === "NoCapacity") return { fault, wants };
  const interruptedAt = Math.max(fault.interruptedAt ?? 0, hopeEnds);
  // A machine that has been ordered can take an hour or more to come.
  const slow = answers.some(({ reason }) => SCALE_UP_REASONS.includes(reason)) || undefined;
  return { fault: { ...fault, began: Math.max(fault.began ?? 0, hopeEnds), interruptedAt, slow }, wants };
}

function isRefusal({ reason }: PodEvent): boolean {
  return REFUSAL_REASONS.includes(reason);
}

/** A group at its limit or out of stock stays so until the autoscaler scales up, or keeps giving another reason. */
function isAtLimit(answers: Answer[]): boolean {
  const last = answers.findLastIndex(({ cause, event }) => cause === "NoCapacity" && isRefusal(event));
  const since = answers.slice(last + 1).map(({ event }) => event);
  const hasScaledUp = since.some(({ reason }) => SCALE_UP_REASONS.includes(reason));
  return last >= 0 && !hasScaledUp && !isRepeated(since.filter(isRefusal));
}

function tooLarge(refused: Fault, signs: Answer[], fit: MachineFit | undefined): Fault | undefined {
  const cause = "RequestTooLarge";
  const latest = signs.at(-1);
  if (latest?.cause !== cause) return undefined;
  const events = signs.filter((sign) => sign.cause === cause).map(({ event }) => event);
  // Where the scheduler's refusal or the Nodes are proof enough, the autoscaler only names the cause.
  const seen = { events, inStatus: refused.cause !== "NoCapacity" || fit?.misfit !== undefined };
  return { ...refused, cause, evidence: latest.event.message, seen, ...onset(signs, cause, SCHEDULER_RETRY) };
}

function withMisfit(refused: Fault, fit: MachineFit | undefined): Fault {
  if (!fit?.misfit) return refused;
  const evidence = `${fit.misfit.evidence}. Scheduler: ${refused.evidence}`;
  if (refused.cause !== "NoCapacity") return { ...refused, evidence };
  const cause = fit.misfit.kind === "size" ? "RequestTooLarge" : "NoMatchingNode";
  // Nothing says since when the machines have been as they are, so the scheduler's Events do not date it.
  const undated = { began: undefined, estimate: refused.began ?? refused.estimate };
  return { ...refused, cause, evidence, ...undated };
}

/** What an autoscaler's Event would make of the pod, given what is known of the machines that there are. */
function verdictOf({ reason, message }: PodEvent, scheduler: string, fit: MachineFit | undefined): string {
  const obstacles = autoscalerObstacles(reason, message).filter((obstacle) => obstacle !== "mismatch");
  if (obstacles.length === 0) return "NoMatchingNode";
  if (obstacles.some((obstacle) => obstacle !== "size" && obstacle !== "devices")) return "NoCapacity";
  // It knows only its own groups. A machine outside them may be big enough, and be busy or away.
  if (fit) return fit.misfit ? "RequestTooLarge" : "NoCapacity";
  const machines = schedulerObstacles(scheduler);
  // GPUs are often in a fixed, busy pool.
  const mayBeBusy = obstacles.includes("devices") && machines.includes("devices") && !fitsNoEmptyMachine(scheduler);
  return machines.includes("away") || machines.includes("some-taint") || mayBeBusy ? "NoCapacity" : "RequestTooLarge";
}

export function isAutoscaler({ source, reason, message }: PodEvent): boolean {
  // Managed Karpenters report under other names.
  return (
    /autoscaler|karpenter/i.test(source) ||
    /ScaleUp$|^Nominated$/.test(reason) ||
    message.startsWith("Failed to schedule pod, ")
  );
}
