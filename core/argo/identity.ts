import type { Pod } from "../objects/pod.ts";
import { argoLabels } from "./names.ts";
import { type Node, nodeOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/** A submitter can set any label or annotation on a pod, so only its owner and its name say whose it is. */
type Identity = Pick<Pod, "namespace" | "name" | "owner">;

const MAX_POD_NAME_LENGTH = 253;
/** Argo reserves this many characters of a pod name for the hash, even if the hash is shorter. */
const RESERVED_HASH_LENGTH = 10;

/** Truncates the `prefix` of a pod name as Argo does, so that `-${hash}` fits. A 64-bit hash has up to 20 digits. */
function truncatePrefix(prefix: string, hash: string): string {
  return prefix.slice(0, MAX_POD_NAME_LENGTH - 1 - Math.max(hash.length, RESERVED_HASH_LENGTH));
}

export function owningWorkflow({ owner }: Pick<Pod, "owner">): { name: string; uid: string } | undefined {
  return owner?.kind === "Workflow" && owner.apiVersion.startsWith("argoproj.io/") && owner.name !== ""
    ? owner
    : undefined;
}

export function isOwnedBy(pod: Identity, workflow: Workflow): boolean {
  const owner = owningWorkflow(pod);
  return owner?.uid === workflow.uid && owner.name === workflow.name && pod.namespace === workflow.namespace;
}

/** The id of the node that a pod of this name would belong to. Both end in the same hash. */
export function nodeIdOfPod(workflowName: string, podName: string): string | undefined {
  if (podName === workflowName) return workflowName;
  const hash = /-(\d{1,20})$/.exec(podName)?.[1];
  return hash && podName.startsWith(truncatePrefix(`${workflowName}-`, hash)) ? `${workflowName}-${hash}` : undefined;
}

/** The name that Argo gives a node's pod. */
export function podNameOf(workflow: Workflow, node: Node): string {
  if (workflow.podNameFormat === "v1" || node.id === workflow.name || node.templateName === "") return node.id;
  const hash = node.id.slice(workflow.name.length + 1);
  return `${truncatePrefix(`${workflow.name}-${node.templateName}`, hash)}-${hash}`;
}

/** The node whose pod this is, if the workflow owns it and has one. */
export function nodeOfPod(workflow: Workflow, pod: Identity): Node | undefined {
  const id = isOwnedBy(pod, workflow) ? nodeIdOfPod(workflow.name, pod.name) : undefined;
  const node = id === undefined ? undefined : nodeOf(workflow, id);
  if (node?.type !== "Pod") return undefined;

  const mayBeV1 = workflow.podNameFormat === "" && pod.name === node.id;
  return isInline(node) || mayBeV1 || pod.name === podNameOf(workflow, node) ? node : undefined;
}

/** Each Argo version names the pods of inline templates in its own way, so only their prefix and hash are known. */
export function isInline(node: Node): boolean {
  return node.templateName === "" || node.name.includes(".inline");
}

export interface WorkflowRef {
  namespace: string;
  name: string;
  uid: string;
}

/** Owner references are written by whoever creates the pod, so the UID alone does not name a workflow. */
export function workflowKey({ namespace, name, uid }: WorkflowRef): string {
  return `${namespace}/${name}/${uid}`;
}

export function workflowOfKey(key: string): WorkflowRef {
  const [namespace = "", name = "", uid = ""] = key.split("/");
  return { namespace, name, uid };
}

export function workflowOf(pod: Identity): WorkflowRef | undefined {
  const owner = owningWorkflow(pod);
  return owner && { namespace: pod.namespace, name: owner.name, uid: owner.uid };
}

/** An artifact-GC pod belongs to its task, and only a label names its Workflow. With no UID, it can be reported and never failed. */
export function workflowOfArtifactGC({ namespace, owner, labels }: Pod): WorkflowRef | undefined {
  const name = labels[argoLabels.workflow];
  const isGC = owner?.kind === "WorkflowArtifactGCTask" && labels[argoLabels.component] === "artifact-gc";
  return isGC && name ? { namespace, name, uid: "" } : undefined;
}
