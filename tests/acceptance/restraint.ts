// What must cost no attempt.
import { expect } from "@jest/globals";
import { createSecret, oneStep, steps } from "../support/workflows.ts";
import { S } from "./backend.ts";
import { ONE_RETRY, ourKeys, type Scenarios } from "./scene.ts";

const stalled = oneStep(steps.missingImage, ONE_RETRY);

export const restraint: Scenarios = {
  async "a Secret that the kubelet picks up in time costs nothing, though the step runs on past the deadline"(scene) {
    const step = steps.secretVolume("late");
    const container = { ...step.container, command: ["sleep", "55"] };
    const annotations = { [`${S}deadline.VolumeSourceMissing`]: "80s" };
    const run = await scene.start(oneStep({ ...step, container }, ONE_RETRY), { annotations });
    await run.pod(0, (pod) => expect(pod.metadata.annotations[`${S}stall`]).toContain("VolumeSourceMissing"));
    await createSecret(scene.cluster, run.namespace, "late");
    expect(await run.end()).toBe("Succeeded");
    expect(await run.attempts()).toHaveLength(1);
  },

  async "a healthy step that outlasts every deadline is stamped and otherwise untouched"(scene) {
    const run = await scene.startStamped(oneStep(steps.runsFor(45), ONE_RETRY));
    expect(await run.end()).toBe("Succeeded");
    expect(await run.attempts()).toHaveLength(1);
    expect(ourKeys((await run.pod()).metadata.annotations)).toEqual([`${S}policy`]);
    expect(ourKeys((await run.workflow()).metadata.annotations)).toEqual([]);
  },

  async "with a deadline of never, the stall is reported and the step waits"(scene) {
    const run = await scene.start(stalled, { annotations: { [`${S}deadline.ImageNotFound`]: "never" } });
    await scene.announced(run, await scene.expectLeftWaiting(run), "ImageNotFound");
  },

  async "in a namespace that only observes, the stall is reported and the step waits"(scene) {
    const run = await scene.start(stalled, {}, { [`${S}mode`]: "observe" });
    await scene.announced(run, await scene.expectLeftWaiting(run), "ImageNotFound");
  },

  async "in an unlabelled namespace nothing is written at all"(scene) {
    const run = await scene.start(stalled, {}, {});
    const pod = await scene.expectLeftWaiting(run);
    expect(ourKeys({ ...pod.metadata.annotations, ...pod.metadata.labels })).toEqual([]);
    expect(JSON.stringify(await run.eventsOf(pod))).not.toContain("stallwatch");
  },
};
