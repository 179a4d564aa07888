import { integer, record } from "../json/fields.ts";
import { allNodes, type Node } from "./node.ts";
import { isPooled } from "./pool.ts";
import type { Workflow } from "./workflow.ts";

/** What Argo writes on a node whose pod the kubelet or the scheduler has reported on. */
const POD_MESSAGE =
  /^(PodInitializing|ContainerCreating|Unschedulable|SchedulingGated|ErrImage\w+|ImagePullBackOff|InvalidImageName|CreateContainer\w+)\b/;

/** A node that has had a pod and is still waiting for it to start. Argo ends a Running one by itself. */
export function awaitsItsPod(node: Node): boolean {
  return node.type === "Pod" && node.phase === "Pending" && (node.machine !== "" || POD_MESSAGE.test(node.message));
}

/** Whether Argo has no reason not to replace the missing pod of this node. */
export function isUnexplained(workflow: Workflow, node: Node): boolean {
  // Any message of Argo's own is a reason: a lock, a quota, a rate limit, an automatic restart, an error from the API.
  const hasReason =
    (node.message !== "" && !POD_MESSAGE.test(node.message)) || record(node.raw.synchronizationStatus).waiting;
  return (
    node.phase === "Pending" &&
    !hasReason &&
    !isPooled(workflow, node) &&
    !workflow.suspended &&
    workflow.shutdown === "" &&
    !mayBeThrottled(workflow)
  );
}

/** A parallelism limit or failFast leaves no sign on the node that it holds back. */
function mayBeThrottled(workflow: Workflow): boolean {
  const { spec, status } = workflow;
  const templates = [spec, spec.templateDefaults, spec.templates, Object.values(record(status.storedTemplates))]
    .flat()
    .map(record);
  const limited = templates.some(
    (template) => integer(template.parallelism) !== undefined || template.failFast === true,
  );
  return limited || allNodes(workflow).some((node) => record(node.raw.synchronizationStatus).waiting);
}
