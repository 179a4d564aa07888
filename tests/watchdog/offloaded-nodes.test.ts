// With the nodes in Argo's database, the watchdog only stops the pod, and Argo ends the node.
import { expect, test } from "@jest/globals";
import { readHistory } from "../../core/argo/history.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { MINUTE } from "../support/rig.ts";
import { isNodeWrite, NAMESPACE, openScene, withOneRetry } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

const policy = "deadlines: { FailedMount: 1m, ErrImagePull: 1m, NoMatchingNode: 1m }";
const argo = { offloadsNodes: true };

test.each([
  ["an unschedulable step", steps.unschedulable],
  ["a step with a missing image", steps.missingImage],
  ["a step with a missing volume", steps.secretVolume("absent")],
])("%s is failed and retried with no write to its nodes", async (_name, step) => {
  const { rig, run } = await openScene({ policy, argo, step: withOneRetry(step) });
  await rig.advance(10 * MINUTE);
  expect(run.workflow().status).toMatchObject({ phase: "Failed", offloadNodeStatusVersion: expect.any(String) });
  expect(run.attempts().map(({ phase }) => phase)).toEqual(["Failed", "Failed"]);
  // A live kubelet puts its own message on a pod that it stops, and Argo copies whichever it sees.
  for (const { message } of run.attempts()) expect(message).toMatch(/^stallwatch: |longer than the specified deadline/);
  expect(rig.logged("step failed")).toHaveLength(2);
  expect(rig.requests.filter(isNodeWrite)).toEqual([]);
  expect(readHistory(readWorkflow(run.workflow())).actions).toMatchObject([{ remedy: "fail" }, { remedy: "fail" }]);
  expect(run.pods().map(({ metadata }) => metadata.labels["stallwatch.io/enforcing"])).toEqual([undefined, undefined]);
});

test("a step that was failed does not run when its Secret then comes", async () => {
  const { rig, run, hasRun } = await openScene({ policy, argo, step: steps.secretVolume("late") });
  expect(await rig.clock.advanceUntil(() => run.attempts()[0].phase === "Failed", 5 * MINUTE)).toBe(true);
  rig.addSecret(NAMESPACE, "late");
  await rig.advance(5 * MINUTE);
  expect([run.phase(), hasRun()]).toEqual(["Failed", false]);
});
