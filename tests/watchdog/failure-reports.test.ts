// A step that is failed is reported once, and in full.
import { describe, expect, test } from "@jest/globals";
import { answer, MINUTE } from "../support/rig.ts";
import { isWorkflowWrite, openScene } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

const step = steps.secretVolume("absent");

describe("a failure has one Event, one log line and one count", () => {
  async function check(losesAnswers: boolean) {
    const { rig, run, watchdog, interfere } = await openScene({ step });
    interfere((request, server) =>
      losesAnswers && isWorkflowWrite(request) ? server(request).then(() => answer(504)) : undefined,
    );
    await rig.advance(9 * MINUTE);
    expect(run.failed()).toHaveLength(1);
    expect(rig.events("StepFailed")).toHaveLength(1);
    expect(rig.logged("step failed")).toHaveLength(1);
    expect(await watchdog.metrics()).toMatch(/^stallwatch_failures_total\{.*\} 1$/m);
  }
  test("when the node write is answered", () => check(false));
  test("when the node write lands and its answer is lost", () => check(true));
});

test("the `stall ended` line of a failed step has its deadline", async () => {
  const { rig } = await openScene({ step });
  await rig.advance(6 * MINUTE);
  expect(rig.logged("stall ended")).toMatchObject([{ end: "failed", deadlineSeconds: 300 }]);
});
