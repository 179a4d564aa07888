import { PULL_RETRY } from "../diagnosis/image.ts";
import type { Cause } from "../policy/cause.ts";
import type { Rules } from "../policy/rules.ts";
import type { Hold, Stall } from "./verdict.ts";

/** When many steps share a cause that clears by itself, it is an outage, and their retries would only be burnt. */

/** What else an outage needs, beyond enough steps on more than one machine. */
export interface OutageRule {
  /** One namespace's steps are enough to hold that namespace. */
  alone: boolean;
  /** Its steps must differ in this, and have at least so many different ones. */
  differ?: { in: "workflow" | "image"; atLeast: number };
  /** A pull from the registry that succeeds shows that it is none. */
  endedByPull?: boolean;
}

const rules = {
  subject: { alone: true },
  // With nothing named in common, one workflow's steps may only share its mistake.
  "no-subject": { alone: true, differ: { in: "workflow", atLeast: 2 } },
  shared: { alone: false },
  "shared-images": { alone: false, differ: { in: "image", atLeast: 3 }, endedByPull: true },
} as const satisfies Record<string, OutageRule>;

/** Fewer tenants than this cannot hold up one another's steps. */
const NAMESPACES_FOR_CLUSTER = 3;

/** An outage that a stall could be part of. */
export interface Share {
  /** The cause, and the subject if there is one. */
  key: string;
  cause: string;
  rule: OutageRule;
  /** The stall is a sign of that outage. Otherwise it only stays in one that it has been part of. */
  isSign: boolean;
}

export function outageKey(cause: string, subject: string | undefined): string {
  return subject === undefined ? cause : `${cause} ${subject}`;
}

/** A service that is down gives now one error and now another, so a step's earlier causes at its stage count too. */
export function sharesOf({ cause, earlier, subject, strength, signAt }: Stall): Share[] {
  if (cause.normalAtFirst) return [];
  return [cause, ...earlier].flatMap((one) => {
    const rule = ruleFor(one, subject);
    const isSign = strength !== "lapsed" && signAt === undefined && (one === cause || cause.clearsByItself);
    return rule ? [{ key: outageKey(one.name, subject), cause: one.name, rule, isSign }] : [];
  });
}

function ruleFor(
  { clearsByItself, normalAtFirst, outageIf }: Cause,
  subject: string | undefined,
): OutageRule | undefined {
  if (clearsByItself && !normalAtFirst) return subject === undefined ? rules["no-subject"] : rules.subject;
  return outageIf && subject !== undefined ? rules[outageIf] : undefined;
}

/** One namespace's steps in a group: how many on each machine, and how many of each workflow or image. */
export interface Counts {
  steps: number;
  machines: Map<string, number>;
  kinds: Map<string, number>;
}

/** Whether steps in this namespace are in an outage. */
export function isOutage(
  rule: OutageRule,
  tally: ReadonlyMap<string, Counts>,
  namespace: string,
  { steps }: Rules["breaker"],
): boolean {
  if (tally.size >= NAMESPACES_FOR_CLUSTER && isWidespread(tally.values(), steps, rule)) return true;
  const own = tally.get(namespace);
  return own !== undefined && rule.alone && isWidespread([own], steps, rule);
}

/** One bad machine is no outage: a retry would get away from it. */
function isWidespread(namespaces: Iterable<Counts>, steps: number, { differ }: OutageRule): boolean {
  const [machines, kinds, kindsNeeded] = [new Set<string>(), new Set<string>(), differ?.atLeast ?? 1];
  const gather = (into: Set<string>, from: Map<string, number>, enough: number): boolean => {
    for (const name of from.keys()) if (into.add(name).size >= enough) break;
    return into.size >= enough;
  };
  let total = 0;
  for (const counts of namespaces) {
    total += counts.steps;
    const areVaried = [gather(machines, counts.machines, 2), gather(kinds, counts.kinds, kindsNeeded)];
    if (total >= steps && areVaried.every(Boolean)) return true;
  }
  return false;
}

/**
 * The hold on a step that has been in an outage. `endedAt` is when it was seen to be over; the kubelet may take its
 * longest back-off to find out.
 */
export function outageHold(
  { due, since, terms }: Stall,
  { hold }: Rules["breaker"],
  endedAt = Infinity,
): Hold | undefined {
  const until = Math.min(due + hold, endedAt + PULL_RETRY, since + terms.ceiling);
  return until > due ? { reason: "outage", until } : undefined;
}
