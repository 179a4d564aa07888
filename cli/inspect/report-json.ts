import { timestamp } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import { type CuresJson, curesJson } from "./cure-json.ts";
import { type Grade, gradeOf, lastSeenOf } from "./grade.ts";
import type { Report } from "./report.ts";

/** One entry of `-o json`. Its fields are public interface. */
export interface StepJson extends CuresJson {
  namespace: string;
  pod: string | null;
  /** Only where `pod` is null: the node's name, or null for a whole workflow. */
  step?: string | null;
  workflow: string | null;
  cause: string | null;
  family: string | null;
  since: string | null;
  deadline: string | null;
  verdict: Report["verdict"];
  /** Only where `ok` means that nothing could be judged: the reason. */
  unseen?: string;
  message: string | null;
  /** How far the evidence goes. Null for a step that is not waiting. */
  strength: Grade | null;
  /** When it was last seen to hold. */
  lastSeen: string | null;
}

export function stepJson(report: Report): StepJson {
  const { namespace, pod, workflow, node, verdict, outlook, wait, failure, at } = report;
  const cause = failure?.cause ?? outlook?.stall.cause ?? wait?.cause;
  const words = (value: string | undefined): string | null => (value ? plainText(value) : null);
  const moment = (time = Infinity): string | null => (Number.isFinite(time) ? timestamp(time) : null);
  return {
    namespace: plainText(namespace),
    pod: report.hasNoPod ? null : plainText(pod),
    step: report.hasNoPod ? words(node?.name) : undefined,
    workflow: words(workflow),
    cause: words(cause?.name),
    family: cause?.family ?? null,
    since: moment(failure?.since ?? outlook?.stall.since ?? wait?.since),
    deadline: moment(failure?.at ?? outlook?.stall.due),
    verdict,
    unseen: report.isUnseen ? plainText(report.notes.join("; ")) : undefined,
    message: words(
      failure?.message ?? outlook?.message ?? (wait && [wait.evidence, ...(wait.holders ?? [])].join("; ")),
    ),
    strength: outlook ? gradeOf(outlook.stall) : wait ? "waiting" : null,
    lastSeen: moment(outlook && lastSeenOf(outlook.stall, at)),
    ...curesJson(outlook?.cure, report),
  };
}
