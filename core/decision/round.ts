import { barredFor } from "../argo/bar.ts";
import { MOST_AT_ONCE } from "../argo/mark.ts";
import { isAsked } from "../argo/podless.ts";
import { trimMessage } from "../objects/pod.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import type { PodlessStep } from "./judge-wait.ts";

/**
 * A workflow's steps that are due with no pod are failed together, in a round: ask whether Argo is still being refused,
 * bar the pods, and write the nodes. Nothing before that write needs undoing, so a restart simply begins a new round.
 */
export interface Round {
  stage: "asked" | "barred";
  /** When that was, by a monotonic clock. */
  at: number;
  /** When a read last showed that none had been answered. */
  unansweredAt?: number;
  /** By node id, as each was last judged from Argo's own words. */
  steps: ReadonlyMap<string, { cause: string; evidence: string; startedAt: number | undefined }>;
}

export type RoundMove =
  | { kind: "ask" | "bar" | "fail"; steps: PodlessStep[] }
  | { kind: "wait"; isUnanswered?: boolean }
  /** `unanswered` are due, and Argo has not tried to create their pods since it was asked. */
  | { kind: "end"; unanswered: PodlessStep[] };

/** One of Argo's requeue periods and a half. */
const ONE_PASS = 15 * SECOND;
/** An answer says that the refusal held at some time since the question was last seen. */
export const ANSWER_LASTS = 60 * SECOND;
/** After this the answer is left for the survey to find, and the question is asked again. */
const LONGEST_WAIT = 10 * MINUTE;
/** Leaves the bar time to cover a pass of Argo's that began before the write. */
const BAR_LASTS = 35 * SECOND;

/** `due` are the workflow's steps that are to be failed, by a live read. */
export function nextInRound(round: Round | undefined, due: readonly PodlessStep[], now: number): RoundMove {
  const age = now - (round?.at ?? -Infinity);
  const own = due.filter(({ attempt: { node }, verdict }) => {
    const known = round?.steps.get(node.id);
    return known?.cause === verdict.stall.cause.name && known.startedAt === node.startedAt;
  });
  if (round?.stage === "barred" && age < BAR_LASTS && own.length > 0) {
    // Argo makes one pass at a time. Once it has met the bar, no pod is on its way. With the webhook down it never does.
    const isSafe = age >= ONE_PASS || own.every(isBarred);
    return isSafe ? { kind: "fail", steps: own.map((step) => withEvidence(step, round)) } : { kind: "wait" };
  }
  const isRecent = now - (round?.unansweredAt ?? round?.at ?? -Infinity) < ANSWER_LASTS;
  if (round?.stage === "asked" && isRecent && age < LONGEST_WAIT && own.length > 0) {
    const answered = own.filter((step) => !isAsked(step.attempt.node) && !isBarred(step));
    const isOver = answered.length === own.length || (answered.length > 0 && age >= ONE_PASS);
    return isOver ? { kind: "bar", steps: answered } : { kind: "wait", isUnanswered: answered.length === 0 };
  }

  const fresh = due.filter((step) => !isAsked(step.attempt.node) && !isBarred(step));
  const refused = fresh.filter(isRefused).slice(0, MOST_AT_ONCE);
  if (refused.length > 0) return { kind: "ask", steps: refused };
  // That Argo has given up on a lost pod is proved by the cause itself.
  if (fresh.length > 0) return { kind: "bar", steps: fresh.slice(0, MOST_AT_ONCE) };
  return { kind: "end", unanswered: due.filter((step) => isAsked(step.attempt.node)) };
}

export function roundOf(stage: Round["stage"], steps: readonly PodlessStep[], at: number): Round {
  const entries = steps.map(({ attempt: { node }, verdict: { stall } }) => {
    return [
      node.id,
      { cause: stall.cause.name, evidence: trimMessage(stall.evidence), startedAt: node.startedAt },
    ] as const;
  });
  return { stage, at, steps: new Map(entries) };
}

function isRefused({ verdict }: PodlessStep): boolean {
  return verdict.stall.cause.family === "PodNotCreated";
}

function isBarred({ attempt }: PodlessStep): boolean {
  return barredFor(attempt.node.message) !== undefined;
}

/** The bar's own words have taken the place of the refusal. */
function withEvidence(step: PodlessStep, { steps }: Round): PodlessStep {
  const { attempt, verdict } = step;
  const evidence = steps.get(attempt.node.id)?.evidence ?? verdict.stall.evidence;
  return { ...step, verdict: { ...verdict, stall: { ...verdict.stall, evidence } } };
}
