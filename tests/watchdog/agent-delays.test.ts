// Failing the steps of a stalled agent pod must strand no step and repeat no request, however the writes are delayed.
import { expect, test } from "@jest/globals";
import { BAD_REGISTRY } from "../lab/images.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isNodeWrite, isPodDeletion, playing } from "../support/scene.ts";
import { phasesOf } from "../support/sick-cluster.ts";
import { oneStep } from "../support/steps.ts";

const CALL = { http: { url: "https://service.example" }, retryStrategy: { limit: 1 } };
const TOKEN = "default.service-account-token";
const TASK_SET = { plural: "workflowtasksets", namespace: "a", name: "job" } as const;
/** With no release in the image's tag, a missing Secret takes the path that a fault which can clear takes on Argo 3.4. */
const OLD_ARGO = { handsOverOnce: true };
const isWithdrawal = ({ body = "" }) => body.includes('"stallwatch.io/withdrawn":"');

async function scene(spec: object = oneStep(CALL), argo = {}) {
  const policy = "deadlines: { VolumeSourceMissing: 2m, ImageNotFound: 2m }";
  const cluster = await refusingCluster({ policy, pods: 10, argo });
  const sent = [];
  cluster.rig.store.subscribe("workflowtasksets", ({ before, object }) =>
    sent.push(...Object.keys(object.status?.nodes ?? {}).filter((id) => !before.status?.nodes?.[id])),
  );
  const run = cluster.rig.submit("a", "job", spec);
  const startMain = () =>
    cluster.rig.editPod(run.pods()[0], (pod) => ({
      ...pod,
      status: { ...pod.status, containerStatuses: [{ name: "main", state: { running: {} } }] },
    }));
  /** From the first such request on, they are throttled for a while, as by a busy API server. */
  async function throttle(isIt, seconds: number) {
    let until;
    cluster.interfere((request) => {
      if (!isIt(request)) return undefined;
      const now = cluster.rig.clock.now();
      until ??= now + seconds * SECOND;
      return now < until ? answer(429, "too many requests", { "retry-after": `${seconds}` }) : undefined;
    });
    await cluster.rig.clock.advanceUntil(() => until !== undefined, 5 * MINUTE);
  }
  /** The watchdog dies just after the first such request has had its effect. */
  async function dieAfter(isIt) {
    let isDead = false;
    cluster.interfere(async (request, server) => {
      if (isDead || !isIt(request)) return undefined;
      const response = await server(request);
      cluster.watchdog.kill();
      isDead = true;
      return response;
    });
    await cluster.rig.clock.advanceUntil(() => isDead, 5 * MINUTE);
  }
  function offload() {
    cluster.rig.sandbox.argo.pause();
    run.edit(({ status, ...rest }) => ({
      ...rest,
      status: { ...status, nodes: undefined, offloadNodeStatusVersion: "fnv:1" },
    }));
  }
  return { ...cluster, sent, run, startMain, throttle, dieAfter, offload };
}

test("a node write that was throttled is not sent again once the agent has started", async () => {
  const { rig, run, startMain, throttle } = await scene(oneStep(CALL), OLD_ARGO);
  await throttle(isNodeWrite, 4);
  await rig.advance(SECOND);
  startMain();
  await rig.advance(5 * MINUTE);
  expect(phasesOf(run)).toEqual(["Succeeded"]);
});

test("a node write that was throttled does not fail a step whose request has been sent", async () => {
  const { rig, run, sent, startMain, throttle } = await scene();
  await throttle(isNodeWrite, 4);
  // A pass that was already due hands the task over again.
  rig.sandbox.argo.pause();
  rig.sandbox.argo.resume();
  await rig.advance(2 * SECOND);
  startMain();
  await rig.advance(5 * MINUTE);
  // This Argo reads results before it retries, which hides the repeat. The real one retries first.
  expect([sent, rig.logged("step failed").length]).toEqual([[run.attempts()[0].id], 0]);
});

test("a deletion that was throttled does not take the agent from a retry that has been made meanwhile", async () => {
  const { rig, run, throttle } = await scene(oneStep(CALL), OLD_ARGO);
  await throttle(isPodDeletion, 16);
  await rig.advance(MINUTE);
  rig.addSecret("a", TOKEN);
  await rig.advance(30 * MINUTE);
  expect(phasesOf(run)).not.toContain("Pending");
});

test.each([
  ["OnFailure after an Error", { outcome: "error" }, {}],
  ["an expression", {}, { expression: "false" }],
  ["a maxDuration", {}, { backoff: { duration: "1s", maxDuration: "10s" } }],
  ["OnTransientError", {}, { retryPolicy: "OnTransientError" }],
])("a waiting step keeps its agent when its sibling's retry may not come: %s", async (_name, overrides, strategy) => {
  const call = (name: string, own: object, retry = {}) => ({
    name,
    ...CALL,
    retryStrategy: { limit: 1, ...retry },
    metadata: {
      annotations: Object.fromEntries(Object.entries(own).map(([key, value]) => [`stallwatch.io/${key}`, value])),
    },
  });
  const templates = [
    { name: "both", steps: [["first", "patient"].map((name) => ({ name, template: name }))] },
    call("first", overrides, strategy),
    call("patient", { "deadline.FailedMount": "1h" }),
  ];
  const { rig, run } = await scene({ entrypoint: "both", templates }, OLD_ARGO);
  await rig.advance(MINUTE);
  const { uid } = run.pods()[0].metadata;
  await rig.advance(2 * MINUTE);
  expect([run.failed().length, run.pods()[0]?.metadata.uid]).toEqual([1, uid]);
  rig.addSecret("a", TOKEN);
  await rig.advance(10 * MINUTE);
  expect(phasesOf(run)).not.toContain("Pending");
});

test.each(["v3.4.5", "v3.5.5"])("on %s, a retry runs once the executor's image has been corrected", async (tag) => {
  const argo = { handsOverOnce: tag === "v3.4.5", executorImage: `${BAD_REGISTRY}/missing/app:${tag}` };
  const { rig, run } = await scene(oneStep(CALL, { retryStrategy: { limit: 3 } }), argo);
  rig.addSecret("a", TOKEN);
  await rig.advance(MINUTE);
  Object.assign(Reflect.get(rig.sandbox.argo, "options"), { executorImage: `lab.test/busybox:${tag}` });
  await rig.advance(30 * MINUTE);
  expect(phasesOf(run)).toEqual(["Failed", "Succeeded"]);
});

test("a withdrawn task is put back though the nodes have been offloaded meanwhile", async () => {
  const { rig, run, start, dieAfter, offload } = await scene(oneStep(CALL), OLD_ARGO);
  await dieAfter(isWithdrawal);
  const [{ id }] = run.attempts();
  offload();
  start();
  await rig.advance(5 * MINUTE);
  expect(JSON.stringify(rig.store.get(TASK_SET))).toContain(id);
});

const isTaskSetRead = ({ method, path }) => method === "GET" && path.includes("/workflowtasksets/");

test("a read that was throttled does not take the agent from a retry that has been made meanwhile", async () => {
  const { rig, run, interfere } = await scene(oneStep(CALL), OLD_ARGO);
  const toThrottle = [isPodDeletion, isTaskSetRead];
  interfere((request) => {
    if (!toThrottle[0]?.(request)) return undefined;
    toThrottle.shift();
    return answer(429, "too many requests", { "retry-after": "16" });
  });
  await rig.clock.advanceUntil(() => toThrottle.length === 0, 5 * MINUTE);
  await rig.advance(MINUTE);
  rig.addSecret("a", TOKEN);
  await rig.advance(30 * MINUTE);
  expect(phasesOf(run)).not.toContain("Pending");
});

test("a withdrawn task is put back though task sets were forbidden for a while", async () => {
  const { rig, run, interfere, startMain } = await scene(oneStep(CALL), OLD_ARGO);
  let isForbidden = false;
  interfere((request) => {
    isForbidden ||= isNodeWrite(request);
    const isRefused = isForbidden && (isNodeWrite(request) || request.path.includes("/workflowtasksets/"));
    return isRefused ? answer(403, "forbidden") : undefined;
  });
  await rig.clock.advanceUntil(() => isForbidden, 5 * MINUTE);
  await rig.advance(MINUTE);
  startMain();
  await rig.advance(5 * MINUTE);
  interfere(undefined);
  await rig.advance(30 * MINUTE);
  expect(phasesOf(run)).toEqual(["Succeeded"]);
});

test("the task of a node that was failed is not put back though the nodes have been offloaded meanwhile", async () => {
  const { rig, run, start, dieAfter, offload } = await scene(oneStep(CALL), OLD_ARGO);
  await dieAfter(isNodeWrite);
  await rig.advance(30 * SECOND);
  const [, retry] = run.attempts();
  offload();
  start();
  await rig.advance(5 * MINUTE);
  expect(Object.keys(rig.store.get(TASK_SET).spec.tasks)).toEqual([retry.id]);
});

test.each(["dies before the mark", "dies after the mark", "is throttled"])(
  "an agent that has its Secret and is pulling its image keeps its step, when the watchdog %s",
  async (mishap) => {
    const { rig, run, start, watchdog, throttle, dieAfter } = await scene();
    if (mishap === "is throttled") await throttle(isNodeWrite, 60);
    else if (mishap === "dies after the mark") await dieAfter(isWithdrawal);
    else await rig.advance(110 * SECOND).then(() => watchdog.kill());
    rig.addSecret("a", TOKEN);
    rig.sandbox.kubelet.stop();
    await rig.advance(15 * SECOND);
    rig.editPod(run.pods()[0], (pod) => {
      const conditions = pod.status.conditions.map((one) =>
        one.type === "PodReadyToStartContainers" ? { ...one, status: "True" } : one,
      );
      return { ...pod, status: { ...pod.status, conditions } };
    });
    playing(rig, run.pods()[0]).tell("Pulling", 'Pulling image "lab.test/busybox:1"', { container: "init" });
    await rig.advance(45 * SECOND);
    if (mishap !== "is throttled") start();
    await rig.advance(3 * MINUTE);
    expect(run.failed().map(({ message }) => message)).toEqual([]);
  },
);
