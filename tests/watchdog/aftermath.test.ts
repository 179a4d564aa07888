// What is left to read of a stall afterwards: on the Workflow, in Events, in the log and in the gauge.
import { describe, expect, test } from "@jest/globals";
import { readHistory } from "../../core/argo/history.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isNodeWrite, NAMESPACE, openScene, withOneRetry } from "../support/scene.ts";
import { loopOver, oneStep, steps } from "../support/workflows.ts";

const step = steps.secretVolume("late");
const policy = "deadlines: { FailedMount: 1m }";
const historyOf = (run) => readHistory(readWorkflow(run.workflow()));
const labelsOf = (run) => Object.keys(run.workflow().metadata.labels).filter((key) => key.startsWith("stallwatch.io/"));

describe("the Workflow's history", () => {
  test("has each failure, with its wait", async () => {
    const { rig, run } = await openScene({ policy, step: withOneRetry(step) });
    await rig.advance(5 * MINUTE);
    expect(labelsOf(run)).toEqual(["stallwatch.io/failed"]);
    expect(historyOf(run).actions).toMatchObject(
      run.attempts().map(({ id }) => ({ remedy: "fail", cause: "VolumeSourceMissing", nodeId: id, seconds: 60 })),
    );
  });

  test("has a cure", async () => {
    const { rig, run } = await openScene({ step: steps.outlived() });
    await rig.advance(15 * MINUTE);
    expect(rig.logged("step healed")).toHaveLength(1);
    expect(labelsOf(run)).toEqual(["stallwatch.io/healed"]);
    expect(historyOf(run).actions).toMatchObject([{ remedy: "stop-sidecars", nodeId: run.attempts()[0].id }]);
  });

  test("of a resubmission begins afresh", async () => {
    const { rig, run } = await openScene({ policy, step });
    await rig.advance(3 * MINUTE);
    const { annotations } = run.workflow().metadata;
    const copy = rig.submit(NAMESPACE, "again", oneStep(step), {
      annotations,
      labels: { "stallwatch.io/healed": "true" },
    });
    await rig.advance(10 * SECOND);
    expect(historyOf(copy)).toBeUndefined();
    await rig.advance(3 * MINUTE);
    expect(historyOf(copy).actions).toMatchObject([{ nodeId: "again" }]);
    expect(labelsOf(copy)).toEqual(["stallwatch.io/failed"]);
  });

  test("keeps the last hundred, and counts the rest", async () => {
    const { rig } = await openScene({ policy, step: steps.succeeds });
    const run = rig.submit(
      NAMESPACE,
      "loop",
      loopOver(
        Array.from({ length: 110 }, (_, index) => `${index}`),
        step,
      ),
    );
    await rig.advance(4 * MINUTE);
    expect(historyOf(run).actions).toHaveLength(100);
    expect(historyOf(run).leftOut).toEqual({ failures: 10, cures: 0 });
  });
});

describe("a failed node has the Event that Argo would have given", () => {
  test.each([false, true])("once (the write's answer is lost: %s)", async (isLost) => {
    const { rig, run, interfere } = await openScene({ policy, step: withOneRetry(step) });
    interfere((request, server) =>
      isLost && isNodeWrite(request) ? server(request).then(() => answer(504)) : undefined,
    );
    await rig.advance(6 * MINUTE);
    expect(run.failed()).toHaveLength(2);
    expect(rig.events("WorkflowNodeFailed", "Workflow")).toMatchObject(
      run.failed().map(({ id, name, message }) => ({
        type: "Warning",
        message: `Failed node ${name}: ${message}`,
        metadata: {
          annotations: {
            "workflows.argoproj.io/node-type": "Pod",
            "workflows.argoproj.io/node-name": name,
            "workflows.argoproj.io/node-id": id,
          },
        },
      })),
    );
  });

  test("if it had no pod", async () => {
    const { rig, submit } = await refusingCluster();
    const run = submit();
    await rig.advance(20 * MINUTE);
    const events = ["WorkflowNodeFailed", "WorkflowNodeError"].flatMap((reason) => rig.events(reason, "Workflow"));
    expect(events.map(({ message }) => message.split(":")[0])).toEqual(
      run.failed().map(({ phase, name }) => `${phase} node ${name}`),
    );
    expect(events).toHaveLength(2);
  });

  test("unless Argo ended it, and so gave its own", async () => {
    const { rig, run } = await openScene({ policy, step, argo: { offloadsNodes: true } });
    await rig.advance(4 * MINUTE);
    expect([run.phase(), rig.events("WorkflowNodeFailed", "Workflow")]).toEqual(["Failed", []]);
  });
});

test.each([
  ["an announced stall that clears says so", 40 * SECOND, 1],
  ["one that was never announced says nothing", 0, 0],
])("%s", async (_name, after, count) => {
  const { rig, run } = await openScene({ step });
  await rig.advance(after);
  rig.addSecret(NAMESPACE, "late");
  await rig.advance(3 * MINUTE);
  expect(run.phase()).toBe("Succeeded");
  const cleared = { type: "Normal", message: expect.stringMatching(/VolumeSourceMissing has cleared, after \d+s/) };
  for (const kind of ["Pod", "Workflow"])
    expect(rig.events("StallCleared", kind)).toMatchObject(Array(count).fill(cleared));
});

test.each([
  [["succeeded"], true],
  [["failed-again", "none"], false],
])("the log says what followed each failure: %j", async (results, isMended) => {
  const { rig, run } = await openScene({ policy, step: withOneRetry(step) });
  await rig.clock.advanceUntil(() => run.failed().length > 0, 5 * MINUTE);
  if (isMended) rig.addSecret(NAMESPACE, "late");
  await rig.advance(5 * MINUTE);
  expect(rig.logged("retry ended")).toMatchObject(
    results.map((result, index) => ({
      result,
      nodeId: run.attempts()[index].id,
      workflowUid: run.workflow().metadata.uid,
    })),
  );
  expect(rig.events("StallCleared")).toEqual([]);
});

test.each([
  ["", "enforce", "true"],
  ["deadlines: { FailedMount: never }", "enforce", "false"],
  ["", "observe", "false"],
])("the gauge has the oldest wait, and whether it will be ended (%j, %s)", async (rules, mode, willEnd) => {
  const { rig, watchdog } = await openScene({ policy: rules, step });
  rig.setMode(NAMESPACE, mode);
  await rig.advance(MINUTE - 2 * SECOND);
  rig.submit(NAMESPACE, "later", oneStep(step));
  await rig.advance(MINUTE);
  const series = async () => (await watchdog.metrics()).match(/^stallwatch_oldest_wait_seconds\{.*/gm);
  expect(await series()).toEqual([
    expect.stringMatching(`\\{namespace="a",cause="VolumeSourceMissing",will_end="${willEnd}"\\} 1(19|20)(\\.\\d+)?$`),
  ]);
  rig.addSecret(NAMESPACE, "late");
  await rig.advance(3 * MINUTE);
  expect(await series()).toBeNull();
});
