import type { Surroundings, Wants } from "../diagnosis/surroundings.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import { type Policy, termsOf } from "../policy/policy.ts";
import { announceAt } from "./announcement.ts";
import type { Judgement } from "./judge.ts";

/** The last time that a step's surroundings were looked up. */
export interface Look {
  /** What was wanted then, as `questionOf` gives it. */
  question: string;
  /** When the answer is due to be renewed. */
  nextAt: number;
}

/** Most pods that want anything have moved on by then, so a healthy cluster costs no read. */
export const PATIENCE = 15 * SECOND;
/** A step that only waits for room can do so for days. */
export const RARELY = 5 * MINUTE;
export const OFTEN = MINUTE;
/** The causes whose clocks may not start until the Nodes have been read. */
const SHOWN_BY_MACHINES = ["NoMatchingNode", "RequestTooLarge"];

/** "" when nothing is wanted. */
export function questionOf({ machines, ownMachine, holders = [], claims = [] }: Wants = {}): string {
  const isAsked = machines || ownMachine || holders.length > 0 || claims.length > 0;
  return isAsked ? JSON.stringify([Number(!!machines), Number(!!ownMachine), holders, claims]) : "";
}

/** When to look up what a step wants; Infinity for never. */
export function lookAt(judgement: Judgement, last: Look | undefined, policy: () => Policy): number {
  const { wants, stalls, verdict, state } = judgement;
  const question = questionOf(wants);
  // The answer to another question is no longer kept up to date, and must go.
  if (last) return question === last.question ? last.nextAt : 0;
  if (!wants || question === "") return Infinity;

  const since = stalls[0]?.since ?? state.at;
  if (wants.machines) {
    const terms = policy();
    const shown = terms.rules.causes.filter(({ name }) => SHOWN_BY_MACHINES.includes(name));
    return since + Math.min(PATIENCE, ...shown.map((cause) => termsOf(terms, cause).deadline / 4));
  }
  const failsAt = verdict.kind === "wait" ? verdict.until : verdict.kind === "fail" ? state.at : Infinity;
  // Every healthy pod wants its own machine for a while, so that waits until there is something to say of the step.
  const isOnlyOwnMachine = question === questionOf({ ownMachine: true });
  return Math.min(isOnlyOwnMachine ? announceAt(judgement) : since + PATIENCE, failsAt);
}

/** How long the answer to these wants holds good. */
export function lifeOf(wants: Wants | undefined, answer: Surroundings | undefined): number {
  if (wants?.holders?.length || wants?.claims?.length || answer?.machines?.misfit) return OFTEN;
  return wants?.machines || answer?.isVirtual === undefined ? RARELY : Infinity;
}

/** For one who has every object at hand. `judgeWith` must give the same judgement when it is called again. */
export function judgeInSurroundings(
  judgeWith: (surroundings: Surroundings | undefined) => Judgement,
  lookUp: (wants: Wants | undefined) => Surroundings | undefined,
): { judgement: Judgement; surroundings: Surroundings | undefined } {
  const bare = judgeWith(undefined);
  const surroundings = lookUp(bare.wants);
  return { judgement: surroundings ? judgeWith(surroundings) : bare, surroundings };
}
