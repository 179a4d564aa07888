// How soon the watchdog sees a wait that no pod shows, and what that costs.
import { expect, test } from "@jest/globals";
import { timestamp } from "../../core/json/fields.ts";
import { sleep } from "../../kube/clock.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { isWorkflowRead } from "../support/scene.ts";
import { oneStep, steps } from "../support/steps.ts";
import { awaiting, mutex, pending, waiter, workflowWith } from "../support/waiting-workflows.ts";

/** Argo is stopped, and the test writes its Workflows. */
async function scene(prepare?, through?) {
  const rig = openRig("deadlines: { PodNotCreated: 0s }");
  rig.setMode("team", "enforce");
  const watchdog = rig.startWatchdog({ through: through?.(rig) });
  const prepared = prepare?.(rig);
  await rig.advance(6 * MINUTE + 6 * SECOND);
  rig.sandbox.argo.pause();
  const put = (workflow) =>
    rig.store.put(
      "workflows",
      JSON.parse(JSON.stringify(workflow).replaceAll("2026-01-01T00:00:00Z", timestamp(rig.clock.now()))),
    );
  const said = () => rig.events("StepStalled", "Workflow").map(({ message }) => message);
  return { rig, watchdog, prepared, put, said, reads: () => rig.requests.filter(isWorkflowRead).length };
}

const queued = (message) => workflowWith("job", {}, { status: { phase: "Pending", nodes: {}, message } });

test.each([
  ["WaitingForLock", waiter("job", "db", "team/old"), "held by team/old, which has ended or is gone"],
  [
    "WaitingForLock",
    workflowWith("job", { ".a": awaiting(mutex("db"), { type: "Retry" }) }),
    "Waiting for team/Mutex/db",
  ],
  ["WorkflowQueued", queued("Workflow processing has been postponed"), "postponed"],
  ["PodPostponed", workflowWith("job", { ".a": pending("out of {{widgets}}") }), "out of { {widgets}}"],
  ["PodPostponed", workflowWith("job", { ".a": { type: "HTTP", phase: "Pending" } }), "there is no agent pod"],
])("%s is seen within two minutes, said once, read once and never failed", async (cause, workflow, words) => {
  const { rig, watchdog, put, said, reads } = await scene();
  const { metadata } = put(workflow);
  await rig.advance(2 * MINUTE);
  expect(said()).toEqual([expect.stringMatching(`${cause}: .*only reports this wait`)]);
  expect(said()[0]).toContain(words);
  await rig.advance(60 * MINUTE);
  expect(await watchdog.metrics()).toContain(`stallwatch_stalled_steps{namespace="team",cause="${cause}"} 1`);
  expect([rig.logged("step stalled").length, reads()]).toEqual([1, 1]);
  expect(rig.store.get({ plural: "workflows", ...metadata }).metadata.resourceVersion).toBe(metadata.resourceVersion);

  rig.store.remove("workflows", rig.store.get({ plural: "workflows", ...metadata }));
  await rig.advance(MINUTE);
  expect(await watchdog.metrics()).not.toContain("stallwatch_stalled_steps{");
});

test("a survey that passes while a workflow is being read does not have it read again", async () => {
  const slowly = (rig) => (server) => async (request) => {
    if (isWorkflowRead(request)) await sleep(rig.clock, 9 * SECOND);
    return server(request);
  };
  const { rig, put, reads } = await scene(undefined, slowly);
  // So many that the reads outlast a survey.
  for (let serial = 0; serial < 80; serial++) put(waiter(`job-${serial}`, "db", "team/old"));
  await rig.advance(10 * MINUTE);
  expect(reads()).toBe(80);
});

test("a workflow is called idle after ten minutes, without being read again", async () => {
  const { rig, put, said, reads } = await scene();
  put(workflowWith("job", { ".a": { phase: "Succeeded" } }));
  await rig.advance(9.5 * MINUTE);
  expect(said()).toEqual([]);
  await rig.advance(MINUTE);
  expect([said(), reads()]).toEqual([[expect.stringContaining("WorkflowIdle")], 1]);
});

test("a wait beside a live pod is seen within ten minutes, and a busy workflow is not read at each change", async () => {
  const {
    rig,
    prepared: run,
    said,
    reads,
  } = await scene((rig) => rig.submit("team", "job", oneStep(steps.runsFor(9000))));
  await rig.advance(3 * MINUTE);
  const before = reads();
  const [other] = Object.values(workflowWith("job", { ".b": awaiting(mutex("db")) }).status.nodes).slice(1);
  for (let minute = 0; minute < 10 && said().length === 0; minute++) {
    run.edit(({ status, ...rest }) => ({
      ...rest,
      status: { ...status, progress: minute, nodes: { ...status.nodes, b: other } },
    }));
    await rig.advance(MINUTE);
  }
  expect([said(), reads() - before]).toEqual([[expect.stringContaining("WaitingForLock")], 1]);
});

test("a waiter is told that its lock's holder is stalled", async () => {
  const { rig, put, said } = await scene((rig) => rig.submit("team", "holder", oneStep(steps.unschedulable)));
  put(waiter("job", "db", "team/holder"));
  await rig.advance(2 * MINUTE);
  expect(said()).toContainEqual(expect.stringContaining("held by team/holder, which is stalled: NoMatchingNode"));
});

test.each([
  ["has not opted in", { namespace: "elsewhere" }, 0],
  ["has opted out by an annotation", { annotations: { "stallwatch.io/mode": "off" } }, 1],
])("nothing is said of a workflow that %s", async (_name, metadata, read) => {
  const { rig, put, reads } = await scene();
  put(waiter("job", "db", "team/old", metadata));
  await rig.advance(15 * MINUTE);
  expect([rig.writes(), reads()]).toEqual([[], read]);
});

test("a Workflow that a finalizer keeps from being deleted is read once", async () => {
  const { rig, put, reads } = await scene();
  put(
    workflowWith(
      "job",
      {},
      { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: ["example.com/keep"] } },
    ),
  );
  await rig.advance(20 * MINUTE);
  expect(reads()).toBe(1);
});
