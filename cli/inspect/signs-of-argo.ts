import { argoLabels, keys } from "../../core/argo/names.ts";
import { MESSAGE_PREFIX } from "../../core/argo/mark.ts";
import { allNodes, type Node } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { NO_SIGNS, type SignsOfArgo, withSign } from "../../core/decision/missing-pod.ts";
import { time } from "../../core/json/fields.ts";
import { controllerOf, type Snapshot } from "./snapshot.ts";

/** When the watchdog last made Argo look at the workflow, if that was in this node's time. */
export function nudgedAt(workflow: Workflow, node: Node): number | undefined {
  const at = time(workflow.annotations[keys.nudge]);
  return at !== undefined && at >= (node.startedAt ?? 0) ? at : undefined;
}

/** What one look proves of Argo's work since the nudge. Before it, Argo may have had no reason to miss the node's pod. */
export function signsOfArgo(snapshot: Snapshot, workflow: Workflow, node: Node, now: number): SignsOfArgo {
  const since = nudgedAt(workflow, node) ?? Infinity;
  const labels = { [argoLabels.instanceId]: workflow.instanceId ?? "" };
  const created = snapshot.podsCreated.get(controllerOf({ namespace: workflow.namespace, labels })) ?? [];
  const ofNodes = allNodes(workflow).flatMap(({ startedAt, message, raw }) => [
    startedAt ?? 0,
    message.startsWith(MESSAGE_PREFIX) ? 0 : (time(raw.finishedAt) ?? 0),
  ]);
  return [...created, ...ofNodes]
    .filter((at) => at > since && at <= now)
    .sort((a, b) => a - b)
    .reduce(withSign, NO_SIGNS);
}
