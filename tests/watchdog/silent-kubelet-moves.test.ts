import { describe, expect, test } from "@jest/globals";
import { rawMachine } from "../support/machines.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { annotated, cluster, FOUR, phasesOf } from "../support/sick-cluster.ts";
import { oneStep, steps } from "../support/steps.ts";

describe("a pod that a silent kubelet never acknowledged", () => {
  const asked = annotated({ "stallwatch.io/heal.KubeletSilent": "1m" });

  test("is moved with many others, though their new pods are unacknowledged for a moment", async () => {
    const { rig, kubelet, submit, deletions } = await cluster();
    kubelet.silence("m1");
    const runs = [];
    for (let index = 0; index < 60; index++) {
      runs.push(submit(asked, `job-${index}`));
      await rig.advance(SECOND / 2);
    }
    await rig.advance(2 * MINUTE);
    expect([deletions().length, new Set(runs.flatMap(phasesOf))]).toEqual([60, new Set(["Succeeded"])]);
  });

  test("stays with many others when two machines are silent", async () => {
    const { rig, kubelet, submit, deletions } = await cluster({ machines: FOUR, sick: ["m1", "m2"] });
    for (const machine of ["m1", "m2"]) kubelet.silence(machine);
    for (let index = 0; index < 24; index++) submit(asked, `job-${index}`);
    await rig.advance(12 * MINUTE);
    expect([deletions(), rig.logged("step failed")]).toEqual([[], []]);
  });

  test.each([
    ["stays by default", {}, {}, ["m1"]],
    ["is moved where that was asked for", asked, {}, ["m1", "m2"]],
    ["stays if it holds a lock", { ...asked, synchronization: { mutexes: [{ name: "one" }] } }, {}, ["m1"]],
    ["stays if its workflow holds one", asked, { synchronization: { mutexes: [{ name: "one" }] } }, ["m1"]],
  ])("%s", async (_name, template, spec, machines) => {
    const { rig, kubelet, visited } = await cluster();
    kubelet.silence("m1");
    rig.store.put("nodes", rawMachine("m1", { ready: "Unknown" }));
    const run = rig.submit("a", "job", { ...oneStep(steps.succeeds, template), ...spec });
    await rig.advance(5 * MINUTE);
    expect([visited(), phasesOf(run)]).toEqual([machines, [machines.length > 1 ? "Succeeded" : "Pending"]]);
  });
});
