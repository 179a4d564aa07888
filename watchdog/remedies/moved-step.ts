import { nodeIdOfPod, type WorkflowRef } from "../../core/argo/identity.ts";
import { isOursOrArgos, taskResults } from "../../core/argo/names.ts";
import { reopenPatch, sealPatch, stayPatch } from "../../core/argo/pod-writes.ts";
import type { MoveNote, PodMove } from "../../core/decision/move-note.ts";
import type { Json } from "../../core/json/fields.ts";
import { type Pod, trimPod } from "../../core/objects/pod.ts";
import { ifGone } from "../../kube/api-error.ts";
import type { CallOptions, KubeClient } from "../../kube/client.ts";
import { podTarget } from "./moves.ts";

/** The pod and the task result that a noted move is about. Each write can be repeated. */
export class MovedStep {
  readonly workflow: WorkflowRef;

  constructor(
    private readonly client: KubeClient,
    { namespace, workflow, workflowUid }: MoveNote,
    readonly move: PodMove,
  ) {
    this.workflow = { namespace, name: workflow, uid: workflowUid };
  }

  /** The workflow's pod that has the moved one's name now. */
  async pod(): Promise<Pod | undefined> {
    const { namespace, uid } = this.workflow;
    const raw = await this.client.get(podTarget({ namespace, name: this.move.pod }), { canWait: true });
    const found = raw && trimPod(raw, isOursOrArgos);
    return found?.owner?.uid === uid ? found : undefined;
  }

  /** Takes back a move whose pod is still there. */
  async keep(pod: Pod): Promise<void> {
    await this.client.patch(podTarget(pod), stayPatch(pod, this.move.hadFinalizer ?? false, this.client.clock.now()));
  }

  /** It must follow the read of the pod at once. */
  reopen(): Promise<void> {
    return this.relabel(reopenPatch, { urgent: true });
  }

  seal(): Promise<void> {
    return this.relabel(sealPatch);
  }

  private async relabel(patch: Json, options?: CallOptions): Promise<void> {
    const { namespace, name } = this.workflow;
    const result = { resource: taskResults, namespace, name: nodeIdOfPod(name, this.move.pod) };
    await this.client.patch(result, patch, options).catch(ifGone(result));
  }
}
