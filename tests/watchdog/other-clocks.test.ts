// No other machine's clock brings a deadline forward.
import { describe, expect, test } from "@jest/globals";
import { timestamp } from "../../sandbox/objects.ts";
import { errors } from "../support/pods.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

const dated = (rig, skew: number) => async (request, server) => {
  const response = await server(request);
  return { ...response, headers: { ...response.headers, date: new Date(rig.clock.now() + skew).toUTCString() } };
};

describe("a Secret that comes after one of its five minutes is waited for", () => {
  async function check(skew: number) {
    const { rig, run, interfere, isMarked } = await openScene({ step: steps.secretVolume("late"), lease: true });
    await rig.advance(20 * SECOND);
    interfere(dated(rig, skew));
    await rig.advance(40 * SECOND);
    rig.addSecret(NAMESPACE, "late");
    await rig.advance(4 * MINUTE);
    expect([isMarked(), run.phase()]).toEqual([false, "Succeeded"]);
  }
  test("while the Date header is right", () => check(0));
  test("when the Date header steps 10 minutes forward", () => check(10 * MINUTE));
});

describe("a five-minute wait that has run for two, and is resumed by a clock that is an hour behind", () => {
  async function resume() {
    const scene = await openScene({ step: steps.secretVolume("late"), idle: true });
    const { rig } = scene;
    const first = rig.startWatchdog();
    await rig.advance(2 * MINUTE);
    await first.stop();
    const date = { skew: -60 * MINUTE };
    rig.startWatchdog({ through: (server) => (request) => dated(rig, date.skew)(request, server) });
    return { ...scene, date };
  }

  test("ends no sooner, and not an hour later", async () => {
    const { rig, isMarked } = await resume();
    await rig.advance(3 * MINUTE - SECOND);
    expect(isMarked()).toBe(false);
    await rig.advance(3 * MINUTE);
    expect(isMarked()).toBe(true);
  });

  test.each([1, 5, 30, 90])("ends no sooner if the clock is put right after %i s", async (seconds) => {
    const { rig, isMarked, date } = await resume();
    await rig.advance(seconds * SECOND);
    date.skew = 0;
    await rig.advance(3 * MINUTE - (seconds + 1) * SECOND);
    expect(isMarked()).toBe(false);
    await rig.advance(5 * MINUTE);
    expect(isMarked()).toBe(true);
  });
});

test("one Date header that is 10 minutes behind, just before a fault is first seen, does not shorten its wait", async () => {
  const { rig, interfere, missSecret, isMarked } = await openScene({ lease: true });
  await rig.advance(30 * MINUTE);
  let hasStruck = false;
  interfere((request, server) => {
    if (hasStruck || request.method === "GET" || !request.path.includes("/leases")) return undefined;
    hasStruck = true;
    return dated(rig, -10 * MINUTE)(request, server);
  });
  expect(await rig.clock.advanceUntil(() => hasStruck, 10 * SECOND)).toBe(true);
  await rig.advance(100);
  for (let tries = 0; tries < 2; tries++) {
    missSecret();
    await rig.advance(20 * SECOND);
  }
  expect(isMarked()).toBe(false);
});

describe("a minute's upload after 30 minutes of work is within a MainFinished of 5m", () => {
  async function check(skew: number) {
    const { rig, showMain, isMarked } = await openScene({ policy: "deadlines: { MainFinished: 5m }" });
    showMain({ running: {} }, "Running");
    await rig.advance(30 * MINUTE);
    showMain({ terminated: { exitCode: 0, finishedAt: timestamp(rig.clock.now() + skew) } }, "Running");
    await rig.advance(MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("on a kubelet whose clock is right", () => check(0));
  test("on a kubelet whose clock is 10 minutes behind", () => check(-10 * MINUTE));
});

describe("a minute's init after 30 minutes in a queue is within an InitRunning of 5m", () => {
  async function check(skew: number) {
    const { rig, show, isMarked } = await openScene({ policy: "deadlines: { InitRunning: 5m }" });
    await rig.advance(30 * MINUTE);
    const startedAt = timestamp(rig.clock.now() + skew);
    show(
      { startTime: startedAt, initContainerStatuses: [{ name: "init", state: { running: { startedAt } } }] },
      { nodeName: "m" },
    );
    await rig.advance(MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("on a kubelet whose clock is right", () => check(0));
  test("on a kubelet whose clock is 10 minutes behind", () => check(-10 * MINUTE));
});

describe("an image that was missing and is now 10 minutes into its pull is waited for", () => {
  async function check(skew: number) {
    const { rig, beginPull, failPull, isMarked } = await openScene();
    beginPull(skew);
    await rig.advance(2 * SECOND);
    failPull(errors.notFound, { skew, backsOff: true });
    await rig.advance(78 * SECOND);
    beginPull();
    await rig.advance(10 * MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("on a kubelet whose clock is right", () => check(0));
  test("on a kubelet whose clock was stepped back 3 minutes before the pull", () => check(3 * MINUTE));
});

describe("a disk that takes 8 minutes after a missing Secret has come is waited for", () => {
  async function check(skew: number) {
    const { rig, show, tell, isMarked } = await openScene();
    const initContainerStatuses = [{ name: "init", state: { waiting: { reason: "PodInitializing" } } }];
    show({ startTime: timestamp(rig.clock.now() + skew), initContainerStatuses }, { nodeName: "m" });
    tell("FailedMount", errors.noVolumeSecret, { skew });
    await rig.advance(10 * SECOND);
    tell("SuccessfulAttachVolume", 'AttachVolume.Attach succeeded for volume "pvc-0"', {
      source: "attachdetach-controller",
    });
    await rig.advance(8 * MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("on a kubelet whose clock is right", () => check(0));
  test("on a kubelet whose clock is 10 minutes ahead", () => check(10 * MINUTE));
});
