import type { Mark } from "../../core/argo/mark.ts";
import { taskResults } from "../../core/argo/names.ts";
import { taskResultOutputsPatch } from "../../core/argo/outputs.ts";
import * as writes from "../../core/argo/pod-writes.ts";
import { markedNode, type Move } from "../../core/argo/protocol.ts";
import { templateOfNode } from "../../core/argo/template.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { Json } from "../../core/json/fields.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { pods, type Target } from "../../core/objects/resources.ts";
import { ifGone, ignoring, isRefusal } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { type MarkedPod, type MarkedPods, trimMarkedPod } from "../cache/marked-pods.ts";

/** The moves that concern one pod. The others are a write to the Workflow, or no write at all. */
export type PodMove = Exclude<Move, { kind: "wait" | "forget" }>;

export function podTarget({ namespace, name }: Pick<Pod, "namespace" | "name">): Target {
  return { resource: pods, namespace, name };
}

/** The requests behind each move. What they show of the pod goes to the cache. */
export class PodWrites {
  constructor(
    private readonly client: KubeClient,
    private readonly cache: MarkedPods,
  ) {}

  async make(marked: MarkedPod, move: PodMove, workflow: Workflow | undefined): Promise<void> {
    const { client, cache } = this;
    const { pod, mark } = marked;
    const patch = async (body: Json, subresource?: string, adopted?: Mark): Promise<void> =>
      cache.notePod(marked, trimMarkedPod(await client.patch({ ...podTarget(pod), subresource }, body)), adopted);

    switch (move.kind) {
      case "fence":
        return patch(writes.fencePatch(pod));
      case "setDeadline":
        return patch(writes.deadlinePatch(pod));
      case "setStatus":
        return patch(writes.statusPatch(pod, mark, client.clock.now()), "status");
      case "seal":
        return workflow && this.seal(marked, workflow);
      case "unseal": {
        const target = { resource: taskResults, namespace: pod.namespace, name: mark.nodeId };
        return void (await client
          .patch(target, writes.unsealPatch(marked.gone ? marked.gone.replacement : pod))
          .catch(ifGone(target)));
      }
      case "handOver":
        return patch(writes.handOverPatch(pod, mark));
      case "adopt": {
        const adopted: Mark = {
          ...mark,
          containersRun: undefined,
          podUid: move.pod.uid,
          order: "fence-first",
          machineLost: false,
        };
        // The deadline follows as a move of its own if it is refused here.
        const adopt = (withDeadline: boolean): Promise<void> =>
          patch(writes.markPatch(move.pod, adopted, withDeadline), undefined, adopted);
        return adopt(true).catch((error: unknown) =>
          isRefusal(error) ? adopt(false) : Promise.reject(error as Error),
        );
      }
      case "delete":
        await client.delete(podTarget(pod), pod.uid, move.force ? 0 : undefined);
        return cache.doubt(marked);
      case "linger":
        return patch(writes.lingerPatch(pod));
      case "release":
        return patch(move.abandon ? writes.abandonPatch(pod, workflow?.over ?? true) : writes.releasePatch(pod));
    }
  }

  async reread(marked: MarkedPod): Promise<void> {
    const { client, cache } = this;
    // First, so that a doubt that arises during the read stands.
    cache.doubt(marked, false);
    const raw = await client.get(podTarget(marked.pod)).catch((error: unknown) => {
      cache.doubt(marked);
      throw error;
    });
    const pod = raw && trimMarkedPod(raw);
    if (pod?.uid === marked.pod.uid) cache.notePod(marked, pod);
    else cache.noteGone(marked, pod);
  }

  private async seal(marked: MarkedPod, workflow: Workflow): Promise<void> {
    const { client } = this;
    const { pod, mark, template } = marked;
    const collection = { resource: taskResults, namespace: workflow.namespace };
    const target = { ...collection, name: mark.nodeId };
    const relabel = (): Promise<Json> => client.patch(target, writes.sealPatch);
    // An executor that has started has made the task result already.
    const probablyExists = pod.containers.some(({ kind, startedAt }) => kind === "regular" && startedAt !== undefined);
    const sealed =
      (probablyExists ? await relabel().catch(ifGone(target)) : undefined) ??
      (await client.create(collection, writes.sealedTaskResult(workflow, mark.nodeId)).catch(ignoring(409))) ??
      (await relabel());
    // Work that has succeeded may yet report its real outputs, and no later step should see a default before that.
    if (mark.exitCode === "0") return;
    const outputs = taskResultOutputsPatch(sealed, templateOfNode(workflow, markedNode(workflow, marked), template));
    if (outputs) await client.patch(target, outputs).catch(ignoring(422));
  }
}
