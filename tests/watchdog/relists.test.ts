// Watches that keep ending in 410, so that everything is listed again and again.
import { expect, test } from "@jest/globals";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/workflows.ts";

async function phasesAfterStorm(seconds: number, ...templates: object[]) {
  const rig = openRig();
  rig.setMode("a", "enforce");
  rig.startWatchdog({ lease: true });
  const runs = templates.map((template, index) => rig.submit("a", `job-${index}`, oneStep(template)));
  rig.clock.after(2 * MINUTE, () => rig.addSecret("a", "late"));
  for (let elapsed = 0; elapsed < 15 * MINUTE; elapsed += seconds * SECOND) {
    await rig.advance(seconds * SECOND);
    // A write that no watch sees, so that each one's version is too old.
    rig.addSecret("a", "noise");
    rig.sandbox.api.compact();
    rig.sandbox.api.resetWatches();
  }
  return runs.map((run) => run.phase());
}

test.each([3, 20, 120])("with a 410 every %i s, a Secret that comes in time is waited for", async (seconds) => {
  expect(await phasesAfterStorm(seconds, steps.secretVolume("late"))).toEqual(["Succeeded"]);
});

// At 3 s the watchdog is seldom current, and may rightly wait.
test.each([20, 120])("with a 410 every %i s, a lasting fault is still failed", async (seconds) => {
  expect(await phasesAfterStorm(seconds, steps.secretVolume("absent"), steps.missingImage)).toEqual([
    "Failed",
    "Failed",
  ]);
});
