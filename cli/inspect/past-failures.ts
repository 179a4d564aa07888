import { readMark } from "../../core/argo/mark.ts";
import { keys } from "../../core/argo/names.ts";
import type { Node } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { parseJson, record, text, time } from "../../core/json/fields.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import type { Pod } from "../../core/objects/pod.ts";
import type { Cause } from "../../core/policy/cause.ts";
import { parseDuration } from "../../core/policy/duration.ts";
import type { Failure } from "./report.ts";

/** What stallwatch leaves behind when it fails a step. Any of it can be gone. */
export interface Traces {
  podName: string;
  pod?: Pod;
  node?: Node;
  workflow?: Workflow;
  events: readonly PodEvent[];
}

export function lastFailureOf(workflow: Workflow | undefined): Record<string, unknown> {
  const written = record(parseJson(workflow?.annotations[keys.lastFailure]));
  return written.version === 1 ? written : {};
}

/** Undefined unless stallwatch has failed this attempt. */
export function pastFailure(traces: Traces, causes: readonly Cause[]): Failure | undefined {
  const { podName, pod, node, workflow, events } = traces;
  const mark = pod && readMark(pod);
  if (mark) return failureOf(mark.message, mark.phase, time(mark.at), causes, mark.cause);
  const ofNode = node?.finished && failureOf(node.message, node.phase, time(node.raw.finishedAt), causes);
  if (ofNode) return ofNode;
  // After `argo retry` the same name belongs to a new attempt, which the older traces say nothing about.
  if (pod || (node && node.phase !== "Failed" && node.phase !== "Error")) return undefined;
  const isCurrent = (at: number | undefined): boolean =>
    (at ?? 0) >= (node?.startedAt ?? time(workflow?.status.startedAt) ?? 0);

  const last = lastFailureOf(workflow);
  if (last.pod === podName && isCurrent(time(last.at)))
    return failureOf(text(last.message), text(last.phase), time(last.at), causes, text(last.cause));
  const event = events.findLast(
    ({ source, reason, lastAt }) => source === "stallwatch" && reason === "StepFailed" && isCurrent(lastAt),
  );
  return event && failureOf(event.message, node?.phase, event.lastAt, causes);
}

function failureOf(
  message: string,
  phase: string | undefined,
  at: number | undefined,
  causes: readonly Cause[],
  name = /^stallwatch: (\w{1,64}): /.exec(message)?.[1],
): Failure | undefined {
  if (!name) return undefined;
  const waited = parseDuration([...message.matchAll(/ \(waited (\w{1,20}); /g)].at(-1)?.[1] ?? "").value ?? Infinity;
  const cause = causes.find((known) => known.name === name) ?? { name };
  return { cause, message, phase, at, since: at === undefined || waited > at ? undefined : at - waited };
}
