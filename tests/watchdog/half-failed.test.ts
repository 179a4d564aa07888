// What the watchdog has begun is finished or undone, whatever the error.
import { describe, expect, test } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { answer, bare404, MINUTE, SECOND } from "../support/rig.ts";
import {
  hasRun,
  isSeal,
  isWorkflowRead,
  isWorkflowWrite,
  NAMESPACE,
  openScene,
  withOneRetry,
} from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

const policy = "deadlines: { FailedMount: 1m, ConfigMissing: 1m }";
const step = withOneRetry(steps.secretVolume("absent"));
const phases = (run) => run.attempts().map(({ phase }) => phase);

describe("one 404 from a proxy is not taken for a deleted Workflow", () => {
  async function check(waitsForMark: boolean) {
    const { rig, run, start, interfere, isMarked } = await openScene({ policy, step, idle: true });
    let hasStruck = false;
    interfere((request) => {
      if (hasStruck || !isWorkflowRead(request) || (waitsForMark && !isMarked())) return undefined;
      hasStruck = true;
      return bare404();
    });
    start();
    await rig.advance(5 * MINUTE);
    expect(hasStruck).toBe(true);
    expect([run.phase(), run.failed().length, run.stranded()]).toEqual(["Failed", 2, []]);
  }
  test("at the first read", () => check(false));
  test("after the mark", () => check(true));
});

test.each([
  ["the seal", isSeal],
  ["the node write", isWorkflowWrite],
  ["reads of the Workflow", isWorkflowRead],
])("after a lasting 500 on %s, the fence is lifted and Argo ends the node", async (_what, isStruck) => {
  const { rig, run, interfere, isMarked } = await openScene({ policy, step: steps.secretVolume("absent") });
  interfere((request) => (isMarked() && isStruck(request) ? answer(500, "failed calling webhook") : undefined));
  await rig.advance(10 * MINUTE);
  expect([run.stranded(), phases(run), run.phase()]).toEqual([[], ["Failed"], "Failed"]);
});

test("a pod that 0.1.0 released still fenced is freed within 12 minutes of a start", async () => {
  const { rig, run, start } = await openScene({ policy, step: steps.secretVolume("absent"), idle: true });
  await rig.advance(MINUTE);
  const [[pod], [node]] = [run.pods(), run.attempts()];
  const message = 'stallwatch: VolumeSourceMissing: secret "absent" not found (waited 1m; create it)';
  const verdict = {
    version: 1,
    cause: "VolumeSourceMissing",
    phase: "Failed",
    message,
    at: new Date(rig.clock.now()).toISOString(),
    podUid: pod.metadata.uid,
    nodeId: node.id,
    nodeStartedAt: new Date(node.startedAt).toISOString(),
    order: "fence-first",
    exitCode: "-1",
    endRetries: false,
    machineLost: false,
  };
  rig.editPod(pod, ({ metadata, spec, status }) => ({
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, [`${W}completed`]: "true" },
      annotations: { ...metadata.annotations, "stallwatch.io/verdict": JSON.stringify(verdict) },
    },
    spec: { ...spec, activeDeadlineSeconds: 1 },
    status: { ...status, phase: "Failed", reason: "FailedByStallwatch", message },
  }));
  await rig.advance(60 * MINUTE);
  expect([run.stranded(), phases(run)]).toEqual([["job"], ["Pending"]]);

  start();
  await rig.advance(12 * MINUTE);
  expect([run.stranded(), phases(run), run.phase()]).toEqual([[], ["Failed"], "Failed"]);
});

// Argo would take such a step's outputs for reported before they are.
test.each([
  ["while the seal settles", SECOND, 0],
  ["while the node write gets 503", 10 * SECOND, 30 * SECOND],
])("a pod that Argo replaces %s does not run with a sealed task result", async (_when, requeueDelay, refusedFor) => {
  const { rig, run, interfere } = await openScene({ policy, step: steps.secretVolume("late"), argo: { requeueDelay } });
  const results = () => rig.store.list({ plural: "workflowtaskresults" });
  const isSealed = () => results().some(({ metadata }) => metadata.labels[`${W}report-outputs-completed`] === "true");
  const uids = new Set();
  let ranSealed = false;
  let ran = false;
  rig.store.subscribe("pods", ({ object }) => {
    uids.add(object.metadata.uid);
    ran ||= hasRun(object);
    ranSealed ||= object.status.phase === "Running" && isSealed();
  });
  expect(await rig.clock.advanceUntil(isSealed, 2 * MINUTE)).toBe(true);

  const until = rig.clock.now() + refusedFor;
  interfere((request) => (isWorkflowWrite(request) && rig.clock.now() < until ? answer(503) : undefined));
  rig.addSecret(NAMESPACE, "late");
  rig.store.remove("pods", run.pods()[0]);
  await rig.advance(5 * MINUTE);
  expect([uids.size, ranSealed]).toEqual([2, false]);
  expect([run.phase(), run.stranded()]).toEqual([ran ? "Succeeded" : "Failed", []]);
});

// From Kubernetes 1.33, a pod that gains activeDeadlineSeconds is charged to the quotas with scope Terminating.
describe("a step is failed, and does not run when its Secret then comes", () => {
  async function check(step: object, isQuotaFull: boolean) {
    const { rig, run, interfere, hasRun } = await openScene({ policy, step });
    const refusal =
      'pods "job" is forbidden: exceeded quota: time-bound, requested: pods=1, used: pods=0, limited: pods=0';
    interfere(({ method, body }) =>
      isQuotaFull && method === "PATCH" && body.includes("activeDeadlineSeconds") ? answer(403, refusal) : undefined,
    );
    await rig.clock.advanceUntil(() => run.failed().length > 0, 15 * MINUTE);
    expect(phases(run)).toEqual(["Failed"]);
    rig.addSecret(NAMESPACE, "late");
    await rig.advance(10 * MINUTE);
    expect([run.phase(), hasRun(), run.stranded()]).toEqual(["Failed", false, []]);
  }
  const waits = [
    ["a volume", steps.secretVolume("late")],
    ["a variable", steps.secretVariable("late")],
  ];
  test.each(waits)("for %s", (_what, step) => check(step, false));
  test.each(waits)("for %s, though a quota refuses the pod's deadline", (_what, step) => check(step, true));
});
