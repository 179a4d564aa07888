import { gunzipSync, gzipSync } from "node:zlib";
import type { Container, KubeObject, Labels, PodSpec, Volume } from "../objects.ts";

export const W = "workflows.argoproj.io/";

/** With this label on a Workflow, the model finishes no node before its `wait` container has terminated, as 3.4.5 does. */
export const HOLD_UNTIL_WAIT_ENDS = "sandbox.stallwatch.io/hold-until-wait-ends";

/** With this label on a Workflow, the model hears of changes to its task results late, as through a slow watch. */
export const LATE_RESULTS = "sandbox.stallwatch.io/late-results";

export const STATUS_FINALIZER = `${W}status`;

export interface RetryStrategy {
  limit?: number | string;
  retryPolicy?: "OnFailure" | "OnError" | "Always";
}

export interface PodMetadata {
  labels?: Labels;
  annotations?: Labels;
}

export interface Template {
  name: string;
  steps?: { name: string; template: string; withItems?: (string | number)[] }[][];
  container?: Omit<Container, "name">;
  /** No request is sent. An agent that runs reports success. */
  http?: { url: string };
  /** The step gets no pod. The model runs no workers, so its task stays queued. */
  pool?: { name: string };
  initContainers?: Container[];
  sidecars?: Container[];
  volumes?: Volume[];
  nodeSelector?: Labels;
  affinity?: PodSpec["affinity"];
  tolerations?: object[];
  schedulerName?: string;
  /** JSON, and only its top-level fields. */
  podSpecPatch?: string;
  metadata?: PodMetadata;
  retryStrategy?: RetryStrategy;
  outputs?: { parameters?: { name: string; valueFrom?: { path?: string; default?: string } }[] };
}

export interface Outputs {
  exitCode?: string;
  parameters?: { name: string; value?: string }[];
}

export interface TaskResult extends KubeObject {
  outputs?: Outputs;
}

export interface TaskSet extends KubeObject {
  spec: { tasks?: Record<string, Template> };
  status?: { nodes?: Record<string, { phase: string; message?: string }> };
}

export interface WorkflowNode {
  id: string;
  name: string;
  displayName: string;
  type: "Pod" | "HTTP" | "Retry" | "Steps" | "StepGroup";
  phase: string;
  message?: string;
  templateName?: string;
  templateScope: string;
  boundaryID?: string;
  children?: string[];
  startedAt: string;
  finishedAt: string | null;
  hostNodeName?: string;
  taskResultSynced?: boolean;
  pooledTask?: { poolName: string; enqueuedAt: string };
  nodeFlag?: { retried: boolean };
  outputs?: Outputs;
}

export type Nodes = Record<string, WorkflowNode>;

export interface Workflow extends KubeObject {
  spec: {
    entrypoint: string;
    templates: Template[];
    templateDefaults?: Pick<Template, "retryStrategy" | "pool">;
    retryStrategy?: RetryStrategy;
    volumes?: Volume[];
    podMetadata?: PodMetadata;
  };
  status?: {
    phase?: string;
    message?: string;
    startedAt?: string;
    finishedAt?: string | null;
    nodes?: Nodes;
    compressedNodes?: string;
    offloadNodeStatusVersion?: string;
  };
}

export const isFinal = (phase = ""): boolean => ["Succeeded", "Failed", "Error"].includes(phase);

/** Argo moves on from a node only when its task result is in as well. */
export const isFulfilled = (node: WorkflowNode): boolean => isFinal(node.phase) && node.taskResultSynced !== false;

function fnv1a(text: string): number {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash >>> 0;
}

export const nodeId = (workflow: string, node: string): string =>
  node === workflow ? workflow : `${workflow}-${fnv1a(node)}`;

function fnv1a64(text: string): bigint {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash;
}

/** The rule of Argo 4.0.12 and 4.1.4: a node gets a 64-bit id if a node with another name has its 32-bit id. */
export function resolveNodeId(workflowName: string, nodeName: string, nodes: Nodes): string {
  const narrowId = nodeId(workflowName, nodeName);
  if (nodes[narrowId]?.name === nodeName) return narrowId;
  const wideId = `${workflowName}-${fnv1a64(nodeName)}`;
  return nodes[wideId]?.name === nodeName || narrowId in nodes ? wideId : narrowId;
}

export function podName(workflow: string, node: Pick<WorkflowNode, "id" | "name" | "templateName">): string {
  if (node.name === workflow) return workflow;
  const suffix = node.id.slice(workflow.length);
  return `${workflow}-${node.templateName}`.slice(0, Math.min(242, 253 - suffix.length)) + suffix;
}

export function nodesOf({ status }: Workflow): Nodes {
  if (Object.keys(status?.nodes ?? {}).length > 0 || !status?.compressedNodes) return status?.nodes ?? {};
  return JSON.parse(gunzipSync(Buffer.from(status.compressedNodes, "base64")).toString()) as Nodes;
}

/** Stores the nodes inline, or compressed if the workflow would be larger than the limit. */
export function withNodes(workflow: Workflow, nodes: Nodes, limit: number): Workflow {
  const inline = { ...workflow, status: { ...workflow.status, nodes, compressedNodes: undefined } };
  if (JSON.stringify(inline).length <= limit) return inline;
  const compressedNodes = gzipSync(JSON.stringify(nodes)).toString("base64");
  return { ...workflow, status: { ...workflow.status, nodes: undefined, compressedNodes } };
}
