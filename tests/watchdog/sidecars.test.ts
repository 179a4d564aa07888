import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { UPLOAD_SECONDS } from "../../sandbox/kubelet/pod-worker.ts";
import { BUSYBOX } from "../lab/images.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isImagePatch, NAMESPACE, openScene, withOneRetry } from "../support/scene.ts";
import { steps } from "../support/steps.ts";

const POLICY = "heals: { MainFinished: 1m }";
const STOPPED = "stallwatch.invalid/MainFinished";
const annotated = (annotations: object) => ({ ...steps.outlived(), metadata: { annotations } });

/** Its main ends about a second after this returns. */
async function outlived(options = {}) {
  const scene = await openScene({ policy: POLICY, step: steps.outlived(), ...options });
  const { rig, run } = scene;
  return {
    ...scene,
    /** Of main, wait and the sidecars. */
    images: () => run.pods()[0].spec.containers.map(({ image }) => image),
    isStopped: () => run.pods()[0].spec.containers.some(({ image }) => image === STOPPED),
    results: () => rig.logged("heal ended").map(({ result }) => result),
  };
}

describe("a step whose sidecar outlives main", () => {
  const [proxy] = steps.outlived().sidecars;

  test.each([
    ["succeeds, and is not retried", withOneRetry(steps.outlived()), {}, "Succeeded", "0"],
    ["fails with main's exit code", steps.outlived("false"), {}, "Failed", "1"],
    [
      "succeeds with two sidecars",
      { ...steps.outlived(), sidecars: [proxy, { ...proxy, name: "agent" }] },
      {},
      "Succeeded",
      "0",
    ],
    ["succeeds with its nodes offloaded", steps.outlived(), { offloadsNodes: true }, "Succeeded", "0"],
  ])("%s, and keeps its pod", async (_name, step, argo, phase, exitCode) => {
    const { rig, run, images, isMarked } = await outlived({ step, argo });
    await rig.advance(2 * MINUTE);
    expect(run.attempts()).toMatchObject([{ phase, outputs: { exitCode } }]);
    expect([run.phase(), isMarked()]).toEqual([phase, false]);
    expect(images()).toEqual([BUSYBOX, BUSYBOX, ...step.sidecars.map(() => STOPPED)]);
  });

  test.each([
    ["by default", "", steps.outlived(), 5 * MINUTE],
    ["by the policy file", POLICY, steps.outlived(), MINUTE],
    ["by its own annotation", POLICY, annotated({ "stallwatch.io/heal.MainFinished": "2m" }), 2 * MINUTE],
    ["once wait has saved its outputs", POLICY, annotated({ [UPLOAD_SECONDS]: "600" }), 10 * MINUTE],
  ])("is freed at its time and no sooner: %s", async (_name, policy, step, time) => {
    const { rig, isStopped } = await outlived({ policy, step });
    await rig.advance(time - SECOND);
    expect(isStopped()).toBe(false);
    await rig.advance(5 * SECOND);
    expect(isStopped()).toBe(true);
  });

  test("is reported, with what came of it", async () => {
    const { rig, watchdog, results } = await outlived();
    await rig.advance(2 * MINUTE);
    expect(rig.logged("step healed")).toMatchObject([
      { workflow: "job", cause: "MainFinished", cure: "stop-sidecars" },
    ]);
    expect(results()).toEqual(["ended"]);
    for (const kind of ["Pod", "Workflow"]) {
      expect(rig.events("StepHealed", kind)).toMatchObject([{ message: expect.stringContaining("proxy") }]);
      expect(rig.events("HealEnded", kind)).toMatchObject([{ type: "Normal" }]);
    }
    const metrics = await watchdog.metrics();
    expect(metrics).toContain('stallwatch_heals_total{namespace="a",cause="MainFinished",cure="stop-sidecars"} 1');
    expect(metrics).toContain('stallwatch_heals_ended_total{namespace="a",cure="stop-sidecars",result="ended"} 1');
  });

  test("is patched once and reported once, though the answer is lost", async () => {
    const { rig, run, interfere } = await outlived();
    let patches = 0;
    interfere((request, server) =>
      isImagePatch(request) ? server(request).then(() => (patches++, answer(504))) : undefined,
    );
    await rig.advance(3 * MINUTE);
    expect([patches, rig.logged("step healed").length, run.phase()]).toEqual([1, 1, "Succeeded"]);
  });
});

describe("the sidecar is left running", () => {
  test.each([
    ["while main runs", POLICY, { ...steps.outlived(), ...steps.runsFor(3600) }],
    ["with a heal of never", POLICY, annotated({ "stallwatch.io/heal.MainFinished": "never" })],
    ["under a deadline that was set to never", "", annotated({ "stallwatch.io/deadline.MainFinished": "never" })],
  ])("%s", async (_name, policy, step) => {
    const { rig, run, isStopped } = await outlived({ policy, step });
    await rig.advance(20 * MINUTE);
    expect([isStopped(), run.phase()]).toEqual([false, "Running"]);
  });

  test("in observe mode, which says once what it would have done", async () => {
    const { rig, watchdog, isStopped } = await outlived();
    rig.setMode(NAMESPACE, "observe");
    await rig.advance(10 * MINUTE);
    expect(isStopped()).toBe(false);
    expect(rig.logged("step would be healed")).toMatchObject([{ cause: "MainFinished", cure: "stop-sidecars" }]);
    expect(rig.events("StepWouldHeal")).toHaveLength(1);
    expect(await watchdog.metrics()).toContain(
      'stallwatch_would_heal_total{namespace="a",cause="MainFinished",cure="stop-sidecars"} 1',
    );
  });

  test("until a pause ends", async () => {
    const { rig, run, isStopped } = await outlived();
    rig.setState({ pause: writePause(Infinity) });
    await rig.advance(10 * MINUTE);
    expect(isStopped()).toBe(false);
    rig.setState({ pause: writePause(rig.clock.now()) });
    await rig.advance(6 * MINUTE);
    expect(run.phase()).toBe("Succeeded");
  });

  test("while a policy refuses the patch, which is reported once", async () => {
    const { rig, run, watchdog, interfere, mend } = await outlived();
    interfere((request) => (isImagePatch(request) ? answer(403, "images must be signed") : undefined));
    await rig.advance(10 * MINUTE);
    expect([run.phase(), rig.logged("step healed")]).toEqual(["Running", []]);
    expect(rig.events("StepNotHealed")).toMatchObject([{ message: expect.stringContaining("images must be signed") }]);
    expect(await watchdog.metrics()).toContain('stallwatch_heals_blocked_total{namespace="a",cure="stop-sidecars"} 1');
    mend();
    await rig.advance(2 * MINUTE);
    expect(run.phase()).toBe("Succeeded");
  });
});

describe("a sidecar that its kubelet does not stop", () => {
  test.each([
    ["gets its image back, and is not tried again", false],
    ["gets it back from a watchdog that has restarted", true],
  ])("%s", async (_name, restarts) => {
    const { rig, run, watchdog, start, images, isStopped, results } = await outlived();
    await rig.advance(30 * SECOND);
    rig.sandbox.kubelet.silence(run.pods()[0].spec.nodeName);
    await rig.advance(MINUTE);
    if (restarts) {
      watchdog.kill();
      start();
    }
    await rig.advance(2 * MINUTE);
    expect(isStopped()).toBe(true);
    await rig.advance(10 * MINUTE);
    expect(images()).toEqual([BUSYBOX, BUSYBOX, BUSYBOX]);
    expect([rig.logged("step healed").length, results()]).toEqual([1, ["undone"]]);
  });
});

test.each([
  ["ended", "is reported as ended in one write", (pod) => ({ ...pod, status: { ...pod.status, phase: "Failed" } })],
  [
    "vanished",
    "is deleted",
    (pod) => ({ ...pod, metadata: { ...pod.metadata, deletionTimestamp: pod.metadata.creationTimestamp } }),
  ],
])("the result is %s for a pod that %s", async (result, _name, change) => {
  const { rig, run, results } = await outlived();
  await rig.advance(30 * SECOND);
  rig.sandbox.kubelet.silence(run.pods()[0].spec.nodeName);
  await rig.advance(MINUTE);
  rig.editPod(run.pods()[0], change);
  await rig.advance(SECOND);
  rig.store.remove("pods", run.pods()[0]);
  await rig.advance(MINUTE);
  expect(results()).toEqual([result]);
});

test("a sidecar beside a running main costs no write and no read of its own", async () => {
  const { rig } = await outlived({ step: { ...steps.outlived(), ...steps.runsFor(3600) } });
  const before = rig.requests.length;
  await rig.advance(8 * MINUTE);
  const isOwn = ({ method, path }) => method !== "GET" || /pods\/job|involvedObject\.uid/.test(path);
  expect(rig.requests.slice(before).filter(isOwn)).toEqual([]);
});
