import { nodeOfPod, workflowKey, workflowOf, workflowOfKey } from "../core/argo/identity.ts";
import { readMark } from "../core/argo/mark.ts";
import { argoLabels, keys } from "../core/argo/names.ts";
import { resumePatch } from "../core/argo/pod-writes.ts";
import { safeText } from "../core/decision/message.ts";
import type { Json } from "../core/json/fields.ts";
import type { Pod } from "../core/objects/pod.ts";
import { pods } from "../core/objects/resources.ts";
import { MINUTE } from "../core/policy/duration.ts";
import { ifGone, messageOf } from "../kube/api-error.ts";
import { namespaceOf, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import { type MarkedPods, trimMarkedPod } from "./cache/marked-pods.ts";
import type { Watches } from "./cache/watches.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";
import { podTarget } from "./remedies/moves.ts";

export interface SweepParts {
  marked: MarkedPods;
  reader: WorkflowReader;
  watchesOf(namespace: string): Watches | undefined;
}

type FencedPod = Pick<Pod, "namespace" | "name" | "uid" | "owner">;

export const FIRST_SWEEP = MINUTE;
const SWEEP_EVERY = 10 * MINUTE;
/** How many one sweep checks. Past `shared`, only a namespace under its `own` gets more. */
const FENCED_PODS = { shared: 20_000, own: 100 };
const RELEASED_PODS = {
  labelSelector: `${argoLabels.completed}=true,${argoLabels.workflow},!${keys.enforcing}`,
  fieldSelector: "status.phase!=Succeeded",
};

/**
 * Finds what no watch shows: fenced pods that have lost our label while their node is unfinished.
 * Its key is a watched namespace, or none for the whole cluster.
 */
export class Sweep implements Reconciler {
  readonly workers = 1;
  /** By key, and then by workflow: its resourceVersion and how many such pods it had when it was last read. */
  private readonly checked = new Map<string, Map<string, string>>();

  constructor(
    private readonly context: Context,
    private readonly parts: SweepParts,
  ) {}

  async reconcile(key: string): Promise<Requeue> {
    const { reader, marked } = this.parts;
    const namespace = namespaceOf(key) || undefined;
    const watches = this.parts.watchesOf(namespaceOf(key));
    if (marked.hasSkipped(namespace)) watches?.marked.relist();
    try {
      // The pods first: a node that is finished by the time that its Workflow is read needs nothing.
      const released = await this.listReleased(namespace);
      const [before, checked] = [this.checked.get(key), new Map<string, string>()];
      if (released.size > 0)
        await reader.listMetadata(namespace, (metadata) => {
          const fenced = released.get(workflowKey(metadata));
          if (fenced) checked.set(workflowKey(metadata), `${metadata.resourceVersion} ${fenced.length}`);
        });
      for (const [workflow, state] of checked) {
        if (before?.get(workflow) === state) continue;
        await this.check(workflow, released.get(workflow) ?? []).catch((error: unknown) => {
          checked.delete(workflow);
          this.warn(error, namespaceOf(workflow));
        });
      }
      this.checked.set(key, checked);
    } catch (error) {
      this.warn(error, namespace); // The back-off would list everything again within seconds.
      return FIRST_SWEEP;
    }
    return SWEEP_EVERY;
  }

  /** The pods that have a mark and a fence, and not our label, by workflow. Nearly all were released rightly. */
  private async listReleased(namespace: string | undefined): Promise<Map<string, FencedPod[]>> {
    const { client, stop: signal } = this.context;
    const [released, counts] = [new Map<string, FencedPod[]>(), new Map<string, number>()];
    let total = 0;
    const take = (raw: Json): void => {
      const pod = trimMarkedPod(raw);
      const [workflow, own] = [readMark(pod) && workflowOf(pod), counts.get(pod.namespace) ?? 0];
      if (!workflow || (total >= FENCED_PODS.shared && own >= FENCED_PODS.own)) return;
      const siblings = released.getOrInsert(workflowKey(workflow), []);
      siblings.push({ namespace: pod.namespace, name: pod.name, uid: pod.uid, owner: pod.owner });
      counts.set(pod.namespace, own + 1);
      total += 1;
    };
    await client.list({ resource: pods, namespace }, take, { query: RELEASED_PODS, signal });
    return released;
  }

  private async check(key: string, fenced: FencedPod[]): Promise<void> {
    const stranded = await this.parts.reader.with(workflowOfKey(key), { canWait: true }, ({ workflow }) =>
      workflow && !workflow.over ? fenced.filter((pod) => nodeOfPod(workflow, pod)?.finished === false) : [],
    );
    for (const pod of stranded) await this.resume(pod);
  }

  /** With our label back, the watch brings the pod, and its enforcement is finished like any other. */
  private async resume(fenced: FencedPod): Promise<void> {
    const { client, log } = this.context;
    const raw = await client.get(podTarget(fenced), { canWait: true });
    const pod = raw && trimMarkedPod(raw);
    if (pod?.uid !== fenced.uid || !readMark(pod)) return;
    await client.patch(podTarget(pod), resumePatch(pod), { canWait: true }).catch(ifGone(pod, 409));
    log.warn({ namespace: pod.namespace, pod: pod.name }, "found a step that was left half failed; finishing it");
  }

  private warn(error: unknown, namespace: string | undefined): void {
    const { log, stop } = this.context;
    if (!stop.aborted) log.warn({ namespace, error: safeText(messageOf(error)) }, "could not sweep for lost pods");
  }
}
