// Thirty stalled workflows and some sound ones, under a watchdog that keeps dying and a controller that freezes.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { isFinal } from "../../sandbox/argo/workflow.ts";
import { eventually } from "../support/eventually.ts";
import { createSecret, steps } from "../support/workflows.ts";
import { causeOf, soon } from "./run.ts";
import type { Scenarios, Scene } from "./stage.ts";
import { call, DEADLINES, inTurn, note, overrides, retried, S, stalls, together, workflow } from "./templates.ts";

const ATTEMPTS = 3;
/** How long each watchdog lives once it has listed everything, in seconds. They are taken in turn. */
const LIVES = [3.1, 0.4, 4.3, 1.2, 2.4, 5.2, 0.8, 3.6];

const stalled: [count: number, work: object, policy: string, ending: string][] = [
  [17, stalls, "OnFailure", "Failed NoMatchingNode"],
  [4, stalls, "OnError", "Error NoMatchingNode"],
  [4, steps.secretVolume("too-late"), "OnFailure", "Failed VolumeSourceMissing"],
  [2, steps.missingImage, "OnFailure", "Failed ImageNotFound"],
  [2, steps.mainCannotStart, "OnFailure", "Failed ContainerStartFailed"],
  [1, steps.mainCannotStart, "OnError", "Error ContainerStartFailed"],
];

const recovers = { ...steps.secretVolume("in-time"), metadata: overrides({ "deadline.VolumeSourceMissing": "10m" }) };
const sound = [steps.runsFor(20), steps.runsFor(60), recovers, recovers];

/** Kills one watchdog after another until told to stop. Gives the number that died with an enforcement under way. */
function keepKilling(scene: Scene, namespace: string) {
  let isOver = false;
  const killing = (async () => {
    let caught = 0;
    for (let turn = 0; !isOver; turn++) {
      const watchdog = scene.watchdog("chaos", DEADLINES, [namespace]);
      const hasListed = () => expect(watchdog.log().split('"spawned"').at(-1)).toContain("watchdog at work");
      await eventually(hasListed, { timeout: 120_000, interval: 200 });
      await sleep(LIVES[turn % LIVES.length] * 1000);
      await watchdog.stop();
      if (scene.runs.flatMap((run) => run.pods()).some(({ metadata }) => metadata.labels[`${S}enforcing`])) caught++;
    }
    return caught;
  })();
  return () => ((isOver = true), killing);
}

export const chaos: Scenarios = {
  async "kill -9 every few seconds, and a controller frozen for a minute, cost each stall one attempt"(scene) {
    const [namespace, controller] = await Promise.all([scene.namespace(), scene.controller("chaos")]);
    const start = (name: string, work: object, retryPolicy = "Always") => {
      const main = together(call("work"), call("beside"));
      const beside = inTurn(call("note"));
      const templates = {
        main,
        work: { ...work, ...retried({ limit: ATTEMPTS - 1, retryPolicy }) },
        beside,
        note: note(),
      };
      return scene.start(workflow(templates), { namespace, name, controller });
    };
    const [doomed, spared] = [[], []];
    for (const [index, work] of sound.entries()) spared.push(await start(`sound-${index}`, work));
    for (const [count, work, policy, ending] of stalled) {
      for (let made = 0; made < count; made++)
        doomed.push([await start(`stalled-${doomed.length}`, work, policy), ending]);
    }
    const failures = async () => (await Promise.all(doomed.map(([run]) => run.nodes()))).flat().filter(causeOf).length;

    const stopKilling = keepKilling(scene, namespace);
    let caught: number;
    try {
      await soon(async () => expect(await failures()).toBeGreaterThanOrEqual(15));
      await createSecret(scene, namespace, "in-time");
      controller.freeze();
      await sleep(60_000);
      controller.thaw();
      await soon(() =>
        expect(doomed.filter(([run]) => !isFinal(run.workflow().status.phase)).map(([run]) => run.name)).toEqual([]),
      );
    } finally {
      caught = await stopKilling();
    }
    expect(caught).toBeGreaterThanOrEqual(5);

    // What the stopped pods were waiting for. None of them may start now.
    await createSecret(scene, namespace, "too-late");
    scene.watchdog("chaos", DEADLINES, [namespace]);
    await sleep(35_000);
    for (const [run, ending] of doomed) {
      const attempts = Array.from({ length: ATTEMPTS }, (_, attempt) => `work(${attempt}) ${ending}`);
      await run.ends("Failed", "note Succeeded", ...attempts);
      expect(run.podStories()).toHaveLength(ATTEMPTS);
    }
    for (const run of spared) await run.ends("Succeeded", "note Succeeded", "work(0) Succeeded");
  },
};
