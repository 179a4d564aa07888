import { argoActivity } from "../../core/argo/confirmation.ts";
import { owningWorkflow, podNameOf } from "../../core/argo/identity.ts";
import { isOursOrArgos } from "../../core/argo/names.ts";
import type { Node } from "../../core/argo/node.ts";
import { templateOfPod } from "../../core/argo/template.ts";
import { readWorkflow, type Workflow } from "../../core/argo/workflow.ts";
import { Outages } from "../../core/decision/outages.ts";
import { withEvent } from "../../core/diagnosis/event-log.ts";
import { text } from "../../core/json/fields.ts";
import { SyntaxProblem } from "../../core/json/syntax-problem.ts";
import { type PodEvent, trimEvent } from "../../core/objects/event.ts";
import { trimMetadata } from "../../core/objects/metadata.ts";
import { trimPod } from "../../core/objects/pod.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { defaultRules, type Rules } from "../../core/policy/rules.ts";
import { Neighbours } from "./neighbours.ts";
import type { RecordedChange } from "./recording.ts";
import { ReplayedStep, type Surroundings } from "./replayed-step.ts";
import { ReplayedWaits, type WaitSurroundings } from "./replayed-waits.ts";
import type { Report } from "./report.ts";
import {
  controllerOf,
  isSelected,
  isWorkflowOf,
  keyOf,
  mobilityIfBound,
  type Selection,
  workflowNameOf,
} from "./snapshot.ts";
import { Timers } from "./timers.ts";

export interface ReplayOptions {
  /** When given, it stands in for the stamps too. */
  rules: Rules | undefined;
  /** By default, the recording's end. */
  until: number | undefined;
  selection: Selection;
}

/** Watches are separate, so their changes arrive a little out of order. */
const DISORDER = MINUTE;
/** An object that is added this long after it was created comes from a list, and a list has ended after this much silence. */
const LIST_GAP = 5 * SECOND;
const LONGEST_LIST = MINUTE;

/** Runs a recording past the watchdog's decisions. */
export class Replay implements Surroundings {
  readonly rules: Rules | undefined;
  readonly timers = new Timers();
  readonly outages = new Outages(() => this.rules ?? defaultRules);
  readonly neighbours = new Neighbours();
  readonly wanting = new Set<ReplayedStep>();
  end = 0;
  private readonly all = new Map<string, ReplayedStep>();
  private readonly byPod = new Map<string, ReplayedStep>();
  private readonly byWorkflow = new Map<string, Set<ReplayedStep>>();
  /** Steps whose pod was deleted, and may yet be replaced. */
  private readonly orphans = new Set<ReplayedStep>();
  /** By the pod's key and UID. */
  private readonly events = new Map<string, readonly PodEvent[]>();
  private readonly workflows = new Map<string, Workflow>();
  /** By the workflow's key and UID. */
  private readonly waits = new Map<string, ReplayedWaits>();
  private readonly namespaces = new Map<string, Record<string, string>>();
  /** The list that is coming in. Its steps are judged once it has ended, with their Events and their fellows in an outage. */
  private list: { steps: ReplayedStep[]; began: number; lastAt: number } | undefined;
  private willReviewOutages = false;
  private willReviewSurroundings = false;

  constructor(private readonly options: ReplayOptions) {
    this.rules = options.rules;
  }

  /** Takes changes in order of time. */
  feed(change: RecordedChange): void {
    const { at, type, object } = change;
    this.end = Math.max(this.end, at);
    if (at > (this.options.until ?? Infinity) || type === "BOOKMARK") return;
    if (this.list && at > Math.min(this.list.lastAt + LIST_GAP, this.list.began + LONGEST_LIST)) this.endList();
    this.timers.runUntil(at);
    this.onNeighbour(change);
    if (object.kind === "Pod") this.onPod(change);
    else if (object.kind === "Event") this.onEvent(change);
    else if (object.kind === "Workflow") this.onWorkflow(change);
    else if (object.kind === "Namespace") this.onNamespace(change);
  }

  /** Each step as of the moment it would have been failed, or else at the end. Those not selected still count in an outage. */
  finish(): Report[] {
    const until = this.options.until ?? this.end;
    this.endList();
    this.timers.runUntil(until);
    const reports = [...this.all.values()].flatMap((step) => step.finish(until));
    const waits = [...this.waits.values()].flatMap((one) => one.finish(until, this.end));
    return [...reports, ...waits].filter((report) => isSelected(this.options.selection, report));
  }

  /** Steps join and leave an outage in bursts, so the others are judged again at most once a second. */
  outagesChanged(now: number): void {
    if (this.willReviewOutages) return;
    this.willReviewOutages = true;
    this.timers.set(now + SECOND, () => {
      this.willReviewOutages = false;
      for (const key of this.outages.takeChanged()) this.all.get(key)?.update(now + SECOND, {});
    });
  }

  /** Gives the list that a change is part of, if any. */
  private listOf({ at, type }: RecordedChange, createdAt = at): Replay["list"] {
    if (type !== "ADDED" || createdAt >= at - LIST_GAP) return undefined;
    return (this.list = { steps: [], began: at, ...this.list, lastAt: at });
  }

  private endList(): void {
    for (const step of this.list?.steps ?? []) step.begin();
    this.list = undefined;
  }

  /** Nodes come in long lists, so the steps that want them are judged again at most once a second. */
  private onNeighbour({ at, type, object }: RecordedChange): void {
    const againAt = this.neighbours.put(text(object.kind), object, type === "DELETED");
    if (againAt === undefined) return;
    const review = (now: number): void => [...this.wanting].forEach((step) => step.lookAround(now));
    if (againAt > at && againAt < Infinity) this.timers.set(againAt, () => review(againAt));
    if (this.willReviewSurroundings || this.wanting.size === 0) return;
    this.willReviewSurroundings = true;
    this.timers.set(at + SECOND, () => {
      this.willReviewSurroundings = false;
      review(at + SECOND);
    });
  }

  private onPod(change: RecordedChange): void {
    const { at, type, object } = change;
    const pod = trimPod(object, isOursOrArgos);
    const [namespace, workflowName] = [pod.namespace, workflowNameOf(pod)];
    if (workflowName === undefined) return;
    const list = this.listOf(change, pod.createdAt);
    if (type === "ADDED" && !list) this.sawArgo(at, ({ facts }) => controllerOf(facts.pod) === controllerOf(pod));

    const [key, workflowKey] = [keyOf(namespace, pod.name), keyOf(namespace, workflowName)];
    const events = this.events.get(keyOf(key, pod.uid)) ?? [];
    const known = this.byPod.get(key);
    let step = known;
    if (!step || owningWorkflow(step.facts.pod)?.uid !== owningWorkflow(pod)?.uid) {
      const workflow = this.workflows.get(workflowKey);
      step = new ReplayedStep(this, String(this.all.size), at, {
        pod,
        events,
        workflow: workflow && isWorkflowOf(pod, workflow) ? workflow : undefined,
        namespace: this.namespaces.get(namespace),
      });
      this.all.set(step.key, step);
      this.byPod.set(key, step);
      this.byWorkflow.getOrInsert(workflowKey, new Set()).add(step);
    }
    const goneAt = type === "DELETED" ? at : undefined;
    // After a gap in the watch, the news that a pod is gone can come after its replacement.
    if (goneAt && pod.uid !== step.facts.pod.uid) return;
    const mobility = mobilityIfBound(pod, object);
    this.tell(step, change, { pod, events, template: templateOfPod(object), mobility, goneAt, signs: undefined });
    if (step !== known && list) list.steps.push(step);
    else if (step !== known) step.begin();
    if (goneAt) this.orphans.add(step);
    else this.orphans.delete(step);
  }

  private onEvent(change: RecordedChange): void {
    const event = trimEvent(change.object);
    if (!event) return;
    const podKey = keyOf(event.namespace, event.podName);
    const [key, step] = [keyOf(podKey, event.podUid), this.byPod.get(podKey)];
    if (change.type === "DELETED") return void (step ?? this.events.delete(key));
    const isLive = !this.listOf(change, event.storedAt ?? event.firstAt);
    if (event.reason === "Pulled") this.outages.notePull({ ...event, lastAt: isLive ? change.at : event.firstAt });
    if (this.outages.hasChanged) this.outagesChanged(change.at);
    const events = withEvent(this.events.get(key) ?? [], event, { now: change.at, isLive });
    this.events.set(key, events);
    if (step?.facts.pod.uid === event.podUid) this.tell(step, change, { events });
  }

  private onWorkflow(change: RecordedChange): void {
    const read = readWorkflow(change.object);
    const workflow = change.type === "DELETED" ? { ...read, over: true } : read;
    const key = keyOf(workflow.namespace, workflow.name);
    const before = this.workflows.get(key);
    if (workflow.over) this.workflows.delete(key);
    else this.workflows.set(key, workflow);
    const waits = this.waits.get(keyOf(key, workflow.uid)) ?? new ReplayedWaits(this.surroundingsOfWaits);
    waits.update(workflow, change.at, !before);
    if (waits.isWorthKeeping) this.waits.set(keyOf(key, workflow.uid), waits);
    else this.waits.delete(keyOf(key, workflow.uid));
    for (const step of this.byWorkflow.get(key) ?? []) {
      if (isWorkflowOf(step.facts.pod, workflow)) this.tell(step, change, { workflow });
    }
    if (this.orphans.size > 0 && before && argoActivity(workflow) > argoActivity(before))
      this.sawArgo(change.at, ({ facts }) => facts.workflow === workflow);
  }

  private readonly surroundingsOfWaits = (workflow: Workflow): WaitSurroundings => ({
    rules: this.rules,
    namespace: { annotations: this.namespaces.get(workflow.namespace) ?? {} },
    hasPod: (node: Node) => {
      const step = this.byPod.get(keyOf(workflow.namespace, podNameOf(workflow, node)));
      return step !== undefined && step.facts.goneAt === undefined;
    },
  });

  private onNamespace(change: RecordedChange): void {
    const { name, annotations } = trimMetadata(change.object, isOursOrArgos);
    if (JSON.stringify(this.namespaces.get(name)) === JSON.stringify(annotations)) return;
    this.namespaces.set(name, annotations);
    for (const step of this.byPod.values()) {
      if (step.facts.pod.namespace === name) step.update(change.at, { namespace: annotations });
    }
  }

  private sawArgo(at: number, concerns: (step: ReplayedStep) => boolean): void {
    for (const step of this.orphans) if (concerns(step) && !step.sawArgo(at)) this.orphans.delete(step);
  }

  private tell(step: ReplayedStep, { at, line }: RecordedChange, news: Partial<ReplayedStep["facts"]>): void {
    if (at < step.time - DISORDER)
      throw new SyntaxProblem(line, "this change is far out of order, which `jq -sc 'sort_by(.at)[]'` mends");
    step.update(at, news);
  }
}
