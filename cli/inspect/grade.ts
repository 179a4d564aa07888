import type { Stall } from "../../core/decision/verdict.ts";
import { stages } from "../../core/diagnosis/fault.ts";

/** How strong a stall's evidence is, as `explain` says it. The names are public interface. */
export const grades = {
  waiting: "no error: the step is waiting for its turn, or for work that is under way",
  silent: "none: nothing proves that anything is wrong",
  slow: "weak: slow work also looks like this",
  superseded: "weak: the kubelet has been at other work since, so it must be seen again to count",
  unconfirmed: "weak: it must be reported again to count",
  lapsed: "none: it would have been reported again by now, so it has passed",
  standing: "strong: it keeps being reported, stands in the pod's status, or is final",
} as const;

export type Grade = keyof typeof grades;

export function gradeOf({ cause, strength = "standing", slow }: Stall): Grade {
  if (cause.name === "NoProgress") return "silent";
  if (cause.normalAtFirst) return "waiting";
  return strength === "standing" && slow ? "slow" : strength;
}

/** By its last Event. What has none is read from the pod, which shows it now. */
export function lastSeenOf({ lastSeen, strength, inStatus, cause, stage }: Stall, now: number): number | undefined {
  // Argo does not date the message of a node.
  if (stage === stages.creation) return undefined;
  const isShownNow = inStatus || (strength === undefined && !cause.normalAtFirst);
  return lastSeen === undefined ? (isShownNow ? now : undefined) : Math.min(lastSeen, now);
}
