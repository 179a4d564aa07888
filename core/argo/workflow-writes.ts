import { type Json, record, timestamp } from "../json/fields.ts";
import { failureAction, historyMetadata } from "./history.ts";
import type { Mark } from "./mark.ts";
import { outdatedMessage } from "./message-writes.ts";
import { keys } from "./names.ts";
import { nodeMapPatch } from "./node-map.ts";
import { containerNodesOf, type Node, retryParentOf } from "./node.ts";
import { globalOutputsPatch, missingOutputs } from "./outputs.ts";
import { type Enforcement, markedNode } from "./protocol.ts";
import { outerRetries } from "./retries.ts";
import { type Template, templateOfNode } from "./template.ts";
import type { Workflow } from "./workflow.ts";

type Marked = Pick<Enforcement, "mark" | "pod" | "template">;

const LAST_FAILURE_VERSION = 1;

/** A node to fail, with what its pod adds if it has one. */
export interface NodeFailure {
  node: Node;
  mark: Mark;
  template: Template | undefined;
  podName: string;
  machine?: string;
}

/** One merge patch that fails the nodes of all these enforcements, or puts our message back on those that Argo ended. */
export function failNodesPatch(workflow: Workflow, batch: readonly Marked[], now: number): Json {
  const failures = batch.flatMap(({ mark, pod, template }) => {
    const node = markedNode(workflow, { mark, pod });
    return node ? [{ node, mark, template, podName: pod.name, machine: pod.machine }] : [];
  });
  return failuresPatch(workflow, failures, now);
}

/** `annotations` are written with the nodes. */
export function failuresPatch(
  workflow: Workflow,
  batch: readonly NodeFailure[],
  now: number,
  annotations: Json = {},
): Json {
  const changed: Record<string, Json> = {};
  const completion: Record<string, boolean> = {};
  const newlyFailed: [Node, NodeFailure][] = [];
  let lastFailure: Json | undefined;
  for (const failure of batch) {
    const { node } = failure;
    const { cause, phase, message, at } = failure.mark;
    Object.assign(
      changed,
      node.finished ? { [node.id]: { ...node.raw, message } } : failedNodes(workflow, node, failure, now),
    );
    if (!node.finished) newlyFailed.push([node, failure]);
    // Creating this map would switch a newer Argo to its older bookkeeping.
    if (node.id in record(workflow.status.taskResultsCompletionStatus)) completion[node.id] = true;
    lastFailure = {
      version: LAST_FAILURE_VERSION,
      nodeId: node.id,
      pod: failure.podName,
      cause,
      phase,
      message,
      at,
    };
  }
  const failing = new Set(Object.keys(changed));
  for (const [node, failure] of newlyFailed) {
    const { usedUp, ended } = outerRetries(workflow, node, failure, ({ id }) => failing.has(id));
    for (const { retry, children } of usedUp) changed[retry.id] ??= { ...retry.raw, children };
    for (const one of ended) if (!failing.has(one.id)) changed[one.id] = finished(one, failure.mark, now);
  }
  const history = historyMetadata(
    workflow,
    batch.map(({ mark, node, podName }) => failureAction(mark, node.id, podName)),
  );
  const countdown = outdatedMessage(workflow);
  return {
    metadata: {
      resourceVersion: workflow.resourceVersion,
      labels: (history ?? countdown) && { ...history?.labels, ...countdown?.labels },
      annotations: { ...annotations, ...history?.annotations, [keys.lastFailure]: JSON.stringify(lastFailure) },
    },
    status: {
      ...countdown?.status,
      ...(workflow.map.nodes && nodeMapPatch(workflow.map, changed)),
      ...globalOutputsPatch(
        workflow,
        newlyFailed.map(([{ id }]) => record(changed[id])),
      ),
      ...(Object.keys(completion).length > 0 && { taskResultsCompletionStatus: completion }),
    },
  };
}

/** Such a patch without what is only for people to read, which an admission policy may refuse. Undefined if it has none. */
export function withoutCourtesies({ metadata, status }: Json): Json | undefined {
  const { labels, annotations, ...rest } = record(metadata);
  if (labels === undefined) return undefined;
  return {
    metadata: { ...rest, annotations: { ...record(annotations), [keys.history]: undefined } },
    status: { ...record(status), message: undefined },
  };
}

/** Changes some fields of some nodes, if the Workflow is still as it was read. Null removes a field. */
export function editNodesPatch({ map, resourceVersion }: Workflow, edits: readonly [Node, Json][]): Json {
  const changed = Object.fromEntries(edits.map(([{ id, raw }, fields]) => [id, { ...raw, ...fields }]));
  return { metadata: { resourceVersion }, status: map.nodes && nodeMapPatch(map, changed) };
}

/** Null removes it. */
export function annotationPatch({ uid }: Workflow, key: string, value: string | null): Json {
  return { metadata: { uid, annotations: { [key]: value } } };
}

/** Any change makes Argo look at the workflow again. */
export function nudgePatch(workflow: Workflow, now: number): Json {
  return annotationPatch(workflow, keys.nudge, timestamp(now));
}

function finished({ raw }: Node, { phase, message }: Mark, now: number): Json {
  return {
    ...raw,
    phase,
    message,
    finishedAt: timestamp(now),
    ...("taskResultSynced" in raw && { taskResultSynced: true }),
  };
}

function failedNodes(
  workflow: Workflow,
  node: Node,
  { mark, machine, template }: NodeFailure,
  now: number,
): Record<string, Json> {
  const finish = (one: Node): Json => finished(one, mark, now);
  const known = record(node.raw.outputs);
  const missing = missingOutputs(known, templateOfNode(workflow, node, template));
  const outputs = { ...known, ...missing, exitCode: node.exitCode ?? mark.exitCode };
  // nodeAntiAffinity keeps the next attempt off this machine.
  const nodes: Record<string, Json> = {
    [node.id]: { ...finish(node), outputs, hostNodeName: machine || node.machine || undefined },
  };

  for (const member of containerNodesOf(workflow, node)) if (!member.finished) nodes[member.id] = finish(member);
  const parent = mark.endRetries ? retryParentOf(workflow, node) : undefined;
  if (parent && !parent.finished) nodes[parent.id] = { ...finish(parent), outputs };
  return nodes;
}
