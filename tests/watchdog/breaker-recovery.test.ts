// The breaker lets go only when a step passes the stage at which the others are stuck.
import { describe, expect, test } from "@jest/globals";
import { errors, IMAGE } from "../support/pods.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { playing } from "../support/scene.ts";
import { oneStep } from "../support/workflows.ts";

describe("the steps of a registry's outage stay held", () => {
  async function check(change) {
    const rig = openRig("deadlines: { ImagePullFailed: 1m }\nbreaker: { steps: 6, hold: 1h }");
    rig.setMode("a", "enforce");
    const spec = oneStep({ container: { image: IMAGE, command: ["true"] }, schedulerName: "none" });
    const runs = Array.from({ length: 6 }, (_, index) => rig.submit("a", `job-${index}`, spec));
    rig.startWatchdog();
    await rig.advance(20 * SECOND);
    rig.sandbox.kubelet.stop();
    const kubelets = runs.map((run, index) => playing(rig, run.pods()[0], `machine-${index}`));
    for (const kubelet of kubelets) kubelet.failPull(errors.outage);
    await rig.advance(3 * MINUTE);
    await change(rig, runs[0], kubelets[0]);
    await rig.advance(7 * MINUTE);
    expect(runs.slice(1).map((run) => run.phase())).toEqual(Array(5).fill("Running"));
  }

  test("while nothing changes", () => check(() => {}));

  test("when one of them is deleted", () =>
    check(({ store }, run) => {
      store.remove("workflows", run.workflow());
      store.remove("pods", run.pods()[0]);
    }));

  test("when the error of one changes from 503 to 429", () =>
    check(async (rig, _run, kubelet) => {
      kubelet.beginPull();
      await rig.advance(2 * SECOND);
      kubelet.failPull(errors.rateLimited);
    }));
});
