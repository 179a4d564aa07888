import { cureWords } from "../../core/decision/cure.ts";
import { timestamp } from "../../core/json/fields.ts";
import { formatDuration, formatRoughly } from "../../core/policy/duration.ts";
import type { Mode } from "../../core/policy/words.ts";
import type { CurePlan } from "./cure-plan.ts";
import type { PastCure } from "./past-cures.ts";
import type { Report } from "./report.ts";
import { holdWords, sourceWords, whenWords } from "./words.ts";

const IF_ROOM = ", if another ready Kubernetes node could hold it";

export function planWords(plan: CurePlan, mode: Mode | undefined, now: number): string {
  const { name, cause, wait, at, hold, obstacle, isUnchecked } = plan;
  const setting = `heal.${cause} is ${formatDuration(wait.value)}, set by ${sourceWords[wait.source]}`;
  if (obstacle) return `stallwatch does not ${cureWords[name]}: ${obstacle.reason} (${obstacle.name}). ${setting}`;
  const will = (mode ?? "enforce") === "enforce" ? "will" : "would";
  const provisos = (hold ? ` (held: ${holdWords[hold]})` : "") + (isUnchecked ? IF_ROOM : "");
  return `stallwatch ${will} ${cureWords[name]} ${whenWords(at, now)}${provisos}. ${setting}`;
}

/** One sentence for each cure so far, and one for the machines that those do not name. */
export function pastCureWords({ cures = [], movedOff = [], outlook, at }: Report): string[] {
  const earlier = movedOff.filter(
    (machine) => !cures.some((cure) => cure.isReal && cure.name === "move" && cure.machine === machine),
  );
  const isLingering = outlook?.stall.cause.name === "MainFinished";
  return [
    ...(earlier.length > 0 ? [`the step was moved off ${earlier.join(", ")} earlier, and prefers other nodes`] : []),
    ...cures.map((cure) => (cure.name === "move" ? moveWords(cure) : stopWords(cure, isLingering, at))),
  ];
}

function moveWords({ machine, at, cause, isReal, isUnchecked }: PastCure): string {
  const what = `moved off ${machine} at ${timestamp(at)}, for ${cause}`;
  return isReal ? `the pod was ${what}, at no attempt` : `the pod would have been ${what}${isUnchecked ? IF_ROOM : ""}`;
}

function stopWords({ at, stopping }: PastCure, isLingering: boolean, now: number): string {
  if (!stopping) return `the sidecars would have been stopped at ${timestamp(at)}`;
  const { names, until } = stopping;
  const sidecars = `the sidecars (${names.join(", ")})`;
  if (until === undefined)
    return `stallwatch tried to stop ${sidecars} at ${timestamp(at)}, and the pod did not end; those that still run have their images back`;
  if (!isLingering) return `${sidecars} were stopped at ${timestamp(at)}, by an image with an invalid name`;
  const left = until > now ? `; they have ${formatRoughly(until - now)} more before that is taken back` : "";
  return `${sidecars} are being stopped, since ${timestamp(at)}, by an image with an invalid name${left}`;
}
