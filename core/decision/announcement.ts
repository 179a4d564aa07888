import { formatRoughly, MINUTE, SECOND } from "../policy/duration.ts";
import type { Cause } from "../policy/cause.ts";
import type { Mode } from "../policy/words.ts";
import { timestamp } from "../json/fields.ts";
import { shorten } from "../json/plain-text.ts";
import { stages } from "../diagnosis/fault.ts";
import { type Cure, cureWords } from "./cure.ts";
import type { Judgement } from "./judge.ts";
import { safeText } from "./message.ts";
import type { Hold, Stall } from "./verdict.ts";

export const FAULT_QUIET = 15 * SECOND;

/** How long a cause must last before it is worth a word. Most faults are gone by then. */
export function quietPeriod({ normalAtFirst }: Cause): number {
  return normalAtFirst ? 10 * MINUTE : FAULT_QUIET;
}

/** Every healthy pod shows these for a moment. */
export function isRoutine({ name, normalAtFirst }: Cause): boolean {
  return normalAtFirst === true || name === "KubeletSilent";
}

export function showsFault({ stalls }: Judgement): boolean {
  return stalls.some(({ cause }) => !isRoutine(cause));
}

/** When the step's countdown is first shown; Infinity if it has none. */
export function announceAt({ verdict, stalls, state }: Judgement): number {
  if (verdict.kind === "ok") return Infinity;
  // Past its deadline, a step shows as ImagePullSlow during each of the kubelet's tries, most of which fail at once.
  const isRetrying =
    verdict.stall.cause.name === "ImagePullSlow" && stalls.some(({ reprieve }) => reprieve === "trying");
  if (isRetrying) return verdict.stall.since + MINUTE;
  const runsBeside = ({ cause }: Stall): boolean =>
    state.clocks.some((clock) => clock.cause === cause.name && clock.stage === stages.startup);
  const counted = stalls.filter((stall) => stall === verdict.stall || !runsBeside(stall));
  return Math.min(...counted.map(({ since, cause }) => since + quietPeriod(cause)));
}

const HOLDS: Record<Hold["reason"], string> = {
  outage: "Many steps share this fault, so it is held as part of an outage.",
  paused: "stallwatch is paused.",
  grace: "Enforcement has just begun here, so it gets five more minutes.",
};

/** The text of a StepStalled Event. `until` is when the step is failed. */
export function stallNotice({ cause, evidence, hold, since }: Stall, until: number, mode: Mode, cure?: Cure): string {
  const will = mode === "enforce" ? "will" : "would";
  const fate =
    until === Infinity
      ? "stallwatch leaves the step to wait"
      : `The step ${will} be failed at ${timestamp(until)}, after ${formatRoughly(until - since)}`;
  const notes = [
    hold && HOLDS[hold.reason],
    `${fate}${mode === "enforce" ? "" : " (observe mode)"}.`,
    cure && cure.at < until && `At ${timestamp(cure.at)} stallwatch ${will} first ${cureWords[cure.name]}, if it can.`,
    `Hint: ${cause.hint}.`,
  ];
  return `${cause.name}: ${shorten(safeText(evidence), 500)}. ${notes.filter(Boolean).join(" ")}`;
}
