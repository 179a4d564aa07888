// What the model of Argo does with outputs and its status finalizer, with no watchdog.
import { expect, test } from "@jest/globals";
import { LATE_RESULTS, STATUS_FINALIZER } from "../../sandbox/argo/workflow.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/steps.ts";

const outputs = { parameters: [{ name: "answer", valueFrom: { path: "/tmp/answer", default: "none" } }] };
const late = { [LATE_RESULTS]: "true" };

/** Its step's pull fails on the one machine until that is mended. */
async function stalled({ argo = {}, labels = {} }) {
  const rig = openRig("", { machines: ["m1"], argo });
  rig.setMode("a", undefined);
  rig.sandbox.kubelet.break("m1", "pull");
  const run = rig.submit("a", "job", oneStep(steps.runsFor(60), { outputs }), { labels });
  await rig.advance(30 * SECOND);
  const address = { plural: "pods", namespace: "a", name: "job" } as const;
  return { rig, run, forceDelete: () => rig.sandbox.api.writes.delete(address, { gracePeriodSeconds: 0 }) };
}

test.each([
  ["a step reports what its main wrote", {}, false, "/tmp/answer"],
  ["Argo waits for a task result that is late and open", late, false, "/tmp/answer"],
  ["a second pod's outputs replace the defaults of the first", {}, true, "/tmp/answer"],
  ["Argo keeps those defaults if the task result is late and sealed", late, true, "none"],
])("%s", async (_name, labels, isDeleted, value) => {
  const { rig, run, forceDelete } = await stalled({ labels });
  rig.sandbox.kubelet.mend("m1");
  if (isDeleted) forceDelete();
  await rig.advance(5 * MINUTE);
  expect(run.attempts()).toMatchObject([{ phase: "Succeeded", outputs: { parameters: [{ name: "answer", value }] } }]);
});

test("a pod has the status finalizer until its node has ended", async () => {
  const { rig, run } = await stalled({ argo: { statusFinalizer: true } });
  expect(run.pods()[0].metadata.finalizers).toEqual([STATUS_FINALIZER]);
  rig.sandbox.kubelet.mend("m1");
  await rig.advance(5 * MINUTE);
  expect([run.phase(), run.pods()[0].metadata.finalizers]).toEqual(["Succeeded", []]);
});

test("deleting a pod that has the status finalizer costs its attempt", async () => {
  const { rig, run, forceDelete } = await stalled({ argo: { statusFinalizer: true } });
  forceDelete();
  await rig.advance(MINUTE);
  expect([run.attempts().length, run.pods()]).toEqual([1, []]);
  expect(run.phase()).toMatch(/Failed|Error/);
});
