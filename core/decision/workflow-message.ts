import { SERIES, SEVERAL, STALLED } from "../argo/message-writes.ts";
import { missingOf } from "../diagnosis/missing.ts";
import { timestamp } from "../json/fields.ts";
import { shorten } from "../json/plain-text.ts";
import type { CureName } from "../policy/cause.ts";
import { formatRoughly, MINUTE, SECOND } from "../policy/duration.ts";
import { cureWords } from "./cure.ts";
import { briefEvidence, inertText } from "./message.ts";
import type { Hold } from "./verdict.ts";

/**
 * What a Workflow's `status.message` says while its steps count down. Each write costs Argo a pass, so a message stays for
 * as long as it is true, and the more steps there are the less it says of any one:
 *
 *     one      Stalled: ImageNotFound. stallwatch will fail step train at 14:03. Failed to pull image ...
 *     several  Stalled: ImageNotFound. stallwatch will fail step train(0:a) and others from 14:03. Failed to pull ...
 *     series   Stalled: ImageNotFound, in one step after another. stallwatch fails each that waits 3m.
 */

/** One or more steps that count down alike. */
export interface Counting {
  /** Argo's name for the node, or else the pod's. Undefined for the steps of an agent pod. */
  step: string | undefined;
  count: number;
  cause: string;
  evidence: string;
  /** Infinity while something keeps it from being failed. */
  failsAt: number;
  /** Its deadline, as a length of time. */
  allowed: number;
  hold: Hold["reason"] | undefined;
  cure?: CureName | undefined;
}

export interface WorkflowMessage {
  form: "one" | "several" | "series";
  text: string;
  causes: string[];
  /** The step that is due first, which it names unless it is a series. */
  first: Counting;
  /** The deadline that a series gives, if its steps share one. */
  allowed?: number | undefined;
  at: number;
  /** How often the Workflow's message has changed, not counting what only follows one step outside a loop. */
  changes: number;
  /** How often it has changed for this attempt of that step. */
  edits: number;
}

/** This leaves room in ten for a clearing, the series, one correction of it, and its own clearing. */
const MOST_BEFORE_SERIES = 6;
const MOST_CAUSES = 3;
const LONGEST = { step: 60, evidence: 140 };
/** A time that is out by less is not worth a write. */
const TOLERANCE = 20 * SECOND;
/** An error that keeps changing is followed at once at first, and then after pauses that double. */
const EDITS = { atOnce: 3, pause: 2 * MINUTE };

const HOLDS: Partial<Record<Hold["reason"], string>> = {
  paused: " is paused, and",
  outage: " takes this for an outage, and",
};

const ATTEMPT_NUMBER = /\(\d+\)/g;
const LOOP_ITEM = /\(\d+:/;

/**
 * The message for these steps, of which there is at least one. It is `last` itself if that is still true and is still
 * there, as `isShown` says.
 */
export function nextMessage(
  workflowName: string,
  counting: readonly Counting[],
  last: WorkflowMessage | undefined,
  isShown: boolean,
  now: number,
): WorkflowMessage {
  const first = counting.reduce((soonest, one) => (one.failsAt < soonest.failsAt ? one : soonest));
  const { failsAt, hold, step } = first;
  if (last && isShown && last.first.hold === hold && isStillTrue(last, counting, first, now)) return last;

  const isOne = counting.length === 1 && first.count === 1;
  const isSameStep = isOne && last?.form === "one" && areAttemptsOfOneStep(last.first.step, step);
  const changes = last ? last.changes + (isSameStep ? 0 : isShown ? 1 : 2) : 1;
  const common = { first, at: now, changes, edits: last && last.first.step === step ? last.edits + 1 : 0 };
  const causes = causesOf([first, ...counting]);
  const subject = `stallwatch${(hold && HOLDS[hold]) ?? ""}`;
  if (changes > MOST_BEFORE_SERIES) {
    const earlier = last?.form === "series" ? last : undefined;
    const all = [...new Set([...causes, ...(earlier?.causes ?? [])])].slice(0, MOST_CAUSES);
    const isShared = [...counting, earlier ?? first].every(({ allowed }) => allowed === first.allowed);
    const waits = isShared ? `waits ${formatRoughly(first.allowed)}` : "passes its deadline";
    const fate = hold && HOLDS[hold] ? "leaves them to wait for now" : `fails each that ${waits}`;
    const text = `${STALLED}${all.join(", ")}${SERIES}. ${subject} ${fate}.`;
    return { form: "series", text, causes: all, allowed: isShared ? first.allowed : undefined, ...common };
  }
  const named = step && `step ${shorten(inertText(shortStepName(step, workflowName)), LONGEST.step)}`;
  const steps = `${named ?? "the steps of the agent pod"}${isOne ? "" : SEVERAL}`;
  const time = `${isOne ? "at" : "from"} ${failsAt < Infinity ? timeOfDay(failsAt) : ""}`;
  const unless = first.cure ? `, unless it helps to ${cureWords[first.cure]}` : "";
  const fate = failsAt < Infinity ? `will fail ${steps} ${time}${unless}` : `leaves ${steps} to wait for now`;
  const text = `${STALLED}${causes.join(", ")}. ${subject} ${fate}. ${briefEvidence(first.evidence, LONGEST.evidence)}`;
  return { form: isOne ? "one" : "several", text, causes, ...common };
}

function isStillTrue(last: WorkflowMessage, counting: readonly Counting[], first: Counting, now: number): boolean {
  const namesAll = last.causes.length === MOST_CAUSES || counting.every(({ cause }) => last.causes.includes(cause));
  if (last.form === "series") return namesAll && counting.every(({ allowed }) => allowed === (last.allowed ?? allowed));

  // It must never promise more time than there is.
  const said = last.first;
  if (first.failsAt < said.failsAt - TOLERANCE) return false;
  const isOne = counting.length === 1 && first.count === 1;
  if (last.form === "one" && !isOne) return false;
  const named = counting.find(({ step }) => step === said.step);
  const [hasCome, hasPassed] = [now > said.failsAt - TOLERANCE, now > said.failsAt + MINUTE];
  // "From 14:03" holds while the steps of a loop are failed one after another.
  if (!named) return last.form === "several" && namesAll && hasCome && !hasPassed;
  const isSame =
    namesAll &&
    isOne === (last.form === "one") &&
    named.failsAt <= said.failsAt + TOLERANCE &&
    lackOf(named) === lackOf(said);
  const pause = last.edits < EDITS.atOnce ? 0 : EDITS.pause * 2 ** (last.edits - EDITS.atOnce);
  return isSame || (now < last.at + pause && !hasPassed);
}

function causesOf(counting: readonly Counting[]): string[] {
  return [...new Set(counting.map(({ cause }) => cause))].slice(0, MOST_CAUSES);
}

/** An error's other words change all the time, as the scheduler's counts do. */
function lackOf({ cause, evidence }: Counting): string {
  return JSON.stringify([cause, missingOf({ cause: { name: cause }, evidence })]);
}

function areAttemptsOfOneStep(one = "", other = ""): boolean {
  return !LOOP_ITEM.test(one) && one.replace(ATTEMPT_NUMBER, "") === other.replace(ATTEMPT_NUMBER, "");
}

/** `job[0].build.train(1)` is `build.train(1)`. */
function shortStepName(name: string, workflowName: string): string {
  const path = name.startsWith(workflowName) ? name.slice(workflowName.length) : "";
  return /^(\(\d+\))?[[.]/.test(path) ? path.replace(/\[\d+\](?=\.)/g, "").replace(/^(\(\d+\))?\./, "") : name;
}

function timeOfDay(at: number): string {
  return timestamp(at).replace("T", " ").replace("Z", " UTC");
}
