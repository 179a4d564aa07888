import type { Attempt } from "../../core/argo/attempt.ts";
import { retryParentOf } from "../../core/argo/node.ts";
import { outerRetries, retryLevels } from "../../core/argo/retries.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { markFor, markForNode } from "../../core/decision/ending.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import { formatDuration, formatRoughly, parseDuration } from "../../core/policy/duration.ts";
import type { Outlook } from "./report.ts";

type Subject = Step | (Attempt & { pod?: undefined });

/** Where the attempts that follow a failure are not those that the step's retry strategies promise. */
export function retryNotes(step: Subject, outlook: Outlook, workflow: Workflow | undefined): string[] {
  return [...budgetNotes(step, outlook, workflow), ...(workflow ? levelNotes(step, outlook, workflow) : [])];
}

/** Argo counts `backoff.maxDuration` from the first attempt's start, and time spent stalled is part of it. */
function budgetNotes({ pod, node, template }: Subject, outlook: Outlook, workflow: Workflow | undefined): string[] {
  const written = template?.retry?.maxDuration ?? "";
  const budget = parseDuration(/^\d+$/.test(written) ? `${written}s` : written).value;
  const began = (workflow && node && retryParentOf(workflow, node)?.startedAt) ?? pod?.createdAt;
  const { stall, failsAt, exemption } = outlook;
  if (!budget || began === undefined || failsAt <= began + budget) return [];
  if (exemption !== undefined || stall.reprieve !== undefined || outlook.isFinal) return [];
  const by = failsAt < Infinity ? ` by ${formatRoughly(failsAt - began - budget)}` : "";
  return [
    `the wait outlasts the step's backoff.maxDuration of ${formatDuration(budget)}${by}, so Argo will not retry it; ` +
      `raise maxDuration or lower stallwatch.io/deadline.${stall.cause.name}`,
  ];
}

function levelNotes(step: Subject, { stall, failsAt }: Outlook, workflow: Workflow): string[] {
  const { node, template } = step;
  if (!node || failsAt === Infinity || stall.cause.clearsByItself) return [];
  const levels = retryLevels(workflow, node, template);
  const inherited = levels.filter(({ isInherited, limit }) => isInherited && Number.isFinite(limit));
  const isEndless = stall.cause.cannotClear === true && levels.some(({ limit }) => limit === Infinity);
  if (inherited.length < 2 && !isEndless) return [];
  const mark = step.pod ? markFor(step, workflow, stall, stall.since) : markForNode(step, workflow, stall, stall.since);
  // Argo ends such a node itself.
  if (mark.order === "stop-only") return [];

  const notes: string[] = [];
  if (inherited.length > 1)
    notes.push(
      `${inherited.length} nested templates inherit a retryStrategy; ${stall.cause.name} seldom clears, so it counts once and not at each level`,
    );
  if (isEndless && !mark.isHopeless)
    notes.push(`a retry with no limit is ended at the third identical failure, since ${stall.cause.name} cannot clear`);
  if (mark.isHopeless && levels.some(({ limit, attempt }) => limit === Infinity && attempt !== node)) {
    const { ended } = outerRetries(workflow, node, { mark, template }, ({ id }) => id === node.id);
    notes.push(
      ended.length > 0
        ? "this is the third identical failure, so the retry with no limit around the step is ended with it"
        : "a retry with no limit around the step is not ended yet: other attempts or steps inside it are left, or a template there handles failure",
    );
  }
  return notes;
}
