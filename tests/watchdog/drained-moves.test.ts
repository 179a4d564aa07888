import { describe, expect, test } from "@jest/globals";
import { KubeClient } from "../../kube/client.ts";
import { W } from "../../sandbox/argo/workflow.ts";
import { settleMoves } from "../../watchdog/drain.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isPodDeletion } from "../support/scene.ts";
import { cluster, STATE } from "../support/sick-cluster.ts";
import { steps } from "../support/steps.ts";

describe("drain, with the watchdog gone", () => {
  const settle = (rig, namespace = undefined) =>
    rig.clock.run(settleMoves({ client: new KubeClient(rig.sandbox.api.transport, rig.clock), namespace }, STATE));

  test("gives its finalizer back to a pod that was not deleted", async () => {
    const { rig, submit, interfere, watchdog } = await cluster();
    const run = submit();
    await rig.advance(SECOND);
    rig.editPod(run.pods()[0], (pod) => ({ ...pod, metadata: { ...pod.metadata, finalizers: [`${W}status`] } }));
    interfere((request) => (isPodDeletion(request) ? answer(500) : undefined));
    await rig.advance(70 * SECOND);
    await rig.clock.run(watchdog.stop());
    expect(run.pods()[0].metadata.finalizers ?? []).toEqual([]);
    expect([await settle(rig, "b"), await settle(rig)]).toEqual([0, 1]);
    expect(run.pods()[0].metadata.finalizers).toEqual([`${W}status`]);
  });

  test("seals a task result that was reopened, and not while its step runs", async () => {
    const { rig, submit, watchdog } = await cluster({ sickness: "pull" });
    const run = submit(steps.runsFor(600));
    await rig.advance(3 * MINUTE);
    await rig.clock.run(watchdog.stop());
    const seal = () =>
      rig.store.list({ plural: "workflowtaskresults" })[0].metadata.labels[`${W}report-outputs-completed`];
    expect([await settle(rig), seal()]).toEqual([0, "false"]);
    rig.sandbox.argo.pause();
    rig.store.remove("pods", run.pods()[0]);
    expect([await settle(rig), seal()]).toEqual([1, "true"]);
  });
});
