import type { Workflow } from "../../core/argo/workflow.ts";
import type { Cure } from "../../core/decision/cure.ts";
import { firstHold, type NamedHold } from "../../core/decision/holds.ts";
import type { Judgement } from "../../core/decision/judge.ts";
import type { Hold, Stall } from "../../core/decision/verdict.ts";
import { claimTying } from "../../core/diagnosis/destination.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import type { Mobility } from "../../core/objects/mobility.ts";
import type { CureName } from "../../core/policy/cause.ts";
import { modeOf, type Policy } from "../../core/policy/policy.ts";
import type { Wait } from "../../core/policy/stamp.ts";
import type { Neighbours } from "./neighbours.ts";
import { movedOff } from "./past-cures.ts";

/** The reasons that keep a cure from ever falling due. With those of holds.ts, the names are public interface. */
const reasons = {
  HealOff: "its wait is never",
  SlowWork: "this may be slow work, which would begin again",
  Lapsed: "the error has passed",
  NotAStep: "this pod is Argo's own",
  UserCode: "the step's own code has started",
  DeadlineFirst: "the step's deadline comes first",
  Outage: "many steps share this fault, so no other Kubernetes node is likely to do better",
  Paused: "stallwatch is paused",
  Unproven: "the error must be seen again first",
} as const;

interface Obstacle {
  name: NamedHold["name"] | keyof typeof reasons;
  reason: string;
}

/** What will be tried before a step is failed, as if its namespace enforced. */
export interface CurePlan {
  name: CureName;
  /** The cause that it is for. */
  cause: string;
  wait: Wait;
  /** When it is tried, holds included. Infinity if there is an obstacle. */
  at: number;
  /** What puts that past its wait. */
  hold?: Hold["reason"];
  obstacle?: Obstacle;
  /** A move, with no Nodes at hand to show that the pod has somewhere to go. */
  isUnchecked?: boolean;
}

/** What is at hand besides the step. */
export interface CureSetting {
  policy: Policy;
  workflow: Workflow | undefined;
  mobility?: Mobility;
  neighbours?: Neighbours;
}

/** Undefined if none of the step's causes has a cure. `failsAt` is when the step is failed. */
export function curePlanOf(
  step: Step,
  judgement: Judgement,
  failsAt: number,
  setting: CureSetting,
): CurePlan | undefined {
  const { verdict, stalls, cure, state } = judgement;
  if (verdict.kind === "ok") return undefined;
  const stall = cure?.stall ?? [verdict.stall, ...stalls].find(({ heal }) => heal);
  if (!stall?.heal || !stall.cause.cure) return undefined;
  const { due, ...wait } = stall.heal;
  const plan = { name: stall.cause.cure.name, cause: stall.cause.name, wait };
  const barred = (obstacle: Obstacle): CurePlan => ({ ...plan, at: Infinity, obstacle });
  if (!cure) return barred(named(whyNone(stall)));

  const { policy, workflow, mobility, neighbours } = setting;
  const mode = modeOf(policy, "enforce");
  if (mode !== "enforce") {
    const reason = `an annotation sets stallwatch.io/mode to ${mode}`;
    return barred({ name: mode === "off" ? "OptedOut" : "Observing", reason });
  }
  const situation = { step, verdict, cure, mode, workflow };
  const obstacle =
    firstHold({ ...situation, move: { mobility, policy } }, "lasting") ?? whyNotNow(cure, Math.max(failsAt, state.at));
  if (obstacle) return barred(obstacle);

  const avoided = movedOff(step.pod);
  const destination =
    cure.name === "move" && mobility ? neighbours?.destinationOf(mobility, step.pod.machine, avoided) : undefined;
  const hasClaims = cure.name === "move" && step.pod.claims.length > 0;
  const uses = hasClaims ? neighbours?.claimUses(step.pod.namespace, state.at) : undefined;
  const sharedClaim = uses && claimTying(step.pod, uses);
  const nowhere = firstHold({ ...situation, move: { destination, sharedClaim } }, "lasting");
  if (nowhere) return barred(nowhere);
  const hold = cure.at > due ? cure.hold?.reason : undefined;
  return { ...plan, at: cure.at, hold, isUnchecked: cure.name === "move" && !destination };
}

function named(name: keyof typeof reasons): Obstacle {
  return { name, reason: reasons[name] };
}

/** Why `nextCure` passes over a stall whose cause has a cure. */
function whyNone({ heal, slow, strength, reprieve, isArgos }: Stall): keyof typeof reasons {
  if (heal?.value === Infinity) return "HealOff";
  if (isArgos) return "NotAStep";
  if (reprieve === "user-code") return "UserCode";
  return strength === "lapsed" ? "Lapsed" : slow ? "SlowWork" : "DeadlineFirst";
}

function whyNotNow({ at, hold }: Cure, failsAt: number): Obstacle | undefined {
  if (hold?.until === Infinity) return named(hold.reason === "paused" ? "Paused" : "Outage");
  return at === Infinity ? named("Unproven") : at > failsAt ? named("DeadlineFirst") : undefined;
}
