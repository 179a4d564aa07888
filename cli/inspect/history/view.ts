import { type Json, timestamp } from "../../../core/json/fields.ts";
import { shorten } from "../../../core/json/plain-text.ts";
import { formatRoughly, SECOND } from "../../../core/policy/duration.ts";
import { table } from "../terminal.ts";
import { type Entry, type Followed, grouped } from "./entry.ts";

const VERSION = 1;
/** The name of a loop's node holds its item. */
const LONGEST_STEP = 60;

const followedWords: Record<Followed, string> = {
  succeeded: "retry succeeded",
  "failed-again": "retry failed",
  none: "no retry",
  "went-on": "went on",
  "moved-again": "moved again",
  failed: "failed after all",
  undone: "undone",
  pending: "pending",
  unknown: "unknown",
};

export interface HistoryView {
  entries: readonly Entry[];
  /** Undefined for all of them. */
  namespace: string | undefined;
  since: number | undefined;
  /** How many entries are older than that. */
  earlier: number;
  notes: readonly string[];
}

interface Sum {
  cause: string;
  namespace: string;
  failed: number;
  healed: number;
  followed: Partial<Record<Followed, number>>;
}

/** Its fields are public interface. */
export function historyJson({ entries, since, notes }: HistoryView): Json {
  return {
    version: VERSION,
    since: since === undefined ? null : timestamp(since),
    actions: entries.map((entry) => ({
      at: timestamp(entry.at),
      namespace: entry.namespace,
      workflow: entry.workflow,
      workflowUid: entry.workflowUid ?? null,
      step: entry.step ?? null,
      nodeId: entry.nodeId,
      pod: entry.pod ?? null,
      cause: entry.cause,
      remedy: entry.remedy,
      seconds: entry.seconds ?? null,
      node: entry.machine ?? null,
      message: entry.message ?? null,
      followed: entry.followed ?? "unknown",
      rerun: entry.isRerun,
    })),
    summary: sumsOf(entries),
    notes,
  };
}

export function historyText({ entries, namespace, since, earlier }: HistoryView): string {
  if (entries.length === 0) {
    const where = namespace === undefined ? "" : ` in namespace ${namespace}`;
    const when = since === undefined ? "" : ` since ${timestamp(since)}`;
    return `Found no step that was failed or healed${where}${when}${earlier > 0 ? `, and ${earlier} before` : ""}.`;
  }
  const rows = entries.map((entry) => [
    timestamp(entry.at),
    entry.namespace,
    entry.workflow,
    shorten(stepWords(entry), LONGEST_STEP),
    entry.cause,
    entry.machine === undefined ? entry.remedy : `${entry.remedy} off ${entry.machine}`,
    entry.seconds === undefined ? "-" : formatRoughly(entry.seconds * SECOND),
    followedWords[entry.followed ?? "unknown"] + (entry.isRerun ? " (before argo retry)" : ""),
  ]);
  const sums = sumsOf(entries).map(({ cause, namespace, failed, healed, followed }) => [
    cause,
    namespace,
    String(failed),
    String(healed),
    Object.entries(followed)
      .map(([kind, count]) => `${followedWords[kind as Followed]}: ${count}`)
      .join(", "),
  ]);
  return [
    ...table([["TIME", "NAMESPACE", "WORKFLOW", "STEP", "CAUSE", "REMEDY", "WAITED", "FOLLOWED"], ...rows]),
    "",
    ...table([["CAUSE", "NAMESPACE", "FAILED", "HEALED", "FOLLOWED"], ...sums]),
  ].join("\n");
}

/** Without the workflow's name and the number of its group of steps, where something is left. */
function stepWords({ workflow, step, pod, nodeId }: Entry): string {
  if (step === undefined) return pod === undefined ? nodeId : `pod/${pod}`;
  const inner = step.startsWith(workflow) ? /^(?:\[\d+\])?\.(.+)/s.exec(step.slice(workflow.length)) : null;
  return inner?.[1] ?? step;
}

/** The most frequent first. */
function sumsOf(entries: readonly Entry[]): Sum[] {
  return grouped(entries, ({ cause, namespace }) => [cause, namespace])
    .sort((a, b) => b.length - a.length)
    .map((group) => {
      const { cause = "", namespace = "" } = group[0] ?? {};
      const failed = group.filter(({ remedy }) => remedy === "fail").length;
      const followed: Sum["followed"] = {};
      for (const kind of Object.keys(followedWords) as Followed[]) {
        const count = group.filter((entry) => (entry.followed ?? "unknown") === kind).length;
        if (count > 0) followed[kind] = count;
      }
      return { cause, namespace, failed, healed: group.length - failed, followed };
    });
}
