// No namespace stops the watchdog working for another, and one that it does not work for costs nothing.
import { describe, expect, test } from "@jest/globals";
import { answer, MINUTE, openRig, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene, trackedSteps } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const step = steps.secretVolume("absent");

describe("a step is failed though another of the listed namespaces has become forbidden", () => {
  async function check(restarts: boolean) {
    const rig = openRig("deadlines: { FailedMount: 1m }");
    const namespaces = ["a", "b"];
    for (const name of namespaces) rig.setMode(name, "enforce");
    let isForbidden = false;
    const through = (server) => async (request) =>
      isForbidden && request.path.includes("/namespaces/b/") ? answer(403, "forbidden") : server(request);
    const first = rig.startWatchdog({ namespaces, through });
    await rig.advance(10 * SECOND);
    isForbidden = true;
    rig.sandbox.api.resetWatches();
    if (restarts) {
      first.kill();
      rig.startWatchdog({ namespaces, through });
    }
    const run = rig.submit("a", "job", oneStep(step));
    await rig.advance(3 * MINUTE);
    expect([run.phase(), run.failed().length]).toEqual(["Failed", 1]);
  }
  test("by the process that was running", () => check(false));
  test("by one that starts afterwards", () => check(true));
});

test("no step is held for a namespace that has not opted in", async () => {
  const rig = openRig();
  rig.setMode("in", "enforce");
  rig.setMode("out", undefined);
  const submit = (name: string) => ["in", "out"].map((namespace) => rig.submit(namespace, name, oneStep(step)));
  for (let index = 0; index < 10; index++) submit(`listed-${index}`);
  await rig.advance(SECOND);
  const watchdog = rig.startWatchdog();
  await rig.advance(10 * SECOND);
  for (let index = 0; index < 10; index++) submit(`watched-${index}`);
  await rig.advance(MINUTE);
  expect([await trackedSteps(watchdog, "in"), await trackedSteps(watchdog, "out")]).toEqual([20, 0]);
});

describe("a namespace that is deleted just before a step's deadline", () => {
  async function almostDue() {
    const scene = await openScene({ step });
    await scene.rig.advance(297 * SECOND);
    return scene;
  }
  function deleteNamespace({ store }) {
    for (const plural of ["workflows", "pods", "events"])
      for (const object of store.list({ plural, namespace: NAMESPACE })) store.remove(plural, object);
    store.remove("namespaces", store.get({ plural: "namespaces", name: NAMESPACE }));
  }

  test("is not written to", async () => {
    const { rig } = await almostDue();
    deleteNamespace(rig);
    const before = rig.writes().length;
    await rig.advance(15 * MINUTE);
    expect(rig.writes().slice(before)).toEqual([]);
  });

  test("leaves no step held", async () => {
    const { rig, watchdog } = await almostDue();
    expect(await trackedSteps(watchdog, NAMESPACE)).toBe(1);
    deleteNamespace(rig);
    await rig.advance(15 * MINUTE);
    expect(await trackedSteps(watchdog, NAMESPACE)).toBe(0);
  });
});
