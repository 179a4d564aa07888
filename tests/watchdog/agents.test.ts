// HTTP steps whose agent pod is stalled.
import { describe, expect, test } from "@jest/globals";
import { timestamp } from "../../core/json/fields.ts";
import { afterCrash, BACKING_OFF } from "../support/agents.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isMark, isNodeWrite, isPodDeletion, playing } from "../support/scene.ts";
import { phasesOf } from "../support/sick-cluster.ts";
import { loopOver, oneStep } from "../support/steps.ts";

const CALL = { http: { url: "https://service.example" }, retryStrategy: { limit: 1 } };
const TOKEN = "default.service-account-token";

async function scene(spec: object = oneStep(CALL), argo = {}) {
  const policy = "deadlines: { VolumeSourceMissing: 2m, StartError: 0s }";
  const cluster = await refusingCluster({ policy, pods: 10, argo });
  const [agents, sent] = [new Set(), []];
  cluster.rig.store.subscribe("pods", ({ object }) => agents.add(object.metadata.uid));
  cluster.rig.store.subscribe("workflowtasksets", ({ before, object }) =>
    sent.push(...Object.keys(object.status?.nodes ?? {}).filter((id) => !before.status?.nodes?.[id])),
  );
  return { ...cluster, agents, sent, run: cluster.rig.submit("a", "job", spec) };
}

test("each waiting step is failed, and their retries get a new pod", async () => {
  const { rig, run, agents, sent } = await scene(loopOver(["a", "b"], CALL));
  await rig.advance(110 * SECOND);
  expect(run.failed()).toEqual([]);
  await rig.clock.advanceUntil(() => run.failed().length > 0, 2 * MINUTE);
  rig.addSecret("a", TOKEN);
  await rig.advance(3 * MINUTE);
  expect(phasesOf(run)).toEqual(["Failed", "Succeeded", "Failed", "Succeeded"]);
  expect(run.failed()[0].message).toMatch(/^stallwatch: VolumeSourceMissing: .*default.service-account-token/);
  expect([agents.size, sent.length, rig.logged("step failed").length]).toEqual([2, 2, 2]);
});

test.each([
  ["OnError", oneStep(CALL, { retryStrategy: { limit: 1, retryPolicy: "OnError" } }), ["Error", "Error"]],
  ["no-retry", { ...oneStep(CALL), podMetadata: { annotations: { "stallwatch.io/outcome": "no-retry" } } }, ["Failed"]],
])("a step ends as %s asks", async (_name, spec, phases) => {
  const { rig, run } = await scene(spec);
  await rig.advance(10 * MINUTE);
  expect([run.phase(), phasesOf(run)]).toEqual([phases[0], phases]);
});

test("an agent that starts just after it is marked keeps its step", async () => {
  const { rig, run, interfere, agents } = await scene();
  interfere(async (request, server) => {
    if (!isMark(request)) return undefined;
    const response = await server(request);
    rig.editPod(run.pods()[0], (pod) => ({
      ...pod,
      status: { ...pod.status, containerStatuses: [{ name: "main", state: { running: {} } }] },
    }));
    return response;
  });
  await rig.advance(5 * MINUTE);
  expect([phasesOf(run), agents.size]).toEqual([["Succeeded"], 1]);
  expect(run.pods()[0].metadata.labels["stallwatch.io/enforcing"]).toBeUndefined();
});

const TASK_SET = { plural: "workflowtasksets", namespace: "a", name: "job" } as const;
const isWithdrawal = ({ body = "" }) => body.includes('"stallwatch.io/withdrawn":"');
const startMain = (rig, run) =>
  rig.editPod(run.pods()[0], (pod) => ({
    ...pod,
    status: { ...pod.status, containerStatuses: [{ name: "main", state: { running: {} } }] },
  }));

describe.each([
  ["at each pass", {}],
  ["only once", { handsOverOnce: true }],
])("with an Argo that hands a task over %s", (_name, argo) => {
  test.each([
    ["withdrawn the task", isWithdrawal, ["Succeeded"]],
    ["failed the node", isNodeWrite, ["Failed", "Succeeded"]],
  ])("an agent that starts as the watchdog dies, having %s, sends the request once", async (_what, isLast, phases) => {
    const { rig, run, interfere, watchdog, start, sent } = await scene(oneStep(CALL), argo);
    let isDead = false;
    interfere(async (request, server) => {
      if (isDead || !isLast(request)) return undefined;
      const response = await server(request);
      watchdog.kill();
      isDead = true;
      return response;
    });
    await rig.clock.advanceUntil(() => isDead, 5 * MINUTE);
    startMain(rig, run);
    await rig.advance(MINUTE);
    start();
    await rig.advance(MINUTE);
    expect([phasesOf(run), sent]).toEqual([phases, [run.attempts().at(-1).id]]);
    expect(rig.store.get(TASK_SET).metadata.annotations ?? {}).toEqual({});
  });

  test("an agent that starts as the task is withdrawn gets it back", async () => {
    const { rig, run, interfere, sent } = await scene(oneStep(CALL), argo);
    interfere(async (request, server) => {
      if (!isWithdrawal(request)) return undefined;
      const response = await server(request);
      startMain(rig, run);
      return response;
    });
    await rig.advance(5 * MINUTE);
    expect([phasesOf(run), sent.length]).toEqual([["Succeeded"], 1]);
  });

  test("a step that cannot be failed gets its task back", async () => {
    const { rig, run, interfere, said } = await scene(oneStep(CALL), argo);
    interfere((request) => (isNodeWrite(request) ? answer(500) : undefined));
    await rig.clock.advanceUntil(() => said("StepNotFailed").length > 0, 10 * MINUTE);
    rig.addSecret("a", TOKEN);
    await rig.advance(10 * MINUTE);
    expect(phasesOf(run)).toEqual(["Succeeded"]);
  });

  test("a step that may wait for ever still has an agent once its sibling has no retry left", async () => {
    const patient = {
      name: "own",
      ...CALL,
      metadata: { annotations: { "stallwatch.io/deadline.FailedMount": "never" } },
    };
    const calls = ["plain", "own"].map((name) => ({ name, template: name }));
    const templates = [{ name: "both", steps: [calls] }, { name: "plain", ...CALL }, patient];
    const { rig, run, agents } = await scene({ entrypoint: "both", templates }, argo);
    await rig.advance(10 * MINUTE);
    rig.addSecret("a", TOKEN);
    await rig.advance(5 * MINUTE);
    expect([phasesOf(run).sort(), agents.size]).toEqual([["Failed", "Failed", "Succeeded"], 2]);
  });
});

test.each([
  ["v3.4.5", 1],
  ["v3.5.4", 1],
  ["v3.5.5", 2],
  ["v3.10.0@sha256:0a", 2],
  ["latest", 2],
])("with a missing Secret and the executor %s, a step and its retry have %i agent pods", async (tag, count) => {
  // The default, which outlasts the kubelet's back-off.
  const podMetadata = { annotations: { "stallwatch.io/deadline.VolumeSourceMissing": "5m" } };
  const argo = { executorImage: `lab.test/busybox:${tag}` };
  const { rig, run, agents, sent } = await scene({ ...oneStep(CALL), podMetadata }, argo);
  await rig.clock.advanceUntil(() => run.failed().length > 0, 10 * MINUTE);
  await rig.advance(MINUTE);
  rig.addSecret("a", TOKEN);
  await rig.advance(5 * MINUTE);
  expect([phasesOf(run), agents.size, sent.length]).toEqual([["Failed", "Succeeded"], count, 1]);
});

test("a task that is too large to copy is withdrawn after its node has failed", async () => {
  const { rig, run, sent } = await scene(oneStep({ ...CALL, http: { ...CALL.http, body: "x".repeat(100_000) } }));
  await rig.clock.advanceUntil(() => run.failed().length > 0, 5 * MINUTE);
  rig.addSecret("a", TOKEN);
  await rig.advance(3 * MINUTE);
  expect([phasesOf(run), sent.length, rig.writes().filter(isWithdrawal)]).toEqual([["Failed", "Succeeded"], 1, []]);
});

test("a result that Argo has yet to read is left alone", async () => {
  const { rig, run, loop } = await crashing();
  const taskSet = rig.store.get(TASK_SET);
  rig.store.put("workflowtasksets", {
    ...taskSet,
    status: { nodes: { [run.attempts()[0].id]: { phase: "Succeeded" } } },
  });
  await loop(20);
  expect(phasesOf(run)).toEqual(["Pending"]);
  // A mark and its undoing each minute, at most.
  expect(rig.writes().filter(({ path }) => path.includes("/pods/")).length).toBeLessThan(25);
});

test("if the pod cannot be deleted, the retry gets its whole deadline on it", async () => {
  const { rig, run, interfere, said } = await scene();
  interfere((request) => (isPodDeletion(request) ? answer(403, "denied by a policy") : undefined));
  await rig.advance(4 * MINUTE);
  expect(phasesOf(run)).toEqual(["Failed", "Pending"]);
  await rig.advance(10 * MINUTE);
  expect(phasesOf(run)).toEqual(["Failed", "Failed"]);
  expect(said("StepNotFailed")[0]).toContain("denied by a policy");
});

test("without permission on task sets it is only reported", async () => {
  const { rig, run, interfere, said } = await scene();
  interfere(async (request, server) =>
    request.body?.includes('"resource":"workflowtasksets"')
      ? { ...(await server(request)), body: ['{"status":{"allowed":false}}'] }
      : undefined,
  );
  await rig.advance(10 * MINUTE);
  expect([phasesOf(run), said("StepNotFailed")]).toEqual([
    ["Pending"],
    [expect.stringContaining("may not get workflowtasksets")],
  ]);
});

/** The test plays the kubelet, with Argo stopped. */
async function crashing() {
  const cluster = await scene();
  const { rig, run } = cluster;
  rig.sandbox.kubelet.stop();
  await rig.advance(15 * SECOND);
  rig.sandbox.argo.stop();
  const { show, tell } = playing(rig, run.pods()[0]);
  const initContainerStatuses = [{ name: "init", state: { terminated: { exitCode: 0 } } }];
  const showMain = (main) =>
    show(
      { phase: "Running", startTime: timestamp(rig.clock.now()), initContainerStatuses, containerStatuses: [main] },
      { nodeName: "m" },
    );
  /** Each minute it backs off, and is restarted for a moment. */
  const loop = async (minutes: number, ranFor = 0) => {
    for (let minute = 0; minute < minutes && run.pods().length > 0; minute++) {
      showMain(afterCrash({ running: {} }, ranFor));
      await rig.advance(SECOND);
      showMain(afterCrash(BACKING_OFF, ranFor));
      tell("BackOff", "Back-off restarting failed container main", { container: "main" });
      await rig.advance(59 * SECOND);
    }
  };
  return { ...cluster, loop, showMain };
}

test("a crash loop gets its ten minutes whatever StartError has, and restarts do not reset them", async () => {
  const { run, loop } = await crashing();
  await loop(9);
  expect(run.failed()).toEqual([]);
  await loop(2);
  expect(run.failed()).toMatchObject([
    { message: expect.stringMatching(/^stallwatch: AgentCrashLoop: container main/) },
  ]);
});

test("an agent that has recovered is not failed, and a later bout begins afresh", async () => {
  const { rig, run, loop, showMain } = await crashing();
  await loop(8);
  showMain(afterCrash({ running: {} }));
  await rig.advance(30 * MINUTE);
  expect(run.countdown()).toBeNull();
  await loop(8);
  expect(run.failed()).toEqual([]);
});

test("an agent whose runs are long is not in a crash loop", async () => {
  const { run, loop } = await crashing();
  await loop(20, 300);
  expect(run.failed()).toEqual([]);
});

test("a step that comes to a stalled agent gets the whole deadline", async () => {
  const { rig, run, loop } = await crashing();
  const edit = (change) =>
    run.edit(({ status, ...rest }) => {
      const [node] = run.attempts();
      return { ...rest, status: { ...status, nodes: { ...status.nodes, [node.id]: { ...node, ...change } } } };
    });
  edit({ phase: "Succeeded" });
  await loop(30);
  edit({ phase: "Pending", startedAt: timestamp(rig.clock.now()) });
  await loop(9);
  expect(run.failed()).toEqual([]);
  await loop(2);
  expect(run.failed()).toHaveLength(1);
});

test.each([
  [{ "deadline.FailedMount": "never" }, ["Pending"]],
  [{ mode: "off" }, ["Pending"]],
  [{ "deadline.FailedMount": "{{=anything}}" }, ["Pending"]],
  [{ outcome: "no-retry" }, ["Failed"]],
])("the overrides %j on a step's own template apply to it, and not to its sibling", async (entries, phases) => {
  const annotations = Object.fromEntries(
    Object.entries(entries).map(([key, value]) => [`stallwatch.io/${key}`, value]),
  );
  const templates = [
    {
      name: "both",
      steps: [
        [
          { name: "a", template: "plain" },
          { name: "b", template: "own" },
        ],
      ],
    },
    { name: "plain", ...CALL },
    { name: "own", ...CALL, metadata: { annotations } },
  ];
  const { rig, run } = await scene({ entrypoint: "both", templates });
  await rig.advance(20 * MINUTE);
  expect(phasesOf(run)).toEqual(["Failed", "Failed", ...phases]);
});

test("a task that is done is withdrawn with those that are failed, so that the next agent does not repeat it", async () => {
  const { rig, run } = await scene(loopOver(["a", "b"], CALL));
  await rig.advance(MINUTE);
  rig.sandbox.argo.pause();
  const status = { nodes: { [run.attempts()[0].id]: { phase: "Succeeded" } } };
  rig.store.put("workflowtasksets", { ...rig.store.get(TASK_SET), status });
  await rig.advance(3 * MINUTE);
  expect([phasesOf(run), run.pods()]).toEqual([["Pending", "Failed"], []]);
  expect(rig.store.get(TASK_SET)).toMatchObject({ spec: { tasks: {} }, status });
  expect(Object.keys(rig.store.get(TASK_SET).spec.tasks)).toEqual([]);
});

test.each([
  ["an exit handler is failed", "job.onExit", "Failed"],
  ["another step is left to Argo", "job(0)", "Pending"],
])("in a workflow that has been stopped, %s", async (_name, name, phase) => {
  const { rig, run } = await scene();
  await rig.advance(MINUTE);
  rig.sandbox.argo.pause();
  const [node] = run.attempts();
  run.edit(({ spec, status, ...rest }) => ({
    ...rest,
    spec: { ...spec, shutdown: "Stop" },
    status: { ...status, nodes: { [node.id]: { ...node, name } } },
  }));
  await rig.advance(10 * MINUTE);
  expect(phasesOf(run)).toEqual([phase]);
});

test("an agent that was running when its machine went is reported, with what frees it", async () => {
  const { rig, run, showMain, said } = await crashing();
  showMain({ name: "main", state: { running: {} } });
  rig.editPod(run.pods()[0], (pod) => ({
    ...pod,
    metadata: { ...pod.metadata, deletionTimestamp: timestamp(rig.clock.now()) },
  }));
  await rig.advance(10 * MINUTE);
  expect([phasesOf(run), said("StepNotFailed")]).toEqual([
    ["Pending"],
    [expect.stringContaining("delete the pod with --force")],
  ]);
});

test.each([
  ["a plugin step that is Running", { type: "Plugin", phase: "Running" }, {}, 0],
  [
    "a step that may only just have won its lock",
    { name: "job.alone" },
    { synchronization: { mutex: { name: "db" } } },
    1,
  ],
])("%s is left alone", async (_name, change, template, siblings) => {
  const { run, loop } = await crashing();
  const [node] = run.attempts();
  const finishedAt = timestamp(Date.parse(node.startedAt) + MINUTE);
  const sibling = siblings > 0 && { other: { ...node, id: "other", phase: "Succeeded", finishedAt } };
  run.edit(({ spec, status, ...rest }) => ({
    ...rest,
    spec: { ...spec, templates: spec.templates.map((one) => ({ ...one, ...template })) },
    status: { ...status, nodes: { [node.id]: { ...node, ...change }, ...sibling } },
  }));
  await loop(15);
  expect([Object.values(run.workflow().status.nodes)[0].finishedAt, run.countdown().deadline]).toEqual([null, null]);
});

test("an agent pod that somebody deletes hands its clock on to no step", async () => {
  const { rig, run } = await scene();
  await rig.advance(100 * SECOND);
  rig.store.remove("pods", run.pods()[0]);
  await rig.advance(2 * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(2 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});
