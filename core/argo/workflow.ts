import { type Json, record, stringMap, text, time } from "../json/fields.ts";
import { argoAnnotations, argoLabels, isOursOrArgos } from "./names.ts";
import { type NodeMap, readNodeMap } from "./node-map.ts";

/** One read of a Workflow. */
export interface Workflow {
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  annotations: Record<string, string>;
  /** Those that `spec.workflowMetadata` asks for. */
  declaredAnnotations: Record<string, string>;
  instanceId: string | undefined;
  /** The name of the CronWorkflow that made it. */
  cron: string | undefined;
  podNameFormat: string;
  /** It has ended, or is being deleted. */
  over: boolean;
  /** "Stop", "Terminate" or "". Argo's main branch stores it in `status.shutdown`, which overrides the spec. */
  shutdown: string;
  suspended: boolean;
  /** With its WorkflowTemplate and the controller's defaults merged in. */
  spec: Json;
  status: Json;
  map: NodeMap;
  raw: Json;
}

export function readWorkflow(raw: Json): Workflow {
  const [metadata, ownSpec, status] = [record(raw.metadata), record(raw.spec), record(raw.status)];
  const annotations = stringMap(metadata.annotations, isOursOrArgos);
  const labels = stringMap(metadata.labels, isOursOrArgos);
  const spec = record(status.storedWorkflowTemplateSpec ?? ownSpec);
  return {
    namespace: text(metadata.namespace),
    name: text(metadata.name),
    uid: text(metadata.uid),
    resourceVersion: text(metadata.resourceVersion),
    annotations,
    declaredAnnotations: stringMap(record(spec.workflowMetadata).annotations, isOursOrArgos),
    instanceId: labels[argoLabels.instanceId],
    cron: labels[argoLabels.cron],
    podNameFormat: annotations[argoAnnotations.podNameFormat] ?? "",
    over:
      ["Succeeded", "Failed", "Error"].includes(text(status.phase)) ||
      labels[argoLabels.completed] === "true" ||
      time(metadata.deletionTimestamp) !== undefined,
    shutdown: text(status.shutdown) || text(ownSpec.shutdown) || text(spec.shutdown),
    suspended: ownSpec.suspend === true || spec.suspend === true,
    spec,
    status,
    map: readNodeMap(status),
    raw,
  };
}

/** etcd takes 1.5 MiB. What is left over is room for a batch of failed nodes. */
const LARGEST_WORKFLOW = 1_400_000;

/** Measuring a large Workflow again for each of its steps would take minutes. */
const writtenSizes = new WeakMap<Workflow, number>();

export function isTooLargeToWrite(workflow: Workflow): boolean {
  if (!workflow.map.nodes) return false;
  const size = writtenSizes.getOrInsertComputed(workflow, ({ raw }) => Buffer.byteLength(JSON.stringify(raw)));
  return size > LARGEST_WORKFLOW;
}

/** Argo compresses the nodes of a Workflow that passes 1 MiB, and ends one that does so even then. */
export function isNearArgosLimit({ status, raw }: Workflow): boolean {
  return text(status.compressedNodes) !== "" && JSON.stringify([raw.spec, status]).length > 850_000;
}
