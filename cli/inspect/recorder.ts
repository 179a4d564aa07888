import { LRUCache } from "lru-cache";
import { argoLabels, workflows } from "../../core/argo/names.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import { hasStatus, messageOf } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Reflector } from "../../kube/reflector.ts";
import { events, namespaces, pods, type Query, type Target } from "../../core/objects/resources.ts";
import { NeighbourRecorder } from "./neighbour-recorder.ts";
import { writeChange } from "./recording.ts";
import { type RecordedKind, redact } from "./redaction.ts";
import type { Selection } from "./snapshot.ts";

export interface RecorderOptions {
  selection: Pick<Selection, "namespace" | "workflow">;
  write(line: string): void;
  warn(message: string): void;
  /** The one workflow that was asked for has ended. */
  onEnd(): void;
}

/** Events wait here until their pod shows that they are a step's. Those of other pods fall out. */
const MOST_UNCLAIMED_PODS = 50_000;

/** Writes what happens to workflow pods, their Events, Workflows and Namespaces, as lines of a recording. */
export class Recorder {
  private readonly reflectors: Reflector[] = [];
  private readonly stepPods = new LRUCache<string, true>({ max: 4 * MOST_UNCLAIMED_PODS });
  private readonly unclaimed = new LRUCache<string, Map<string, Json>>({ max: MOST_UNCLAIMED_PODS });
  private readonly neighbours: NeighbourRecorder;
  private last: { type: string; object: Json } | undefined;
  private isStopped = false;

  constructor(
    private readonly client: KubeClient,
    private readonly options: RecorderOptions,
  ) {
    this.neighbours = new NeighbourRecorder(client, {
      write: (type, object) => this.writeLine(type, object),
      warn: (message) => options.warn(message),
    });
  }

  /** Pods are listed last, so that a replay knows a stall's history when it first meets the pod. */
  async start(): Promise<void> {
    const { namespace, workflow } = this.options.selection;
    const named = (name: string | undefined): Query => ({ fieldSelector: name && `metadata.name=${name}` });
    const optional = (what: string) => (error: unknown) => {
      if (!hasStatus(error, 403, 404)) throw error;
      this.options.warn(`${what} are left out: ${error.message}`);
    };
    await this.follow("Namespace", { resource: namespaces }, named(namespace)).catch(optional("Namespaces"));
    await this.follow("Workflow", { resource: workflows, namespace }, named(workflow)).catch(optional("Workflows"));
    await this.follow("Event", { resource: events, namespace }, { fieldSelector: "involvedObject.kind=Pod" });
    const labelSelector = workflow === undefined ? argoLabels.workflow : `${argoLabels.workflow}=${workflow}`;
    await this.follow("Pod", { resource: pods, namespace }, { labelSelector });
    await this.neighbours.start();
  }

  /** The last line is written again with the time, since a stalled pod can be silent for the whole recording. */
  stop(): void {
    for (const reflector of this.reflectors) reflector.stop();
    this.neighbours.stop();
    if (this.last) this.writeLine(this.last.type === "DELETED" ? "DELETED" : "MODIFIED", this.last.object);
    this.isStopped = true;
  }

  private async follow(kind: RecordedKind, target: Target, query: Query): Promise<void> {
    // What a new list lacks was deleted while the watch was down. An Event's expiry is not worth that memory.
    const known = new Map<string, Json>();
    let unlisted = new Map<string, Json>();
    const reflector = new Reflector(this.client, {
      target,
      query,
      onListStart: () => (unlisted = new Map(known)),
      onListEnd: () => unlisted.forEach((object, uid) => known.delete(uid) && this.take("DELETED", object)),
      onError: (error) =>
        this.options.warn(`the watch of ${target.resource.plural} failed and is tried again: ${messageOf(error)}`),
      onObject: (change, raw) => {
        const object = redact(kind, raw);
        const uid = uidOf(object.metadata);
        const type = change === "LISTED" ? (known.has(uid) ? "MODIFIED" : "ADDED") : change;
        unlisted.delete(uid);
        if (type === "DELETED") known.delete(uid);
        else if (kind !== "Event") known.set(uid, object);
        this.take(type, object);
      },
    });
    this.reflectors.push(reflector);
    await reflector.start().catch((error: unknown) => {
      reflector.stop();
      throw error;
    });
  }

  private take(type: string, object: Json): void {
    if (object.kind === "Event" && !this.stepPods.has(uidOf(object.involvedObject))) return this.hold(type, object);
    if (object.kind === "Pod") {
      const uid = uidOf(object.metadata);
      this.stepPods.set(uid, true);
      this.unclaimed.get(uid)?.forEach((event) => this.write("ADDED", event));
      this.unclaimed.delete(uid);
    }
    this.write(type, object);
    const isAwaited = object.kind === "Workflow" && this.options.selection.workflow !== undefined;
    if (isAwaited && (type === "DELETED" || readWorkflow(object).over)) this.options.onEnd();
  }

  private hold(type: string, event: Json): void {
    const podUid = uidOf(event.involvedObject);
    const held = this.unclaimed.get(podUid) ?? new Map<string, Json>();
    if (type === "DELETED") held.delete(uidOf(event.metadata));
    else held.set(uidOf(event.metadata), event);
    this.unclaimed.set(podUid, held);
  }

  private write(type: string, object: Json): void {
    this.neighbours.see(type, object);
    this.writeLine(type, object);
  }

  private writeLine(type: string, object: Json): void {
    if (this.isStopped) return;
    this.last = { type, object };
    this.options.write(writeChange({ at: this.client.clock.now(), type, object }));
  }
}

function uidOf(identity: unknown): string {
  return text(record(identity).uid);
}
