// Steps that run on a worker pool, with the node fields and messages of Argo's main branch.
import { expect, test } from "@jest/globals";
import { writeChange } from "../../cli/inspect/recording.ts";
import { redact } from "../../cli/inspect/redaction.ts";
import { Snapshot } from "../../cli/inspect/snapshot.ts";
import { statusOf } from "../../cli/inspect/status.ts";
import { isUnexplained } from "../../core/argo/lost-pod.ts";
import { findNodeByName } from "../../core/argo/node.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { waitsOf } from "../../core/diagnosis/waits.ts";
import { timestamp } from "../../core/json/fields.ts";
import { file, stepsOf } from "../cli/command-line.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { phasesOf } from "../support/sick-cluster.ts";
import { readUpstreamItems } from "../support/upstream.ts";
import { awaiting, BEGAN, mutex, overQuota, pending, workflowWith } from "../support/waiting-workflows.ts";

const pool = { name: "private-name" };
const QUOTA_ERROR = overQuota("requests.cpu=5", "requests.cpu=1");
const describeDegradedPool = (reason: string) => `pool "${pool.name}" is degraded: ${reason}`;
const NOW = BEGAN + 60 * MINUTE;

test.each([
  ["no message", undefined],
  ["an image error", describeDegradedPool('ImagePullBackOff: container "main" can\'t pull image "app:1"')],
  ["a quota error", describeDegradedPool(`FailedCreate: ${QUOTA_ERROR}`)],
  ["a webhook error", describeDegradedPool('FailedCreate: failed calling webhook "policy.example.com"')],
])("the watchdog only reports a pooled step with %s", async (_description, message) => {
  const policy = "deadlines: { PodNotCreated: 1m, PodLost: 1m }";
  const { rig, submit, said, watchdog } = await refusingCluster({ policy });
  const run = submit({ pool });
  await rig.advance(SECOND);
  run.edit((workflow) => {
    const edited = structuredClone(workflow);
    edited.status.nodes[run.attempts()[0].id].message = message;
    return edited;
  });
  await rig.advance(30 * MINUTE);
  expect([phasesOf(run), run.pods()]).toEqual([["Pending"], []]);
  expect(said("StepStalled")).toEqual([expect.stringMatching(/WaitingForPool: .*only reports this wait/)]);
  expect(await watchdog.metrics()).toContain('stallwatch_stalled_steps{namespace="a",cause="WaitingForPool"} 1');
  expect(rig.writes().filter(({ path }) => !path.includes("/events"))).toEqual([]);
});

const buildTask = (status: string, changedAt = BEGAN) => ({
  pooledTask: {
    poolName: pool.name,
    conditions: [{ type: "Claimed", status, lastTransitionTime: timestamp(changedAt) }],
  },
});
const withTemplate = (template: object, spec = {}) => ({ templates: [{ name: "work", ...template }], ...spec });
const DEFAULT_POOL = { templateDefaults: { pool } };

test.each([
  ["a queued task", pending("", buildTask("False")), {}, ["WaitingForPool"]],
  ["a degraded pool", pending(describeDegradedPool(QUOTA_ERROR), buildTask("False")), {}, ["WaitingForPool"]],
  ["a task queued 59 s ago", pending("", buildTask("False", NOW - 59 * SECOND)), {}, []],
  ["a claimed task", buildTask("True"), {}, []],
  ["a released task, whose node stays Running", buildTask("False"), {}, ["WaitingForPool"]],
  ["a task that a quota keeps from being enqueued", pending(QUOTA_ERROR), withTemplate({ pool }), ["WaitingForPool"]],
  [
    "a script with a default pool",
    pending(QUOTA_ERROR),
    withTemplate({ script: {} }, DEFAULT_POOL),
    ["WaitingForPool"],
  ],
  [
    "a resource template, which ignores a default pool",
    pending(QUOTA_ERROR),
    withTemplate({ resource: {} }, DEFAULT_POOL),
    ["QuotaTooSmall"],
  ],
  ["a pooled step that waits for a lock", awaiting(mutex("db")), withTemplate({ pool }), ["WaitingForLock"]],
])("%s has the same wait in a Workflow and in its recording", (_description, node, spec, expected) => {
  const workflow = workflowWith("job", { ".a": node }, { spec });
  const recorded = redact("Workflow", workflow);
  for (const raw of [workflow, recorded])
    expect(waitsOf(readWorkflow(raw), NOW).map(({ cause }) => cause.name)).toEqual(expected);
  expect(JSON.stringify(recorded)).not.toContain(pool.name);
});

test.each([
  ["a pooled step", buildTask("False"), false],
  ["an ordinary step", {}, true],
])("%s with no pod can be PodDeleted: %j, %s", (_description, fields, expected) => {
  const workflow = readWorkflow(workflowWith("job", { ".a": pending("", { hostNodeName: "m1", ...fields }) }));
  expect(isUnexplained(workflow, findNodeByName(workflow, "job.a"))).toBe(expected);
});

test("explain, replay and status report a degraded pool with Argo's reason", async () => {
  const [workflow] = readUpstreamItems("main-pooled-step");
  const expected = {
    pod: null,
    cause: "WaitingForPool",
    verdict: "wait",
    deadline: null,
    message: expect.stringContaining("is degraded: ImagePullBackOff"),
  };
  expect(await stepsOf("explain", "-f", file(workflow), "--at", timestamp(NOW))).toMatchObject([expected]);

  const changes = [BEGAN, NOW].map((at) => writeChange({ at, type: "MODIFIED", object: redact("Workflow", workflow) }));
  expect(await stepsOf("replay", file(changes.join("")))).toMatchObject([expected]);

  const snapshot = new Snapshot();
  snapshot.add("Workflow", workflow);
  const { steps } = statusOf(snapshot, { rules: undefined, selection: {}, now: NOW }, []);
  expect(steps).toMatchObject([{ cause: "WaitingForPool", pod: undefined, missing: undefined, failsAt: Infinity }]);
});

test("explain says that a claimed step has no pod of its own", async () => {
  const workflow = workflowWith("job", { ".a": buildTask("True") });
  expect(await stepsOf("explain", "-f", file(workflow), "--at", timestamp(NOW))).toMatchObject([
    { pod: null, verdict: "ok", unseen: expect.stringContaining("uses a worker pool and has no pod of its own") },
  ]);
});
