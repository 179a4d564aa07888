// A pod that is deleted on a machine that has gone silent stays Terminating for good.
import { describe, expect, test } from "@jest/globals";
import { MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

describe.each([
  ["in the Workflow", false],
  ["offloaded", true],
])("a step that is stuck terminating, with its nodes %s,", (_where, offloadsNodes) => {
  test.each([
    ["is failed, and its pod is force-deleted", {}, 0],
    ["is failed, and keeps its pod if it held a lock", { synchronization: { mutexes: [{ name: "one" }] } }, 1],
  ])("%s", async (_name, lock, podsLeft) => {
    const { rig, run, isMarked } = await openScene({
      step: { ...steps.runsFor(3600), ...lock },
      argo: { offloadsNodes },
    });
    await rig.advance(30 * SECOND);
    const [{ metadata, spec }] = run.pods();
    rig.sandbox.kubelet.silence(spec.nodeName);
    await rig.sandbox.client.delete({ plural: "pods", namespace: NAMESPACE, name: metadata.name });
    await rig.advance(5 * MINUTE - SECOND);
    expect(isMarked()).toBe(false);

    await rig.advance(5 * MINUTE);
    expect(run.attempts()).toMatchObject([
      { phase: "Failed", message: expect.stringMatching(/^stallwatch: StuckTerminating/) },
    ]);
    expect(run.phase()).toBe("Failed");
    expect(run.pods().map((pod) => pod.metadata.labels["stallwatch.io/enforcing"])).toEqual(
      Array(podsLeft).fill(undefined),
    );
  });
});
