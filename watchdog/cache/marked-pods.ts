import { workflowKey, workflowOf, type WorkflowRef } from "../../core/argo/identity.ts";
import { type Mark, readMark } from "../../core/argo/mark.ts";
import { keys } from "../../core/argo/names.ts";
import { type Enforcement, isFenced } from "../../core/argo/protocol.ts";
import { templateOfPod } from "../../core/argo/template.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import { isOlder } from "../../core/objects/metadata.ts";
import { type Pod, trimPod } from "../../core/objects/pod.ts";
import { pods } from "../../core/objects/resources.ts";
import type { Change, ReflectorOptions } from "../../kube/reflector.ts";
import type { Context } from "../context.ts";
import { stepKey } from "./tracked-step.ts";
import { watchFailed } from "./watch-failed.ts";

interface MarkedRecord extends Pick<Enforcement, "pod" | "mark" | "template" | "gone"> {
  readonly workflow: WorkflowRef;
  /** The pod may have changed in a way that the watch did not show. */
  isInDoubt: boolean;
  bytes: number;
}

export type MarkedPod = Readonly<MarkedRecord>;

/** In bytes of JSON; an ordinary pod comes to 2 KiB. Past `shared`, only a namespace under its `own` gets more. */
const BUDGET = { own: 2 ** 20 / 4, shared: 8 * 2 ** 20, all: 16 * 2 ** 20 };

/** The pods whose steps are being failed, in any namespace: what has been begun is finished even after an opt-out. */
export class MarkedPods {
  /** The watches that have had pods left out for want of room, by their namespace. */
  private readonly skipped = new Set<string | undefined>();
  private readonly byPod = new Map<string, MarkedRecord>();
  private readonly byWorkflow = new Map<string, Set<MarkedRecord>>();
  private readonly bytes = new Map<string, number>();
  private total = 0;

  constructor(private readonly context: Context) {}

  all(): MarkedPod[] {
    return [...this.byPod.values()];
  }

  /** Its steps' own pods. */
  ofWorkflow(key: string): MarkedPod[] {
    return [...(this.byWorkflow.get(key) ?? [])].filter(({ mark }) => !mark.tasks);
  }

  agentsOf(key: string): MarkedPod[] {
    return [...(this.byWorkflow.get(key) ?? [])].filter(({ mark }) => mark.tasks);
  }

  /** Whether the watch on this namespace, or on the whole cluster, must list again to find every marked pod. */
  hasSkipped(namespace: string | undefined): boolean {
    return this.skipped.has(namespace);
  }

  hasRoom(namespace: string): boolean {
    return this.total < ((this.bytes.get(namespace) ?? 0) < BUDGET.own ? BUDGET.all : BUDGET.shared);
  }

  /** The watch on pods with our label. That is how work is resumed after a crash or from another leader. */
  watch(namespace: string | undefined): ReflectorOptions {
    return {
      target: { resource: pods, namespace },
      query: { labelSelector: keys.enforcing },
      onObject: (change, raw) => this.put(change, raw),
      onListStart: () => {
        this.skipped.delete(namespace);
        for (const marked of this.all())
          if ((namespace ?? marked.pod.namespace) === marked.pod.namespace) this.doubt(marked);
      },
      onError: watchFailed(this.context, "enforcements", namespace),
    };
  }

  /** Takes a pod from that watch or from a live read. Returns whether it carries an enforcement. */
  put(change: Change, raw: Json): boolean {
    const pod = trimMarkedPod(raw);
    const mark = change === "DELETED" || pod.labels[keys.enforcing] === undefined ? undefined : readMark(pod);
    const known = this.byPod.get(stepKey(pod));
    if (known?.pod.uid === pod.uid && change !== "DELETED") {
      const matters =
        isOlder(known.pod, pod) && (pod.phase !== known.pod.phase || isFenced(pod) !== isFenced(known.pod));
      this.notePod(known, pod);
      if (matters) this.wake(known);
      // A pod's labels can grow without limit after it has been let in.
      if (known.bytes > BUDGET.own && !this.hasRoom(pod.namespace)) this.skip(pod, known);
    } else if (known && (!mark || isOlder(pod, known.pod))) {
      this.doubt(known);
      this.wake(known);
    } else if (mark && this.hasRoom(pod.namespace)) {
      const marked = this.begin({ pod, mark, template: templateOfPod(raw) });
      if (marked) this.wake(marked);
    } else if (mark) {
      this.skip(pod);
    }
    return mark !== undefined;
  }

  /** Argo has created a pod, perhaps for an attempt that is being failed. */
  noteNewPod(raw: Json): void {
    const { namespace, name, uid } = record(raw.metadata);
    const known = this.byPod.get(stepKey({ namespace: text(namespace), name: text(name) }));
    if (!known || known.pod.uid === uid) return;
    this.doubt(known);
    this.context.queue.addNow(reconcilerOf(known), workflowKey(known.workflow));
  }

  /** The watch may have brought the same pod, or a later copy of it, first. */
  begin({ pod, mark, template }: Pick<Enforcement, "pod" | "mark" | "template">): MarkedPod | undefined {
    const [known, workflow] = [this.byPod.get(stepKey(pod)), workflowOf(pod)];
    if (!workflow || known?.pod.uid === pod.uid) return known;
    if (known) this.forget(known);
    const marked: MarkedRecord = { workflow, pod, mark, template, gone: undefined, isInDoubt: false, bytes: 0 };
    const key = workflowKey(workflow);
    this.byPod.set(stepKey(pod), marked);
    this.byWorkflow.getOrInsertComputed(key, () => new Set()).add(marked);
    this.charge(marked, JSON.stringify([pod, template]).length);
    return marked;
  }

  /** Takes a later copy of the pod, or with a `mark` a replacement that has been adopted. */
  notePod(marked: MarkedPod, pod: Pod, mark?: Mark): void {
    if (mark || !isOlder(pod, marked.pod))
      Object.assign(marked, { pod, mark: mark ?? readMark(pod) ?? marked.mark, gone: undefined });
    if (this.has(marked)) this.charge(marked, JSON.stringify([marked.pod, marked.template]).length);
  }

  noteGone(marked: MarkedPod, replacement: Pod | undefined): void {
    Object.assign(marked, { gone: { replacement } });
  }

  doubt(marked: MarkedPod, isInDoubt = true): void {
    Object.assign(marked, { isInDoubt });
  }

  has(marked: MarkedPod): boolean {
    return this.byPod.get(stepKey(marked.pod)) === marked;
  }

  forget(marked: MarkedPod): void {
    if (!this.has(marked)) return;
    const key = workflowKey(marked.workflow);
    const siblings = this.byWorkflow.get(key);
    if (siblings?.delete(marked) && siblings.size === 0) this.byWorkflow.delete(key);
    this.byPod.delete(stepKey(marked.pod));
    this.charge(marked, 0);
  }

  private skip({ namespace }: Pod, known?: MarkedPod): void {
    if (known) this.forget(known);
    this.skipped.add(undefined).add(namespace);
  }

  private charge(marked: MarkedRecord, bytes: number): void {
    const { namespace } = marked.pod;
    const own = (this.bytes.get(namespace) ?? 0) + bytes - marked.bytes;
    if (own > 0) this.bytes.set(namespace, own);
    else this.bytes.delete(namespace);
    this.total += bytes - marked.bytes;
    marked.bytes = bytes;
  }

  private wake(marked: MarkedPod): void {
    this.context.queue.add(reconcilerOf(marked), workflowKey(marked.workflow));
  }
}

function reconcilerOf({ mark }: MarkedPod): "failStep" | "failTasks" {
  return mark.tasks ? "failTasks" : "failStep";
}

/** With every label, since podGC may select on any, and no annotation but the mark. */
export function trimMarkedPod(raw: Json): Pod {
  const pod = trimPod(raw);
  const verdict = pod.annotations[keys.verdict];
  pod.annotations = verdict === undefined ? {} : { [keys.verdict]: verdict };
  return pod;
}
