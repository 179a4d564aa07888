// One error at the start does not last.
import { expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { sleep } from "../../sandbox/clock.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { openScene } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

const step = steps.secretVolume("absent");

test("a pause is obeyed though the first read of it got 403", async () => {
  const { rig, start, interfere, isMarked } = await openScene({
    policy: "deadlines: { FailedMount: 11m }",
    step,
    idle: true,
  });
  let reads = 0;
  interfere(({ path }) => (path.includes("/configmaps") && reads++ === 0 ? answer(403) : undefined));
  start();
  await rig.advance(10 * MINUTE);
  rig.setState({ pause: writePause(Infinity) });
  await rig.advance(3 * MINUTE);
  expect(isMarked()).toBe(false);
  rig.setState({ pause: writePause(rig.clock.now()) });
  await rig.advance(6 * MINUTE);
  expect(isMarked()).toBe(true);
});

test("a reset 3 s into the first list does not end the process", async () => {
  const { rig, run, start, interfere } = await openScene({ step, idle: true });
  const reset = () => sleep(rig.clock, 3 * SECOND).then(() => Promise.reject(new Error("ECONNRESET")));
  let lists = 0;
  interfere(({ path }) => (path.includes("/events?") && lists++ === 0 ? reset() : undefined));
  expect(await rig.clock.run(start().started)).toBe(true);
  await rig.advance(7 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});
