// A restart can lengthen a wait, and never shortens one.
import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { errors } from "../support/pods.ts";
import { answer, MINUTE, openRig, SECOND } from "../support/rig.ts";
import { isWorkflowRead, openScene } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const imageOf = (index: number) => `registry.test/broken/app:${index}`;
const pulling = (image: string) => oneStep({ container: { image, command: ["true"] } });
const submitMany = (rig, length: number) =>
  Array.from({ length }, (_, index) => rig.submit("a", `job-${index}`, pulling(imageOf(index))));
const failed = (runs) => runs.filter((run) => run.failed().length > 0).map(({ name }) => name);

// 60 steps at 2 requests a second stand for 3,000 at the default 100. The watchdog's own image is on that registry, so
// it is away for the rest of the outage, and is back when all but ten steps have recovered.
describe("the last steps to recover from a registry's outage are still held after a restart", () => {
  async function check(stoppedAfter: number) {
    const rig = openRig();
    rig.setMode("a", "enforce");
    const first = rig.startWatchdog({ rps: 2 });
    await rig.advance(SECOND);
    const runs = submitMany(rig, 60);
    await rig.advance(stoppedAfter);
    void first.stop();
    const isHeld = runs.map((run) => Number(Boolean(run.countdown()?.outage)));
    const heldFirst = [...runs.keys()].sort((a, b) => isHeld[b] - isHeld[a]);
    await rig.advance(20 * MINUTE - stoppedAfter);
    for (const index of heldFirst.slice(0, 50)) rig.sandbox.kubelet.pushImage(imageOf(index));
    await rig.advance(6 * MINUTE);
    rig.startWatchdog();
    // The last ten fail one more pull, so that none is presumed to be under way.
    await rig.advance(5.2 * MINUTE);
    for (const index of heldFirst.slice(50)) rig.sandbox.kubelet.pushImage(imageOf(index));
    await rig.advance(12 * MINUTE);
    expect(failed(runs)).toEqual([]);
  }
  test("when it was stopped with no backlog of writes", () => check(5 * MINUTE));
  test("when it was stopped a minute into the outage", () => check(MINUTE));
});

describe("an outage's hold outlives a handover, though too few steps are left to open the breaker", () => {
  async function check(isThrottled: boolean) {
    const rig = openRig();
    rig.setMode("a", "enforce");
    const first = rig.startWatchdog({
      through: (server) => async (request) => (isThrottled && isWorkflowRead(request) ? answer(429) : server(request)),
    });
    const runs = submitMany(rig, 25);
    await rig.advance(9 * MINUTE);
    for (const run of runs.splice(0, 10)) {
      rig.store.remove("pods", run.pods()[0]);
      rig.store.remove("workflows", run.workflow());
    }
    await rig.advance(MINUTE);
    void first.stop();
    rig.startWatchdog();
    await rig.advance(20 * MINUTE);
    for (let index = 0; index < 25; index++) rig.sandbox.kubelet.pushImage(imageOf(index));
    await rig.advance(8 * MINUTE);
    expect(failed(runs)).toEqual([]);
  }
  test("when the first leader could read Workflows", () => check(false));
  test("when the first leader's reads of Workflows were throttled", () => check(true));
});

test("no step is lost when the leader is killed again and again in a registry's outage and its recovery", async () => {
  const rig = openRig();
  rig.setMode("a", "enforce");
  let leader = rig.startWatchdog({ lease: true });
  const runs = [];
  for (let index = 0; index < 25; index++) {
    runs.push(rig.submit("a", `job-${index}`, pulling(imageOf(1))));
    await rig.advance(12 * SECOND);
  }
  for (let round = 1; round <= 12; round++) {
    if (round === 10) rig.sandbox.kubelet.pushImage(imageOf(1));
    await rig.advance((round < 10 ? 4 : 2) * MINUTE);
    leader.kill();
    leader = rig.startWatchdog({ lease: true });
  }
  await rig.advance(5 * MINUTE);
  expect(runs.map((run) => run.phase())).toEqual(runs.map(() => "Succeeded"));
});

describe("a step that fell due in a pause gets five minutes of grace", () => {
  async function check({ isDeleted, restarts }) {
    const { rig, watchdog, start, isMarked } = await openScene({ step: steps.secretVolume("absent") });
    rig.setState({ pause: writePause(Infinity) });
    await rig.advance(20 * MINUTE);
    rig.setState(isDeleted ? {} : { pause: writePause(rig.clock.now()) });
    await rig.advance(10 * SECOND);
    if (restarts) {
      void watchdog.stop();
      start();
    }
    await rig.advance(4 * MINUTE);
    expect(isMarked()).toBe(false);
    await rig.advance(3 * MINUTE);
    expect(isMarked()).toBe(true);
  }
  test("after a resume and a restart", () => check({ isDeleted: false, restarts: true }));
  test("after the pause is deleted by hand", () => check({ isDeleted: true, restarts: false }));
  test("after the pause is deleted by hand, and a restart", () => check({ isDeleted: true, restarts: true }));
});

describe("a pull that has outlived its Pulling Event is waited for", () => {
  async function check(restarts: boolean) {
    const { rig, watchdog, start, beginPull, failPull, showMain, isMarked } = await openScene();
    failPull(errors.outage, { backsOff: true });
    showMain({ waiting: { reason: "ImagePullBackOff", message: `${errors.backOff}: ErrImagePull: ${errors.outage}` } });
    await rig.advance(15 * SECOND);
    beginPull();
    await rig.advance(60 * MINUTE);
    for (const event of rig.store.list({ plural: "events" })) rig.store.remove("events", event);
    await rig.advance(5 * MINUTE);
    if (restarts) {
      watchdog.kill();
      start();
    }
    await rig.advance(10 * MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("by the process that saw it begin", () => check(false));
  test("by the next process", () => check(true));
});
