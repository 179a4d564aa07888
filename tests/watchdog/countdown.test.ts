import { expect, test } from "@jest/globals";
import { readCountdown } from "../../core/decision/countdown.ts";
import { trimPod } from "../../core/objects/pod.ts";
import { policyOf, stampFor } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { isNodeWrite, isWorkflowWrite } from "../support/scene.ts";
import { loopOver, oneStep, steps } from "../support/workflows.ts";

function scene(spec: object, metadata = {}, policy = "deadlines: { FailedMount: 2m }") {
  const rig = openRig(policy);
  rig.setMode("a", "enforce");
  return { rig, run: rig.submit("a", "job", spec, metadata), watchdog: rig.startWatchdog() };
}

const noSecret = oneStep(steps.secretVolume("absent"));
const annotate = (annotations) => (old) => ({
  ...old,
  metadata: { ...old.metadata, annotations: { ...old.metadata.annotations, ...annotations } },
});
const secondsToFailure = async (rig, run) => {
  await rig.clock.advanceUntil(() => run.failed().length > 0, 60 * MINUTE);
  return Math.round(
    /waited (?:(\d+)m)?(?:(\d+)s)?/
      .exec(run.failed()[0].message)
      .slice(1)
      .reduce((sum, part = 0) => sum * 60 + Number(part), 0),
  );
};

test("a healthy step costs no write, and an idle watchdog only watches, surveys and sweeps", async () => {
  const { rig, run } = scene(oneStep(steps.runsFor(60)));
  await rig.advance(2 * MINUTE);
  expect(rig.writes()).toEqual([]);
  rig.requests.length = 0;
  await rig.advance(10 * MINUTE);
  expect(run.phase()).toBe("Succeeded");
  // One of them looks for messages that have been left behind.
  const surveys = Array(10 + 1).fill("GET /apis/argoproj.io/v1alpha1/workflows");
  expect(
    rig.requests
      .filter(({ path }) => !path.includes("watch=true"))
      .map(({ method, path }) => `${method} ${path.split("?")[0]}`)
      .sort(),
  ).toEqual(["GET /api/v1/pods", ...surveys]);
  expect(rig.logged("stall ended")).toEqual([]);
});

test.each([
  ["a fault", noSecret, 15 * SECOND, "VolumeSourceMissing", ["workflows"]],
  ["a queue", oneStep({ ...steps.succeeds, schedulerName: "queue" }), 10 * MINUTE, "Queued", []],
])("%s is announced once, after its quiet period", async (_name, spec, quiet, cause, message) => {
  const { rig, run } = scene(spec);
  await rig.advance(quiet - SECOND);
  expect(rig.writes()).toEqual([]);
  await rig.advance(MINUTE);
  expect(run.countdown()).toMatchObject({ version: 1, cause });
  expect(rig.writes().map(({ path }) => /namespaces\/a\/(\w+)/.exec(path)[1])).toEqual([
    "pods",
    "events",
    "events",
    ...message,
  ]);
});

test("a loop gets one Event on its Workflow, and its nodes are failed in one write", async () => {
  const { rig, run } = scene(loopOver([..."abcdefghijkl"], steps.secretVolume("absent")));
  await rig.advance(3 * MINUTE);
  expect(run.failed()).toHaveLength(12);
  expect(rig.events("StepFailed")).toHaveLength(12);
  for (const reason of ["StepStalled", "StepFailed"])
    expect(rig.events(reason, "Workflow")).toMatchObject([{ count: 12 }]);
  expect(rig.writes().filter(isWorkflowWrite).map(isNodeWrite)).toEqual([false, true, false]);
  expect(JSON.parse(run.workflow().metadata.annotations["stallwatch.io/last-failure"])).toMatchObject({
    version: 1,
    cause: "VolumeSourceMissing",
  });
});

test("a restart keeps the deadline though every Event has expired, and says nothing twice", async () => {
  // The kubelet repeats the error after 128 s.
  const { rig, run, watchdog } = scene(noSecret, {}, "deadlines: { FailedMount: 140s }");
  await rig.advance(70 * SECOND);
  watchdog.kill();
  for (const event of rig.events("FailedMount")) rig.store.remove("events", event);
  rig.startWatchdog();
  expect(await secondsToFailure(rig, run)).toBe(140);
  expect(rig.events("StepStalled")).toHaveLength(1);
});

test.each<[string, (scene) => void, number]>([
  [
    "a longer deadline in the policy file lengthens the wait",
    ({ rig }) => rig.setPolicy("deadlines: { FailedMount: 3m }"),
    180,
  ],
  ["a shorter one does not shorten it", ({ rig }) => rig.setPolicy("deadlines: { FailedMount: 40s }"), 120],
  [
    "nor does it after a restart",
    ({ rig, watchdog }) => (watchdog.kill(), rig.setPolicy("deadlines: { FailedMount: 40s }"), rig.startWatchdog()),
    120,
  ],
  ["a new ceiling does", ({ rig }) => rig.setPolicy("limits: { FailedMount: { max: 50s } }"), 50],
  [
    "an annotation added to the Workflow lengthens it",
    ({ run }) => run.edit(annotate({ "stallwatch.io/deadline.FailedMount": "4m" })),
    240,
  ],
  [
    "one added to the live pod snoozes it",
    ({ rig, run }) => rig.editPod(run.pods()[0], annotate({ "stallwatch.io/deadline.FailedMount": "10m" })),
    600,
  ],
  [
    "or shortens it",
    ({ rig, run }) => rig.editPod(run.pods()[0], annotate({ "stallwatch.io/deadline.FailedMount": "45s" })),
    45,
  ],
])("%s", async (_name, change, seconds) => {
  const started = scene(noSecret);
  await started.rig.advance(30 * SECOND);
  change(started);
  expect(await secondsToFailure(started.rig, started.run)).toBe(seconds);
});

test("an unstamped pod gets its Workflow's shorter deadline", async () => {
  const { rig, run } = scene(noSecret, { annotations: { "stallwatch.io/deadline.VolumeSourceMissing": "5s" } });
  expect(await secondsToFailure(rig, run)).toBe(5);
});

test("a first pod, stamped before Argo stored what workflowMetadata asks for, still gets it", async () => {
  const annotations = { "stallwatch.io/deadline.FailedMount": "20s", "stallwatch.io/outcome": "Error" };
  const podMetadata = { annotations: { "stallwatch.io/policy": stampFor(policyOf(defaultRules, {})) } };
  const { rig, run } = scene({ ...noSecret, podMetadata, workflowMetadata: { annotations } }, { annotations }, "");
  expect(await secondsToFailure(rig, run)).toBe(20);
  expect(run.failed()[0].phase).toBe("Error");
});

test("a pod with hundreds of faulty containers gets a countdown that can be read back", async () => {
  const { rig, run } = scene(oneStep({ ...steps.succeeds, schedulerName: "none" }));
  await rig.advance(20 * SECOND);
  rig.sandbox.kubelet.stop();
  const containers = Array.from({ length: 250 }, (_, index) => ({ name: `c${index}`, image: "x" }));
  const state = { waiting: { reason: "CreateContainerConfigError", message: 'secret "db" not found' } };
  const containerStatuses = containers.map(({ name }) => ({ name, state }));
  rig.editPod(run.pods()[0], (pod) => ({
    ...pod,
    spec: { nodeName: "m", containers },
    status: { phase: "Pending", containerStatuses },
  }));
  await rig.advance(20 * SECOND);
  expect(readCountdown(trimPod(run.pods()[0])).cause).toBe("ConfigMissing");
});

test("a bad override on the pod falls to the weaker layer, and an Event says so", async () => {
  const { rig, run } = scene(
    oneStep(steps.secretVolume("absent"), {
      metadata: { annotations: { "stallwatch.io/deadline.FailedMount": "soon" } },
    }),
  );
  expect(await secondsToFailure(rig, run)).toBe(120);
  expect(rig.events("BadOverride")).toMatchObject([{ message: expect.stringContaining('"soon" is not a duration') }]);
});

test("a watchdog that is limited to some namespaces asks for nothing in the others", async () => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  const runs = ["a", "b"].map(
    (namespace) => (rig.setMode(namespace, "enforce"), rig.submit(namespace, "job", noSecret)),
  );
  rig.startWatchdog({ namespaces: ["a"] });
  await rig.advance(2 * MINUTE);
  expect(runs.map((run) => run.failed().length)).toEqual([1, 0]);
  expect(
    rig.requests.filter(({ path }) => /pods|events|workflows/.test(path) && !path.includes("/namespaces/a/")),
  ).toEqual([]);
});
