import { expect, test } from "@jest/globals";
import { MINUTE, openRig } from "../support/rig.ts";
import { isWorkflowRead } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const WORKFLOWS = 20;

const isRequest = ({ path }) => !path.includes("watch=true");

test.each([
  [16, "requests", isRequest, false],
  [16 + 2, "requests with the Workflow's message", isRequest, true],
  [4, "reads of the Workflow", isWorkflowRead, true],
])("failing a one-step workflow takes at most %i %s", async (most, _what, counts, workflowMessage) => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  rig.setMode("a", "enforce");
  rig.startWatchdog({ workflowMessage });
  await rig.advance(6 * MINUTE);
  const before = rig.requests.length;
  const runs = Array.from({ length: WORKFLOWS }, (_, index) =>
    rig.submit("a", `job-${index}`, oneStep(steps.secretVolume("absent"))),
  );
  await rig.advance(3 * MINUTE);
  expect(runs.flatMap((run) => run.failed())).toHaveLength(WORKFLOWS);
  expect(
    rig.store.list({ plural: "pods" }).filter(({ metadata }) => metadata.labels["stallwatch.io/enforcing"]),
  ).toEqual([]);
  expect(rig.requests.slice(before).filter(counts).length / WORKFLOWS).toBeLessThanOrEqual(most);
});
