// The same steps with no watchdog. They hang, which shows that the other scenarios can fail.
import { expect } from "@jest/globals";
import { missesInitFailures, toldToHold } from "../sandbox/init-failure-rule.ts";
import { oneStep, steps } from "../support/workflows.ts";
import { ONE_RETRY, type Scenarios, type Scene } from "./scene.ts";

const hangs = (step: object, phase: string) => async (scene: Scene) => {
  const run = await scene.start(oneStep(step, ONE_RETRY));
  await scene.expectLeftWaiting(run, phase);
  await scene.cluster.client.delete(run.address);
};

export const control: Scenarios = {
  "a missing image hangs": hangs(steps.missingImage, "Pending"),
  "a missing Secret volume hangs": hangs(steps.secretVolume("signing-keys"), "Pending"),
  "a main container that cannot start hangs when exec is refused": hangs(steps.mainCannotStart, "Running"),

  async "an init container that cannot start hangs where Argo misses it (3.4.5), and elsewhere ends by itself"(scene) {
    const start = () => scene.start(oneStep(steps.initCannotStart, ONE_RETRY), toldToHold);
    if (!missesInitFailures(scene.cluster)) return void (await (await start()).end());
    const run = await scene.staged(async () => {
      const run = await start();
      await run.attempt(0, { message: expect.stringMatching(/before main container starts|StartError/) });
      return (await run.attempts())[0].phase === "Pending" ? run : undefined;
    });
    await scene.expectLeftWaiting(run);
    await scene.cluster.client.delete(run.address);
  },
};
