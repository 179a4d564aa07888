import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { W } from "../../sandbox/argo/workflow.ts";
import { sleep } from "../../sandbox/clock.ts";
import { preferredTermsOf } from "../../sandbox/objects.ts";
import { rawMachine } from "../support/machines.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { hasRun, isPodDeletion, withOneRetry } from "../support/scene.ts";
import { annotated, cluster, FOUR, phasesOf, POLICY, STATE } from "../support/sick-cluster.ts";
import { loopOver, steps } from "../support/steps.ts";

const avoidedBy = ({ spec }) =>
  preferredTermsOf(spec).flatMap(({ preference }) => preference.matchFields?.flatMap(({ values }) => values) ?? []);

const secondsTaken = ({ startedAt, finishedAt }) => (Date.parse(finishedAt) - Date.parse(startedAt)) / SECOND;

function expectFailedAtDeadline(node, cause = "SandboxFailed") {
  expect(node.message).toMatch(`stallwatch: ${cause}`);
  expect(secondsTaken(node)).toBeGreaterThanOrEqual(300);
  expect(secondsTaken(node)).toBeLessThanOrEqual(315);
}

describe("a step on a sick machine", () => {
  test.each([
    ["whose sandbox is refused", { sickness: "sandbox" }, {}],
    ["whose pull fails", { sickness: "pull" }, {}],
    ["with a retryStrategy", {}, withOneRetry({})],
    ["whose nodes are compressed", { argo: { maxWorkflowSize: 1 } }, withOneRetry({})],
    ["whose nodes are offloaded", { argo: { offloadsNodes: true } }, withOneRetry({})],
    ["that holds a lock", {}, { synchronization: { mutexes: [{ name: "one" }] } }],
  ])("%s is moved, and succeeds at one attempt", async (_name, options, template) => {
    const { rig, submit, visited } = await cluster(options);
    const run = submit(template);
    await rig.advance(3 * MINUTE);
    expect([visited(), phasesOf(run), run.phase()]).toEqual([["m1", "m2"], ["Succeeded"], "Succeeded"]);
  });

  test.each([
    ["by default", "", {}, 3 * MINUTE],
    ["by the policy file", POLICY, {}, MINUTE],
    ["by its own annotation", POLICY, annotated({ "stallwatch.io/heal.SandboxFailed": "2m" }), 2 * MINUTE],
    [
      "with a heal and a deadline of never",
      "",
      annotated({ "stallwatch.io/heal.SandboxFailed": "2m", "stallwatch.io/deadline.SandboxFailed": "never" }),
      2 * MINUTE,
    ],
  ])("is moved at its time and no sooner: %s", async (_name, policy, template, time) => {
    const { rig, submit, deletions } = await cluster({ policy });
    submit(template);
    await rig.advance(time - SECOND);
    expect(deletions()).toHaveLength(0);
    await rig.advance(5 * SECOND);
    expect(deletions()).toHaveLength(1);
  });

  test("is reported, with what came of it", async () => {
    const { rig, submit, watchdog, results } = await cluster();
    submit();
    await rig.advance(3 * MINUTE);
    expect(rig.logged("step healed")).toMatchObject([
      { workflow: "job", cause: "SandboxFailed", cure: "move", node: "m1" },
    ]);
    expect(results()).toEqual(["started"]);
    expect(rig.logged("stall ended")).toMatchObject([{ cause: "SandboxFailed", end: "healed" }]);
    for (const kind of ["Pod", "Workflow"]) {
      expect(rig.events("StepHealed", kind)).toMatchObject([{ message: expect.stringContaining("on m1") }]);
      expect(rig.events("HealEnded", kind)).toMatchObject([{ type: "Normal" }]);
    }
    const metrics = await watchdog.metrics();
    expect(metrics).toContain('stallwatch_heals_total{namespace="a",cause="SandboxFailed",cure="move"} 1');
    expect(metrics).toContain('stallwatch_heals_ended_total{namespace="a",cure="move",result="started"} 1');
  });

  test("keeps its own affinity, beside a preference for other machines", async () => {
    const own = { weight: 5, preference: { matchExpressions: [{ key: "disk", operator: "Exists" }] } };
    const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [own] }, podAntiAffinity: {} };
    const { rig, submit, bound } = await cluster();
    submit({ affinity });
    await rig.advance(2 * MINUTE);
    const ours = {
      weight: 100,
      preference: { matchFields: [{ key: "metadata.name", operator: "NotIn", values: ["m1"] }] },
    };
    expect(bound[1].spec.affinity).toEqual({
      ...affinity,
      nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [own, ours] },
    });
    expect(JSON.parse(bound[1].metadata.annotations["stallwatch.io/moved"]).avoids).toEqual(["m1"]);
  });

  test("keeps off that machine in its later attempts, and other workflows do not", async () => {
    const { rig, submit, bound } = await cluster();
    submit(withOneRetry(steps.fails));
    await rig.advance(3 * MINUTE);
    submit({}, "other");
    await rig.advance(SECOND);
    expect(bound.map(avoidedBy)).toEqual([[], ["m1"], ["m1"], []]);
  });

  test("has its task result open while the new pod works, though the old wait sealed it", async () => {
    const { rig, submit } = await cluster({ sickness: "pull" });
    const seals = [];
    rig.store.subscribe("workflowtaskresults", ({ object, isGone }) => {
      if (!isGone) seals.push([object.metadata.labels[`${W}report-outputs-completed`], run.pods()[0]?.status.phase]);
    });
    const run = submit();
    await rig.advance(3 * MINUTE);
    expect(seals).toEqual([
      ["false", "Pending"],
      ["true", undefined],
      ["false", "Running"],
      ["true", "Succeeded"],
    ]);
    expect(run.phase()).toBe("Succeeded");
  });

  test("does not have its task result reopened if it ends while that is being noted", async () => {
    const { rig, submit, interfere } = await cluster({ sickness: "pull" });
    const run = submit(steps.runsFor(8));
    const [noted, reopenings] = [[], []];
    interfere(async ({ path, body }) => {
      if (/taskresults/.test(path) && body?.includes('"false"')) reopenings.push(run.phase());
      if (body?.includes("reopening")) await sleep(rig.clock, 12 * SECOND).then(() => noted.push(run.phase()));
    });
    await rig.advance(4 * MINUTE);
    expect([noted, reopenings, phasesOf(run)]).toEqual([["Succeeded"], [], ["Succeeded"]]);
  });

  test("has its task result reopened though the first try is refused", async () => {
    const { rig, submit, interfere } = await cluster({ sickness: "pull" });
    let refusals = 0;
    interfere(({ path }) => (path.includes("/workflowtaskresults/") && refusals++ === 0 ? answer(500) : undefined));
    submit(steps.runsFor(600));
    await rig.advance(3 * MINUTE);
    const [{ metadata }] = rig.store.list({ plural: "workflowtaskresults" });
    expect([refusals, metadata.labels[`${W}report-outputs-completed`]]).toEqual([2, "false"]);
  });

  test("loses Argo's status finalizer first, so that its pod goes at once", async () => {
    const { rig, submit, visited } = await cluster();
    const run = submit();
    await rig.advance(SECOND);
    rig.editPod(run.pods()[0], (pod) => ({ ...pod, metadata: { ...pod.metadata, finalizers: [`${W}status`] } }));
    await rig.advance(3 * MINUTE);
    expect([visited(), phasesOf(run)]).toEqual([["m1", "m2"], ["Succeeded"]]);
  });

  test.each([
    ["", false, false],
    [", and the watchdog restarts", true, false],
    [", with offloaded nodes", false, true],
  ])("has its task result reopened though the new pod comes hours later%s", async (_name, restarts, offloadsNodes) => {
    const { rig, submit, watchdog, start } = await cluster({ sickness: "pull", argo: { offloadsNodes } });
    submit(steps.runsFor(600));
    await rig.advance(50 * SECOND);
    rig.sandbox.argo.pause();
    await rig.advance(12 * MINUTE);
    if (restarts) await rig.clock.run(watchdog.stop()).then(() => void start());
    await rig.advance(113 * MINUTE);
    rig.sandbox.argo.resume();
    await rig.advance(2 * MINUTE);
    const [{ metadata }] = rig.store.list({ plural: "workflowtaskresults" });
    expect(metadata.labels[`${W}report-outputs-completed`]).toBe("false");
  });

  test("has vanished once its Workflow has gone without a new pod", async () => {
    const { rig, submit, results } = await cluster();
    submit();
    await rig.advance(50 * SECOND);
    rig.sandbox.argo.pause();
    await rig.advance(15 * MINUTE);
    expect(results()).toEqual([]);
    rig.store.remove("workflows", rig.store.get({ plural: "workflows", namespace: "a", name: "job" }));
    await rig.advance(4 * MINUTE);
    expect(results()).toEqual(["vanished"]);
  });

  test("gets its whole deadline on a new machine that someone else has sent it to", async () => {
    const policy = "deadlines: { SandboxFailed: 5m }\nheals: { SandboxFailed: never }\n";
    const { rig, kubelet, submit, visited } = await cluster({ policy, sick: ["m1", "m2"] });
    const [first, late] = ["m1", "m2"].map((name) => rig.store.get({ plural: "nodes", name }));
    rig.store.remove("nodes", late);
    const run = submit();
    await rig.advance(4.5 * MINUTE);
    rig.store.put("nodes", { ...late, metadata: { name: "m2", labels: late.metadata.labels } });
    rig.store.remove("nodes", first);
    rig.store.remove("pods", run.pods()[0]);
    await rig.advance(4 * MINUTE);
    kubelet.mend("m2");
    await rig.advance(2 * MINUTE);
    expect([visited(), phasesOf(run)]).toEqual([["m1", "m2"], ["Succeeded"]]);
  });

  test("gets its whole deadline on a machine that has only just joined", async () => {
    const { rig, kubelet, submit, visited } = await cluster({ sick: ["m1", "m2"] });
    const late = rig.store.get({ plural: "nodes", name: "m2" });
    rig.store.remove("nodes", late);
    const run = submit();
    await rig.advance(2 * MINUTE);
    rig.store.put("nodes", { ...late, metadata: { name: "m2", labels: late.metadata.labels } });
    await rig.advance(4.5 * MINUTE);
    kubelet.mend("m2");
    await rig.advance(2 * MINUTE);
    expect([visited(), phasesOf(run)]).toEqual([["m1", "m2"], ["Succeeded"]]);
  });

  test.each([
    ["stays with a claim that is in use there alone", ["m1"], 0],
    ["takes along a claim that is in use elsewhere too", ["m1", "m2"], 1],
    ["takes along a claim that is its own", [], 1],
  ])("%s", async (_name, users, moves) => {
    const { rig, kubelet, submit, deletions } = await cluster({ sick: [] });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    const mount = (pod) => rig.editPod(pod, (one) => ({ ...one, spec: { ...one.spec, volumes } }));
    const containers = [{ name: "main", ...steps.runsFor(3600).container }];
    const others = users.map((name) => ({ metadata: { namespace: "a", name }, spec: { nodeName: name, containers } }));
    for (const pod of others) rig.store.put("pods", { ...pod, status: { phase: "Pending" } });
    await rig.advance(MINUTE);
    kubelet.break("m1");
    const run = submit();
    await rig.advance(SECOND);
    for (const pod of [...others, ...run.pods()]) mount(pod);
    await rig.advance(2 * MINUTE);
    expect(deletions()).toHaveLength(moves);
  });

  test("is followed to its end though the notes have no more room", async () => {
    const { rig, submit, results } = await cluster({ sickness: "pull" });
    submit(steps.runsFor(60));
    await rig.advance(50 * SECOND);
    rig.sandbox.argo.pause();
    await rig.advance(MINUTE);
    const state = rig.store.get(STATE);
    const [note] = Object.values(state.data).map((value) => JSON.parse(value));
    const filler = { ...note, moves: [{ ...note.moves[0], pod: "other", machine: "m".repeat(400_000) }] };
    rig.store.put("configmaps", { ...state, data: { ...state.data, "move.filler": JSON.stringify(filler) } });
    rig.sandbox.argo.resume();
    await rig.advance(3 * MINUTE);
    expect(results()).toEqual(["started"]);
  });

  test("leaves a note that expires", async () => {
    const { rig, submit, notes } = await cluster();
    submit();
    await rig.advance(2 * MINUTE);
    expect(notes()).toHaveLength(1);
    await rig.advance(120 * MINUTE);
    expect(notes()).toHaveLength(0);
  });

  test.each([
    [2, 0],
    [3, 1],
  ])("with %i steps moved off it, the machine gets %i Events, and is not changed", async (count, events) => {
    const { rig } = await cluster();
    const run = rig.submit("a", "job", loopOver(["x", "y", "z"].slice(0, count), steps.succeeds));
    await rig.advance(3 * MINUTE);
    expect(phasesOf(run)).toEqual(Array(count).fill("Succeeded"));
    expect(rig.events("StepsMovedOff", "Node")).toMatchObject(Array(events).fill({ involvedObject: { name: "m1" } }));
    expect(rig.writes().filter(({ path }) => path.includes("/nodes"))).toEqual([]);
  });
});

describe("with every machine sick", () => {
  test.each([
    ["four machines", FOUR, "sandbox", "SandboxFailed", ["moved-again", "failed"]],
    ["four that cannot pull", FOUR, "pull", "ImagePullFailed", ["moved-again", "failed"]],
    ["two machines", ["m1", "m2"], "sandbox", "SandboxFailed", ["failed"]],
  ])(
    "of %s, a step visits at most three, and is failed at its first deadline",
    async (_name, machines, sickness, cause, ends) => {
      const { rig, submit, visited, results } = await cluster({ machines, sick: machines, sickness });
      const run = submit();
      await rig.advance(7 * MINUTE);
      expect([visited().length, new Set(visited()).size]).toEqual([ends.length + 1, ends.length + 1]);
      expect(results()).toEqual(ends);
      expectFailedAtDeadline(run.attempts()[0], cause);
    },
  );

  test("each attempt has its own two moves and its own deadline", async () => {
    const machines = [...FOUR, "m5", "m6", "m7"];
    const { rig, submit, deletions } = await cluster({ machines, sick: machines });
    const run = submit(withOneRetry({}));
    await rig.advance(12 * MINUTE);
    expect([deletions().length, phasesOf(run)]).toEqual([4, ["Failed", "Failed"]]);
    for (const node of run.attempts()) expectFailedAtDeadline(node);
  });

  test("a move is never taken for PodRecreated", async () => {
    const { rig, submit } = await cluster({ machines: FOUR, sick: FOUR });
    const run = submit(annotated({ "stallwatch.io/deadline.PodRecreated": "0s" }));
    await rig.advance(7 * MINUTE);
    expectFailedAtDeadline(run.attempts()[0]);
    expect(JSON.stringify(rig.logs)).not.toContain("PodRecreated");
  });

  test.each([
    ["just after the first move", 63],
    ["between the moves", 100],
    ["after both", 170],
  ])("a restart %s forgets neither the moves nor the deadline", async (_name, seconds) => {
    const { rig, submit, watchdog, start, deletions } = await cluster({ machines: FOUR, sick: FOUR });
    const run = submit();
    await rig.advance(seconds * SECOND);
    watchdog.kill();
    await rig.advance(20 * SECOND);
    start();
    await rig.advance(6 * MINUTE);
    expect(deletions()).toHaveLength(2);
    expectFailedAtDeadline(run.attempts()[0]);
  });

  test("steps enough for an outage are held, and none is moved", async () => {
    const { rig, submit, deletions } = await cluster({
      policy: `${POLICY}breaker: { steps: 4 }`,
      machines: FOUR,
      sick: FOUR,
    });
    const runs = FOUR.map((name) => submit({}, `job-${name}`));
    await rig.advance(7 * MINUTE);
    expect([deletions(), runs.flatMap((run) => run.failed())]).toEqual([[], []]);
  });
});

test("as many steps on one machine are no outage, and are moved", async () => {
  const { rig, submit } = await cluster({ policy: `${POLICY}breaker: { steps: 4 }` });
  const runs = FOUR.map((name) => submit({}, `job-${name}`));
  await rig.advance(3 * MINUTE);
  expect(runs.flatMap(phasesOf)).toEqual(Array(4).fill("Succeeded"));
});

describe("a step stays where it is, and is failed at its deadline", () => {
  const setNode =
    (name, options) =>
    ({ rig }) =>
      rig.store.put("nodes", rawMachine(name, options));
  const editPod =
    (change) =>
    ({ rig }, run) =>
      rig.editPod(run.pods()[0], change);
  const refusing =
    (isRefused) =>
    ({ interfere }) =>
      interfere((request) => (isRefused(request) ? answer(403, "denied by a policy") : undefined));
  const nothing = () => {};

  test.each([
    ["with the webhook down", {}, ({ webhook }) => webhook.stop(), "the webhook"],
    ["when it selects its machine", { nodeSelector: { "kubernetes.io/hostname": "m1" } }, nothing, "no other ready"],
    ["when there is no other machine", {}, ({ rig }) => rig.store.remove("nodes", rawMachine("m2")), "no other ready"],
    ["when the other is not ready", {}, setNode("m2", { ready: "False" }), "no other ready"],
    [
      "when the other is tainted",
      {},
      setNode("m2", { taints: [{ key: "gpu", effect: "NoSchedule" }] }),
      "no other ready",
    ],
    [
      "when the other is too small",
      { container: { ...steps.succeeds.container, resources: { requests: { cpu: "8" } } } },
      setNode("m2", {}),
      "no other ready",
    ],
    ["when its own has stopped reporting", {}, setNode("m1", { ready: "Unknown" }), "stopped reporting"],
    [
      "when a queue admitted it",
      { metadata: { labels: { "kueue.x-k8s.io/queue-name": "q" } } },
      nothing,
      "lose its place",
    ],
    [
      "with another's finalizer",
      {},
      editPod((pod) => ({ ...pod, metadata: { ...pod.metadata, finalizers: ["example.com/hold"] } })),
      undefined,
    ],
    ["when the Nodes may not be listed", {}, refusing(({ path }) => path.includes("/nodes")), "may not list"],
    [
      "when the note is refused",
      {},
      refusing(({ method, path }) => method === "PATCH" && path.includes("/configmaps")),
      "denied by a policy",
    ],
    ["when the deletion is refused", {}, refusing(isPodDeletion), "denied by a policy"],
    ["with a heal of never", annotated({ "stallwatch.io/heal.SandboxFailed": "never" }), nothing, undefined],
    ["with a heal after its deadline", annotated({ "stallwatch.io/heal.SandboxFailed": "6m" }), nothing, undefined],
  ])("%s", async (_name, template, arrange, reason) => {
    const scene = await cluster();
    const { rig } = scene;
    const run = scene.submit(template);
    await rig.advance(SECOND);
    arrange(scene, run);
    await rig.advance(8 * MINUTE);
    expect([scene.visited(), scene.notes(), rig.logged("step healed")]).toEqual([["m1"], [], []]);
    expectFailedAtDeadline(run.attempts()[0]);
    expect(rig.events("StepNotHealed").map(({ message }) => message)).toEqual(
      reason ? [expect.stringContaining(reason)] : [],
    );
  });

  test("when one of its own init containers has run", async () => {
    const { rig, submit, deletions } = await cluster({ sickness: "pull" });
    const run = submit({ initContainers: [{ name: "fetch", ...steps.succeeds.container }] });
    await rig.advance(10 * SECOND);
    const [pod] = run.pods();
    const metadata = { namespace: "a", name: "started" };
    const involvedObject = {
      kind: "Pod",
      namespace: "a",
      name: "job",
      uid: pod.metadata.uid,
      fieldPath: "spec.initContainers{fetch}",
    };
    const times = { firstTimestamp: pod.metadata.creationTimestamp, lastTimestamp: pod.metadata.creationTimestamp };
    rig.store.put("events", {
      metadata,
      involvedObject,
      reason: "Started",
      message: "Started container fetch",
      source: { component: "kubelet" },
      count: 1,
      ...times,
    });
    await rig.advance(7 * MINUTE);
    expect(deletions()).toEqual([]);
    expectFailedAtDeadline(run.attempts()[0], "ImagePullFailed");
  });
});

describe("a move waits", () => {
  test("for good under a deadline that was set to never", async () => {
    const { rig, submit, deletions } = await cluster({ policy: "" });
    const run = submit(annotated({ "stallwatch.io/deadline.SandboxFailed": "never" }));
    await rig.advance(20 * MINUTE);
    expect([deletions(), phasesOf(run)]).toEqual([[], ["Pending"]]);
  });

  test("for good in observe mode, which says once what it would have done", async () => {
    const { rig, submit, watchdog, notes } = await cluster({ mode: "observe" });
    submit();
    await rig.advance(10 * MINUTE);
    expect([rig.requests.filter(isPodDeletion), notes()]).toEqual([[], []]);
    expect(rig.logged("step would be healed")).toMatchObject([{ cause: "SandboxFailed", cure: "move" }]);
    expect(rig.events("StepWouldHeal")).toHaveLength(1);
    expect(await watchdog.metrics()).toContain(
      'stallwatch_would_heal_total{namespace="a",cause="SandboxFailed",cure="move"} 1',
    );
  });

  test.each([
    [
      "for the end of a pause",
      ({ rig }) => rig.setState({ pause: writePause(Infinity) }),
      ({ rig }) => rig.setState({ pause: writePause(rig.clock.now()) }),
      7,
    ],
    [
      "for the end of observe mode",
      ({ rig }) => rig.setMode("a", "observe"),
      ({ rig }) => rig.setMode("a", "enforce"),
      7,
    ],
    ["for the webhook to come back", ({ webhook }) => webhook.stop(), ({ webhook }) => webhook.start(), 3],
    [
      "for the watchdog to come back, even past the deadline",
      ({ watchdog }) => watchdog.kill(),
      ({ start }) => start(),
      7,
    ],
  ])("%s, and is then made", async (_name, begin, end, minutes) => {
    const scene = await cluster();
    const run = scene.submit();
    await scene.rig.advance(30 * SECOND);
    begin(scene);
    await scene.rig.advance(minutes * MINUTE);
    expect(scene.deletions()).toEqual([]);
    end(scene);
    await scene.rig.advance(7 * MINUTE);
    expect([scene.visited(), phasesOf(run)]).toEqual([["m1", "m2"], ["Succeeded"]]);
  });
});

describe("a pod that starts just as it is deleted", () => {
  test.each([
    ["gets its finalizer back", 600, "Running", [`${W}status`]],
    ["gets no finalizer once Argo has finished with it", 20, "Succeeded", []],
  ])("stays, %s, and its note is taken back", async (_name, seconds, phase, finalizers) => {
    const { rig, kubelet, submit, interfere, visited, notes } = await cluster();
    const run = submit(steps.runsFor(seconds));
    await rig.advance(SECOND);
    rig.editPod(run.pods()[0], (pod) => ({ ...pod, metadata: { ...pod.metadata, finalizers: [`${W}status`] } }));
    interfere(async (request, server) => {
      if (!isPodDeletion(request)) return undefined;
      kubelet.mend("m1");
      await new Promise((ran) => rig.store.subscribe("pods", ({ object }) => hasRun(object) && ran(object)));
      return server({ ...request, signal: new AbortController().signal });
    });
    await rig.advance(4 * MINUTE);
    expect([visited(), phasesOf(run), notes(), rig.logged("step healed")]).toEqual([["m1"], [phase], [], []]);
    expect(run.pods()[0].metadata.finalizers ?? []).toEqual(finalizers);
  });
});

test("a healthy pod costs no write and no read of its own", async () => {
  const { rig, submit } = await cluster({ sick: [] });
  const before = rig.requests.length;
  const run = submit(steps.runsFor(400));
  await rig.advance(8 * MINUTE);
  expect(run.phase()).toBe("Succeeded");
  const isOwn = ({ method, path }) => method !== "GET" || /pods\/job|\/nodes|involvedObject\.uid/.test(path);
  expect(rig.requests.slice(before).filter(isOwn)).toEqual([]);
});
