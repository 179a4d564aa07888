import { MESSAGE_PREFIX } from "./mark.ts";
import { allNodes, findNodeByName, type Node, nodeOf, retryParentOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/** Whether Argo has built on this node's failure: a later attempt, a back-off, a next step, a finished parent. */
export function argoHasActedOn(workflow: Workflow, node: Node, weEndedRetries: boolean): boolean {
  if (workflow.over) return true;
  const parent = retryParentOf(workflow, node);
  if (parent) {
    if (findNodeByName(workflow, getNextAttemptName(node))) return true;
    if (!weEndedRetries && (parent.finished || parent.message.startsWith("Backoff for"))) return true;
  }
  // A step's containers and hooks are its children too, and are there while it runs.
  const isSuccessor = (child: Node | undefined): boolean =>
    child !== undefined && child.type !== "Container" && !child.name.startsWith(`${node.name}.hooks.`);
  return (
    node.children.some((id) => isSuccessor(nodeOf(workflow, id))) ||
    nodeOf(workflow, node.boundaryId)?.finished === true
  );
}

/** Returns the name of the following attempt, or `name` itself if the node is not an attempt of a retry. */
export function getNextAttemptName({ name }: Node): string {
  return name.replace(/(?<=\()\d+(?=\)$)/, (attempt) => String(Number(attempt) + 1));
}

/**
 * A number that only Argo's writes raise. Argo abandons a pass that disagrees with a finished node, so once this has
 * risen with our node still finished, Argo has accepted it.
 */
export function argoActivity(workflow: Workflow): number {
  const nodes = allNodes(workflow);
  return nodes.length + nodes.filter(({ finished, message }) => finished && !message.startsWith(MESSAGE_PREFIX)).length;
}

/** Whether the node shows that Argo has looked at its pod since a container ended. */
export function argoHasSeenExit(node: Node): boolean {
  return node.exitCode !== undefined || /exit code|failed before main/i.test(node.message);
}
