import { isRoutine } from "../../../core/decision/announcement.ts";
import { PULL_RETRY } from "../../../core/diagnosis/image.ts";
import type { Cause } from "../../../core/policy/cause.ts";
import { duration, formatDuration, formatRoughly } from "../../../core/policy/duration.ts";
import { healOf, limitsOf, policyOf, termsOf } from "../../../core/policy/policy.ts";
import type { Rules } from "../../../core/policy/rules.ts";
import { type Curve, recoveredBy, recoveryCurve } from "./curve.ts";
import type { EndedStall } from "./log.ts";

export interface Advice {
  verdict: "lengthen" | "shorten" | "keep" | "too-few";
  /** Only with `lengthen` and `shorten`. */
  deadline?: number;
  reason: string;
}

/** What the logs say of one cause. */
export interface Tuning {
  cause: string;
  stalls: EndedStall[];
  curve: Curve;
  /** In the policy that is being tuned. Undefined for a cause that it does not have. */
  deadline: number | undefined;
  /** What most of these stalls ran under, if that was another. */
  loggedDeadline: number | undefined;
  /** Recoveries that came after the deadline. */
  killed: number;
  /** Time past the deadline of the stalls that never recovered and that nothing failed or healed. */
  saved: number;
  advice: Advice;
}

const FEWEST_STALLS = 10;
/** A deadline should outlast this part of the recoveries, by this factor. */
const [COVERED, MARGIN] = [0.99, 1.25];
/** One straggler moves nothing. */
const FEWEST_LATE = 2;
/** Shortening can kill work, so it takes more. Workflows are counted: the steps of one loop are one piece of evidence. */
const TO_SHORTEN = { recovered: 30, hopeless: 10, margin: 2 };
const ROUND_DEADLINES = "30s 1m 2m 3m 5m 8m 10m 15m 20m 30m 45m 1h 90m 2h 3h 4h 6h 8h 12h 1d 2d 3d 7d"
  .split(" ")
  .map(duration);

/** One for each cause, the commonest first. Stalls whose deadline an annotation set are left out. */
export function tune(stalls: readonly EndedStall[], rules: Rules): Tuning[] {
  const measured = stalls.filter(({ overridden }) => !overridden);
  const byCause = Map.groupBy(measured, ({ cause }) => cause);
  return [...byCause]
    .map(([name, its]) => tuneCause(name, its, rules))
    .sort((a, b) => b.stalls.length - a.stalls.length || a.cause.localeCompare(b.cause));
}

/** Each value with its count, the commonest first. */
export function tally<T>(values: readonly (T | undefined)[]): [T, number][] {
  const counts = new Map<T, number>();
  for (const value of values) if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort(([a, ofA], [b, ofB]) => ofB - ofA || String(a).localeCompare(String(b)));
}

function tuneCause(name: string, stalls: EndedStall[], rules: Rules): Tuning {
  const cause = rules.causes.find((one) => one.name === name);
  const deadline = cause && termsOf(policyOf(rules, {}), cause).deadline;
  const limit = deadline ?? Infinity;
  const late = stalls.filter(({ lasted, end }) => lasted > limit && end !== "failed" && end !== "healed");
  const logged = tally(stalls.map((stall) => stall.deadline))[0]?.[0];
  const facts = {
    cause: name,
    stalls,
    curve: recoveryCurve(stalls),
    deadline,
    loggedDeadline: logged === deadline ? undefined : logged,
    killed: late.filter(({ end }) => end === "recovered").length,
    saved: late.reduce((sum, { lasted, end }) => sum + (end === "recovered" ? 0 : lasted - limit), 0),
  };
  if (!cause) return { ...facts, advice: keep("this policy has no such cause; pass the installed one with --policy") };
  const advice = withinLimits(advise(facts, cause, limit), limit, limitsOf(rules, cause));
  const heal = healOf(policyOf(rules, {}), cause)?.value ?? Infinity;
  const endsCure = advice.deadline !== undefined && advice.deadline <= heal && heal < limit;
  if (!endsCure) return { ...facts, advice };
  return {
    ...facts,
    advice: keep(`a shorter deadline would come before the cure, which waits ${formatDuration(heal)}`),
  };
}

type Facts = Omit<Tuning, "advice">;

const keep = (reason: string): Advice => ({ verdict: "keep", reason });

function advise(facts: Facts, cause: Cause, deadline: number): Advice {
  const { stalls } = facts;
  if (deadline === Infinity) return keep("it has no deadline, and only you can say how long is too long");
  if (stalls.length < FEWEST_STALLS)
    return { verdict: "too-few", reason: `a suggestion needs at least ${FEWEST_STALLS} stalls` };
  const longer = lengthening(facts, deadline);
  if (longer) return longer;
  if (facts.killed > 0) return keep(`only ${facts.killed} recovered after the deadline, which is too few to move it`);
  // The next attempt often meets the end of the same fault, so even the recoveries look quicker than they are.
  if (stalls.some(({ end }) => end === "failed"))
    return keep("enforcement cut stalls short, so the logs cannot show how late they would have recovered");
  if (stalls.some(({ end }) => end === "healed"))
    return keep("cures cut stalls short, so the logs cannot show how late they would have recovered");
  if (isRoutine(cause)) return keep("healthy pods pass through this too, and the logs leave those out");
  return shortening(facts, deadline);
}

function lengthening({ stalls, curve, loggedDeadline = 0 }: Facts, deadline: number): Advice | undefined {
  const slow = recoveredBy(curve, COVERED) ?? 0;
  const close = stalls.filter(({ lasted, end }) => end === "recovered" && lasted * MARGIN > deadline);
  if (slow * MARGIN <= deadline || close.length < FEWEST_LATE) return undefined;
  const wasCut = stalls.some(({ end }) => end === "failed");
  const reason = `${COVERED * 100}% of recoveries come within ${formatRoughly(slow)}`;
  return {
    verdict: "lengthen",
    // Against a policy that is not the installed one, a longer deadline could still be shorter than the real one.
    deadline: Math.max(roundUp(slow * MARGIN), wasCut ? loggedDeadline : 0),
    reason: wasCut ? `${reason}, and enforcement may have cut off later ones` : reason,
  };
}

function shortening({ stalls, curve }: Facts, deadline: number): Advice {
  const workflows = (wanted: (stall: EndedStall) => boolean): number =>
    new Set(stalls.filter(wanted).map(({ workflow }) => workflow)).size;
  const slowest = curve.at(-1)?.at ?? 0;
  // At most by half, since one week may have had no outage; and never inside the kubelet's longest back-off.
  const shorter = roundUp(Math.max(slowest * TO_SHORTEN.margin, deadline / 2, PULL_RETRY));
  if (shorter >= deadline) return keep("nothing recovered after the deadline, and a shorter one would leave no margin");
  if (workflows(({ end }) => end === "recovered") < TO_SHORTEN.recovered)
    return keep(
      `nothing recovered after the deadline; to shorten it takes recoveries in ${TO_SHORTEN.recovered} workflows`,
    );
  const hopeless = workflows(({ lasted, end }) => end !== "recovered" && lasted >= deadline);
  if (hopeless < TO_SHORTEN.hopeless)
    return keep("nothing recovered after the deadline, and too few stalls lasted that long for a shorter one to pay");
  const reason = `nothing recovered after ${formatRoughly(slowest)}, and ${hopeless} workflows waited out the deadline in vain`;
  return { verdict: "shorten", deadline: shorter, reason };
}

function withinLimits(advice: Advice, current: number, { min, max }: { min: number; max: number }): Advice {
  if (advice.deadline === undefined) return advice;
  const deadline = Math.min(Math.max(advice.deadline, min), max);
  if (deadline === advice.deadline) return advice;
  const reason = `${advice.reason}; the policy's limits rule out ${formatDuration(advice.deadline)}`;
  return deadline === current ? keep(reason) : { ...advice, deadline, reason };
}

function roundUp(span: number): number {
  return ROUND_DEADLINES.find((round) => round >= span) ?? Infinity;
}
