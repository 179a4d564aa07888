import { describe, expect, test } from "@jest/globals";
import { MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { oneStep } from "../support/workflows.ts";

const POLICY = "deadlines: { ErrImagePull: 1m }\nbreaker: { steps: 6, hold: 20m }\n";
const pulling = (image: string) => oneStep({ container: { image, command: ["true"] } });
const BROKEN = "registry.test/broken/app:1";

function stall(rig: Rig, namespaces: Record<string, number>, image: (index: number) => string = () => BROKEN) {
  return Object.entries(namespaces).flatMap(([namespace, count]) => {
    rig.setMode(namespace, "enforce");
    return Array.from({ length: count }, (_, index) => rig.submit(namespace, `job-${index}`, pulling(image(index))));
  });
}

const failedOf = (runs) => runs.filter((run) => run.failed().length > 0).length;

describe("what counts as an outage", () => {
  test.each<[string, Record<string, number>, (index: number) => string, string[] | undefined, number]>([
    ["enough steps in one namespace are held", { a: 6 }, () => BROKEN, undefined, 0],
    ["one step too few are failed", { a: 5 }, () => BROKEN, undefined, 5],
    ["enough steps across three namespaces are held", { a: 2, b: 2, c: 2 }, () => BROKEN, undefined, 0],
    ["across two namespaces they are failed", { a: 3, b: 3 }, () => BROKEN, undefined, 6],
    ["one namespace's outage does not hold another's step", { a: 6, b: 1 }, () => BROKEN, undefined, 1],
    ["on one machine they are failed, so that they move", { a: 6 }, () => BROKEN, ["only"], 6],
    ["on different registries they are failed", { a: 6 }, (index) => `r${index % 2}.test/broken/app:1`, undefined, 6],
    ["a missing image is never an outage", { a: 6 }, () => "registry.test/missing/app:1", undefined, 6],
    ["one team's bad credentials are failed", { a: 6 }, () => "registry.test/private/app:1", undefined, 6],
    ["three teams' bad credentials are held", { a: 2, b: 2, c: 2 }, () => "registry.test/private/app:1", undefined, 0],
  ])("%s", async (_name, namespaces, image, machines, failed) => {
    const rig = openRig(POLICY, { machines });
    const runs = stall(rig, namespaces, image);
    rig.startWatchdog();
    await rig.advance(100 * SECOND);
    expect(failedOf(runs)).toBe(failed);
  });
});

describe("a hold", () => {
  async function outage(policy = POLICY) {
    const rig = openRig(policy);
    const runs = stall(rig, { a: 6 }, (index) => `registry.test/broken/app:${index}`);
    const watchdog = rig.startWatchdog();
    await rig.advance(2 * MINUTE);
    return { rig, runs, watchdog };
  }

  test("is shown, and ends at its limit", async () => {
    const { rig, runs, watchdog } = await outage();
    expect(runs[0].countdown()).toMatchObject({ cause: "ImagePullFailed", hold: { reason: "outage" } });
    expect(rig.events("StepStalled").at(-1).message).toContain("outage");
    expect(await watchdog.metrics()).toContain('stallwatch_held_steps{reason="outage"} 6');
    await rig.advance(18.9 * MINUTE);
    expect(failedOf(runs)).toBe(0);
    await rig.advance(2 * MINUTE);
    expect(failedOf(runs)).toBe(6);
  });

  test("is kept across a restart, even when too few steps are left to open the breaker again", async () => {
    const { rig, runs, watchdog } = await outage();
    watchdog.kill();
    for (const run of runs.splice(0, 3)) {
      rig.store.remove("workflows", run.workflow());
      rig.store.remove("pods", run.pods()[0]);
    }
    rig.startWatchdog();
    await rig.advance(15 * MINUTE);
    expect(failedOf(runs)).toBe(0);
    await rig.advance(6 * MINUTE);
    expect(failedOf(runs)).toBe(3);
  });

  test("leaves the rest the kubelet's back-off after the first recovery, and no more", async () => {
    const { rig, runs } = await outage();
    rig.sandbox.kubelet.pushImage("registry.test/broken/app:0");
    await rig.clock.advanceUntil(
      () => rig.logged("stall ended").some(({ cause }) => cause === "ImagePullFailed"),
      6 * MINUTE,
    );
    await rig.advance(5 * MINUTE);
    expect(failedOf(runs)).toBe(0);
    await rig.advance(2 * MINUTE);
    expect(runs.map((run) => run.phase())).toEqual(["Succeeded", ...Array(5).fill("Failed")]);
  });

  test("gives way to a ceiling", async () => {
    const { rig, runs } = await outage(`${POLICY}limits: { ErrImagePull: { max: 150s } }`);
    expect(failedOf(runs)).toBe(0);
    await rig.advance(MINUTE);
    expect(failedOf(runs)).toBe(6);
  });
});
