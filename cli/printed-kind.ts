import { isRecord, type Json, record } from "../core/json/fields.ts";

type Sign = (parts: { object: Json; metadata: Json; spec: Json; status: Json }) => boolean;

const isWorkflowSpec = (spec: Json): boolean =>
  ["arguments", "entrypoint", "templates", "workflowTemplateRef"].some((field) => field in spec);

/** The first that fits wins. Argo prints a status for every Workflow, even an empty one, and none for a template. */
const SIGNS: [kind: string, sign: Sign][] = [
  ["CronWorkflow", ({ spec }) => isRecord(spec.workflowSpec)],
  ["Pod", ({ spec }) => Array.isArray(spec.containers)],
  ["Workflow", ({ metadata }) => "workflows.argoproj.io/phase" in record(metadata.labels)],
  ["Workflow", ({ object, spec }) => isWorkflowSpec(spec) && "status" in object],
  ["WorkflowTemplate", ({ metadata, spec }) => isWorkflowSpec(spec) && "namespace" in metadata],
  ["ClusterWorkflowTemplate", ({ spec }) => isWorkflowSpec(spec)],
  ["Event", ({ object }) => isRecord(object.involvedObject ?? object.regarding)],
  ["Node", ({ status }) => isRecord(status.nodeInfo)],
  ["Namespace", ({ metadata }) => "kubernetes.io/metadata.name" in record(metadata.labels)],
];

/**
 * The kind of a stored object that has neither `apiVersion` nor `kind`, as the `argo` command, Argo's server and the items
 * of an API list have not. Undefined for anything else, such as a manifest that was written without them.
 */
export function printedKind(object: Json): string | undefined {
  const [metadata, spec, status] = [record(object.metadata), record(object.spec), record(object.status)];
  const isStored = ["uid", "resourceVersion", "creationTimestamp"].some((field) => field in metadata);
  if (!isStored || "apiVersion" in object) return undefined;
  return SIGNS.find(([, sign]) => sign({ object, metadata, spec, status }))?.[0];
}
