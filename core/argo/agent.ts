import type { Json } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { attemptOf } from "./attempt.ts";
import { lockOfNode } from "./locks.ts";
import { containersRun, type Mark, nodeOfMark } from "./mark.ts";
import { argoLabels } from "./names.ts";
import { allNodes, type Node, nodeIdOf } from "./node.ts";
import { hasResult } from "./task-set.ts";
import type { Workflow } from "./workflow.ts";
import type { NodeFailure } from "./workflow-writes.ts";

/** One agent pod runs all of a workflow's HTTP and plugin steps. */

/** A submitter can put the label on a step's pod, but cannot give it the name. */
export function isAgent({ labels, name, owner }: Pod): boolean {
  return labels[argoLabels.component] === "agent" && name === agentNameOf(owner?.name ?? "");
}

export function agentNameOf(workflowName: string): string {
  return `${nodeIdOf(workflowName, "agent")}-agent`;
}

/** The nodes that wait for the agent. One that waits for a lock has not been handed to it. Under Stop, only exit handlers go on. */
export function waitingTasks(workflow: Workflow): Node[] {
  const goesOn = ({ name }: Node): boolean => workflow.shutdown !== "Stop" || name.includes(".onExit");
  return allNodes(workflow).filter(
    (node) => isTask(node) && !node.finished && lockOfNode(node) === undefined && goesOn(node),
  );
}

export function isTask({ type }: Node): boolean {
  return type === "HTTP" || type === "Plugin";
}

/** It may be sending a request at this moment. */
export function isAtWork({ containers }: Pod): boolean {
  return containers.some(({ name, state }) => name === "main" && state === "running");
}

/** The agent has got further since it was marked, so it must be judged afresh. */
export function hasMovedOn(pod: Pod, mark: Mark): boolean {
  return isAtWork(pod) || containersRun(pod) > (mark.containersRun ?? Infinity);
}

/** A mark's nodes: those that are still to be failed, and those that have been. */
export function tasksOf(
  workflow: Workflow,
  { mark, pod }: { mark: Mark; pod: Pod },
  taskSet: Json | undefined,
): Record<"toFail" | "failed", NodeFailure[]> {
  const all = (mark.tasks ?? []).flatMap((task): NodeFailure[] => {
    const node = nodeOfMark(workflow, task);
    if (!node || !isTask(node)) return [];
    return [{ node, mark: { ...mark, ...task }, template: attemptOf(workflow, node).template, podName: pod.name }];
  });
  return {
    toFail: workflow.over ? [] : all.filter(({ node }) => node.phase === "Pending" && !hasResult(taskSet, node.id)),
    failed: all.filter(({ node }) => node.finished && node.message === mark.message),
  };
}
