import { argoLabels } from "../argo/names.ts";
import type { Step } from "../diagnosis/step.ts";
import { isSame, type StallClock } from "./clocks.ts";
import type { StallState } from "./stall-state.ts";

export interface ClearedClocks {
  clocks: StallClock[];
  /** The pod got past their stage. Otherwise it was deleted, stopped or replaced. */
  recovered: boolean;
}

/** The clocks that one judgement of a step had and the next has not. */
export function clearedClocks(before: StallState | undefined, after: StallState, step: Step): ClearedClocks {
  const { pod, over, gone, node } = step;
  const isLeft = (clock: StallClock): boolean => after.clocks.some((other) => isSame(other, clock));
  const wasEnded =
    over || gone || node?.finished || pod.phase === "Failed" || pod.labels[argoLabels.completed] === "true";
  const isSameAttempt = before?.podUid === pod.uid && before.firstPodAt === after.firstPodAt;
  return {
    clocks: (before?.clocks ?? []).filter((clock) => !isLeft(clock)),
    recovered: pod.phase === "Succeeded" || (!wasEnded && isSameAttempt),
  };
}
