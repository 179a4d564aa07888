// Past its memory budget the watchdog lets go of the steps of the namespace that holds the most.
import { expect, test } from "@jest/globals";
import { answer, MINUTE, openRig, SECOND } from "../support/rig.ts";
import { trackedSteps } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const SHEDS = "too many waiting steps; some of this namespace's are not followed for now";
/** About a dozen stalled steps. */
const stepBudget = 100_000;

function crowded(policy: string, step: (index: number) => object = () => steps.secretVolume("absent")) {
  const rig = openRig(policy);
  for (const namespace of ["crowded", "quiet"]) rig.setMode(namespace, "enforce");
  const runs = Array.from({ length: 30 }, (_, index) => rig.submit("crowded", `job-${index}`, oneStep(step(index))));
  return { rig, runs, watchdog: rig.startWatchdog({ stepBudget }) };
}
const failed = (runs) => runs.filter((run) => run.failed().length > 0).length;

test("it says so, stays within the budget, and fails another namespace's step on time", async () => {
  const { rig, watchdog } = crowded("deadlines: { FailedMount: 1h, ConfigMissing: 1m }");
  await rig.advance(MINUTE);
  const other = rig.submit("quiet", "job", oneStep(steps.secretVariable("absent")));
  await rig.advance(MINUTE + 10 * SECOND);
  expect(other.failed()).toHaveLength(1);

  const metrics = await watchdog.metrics();
  expect(rig.logged(SHEDS)).toMatchObject([{ namespace: "crowded" }]);
  expect(metrics.match(/^stallwatch_shedding.*/gm)).toEqual(['stallwatch_shedding{namespace="crowded"} 1']);
  expect(Number(/^stallwatch_step_budget_used_ratio (.*)/m.exec(metrics)[1])).toBeLessThanOrEqual(1);
  expect(await trackedSteps(watchdog, "crowded")).toBeLessThan(30);
});

test("the steps that were shed are taken up again, and none is failed early", async () => {
  const { rig, runs, watchdog } = crowded("deadlines: { FailedMount: 2m }");
  await rig.advance(2 * MINUTE - SECOND);
  expect([failed(runs), rig.logged(SHEDS).length]).toEqual([0, 1]);
  await rig.advance(5 * MINUTE);
  expect(runs.map((run) => run.attempts().length + run.failed().length)).toEqual(runs.map(() => 2));
  expect(rig.logged("following all of this namespace's steps again")).toHaveLength(rig.logged(SHEDS).length);
  expect(await watchdog.metrics()).not.toMatch(/^stallwatch_shedding\{/m);
});

test("one that recovers while it is not followed is left alone", async () => {
  const { rig, runs } = crowded("deadlines: { FailedMount: 5m }");
  await rig.advance(MINUTE);
  rig.addSecret("crowded", "absent");
  await rig.advance(10 * MINUTE);
  expect(rig.logged(SHEDS)).toHaveLength(1);
  expect(runs.map((run) => run.phase())).toEqual(runs.map(() => "Succeeded"));
});

test("an outage holds the steps that are followed, though they are too few to open the breaker", async () => {
  const image = "registry.test/broken/app:1";
  const { rig, runs, watchdog } = crowded("deadlines: { ErrImagePull: 1m }\nbreaker: { steps: 30 }", () => ({
    container: { image, command: ["true"] },
  }));
  await rig.advance(5 * MINUTE);
  expect(await trackedSteps(watchdog, "crowded")).toBeLessThan(30);
  rig.sandbox.kubelet.pushImage(image);
  await rig.advance(7 * MINUTE);
  expect(runs.map((run) => run.phase())).toEqual(runs.map(() => "Succeeded"));
});

test("a namespace whose pods change faster than its allowance delays no other, and its steps are still failed", async () => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  for (const namespace of ["noisy", "quiet"]) rig.setMode(namespace, "enforce");
  const annotations = Object.fromEntries(Array.from({ length: 250 }, (_, at) => [`stallwatch.io/x${at}`, "1"]));
  const noisy = rig.submit("noisy", "job", oneStep(steps.secretVolume("absent"), { metadata: { annotations } }));
  const quiet = rig.submit("quiet", "job", oneStep(steps.secretVolume("absent")));
  rig.startWatchdog();
  await rig.advance(30 * SECOND);
  for (let change = 0; change < 2000; change++)
    rig.editPod(noisy.pods()[0], (pod) => ({ ...pod, status: { ...pod.status, message: `${change}` } }));
  await rig.advance(29 * SECOND);
  expect(failed([noisy, quiet])).toBe(0);
  await rig.advance(6 * SECOND);
  expect(failed([noisy, quiet])).toBe(2);
});

test("one failed list of Events does not stop a crowded namespace's steps from being failed", async () => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  rig.setMode("crowded", undefined);
  const runs = Array.from({ length: 60 }, (_, at) =>
    rig.submit("crowded", `job-${at}`, oneStep(steps.secretVolume("absent"))),
  );
  let hasStruck = false;
  const through = (server) => async (request) => {
    if (hasStruck || request.method !== "GET" || !request.path.includes("/namespaces/crowded/events"))
      return server(request);
    hasStruck = true;
    return answer(500);
  };
  const watchdog = rig.startWatchdog({ stepBudget, through });
  await rig.advance(20 * SECOND);
  rig.setMode("crowded", "enforce");
  await rig.advance(60 * MINUTE);
  expect([
    hasStruck,
    await trackedSteps(watchdog, "crowded"),
    runs.filter((run) => run.failed().length > 0).length,
  ]).toEqual([true, 0, 60]);
});

test("a watchdog that has stopped holds no step, so that the next term has the whole budget", async () => {
  const { rig, watchdog } = crowded("deadlines: { FailedMount: 1h }");
  await rig.advance(MINUTE);
  const [{ store }] = rig.running;
  expect(store.bytes).toBeGreaterThan(stepBudget / 2);
  await rig.clock.run(watchdog.stop());
  expect([store.bytes, store.all()]).toEqual([0, []]);
});
