// An object that takes another's name does not take its clock.
import { describe, expect, test } from "@jest/globals";
import { MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const step = steps.secretVolume("absent");

test("a Workflow that is deleted and made again gets its whole deadline", async () => {
  const { rig, run, isMarked } = await openScene({ step });
  await rig.advance(290 * SECOND);
  rig.store.remove("workflows", run.workflow());
  rig.store.remove("pods", run.pods()[0]);
  rig.submit(NAMESPACE, "job", oneStep(step));
  await rig.advance(290 * SECOND);
  expect(isMarked()).toBe(false);
  await rig.advance(30 * SECOND);
  expect(isMarked()).toBe(true);
});

test("the orphaned pod of a Workflow does not fail the one that replaced it", async () => {
  const { rig, run, isMarked } = await openScene({ step });
  await rig.advance(290 * SECOND);
  rig.store.remove("workflows", run.workflow());
  rig.submit(NAMESPACE, "job", oneStep(steps.succeeds));
  await rig.advance(10 * MINUTE);
  expect([isMarked(), run.failed()]).toEqual([false, []]);
});

describe("the attempt that `argo retry` makes 10 s after `argo stop` gets its whole deadline", () => {
  async function check(offloadsNodes: boolean) {
    const { rig, run, isMarked } = await openScene({ step, argo: { offloadsNodes } });
    await rig.advance(270 * SECOND);
    rig.sandbox.argo.pause();
    rig.store.remove("pods", run.pods()[0]);
    await rig.advance(10 * SECOND);
    const noNodes = offloadsNodes ? { offloadNodeStatusVersion: "fnv:0" } : { nodes: {} };
    run.edit((old) => ({ ...old, status: { phase: "Running", ...noNodes } }));
    await rig.advance(SECOND);
    rig.sandbox.argo.resume();
    await rig.advance(280 * SECOND);
    expect(isMarked()).toBe(false);
    await rig.advance(MINUTE);
    expect(isMarked()).toBe(true);
  }
  test("with its nodes in the Workflow", () => check(false));
  test("with its nodes offloaded", () => check(true));
});
