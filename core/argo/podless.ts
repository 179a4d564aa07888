import * as z from "zod";
import { type Json, parseJson, record } from "../json/fields.ts";
import { isTerminal, type Pod } from "../objects/pod.ts";
import { argoHasActedOn, getNextAttemptName } from "./confirmation.ts";
import { historyMetadata } from "./history.ts";
import { type Mark, markSchema, MESSAGE_PREFIX, MOST_AT_ONCE, nodeOfMark, readMark } from "./mark.ts";
import { keys } from "./names.ts";
import { boundariesOf, digestNodeName, type Node, retryParentOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";
import { editNodesPatch, failuresPatch, type NodeFailure } from "./workflow-writes.ts";

/** How a step that has no pod is failed. docs/architecture.md says why each write is there. */

const VERSION = 1;

/** `stallwatch.io/verdict` on a Workflow: the marks that would have been on pods. */
const marksSchema = z.object({
  version: z.literal(VERSION),
  /** A resubmitted workflow has a copy of the annotation. */
  workflowUid: z.string(),
  marks: z.array(markSchema).max(MOST_AT_ONCE),
});

/** Argo rewrites a node's message whenever the pod is refused again, which takes this away. */
const QUESTION = " (stallwatch is checking whether this still holds)";

export function isAsked({ message }: Node): boolean {
  return message.endsWith(QUESTION);
}

export function withoutQuestion(message: string): string {
  return message.endsWith(QUESTION) ? message.slice(0, -QUESTION.length) : message;
}

/** A message says only what Argo was told when it last tried. It may be down, or no longer trying. */
export function askPatch(workflow: Workflow, nodes: readonly Node[]): Json {
  return editNodesPatch(
    workflow,
    nodes.map((node) => [node, { message: node.message + QUESTION }]),
  );
}

/** The marks go with the nodes, so that whoever comes next can deal with a pod that Argo creates after all. */
export function failPodlessPatch(workflow: Workflow, batch: readonly NodeFailure[], now: number): Json {
  const marks = { version: VERSION, workflowUid: workflow.uid, marks: batch.map(({ mark }) => mark) };
  return failuresPatch(workflow, batch, now, { [keys.verdict]: JSON.stringify(marks) });
}

export function readWorkflowMarks({ uid, annotations }: Pick<Workflow, "uid" | "annotations">): Mark[] {
  const written = annotations[keys.verdict];
  const parsed = written === undefined ? undefined : marksSchema.safeParse(parseJson(written)).data;
  return parsed?.workflowUid === uid ? parsed.marks : [];
}

export type Sequel =
  /** Argo has created the pod, and the attempt is spent. */
  | { kind: "stop"; pod: Pod }
  /** Argo has created the pod and put the node back before any retry, so the attempt goes on. */
  | { kind: "tidy"; node: Node }
  /** Argo has created the pod, and has yet to do either. */
  | { kind: "watch" }
  /** The pod has been stopped, and an Argo whose view of it is old may yet put the node back. */
  | { kind: "guard" }
  /** It has. A Retry node with an unfinished attempt would go on to make one too many. */
  | { kind: "failAgain"; node: Node }
  | { kind: "wait" | "done" };

/**
 * What is left to do about a node that was failed while it had no pod. `pod` is the one that it has now, and `created` has
 * the `digestNodeName` of each node whose pod has been created since, which the Workflow may not show yet.
 */
export function sequelOf(workflow: Workflow, mark: Mark, pod: Pod | undefined, created: ReadonlySet<string>): Sequel {
  const node = nodeOfMark(workflow, mark);
  if (!node) return { kind: "done" };
  if (pod && readMark(pod))
    return workflow.over ? { kind: "done" } : node.finished ? { kind: "guard" } : { kind: "failAgain", node };
  const nextName = getNextAttemptName(node);
  const hasRetryPod = nextName !== node.name && created.has(digestNodeName(nextName));
  const hasActed = argoHasActedOn(workflow, node, mark.endRetries) || hasRetryPod;
  const isSpent = node.finished ? node.message === mark.message : hasActed || mark.endRetries;
  // The kubelet may be starting it. If Argo sees it before it retries, it puts the node back, and the step runs once.
  if (isSpent && pod && !isTerminal(pod))
    return hasActed || mark.endRetries ? { kind: "stop", pod } : { kind: "watch" };
  if (!node.finished) return node.raw.finishedAt && !isSpent ? { kind: "tidy", node } : { kind: "done" };
  return { kind: isSpent && !hasActed ? "wait" : "done" };
}

/** Argo puts back only the phase. The rest of the failure is ours to take back, the retries that it used up included. */
export function tidyPatch(workflow: Workflow, nodes: readonly Node[]): Json {
  const own = nodes.map((node): [Node, Json] => [
    node,
    { finishedAt: null, outputs: null, message: node.message.startsWith(MESSAGE_PREFIX) ? null : node.raw.message },
  ]);
  const retries = nodes
    .flatMap((node) => boundariesOf(workflow, node).flatMap((outer) => retryParentOf(workflow, outer) ?? []))
    .map((retry): [Node, Json] => [retry, { children: [...new Set(retry.children)] }]);
  const { metadata, status } = editNodesPatch(workflow, [...own, ...retries]);
  const isLast = nodes.some(({ id }) => id === record(parseJson(workflow.annotations[keys.lastFailure])).nodeId);
  const history = historyMetadata(
    workflow,
    [],
    nodes.map(({ id }) => id),
  );
  const annotations = { ...history?.annotations, ...(isLast && { [keys.lastFailure]: null }) };
  return { metadata: { ...record(metadata), labels: history?.labels, annotations }, status };
}
