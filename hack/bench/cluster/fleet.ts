import type { Workflow } from "../../../sandbox/argo/workflow.ts";
import { timestamp } from "../../../sandbox/objects.ts";
import { withFinishedSteps } from "./steps.ts";
import { blanksOf, serialIn, type Template, templatesOf } from "./template.ts";

/** A node's entry in `managedFields`, which with Argo's full CRDs is most of a Workflow's metadata. */
const FIELDS = [
  "boundaryID",
  "displayName",
  "finishedAt",
  "hostNodeName",
  "id",
  "name",
  "outputs",
  "phase",
  "progress",
  "resourcesDuration",
  "startedAt",
  "templateName",
  "templateScope",
  "type",
];
const CHUNK_SIZE = 2 ** 18;
const MODEL = blanksOf(0, timestamp(Date.now() - 600_000), 0, "its-namespace");

/** The running Workflows of the crowd's pods, each with many nodes. They are made as they are asked for. */
export class Fleet {
  size = 0;
  private whole = "";
  private metadata = "";
  private version = 1;
  /** By serial number: the message with which a further step of that Workflow waits. */
  private readonly waits = new Map<number, string>();

  become(size: number, nodes: number): void {
    const isRunning = ({ object }: Template): boolean =>
      object.kind === "Workflow" && (object as Workflow).status?.phase === "Running";
    const recorded = templatesOf("healthy", {}).findLast(isRunning)!.fill(MODEL);
    const { apiVersion, kind, metadata, ...rest } = withFinishedSteps(JSON.parse(recorded) as Workflow, nodes - 1);
    const fields = Object.fromEntries(FIELDS.map((field) => [`f:${field}`, {}]));
    const ofNodes = Object.fromEntries(Object.keys(rest.status?.nodes ?? {}).map((id) => [`f:${id}`, fields]));
    const managed = { ...metadata, managedFields: [{ fieldsV1: { "f:status": { "f:nodes": ofNodes } } }] };
    this.whole = JSON.stringify({ apiVersion, kind, metadata: managed, ...rest });
    this.metadata = JSON.stringify({ kind: "PartialObjectMetadata", apiVersion: "meta.k8s.io/v1", metadata: managed });
    this.size = size;
  }

  /** Gives every Workflow a new resourceVersion, and these a step that waits. */
  change(waiting: number[], message: string): void {
    this.version += 1;
    for (const serial of waiting) this.waits.set(serial, message);
  }

  object(name: string): string | undefined {
    const serial = serialIn(name) ?? Infinity;
    return serial < this.size ? this.fill(this.whole, serial) : undefined;
  }

  /** Like the API server's cache, it takes no notice of the limit when it is asked for the metadata. */
  *list(onlyMetadata: boolean, offset: number, limit: number): Generator<string> {
    const end = onlyMetadata ? this.size : Math.min(offset + limit, this.size);
    const metadata = JSON.stringify({ resourceVersion: `${this.version}`, continue: end < this.size ? `${end}` : "" });
    let chunk = onlyMetadata
      ? `{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1","metadata":${metadata},"items":[`
      : '{"apiVersion":"argoproj.io/v1alpha1","items":[';
    for (let serial = offset; serial < end; serial++) {
      chunk += (serial === offset ? "" : ",") + this.fill(onlyMetadata ? this.metadata : this.whole, serial);
      if (chunk.length < CHUNK_SIZE) continue;
      yield chunk;
      chunk = "";
    }
    yield onlyMetadata ? `${chunk}]}` : `${chunk}],"kind":"WorkflowList","metadata":${metadata}}`;
  }

  private fill(text: string, serial: number): string {
    const { name, namespace, workflowUid } = blanksOf(serial, "", 0);
    const message = this.waits.get(serial);
    const waiter = message && {
      id: "waiter",
      name: "waiter",
      type: "Pod",
      phase: "Pending",
      startedAt: MODEL.time,
      message,
    };
    return text
      .replaceAll(MODEL.name, name)
      .replace(MODEL.namespace, namespace)
      .replace(MODEL.workflowUid, workflowUid)
      .replace('"resourceVersion":"0"', `"resourceVersion":"${this.version}"`)
      .replace('"nodes":{', waiter ? `"nodes":{"waiter":${JSON.stringify(waiter)},` : "$&");
  }
}
