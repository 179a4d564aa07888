import { type Json, record, records, stringMap, text, texts, time } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import type { Workflow } from "./workflow.ts";

/** What `podGC` would do with the pod of a failed node. Argo cannot do it for a pod that it no longer sees. */
export function podGcFate(workflow: Workflow, pod: Pod): "keep" | "delete" | "undecided" {
  const podGc = record(workflow.spec.podGC);
  if (!selects(record(podGc.labelSelector), pod.labels)) return "keep";
  switch (podGc.strategy) {
    case "OnPodCompletion":
      return "delete";
    case "OnWorkflowCompletion":
      return workflow.over ? "delete" : "undecided";
    case "OnWorkflowSuccess":
      return workflow.status.phase === "Succeeded" ? "delete" : workflow.over ? "keep" : "undecided";
    default:
      return "keep";
  }
}

/** Argo's own, where neither the controller nor the workflow sets one. */
const DEFAULT_DELAY = 5000;

/** When the pod is due for deletion. The delay counts from whatever the strategy waits for. */
export function podGcTime(workflow: Workflow, pod: Pod, failedAt: number): number {
  const waitsForWorkflow = record(workflow.spec.podGC).strategy !== "OnPodCompletion";
  return ((waitsForWorkflow ? time(workflow.status.finishedAt) : undefined) ?? failedAt) + podGcDelay(workflow, pod);
}

/**
 * The workflow's `deleteDelayDuration`, or else the controller's `podGCDeleteDelayDuration`. The latter shows only in the note
 * that Argo puts on its pods from 3.6.5.
 */
function podGcDelay(workflow: Workflow, pod: Pod): number {
  const declared = parseDelay(text(record(workflow.spec.podGC).deleteDelayDuration));
  return declared ?? parseDelay(pod.podGc?.split("/")[1] ?? "") ?? DEFAULT_DELAY;
}

const UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|[smh])/g;

/** A Go duration or a bare number of seconds, in milliseconds. Argo ignores anything else, and what is negative. */
function parseDelay(written: string): number | undefined {
  const unsigned = written.slice(0, 64).replace(/^\+/, "");
  if (/^\d+$/.test(unsigned)) return Number(unsigned) * 1000;
  if (unsigned === "" || unsigned.replace(PART, "") !== "") return undefined;
  return [...unsigned.matchAll(PART)].reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] ?? 0),
    0,
  );
}

function selects(selector: Json, labels: Record<string, string>): boolean {
  const holds = ({ key, operator, values }: Json): boolean => {
    const value = labels[text(key)];
    const isIn = value !== undefined && texts(values).includes(value);
    return (
      { In: isIn, NotIn: !isIn, Exists: value !== undefined, DoesNotExist: value === undefined }[text(operator)] ===
      true
    );
  };
  const exact = Object.entries(stringMap(selector.matchLabels)).every(([key, value]) => labels[key] === value);
  return exact && records(selector.matchExpressions).every(holds);
}
