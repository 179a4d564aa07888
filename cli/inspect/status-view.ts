import { styleText } from "node:util";
import type { Missing } from "../../core/diagnosis/missing.ts";
import { type Json, timestamp } from "../../core/json/fields.ts";
import { plainText, shorten } from "../../core/json/plain-text.ts";
import { formatRoughly, MINUTE } from "../../core/policy/duration.ts";
import { curesJson } from "./cure-json.ts";
import { AWAITS_POD } from "./report.ts";
import type { StalledStep, Status } from "./status.ts";
import { table } from "./terminal.ts";

export interface StatusLayout {
  /** The one that was looked in. Undefined is all of them. */
  namespace: string | undefined;
  colour: boolean;
}

type Group = { first: StalledStep; count: number };

const SOON = MINUTE;
/** A working watchdog is never this far behind. */
const LATE = 2 * MINUTE;
/** A loop's item is part of its step's name, and can be of any length. JSON has both whole. */
const WIDEST = { step: 40, missing: 120 };

/** `-o json`: every step, ungrouped. Its fields are public interface. */
export function statusJson({ steps, missingPods, pauses }: Status): Json {
  const moment = (at: number): string | null => (Number.isFinite(at) ? timestamp(at) : null);
  return {
    steps: steps.map((step) => ({
      namespace: plainText(step.namespace),
      pod: step.pod === undefined ? null : plainText(step.pod),
      workflow: plainText(step.workflow),
      step: step.step === undefined ? null : plainText(step.step),
      cause: plainText(step.cause),
      missing: step.missing ? missingJson(step.missing) : null,
      subject: step.subject === undefined ? null : plainText(step.subject),
      since: moment(step.since),
      failsAt: moment(step.failsAt),
      hold: step.hold ?? null,
      mode: step.mode ?? null,
      estimated: step.estimated,
      ...curesJson(step.cure, step),
    })),
    missingPods: missingPods.map(({ namespace, pod, workflow }) => ({
      namespace: plainText(namespace),
      pod: plainText(pod),
      workflow: plainText(workflow),
    })),
    pauses: pauses.map(({ namespace, until }) => ({ namespace: namespace ?? null, until: moment(until) })),
  };
}

function missingJson({ kind, name, key }: Missing): Json {
  return { kind, name: plainText(name), key: key === undefined ? null : plainText(key) };
}

export function statusTable({ steps, at }: Status, { namespace, colour }: StatusLayout): string {
  if (steps.length === 0) return `No stalled steps ${namespace ? `in namespace ${namespace}` : "in any namespace"}.`;
  const groups = grouped(steps);
  const rows = [
    ["NAMESPACE", "WORKFLOW", "POD", "STEPS", "CAUSE", "WAITED", "LEFT", "MODE", "HOLD", "CURE", "STEP", "MISSING"],
    ...groups.map((group) => rowOf(group, at)),
  ];
  const lines = table(rows.map((row) => row.slice(namespace === undefined ? 0 : 1)));
  const tints = [undefined, ...groups.map(({ first }) => (colour ? tintOf(first, at) : undefined))];
  return lines
    .map((line, index) => (tints[index] ? styleText(tints[index], line, { validateStream: false }) : line))
    .join("\n");
}

/** What the table cannot say. */
export function statusNotes({ steps, missingPods, pauses, at }: Status): string[] {
  const notes = pauses.map(({ namespace, until }) => {
    const resume = `\`stallwatch resume${namespace ? ` -n ${namespace}` : ""}\``;
    const end = until === Infinity ? resume : `${timestamp(until)} (${formatRoughly(until - at)} from now)`;
    return plainText(`Paused ${namespace ? `in ${namespace}` : "across the cluster"} until ${end}.`);
  });
  const [missing, ...others] = missingPods;
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  if (missing) notes.push(plainText(`${missing.namespace}/${missing.pod}${more}: ${AWAITS_POD}.`));
  if (steps.some(({ estimated }) => estimated))
    notes.push("~ marks an estimate: the watchdog has put no countdown on that step.");
  const isPaused = (step: StalledStep): boolean =>
    pauses.some(({ namespace = step.namespace }) => namespace === step.namespace);
  if (steps.some((step) => step.mode === "enforce" && !step.hold && at > step.failsAt + LATE && !isPaused(step)))
    notes.push("Some steps are overdue and have not been failed. Run `stallwatch doctor`, or `explain` on one.");
  return notes;
}

/** The items of a loop stall alike, a moment apart. The one due first stands for them. */
function grouped(steps: readonly StalledStep[]): Group[] {
  const groups = new Map<string, Group>();
  for (const step of steps) {
    const { namespace, workflow, cause, subject, hold, mode, estimated, failsAt, since } = step;
    // A held step's time is up when the hold ends, whatever its own deadline.
    const allowed = hold ? 0 : Math.round((failsAt - since) / MINUTE);
    const key = JSON.stringify([
      namespace,
      workflow,
      cause,
      subject,
      step.missing,
      hold,
      mode,
      estimated,
      allowed,
      cureOf(step, () => ""),
    ]);
    groups.getOrInsert(key, { first: step, count: 0 }).count++;
  }
  return [...groups.values()];
}

function rowOf({ first, count }: Group, now: number): string[] {
  const { namespace, workflow, pod = "-", cause, since, failsAt, hold, mode = "unknown", estimated } = first;
  const roughly = (span: number): string => (estimated ? "~" : "") + formatRoughly(span);
  const left = failsAt === Infinity ? (hold ? "held" : "never") : failsAt > now ? roughly(failsAt - now) : "overdue";
  const cure = cureOf(first, (at) => (at > now ? roughly(at - now) : "due"));
  const step = shorten(plainText(first.step ?? "-"), WIDEST.step);
  const missing = first.missing ? shorten(plainText(missingText(first.missing)), WIDEST.missing) : "-";
  return [
    namespace,
    workflow,
    pod,
    String(count),
    cause,
    roughly(now - since),
    left,
    mode,
    hold ?? "-",
    cure,
    step,
    missing,
  ];
}

function missingText({ kind, name, key }: Missing): string {
  return `${key === undefined ? "" : `key ${key} of `}${kind} ${name}`;
}

function cureOf({ cure, cures = [] }: StalledStep, when: (at: number) => string): string {
  if (!cure) return "-";
  if (cures.some(({ stopping }) => stopping?.until !== undefined)) return "stopping";
  return cure.obstacle ? `no:${cure.obstacle.name}` : `${cure.name}:${when(cure.at)}`;
}

function tintOf({ failsAt, mode, hold }: StalledStep, now: number): "red" | "yellow" | undefined {
  const isSoon = failsAt < now + SOON;
  return isSoon && mode === "enforce" ? "red" : isSoon || hold ? "yellow" : undefined;
}
