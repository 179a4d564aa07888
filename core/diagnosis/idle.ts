import { lockOfNode } from "../argo/locks.ts";
import { allNodes, type Node, nodeOf, retryParentOf } from "../argo/node.ts";
import { declaredTemplate } from "../argo/template.ts";
import type { Workflow } from "../argo/workflow.ts";
import { record, time } from "../json/fields.ts";
import { HOUR, MINUTE, SECOND } from "../policy/duration.ts";

/** Nodes that only hold others. Any other type, known to us or not, is work. A containerSet's members go by their pod. */
const STRUCTURE = ["Steps", "StepGroup", "DAG", "TaskGroup", "Retry", "Container"];

const UNITS: Record<string, number> = { day: 24 * HOUR, hour: HOUR, minute: MINUTE, second: SECOND };

/** From when a Running workflow has nothing under way, which a back-off puts in the future. Undefined if a step is. */
export function idleSince(workflow: Workflow): number | undefined {
  const { status, map, suspended } = workflow;
  if (status.phase !== "Running" || suspended || !map.nodes) return undefined;
  const nodes = allNodes(workflow);
  if (nodes.some(isUnderWay)) return undefined;
  const times = nodes.flatMap((node) => [node.startedAt, time(node.raw.finishedAt), backoffEnd(workflow, node)]);
  return times.reduce((latest, at) => ((at ?? 0) > (latest ?? 0) ? at : latest), time(status.startedAt));
}

function isUnderWay(node: Node): boolean {
  return lockOfNode(node) !== undefined || !(node.finished || node.daemoned || STRUCTURE.includes(node.type));
}

/** Undefined unless the node is a retry that is backing off. Infinity if it does not say for how long. */
export function backoffEnd(workflow: Workflow, retry: Node): number | undefined {
  if (retry.type !== "Retry" || retry.finished) return undefined;
  const last = retry.children
    .flatMap((id) => nodeOf(workflow, id) ?? [])
    .findLast((child) => retryParentOf(workflow, child)?.id === retry.id);
  if (last?.phase !== "Failed" && last?.phase !== "Error") return undefined;
  if (!retry.message.startsWith("Backoff for")) {
    const owners = [declaredTemplate(workflow, retry), record(workflow.spec.templateDefaults), workflow.spec];
    return owners.some((one) => record(one.retryStrategy).backoff) ? Infinity : undefined;
  }
  // Argo gives the two largest units, as in `1 day 2 hours`, so up to one more of the last is left out.
  const parts = [...retry.message.matchAll(/(\d+) (day|hour|minute|second)/g)].map(
    ([, count, unit = ""]) => [Number(count), UNITS[unit] ?? 0] as const,
  );
  const wait = parts.reduce((sum, [count, unit]) => sum + count * unit, parts.at(-1)?.[1] ?? Infinity);
  return (time(last.raw.finishedAt) ?? Infinity) + wait;
}
