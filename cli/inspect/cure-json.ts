import { timestamp } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import type { CureName } from "../../core/policy/cause.ts";
import { formatDuration } from "../../core/policy/duration.ts";
import type { CurePlan } from "./cure-plan.ts";
import type { PastCure } from "./past-cures.ts";

/** What `explain`, `replay` and `status` say of a step's cures in `-o json`. Its fields are public interface. */
export interface CuresJson {
  /** Null if none of the step's causes has one. */
  cure: {
    name: CureName;
    cause: string;
    heal: string;
    source: string;
    /** Null if it is not tried as things stand. `hold` then names the reason. */
    at: string | null;
    hold: string | null;
    reason: string | null;
  } | null;
  healed: { cure: CureName; cause: string; at: string; node: string; real: boolean }[];
  movedOff: string[];
}

export function curesJson(
  plan: CurePlan | undefined,
  { cures = [], movedOff = [] }: { cures?: PastCure[]; movedOff?: string[] },
): CuresJson {
  return {
    cure: plan ? planJson(plan) : null,
    healed: cures.map(({ name, cause, at, machine, isReal }) => ({
      cure: name,
      cause: plainText(cause),
      at: timestamp(at),
      node: plainText(machine),
      real: isReal,
    })),
    movedOff: movedOff.map(plainText),
  };
}

function planJson({ name, cause, wait, at, obstacle }: CurePlan): CuresJson["cure"] {
  return {
    name,
    cause,
    heal: formatDuration(wait.value),
    source: wait.source,
    at: obstacle ? null : timestamp(at),
    hold: obstacle?.name ?? null,
    reason: obstacle ? plainText(obstacle.reason) : null,
  };
}
