import { readStopping, restoreSidecarsPatch, stopSidecarsPatch } from "../../core/argo/sidecars.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import { toPatchAPod } from "../permissions.ts";
import { reportHealEnd } from "../report/heals.ts";
import { CureRemedy } from "./heal.ts";
import { podTarget } from "./moves.ts";
import type { Decision } from "./remedy.ts";

/** Has the kubelet stop the sidecars of a step whose work has ended. Argo then ends the step as its main ended. */
export class StopSidecars extends CureRemedy {
  readonly name = "stop-sidecars";
  readonly permissions = toPatchAPod;

  /** Takes the patch back from a pod that has not ended in time. Its key is a step. */
  readonly undo: Reconciler = { workers: 8, reconcile: (key) => this.undoIfLate(key) };

  async begin({ step: { pod } }: Decision): Promise<number> {
    const { client } = this.context;
    const patch = stopSidecarsPatch(pod, client.clock.now());
    this.steps.putPod("MODIFIED", await client.patch(podTarget(pod), patch, { urgent: true, isStrategic: true }));
    // It is due again only if an admission webhook has dropped the change.
    return 60 * SECOND;
  }

  private async undoIfLate(key: string): Promise<Requeue> {
    const { client } = this.context;
    const tracked = this.steps.current(key);
    const stopping = tracked && !tracked.step.gone ? readStopping(tracked.step.pod) : undefined;
    if (!tracked || !stopping || stopping.isUndone) return NEVER;
    const left = Date.parse(stopping.undoAt) - client.clock.now();
    if (left > 0) return left;
    const { pod } = tracked.step;
    const restored = await client.patch(podTarget(pod), restoreSidecarsPatch(pod, stopping), { isStrategic: true });
    this.steps.putPod("MODIFIED", restored);
    reportHealEnd(this.context, pod, tracked.workflow, this.name, "undone");
    return NEVER;
  }
}
