import type { Hold } from "../../core/decision/verdict.ts";
import { timestamp } from "../../core/json/fields.ts";
import { formatRoughly } from "../../core/policy/duration.ts";
import type { Source } from "../../core/policy/stamp.ts";

/** How `explain` speaks of a deadline and of a cure alike. */

export const sourceWords: Record<Source, string> = {
  default: "the built-in default",
  "policy file": "the policy file",
  namespace: "an annotation on the Namespace",
  workflow: "an annotation on the Workflow",
  pod: "an annotation on the pod, which it gets from its template or podMetadata",
  floor: "a floor, which is the policy file's or built in",
  ceiling: "the policy file's ceiling",
};

export const holdWords: Record<Hold["reason"], string> = {
  outage: "many steps share this fault, so it is taken for an outage and a retry would be wasted",
  paused: "stallwatch is paused",
  grace: "enforcement has only just begun or resumed here",
};

export function whenWords(at: number, now: number): string {
  return at > now ? `at ${timestamp(at)}, in ${formatRoughly(at - now)}` : `now (${timestamp(now)})`;
}
