import { owningWorkflow } from "../../core/argo/identity.ts";
import { argoLabels, isOursOrArgos } from "../../core/argo/names.ts";
import { type Template, templateOfPod } from "../../core/argo/template.ts";
import { readWorkflow, type Workflow } from "../../core/argo/workflow.ts";
import { withEvent } from "../../core/diagnosis/event-log.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import { type PodEvent, trimEvent } from "../../core/objects/event.ts";
import { isOlder, trimMetadata } from "../../core/objects/metadata.ts";
import { type Mobility, mobilityOf } from "../../core/objects/mobility.ts";
import { type Namespace, trimNamespace } from "../../core/objects/namespace.ts";
import { type Pod, trimPod } from "../../core/objects/pod.ts";
import { Neighbours } from "./neighbours.ts";
import { type Manifest, manifestOf, Offspring } from "./offspring.ts";

/** Which steps to look at. What is left out matches all. */
export interface Selection {
  namespace?: string;
  workflow?: string;
  pod?: string;
}

export function keyOf(namespace: string, name: string): string {
  return `${namespace}/${name}`;
}

/** Undefined for a pod that is not Argo's. */
export function workflowNameOf(pod: Pod): string | undefined {
  return owningWorkflow(pod)?.name ?? pod.labels[argoLabels.workflow];
}

/** Whether this is the pod's Workflow and not a namesake. A file that was edited may have lost its UIDs. */
export function isWorkflowOf(pod: Pod, workflow: Workflow): boolean {
  const uid = owningWorkflow(pod)?.uid;
  return !uid || !workflow.uid || uid === workflow.uid;
}

/** An Argo controller may serve one namespace or one instance id, so a pod shows only that its own is at work. */
export function controllerOf({ namespace, labels }: Pick<Pod, "namespace" | "labels">): string {
  return keyOf(namespace, labels[argoLabels.instanceId] ?? "");
}

export function isSelected(wanted: Selection, step: Required<Selection>): boolean {
  return (["namespace", "workflow", "pod"] as const).every((part) => (wanted[part] ?? step[part]) === step[part]);
}

/** Undefined for a pod that could not be moved, since it has no machine or is past Pending. */
export function mobilityIfBound({ machine, phase }: Pod, raw: Json): Mobility | undefined {
  return machine !== "" && phase === "Pending" ? mobilityOf(raw) : undefined;
}

/** One look at a cluster, live or from files, trimmed to what a decision needs. */
export class Snapshot {
  readonly pods = new Map<string, { pod: Pod; template?: Template; mobility?: Mobility; manifest?: Manifest }>();
  readonly workflows = new Map<string, Workflow>();
  /** The holders of locks that were looked for, and do not exist. */
  readonly goneWorkflows = new Set<string>();
  /** The CronWorkflows that start no run while one is unfinished. */
  readonly forbiddingCrons = new Set<string>();
  readonly offspring = new Offspring();
  readonly namespaces = new Map<string, Namespace>();
  /** By the pod's key. */
  readonly events = new Map<string, readonly PodEvent[]>();
  /** When each of Argo's controllers created pods. Read only where a step's pod is missing. */
  readonly podsCreated = new Map<string, number[]>();
  readonly neighbours = new Neighbours();
  /** What the reader should know of how it was taken. */
  readonly notes: string[] = [];

  /** One of a live cluster has that cluster's clock. */
  constructor(private readonly clock?: { now(): number }) {}

  /** In a live one, a pod that is not here does not exist. */
  get isLive(): boolean {
    return this.clock !== undefined;
  }

  /** Of two copies of an object, the newer stays. Of other kinds, only the owner is kept. */
  add(kind: string, raw: Json): void {
    this.neighbours.put(kind, raw);
    if (kind === "Pod") this.addPod(raw);
    else if (kind === "Event") this.addEvent(raw);
    else if (kind === "Workflow") this.addWorkflow(readWorkflow(raw));
    else if (kind === "Namespace")
      this.namespaces.set(text(record(raw.metadata).name), trimNamespace(raw, isOursOrArgos));
    else if (kind === "CronWorkflow") this.addCron(raw);
    else this.offspring.addOwner(raw);
  }

  /** Takes the last state of an object that was deleted. A pod or a Workflow that has taken its name since then stays. */
  remove(kind: string, raw: Json): void {
    const { namespace, name, uid } = trimMetadata(raw);
    const key = keyOf(namespace, name);
    const pod = kind === "Pod" ? (this.pods.get(key)?.pod ?? this.offspring.pods.get(key)) : undefined;
    const known = kind === "Workflow" ? this.workflows.get(key) : pod;
    if (known && known.uid !== uid) return;
    this.neighbours.put(kind, raw, true);
    if (kind === "Pod") {
      this.pods.delete(key);
      this.offspring.removePod(key);
    } else if (kind === "Workflow") {
      this.workflows.delete(key);
      this.goneWorkflows.add(key);
    } else if (kind === "Namespace") this.namespaces.delete(name);
    else if (kind === "CronWorkflow") this.forbiddingCrons.delete(key);
  }

  eventsOf(namespace: string, podName: string): readonly PodEvent[] {
    return this.events.get(keyOf(namespace, podName)) ?? [];
  }

  workflowOf(pod: Pod): Workflow | undefined {
    const workflow = this.workflows.get(keyOf(pod.namespace, workflowNameOf(pod) ?? ""));
    return workflow && isWorkflowOf(pod, workflow) ? workflow : undefined;
  }

  private addPod(raw: Json): void {
    const pod = trimPod(raw, isOursOrArgos);
    const key = keyOf(pod.namespace, pod.name);
    if (workflowNameOf(pod) === undefined) return void this.offspring.addPod(key, pod);
    const known = this.pods.get(key)?.pod;
    if (known && isOlder(pod, known)) return;
    const manifest = pod.phase === "Running" ? manifestOf(raw) : undefined;
    this.pods.set(key, { pod, template: templateOfPod(raw), mobility: mobilityIfBound(pod, raw), manifest });
  }

  private addCron({ metadata, spec }: Json): void {
    const { namespace, name } = record(metadata);
    if (record(spec).concurrencyPolicy === "Forbid") this.forbiddingCrons.add(keyOf(text(namespace), text(name)));
  }

  private addWorkflow(workflow: Workflow): void {
    const key = keyOf(workflow.namespace, workflow.name);
    const known = this.workflows.get(key);
    this.goneWorkflows.delete(key);
    if (!known || !isOlder(workflow, known)) this.workflows.set(key, workflow);
  }

  private addEvent(raw: Json): void {
    const event = trimEvent(raw);
    if (!event) return;
    const known = this.eventsOf(event.namespace, event.podName);
    const arrival = this.clock && { now: this.clock.now(), isLive: false };
    const events = arrival ? withEvent(known, event, arrival) : withEventAsWritten(known, event);
    this.events.set(keyOf(event.namespace, event.podName), events);
  }
}

/** A file may be made up or edited, so its Events keep their own times, and need not have names. */
function withEventAsWritten(events: readonly PodEvent[], event: PodEvent): readonly PodEvent[] {
  const fields = ["name", "container", "reason", "firstAt", event.name ? "name" : "message"] as const;
  const copy = events.find((other) => fields.every((field) => other[field] === event[field]));
  if (!copy) return [...events, event];
  return event.lastAt < copy.lastAt ? events : events.map((other) => (other === copy ? event : other));
}
