// What must not grow with the size of the cluster, counted in virtual time. Speed and memory are measured in hack/bench.
import { expect, test } from "@jest/globals";
import { KubeClient } from "../../kube/client.ts";
import { sleep } from "../../kube/clock.ts";
import { Outages } from "../../core/decision/outages.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { nodesOf, withNodes } from "../../sandbox/argo/workflow.ts";
import { EarlyEvents } from "../../watchdog/cache/early-events.ts";
import { WorkflowReader } from "../../watchdog/cache/workflow-reader.ts";
import { openContext } from "../../watchdog/context.ts";
import { event, T0 } from "../support/pods.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { loopOver, oneStep, steps } from "../support/workflows.ts";

const items = (length: number) => Array.from({ length }, (_, item) => String(item));

test("a step is failed on time while the stalls of many namespaces are being announced", async () => {
  const rig = openRig("deadlines: { FailedMount: 1h }");
  for (const namespace of items(100).map((item) => `team-${item}`)) {
    rig.setMode(namespace, "enforce");
    rig.submit(namespace, "loop", loopOver(items(4), steps.secretVolume("absent")));
  }
  rig.setMode("a", "enforce");
  const annotations = { "stallwatch.io/deadline.FailedMount": "32s" };
  const run = rig.submit("a", "job", oneStep(steps.secretVolume("absent"), { metadata: { annotations } }));
  await rig.advance(30 * SECOND);
  rig.startWatchdog();
  await rig.clock.advanceUntil(() => run.failed().length > 0, MINUTE);

  const dueAt =
    Date.parse(rig.store.list({ plural: "events", namespace: "a" }).find(isFailedMount).firstTimestamp) + 32 * SECOND;
  const { at } = JSON.parse(run.pods()[0].metadata.annotations["stallwatch.io/verdict"]);
  expect(Date.parse(at) - dueAt).toBeLessThan(250);
  expect(rig.logged("step failed")[0].at - dueAt).toBeLessThan(3 * SECOND);
  expect(rig.events("StepStalled").length).toBeLessThan(400);
  await rig.advance(20 * SECOND);
  expect(rig.events("StepStalled").length).toBeGreaterThanOrEqual(400);
});

const readerOf = (client) => new WorkflowReader(openContext({ client }, new AbortController().signal));
const isFailedMount = ({ reason }) => reason === "FailedMount";

test("the lost pods of a loop share one nudge", async () => {
  const rig = openRig("deadlines: { FailedMount: 1h }");
  rig.setMode("a", "enforce");
  const run = rig.submit("a", "loop", loopOver(items(50), steps.secretVolume("absent")));
  rig.startWatchdog();
  await rig.advance(30 * SECOND);
  rig.sandbox.argo.pause();
  for (const pod of run.pods()) rig.store.remove("pods", pod);
  await rig.advance(MINUTE);
  expect(rig.writes().filter(({ body }) => body?.includes("stallwatch.io/nudge"))).toHaveLength(1);
});

test("steps that fall due together in large Workflows are all failed, with few of those in hand at once", async () => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  const runs = items(12).map((item) => {
    rig.setMode(`team-${item}`, "enforce");
    return rig.submit(`team-${item}`, "job", oneStep(steps.secretVolume("absent")));
  });
  await rig.advance(2 * MINUTE);
  rig.sandbox.argo.pause();
  const padding = {
    id: "job-1",
    name: "job.other",
    type: "Skipped",
    phase: "Skipped",
    message: "x".repeat(5 * 2 ** 20),
  };
  for (const run of runs)
    run.edit((workflow) => withNodes(workflow, { ...nodesOf(workflow), [padding.id]: padding }, 2 ** 20));

  // A Workflow is in hand while its step's pod is being marked.
  let [busy, most] = [0, 0];
  rig.startWatchdog({
    through: (server) => async (request) => {
      if (!request.body?.includes("stallwatch.io/verdict")) return server(request);
      most = Math.max(most, ++busy);
      await sleep(rig.clock, 500);
      busy--;
      return server(request);
    },
  });
  await rig.advance(10 * SECOND);
  expect(runs.map((run) => run.failed().length)).toEqual(runs.map(() => 1));
  expect(most).toBe(2);
  expect(rig.logs.filter(({ level }) => level >= 40)).toEqual([]);
});

test("compressed Workflows that arrive together are decoded one at a time, with room for timers between", async () => {
  const { clock, store, sandbox } = openRig();
  sandbox.argo.stop();
  const reader = readerOf(new KubeClient(sandbox.api.transport, clock));
  const refs = items(4).map(
    (name) => store.put("workflows", withNodes({ metadata: { namespace: "a", name } }, {}, 0)).metadata,
  );
  const times = await clock.run(Promise.all(refs.map((ref) => reader.with(ref, {}, () => clock.now()))));
  expect(new Set(times).size).toBe(4);
});

test.each([
  ["large Workflows are read a few at a time", 2 ** 20 - 1000, 8],
  ["small ones all at once", 1000, 40],
])("once their size is known, %s", async (_name, size, atOnce) => {
  const { clock, store, sandbox } = openRig();
  sandbox.argo.stop();
  let [busy, most] = [0, 0];
  const transport = async (request) => {
    most = Math.max(most, ++busy);
    await sleep(clock, 500);
    busy--;
    return sandbox.api.transport(request);
  };
  const reader = readerOf(new KubeClient(transport, clock, { requestsPerSecond: 1000 }));
  const refs = items(40).map(
    (namespace) => store.put("workflows", { metadata: { namespace, name: "job" }, padding: "x".repeat(size) }).metadata,
  );
  const readAll = () => clock.run(Promise.all(refs.map((ref) => reader.with(ref, {}, () => undefined))));
  await readAll();
  expect(most).toBeLessThanOrEqual(16);
  most = 0;
  await readAll();
  expect(most).toBe(atOnce);
});

test("a step that joins an outage does not have all the others judged again", () => {
  const stalls = [{ cause: { name: "ImagePullFailed", clearsByItself: true }, subject: "registry.test", earlier: [] }];
  const outages = new Outages(() => defaultRules);
  const file = (key: string) => outages.file({ key, namespace: "a", machine: key, outage: undefined }, stalls, 0);
  const [last, ...others] = items(100);
  others.forEach(file);
  expect(outages.takeChanged()).toEqual(others);
  others.forEach(file);
  file(last);
  expect(outages.takeChanged()).toEqual([last]);
});

test("a watchdog that has stopped drops its backlog", async () => {
  const rig = openRig("deadlines: { FailedMount: 1h }");
  rig.setMode("a", "enforce");
  rig.submit("a", "loop", loopOver(items(100), steps.secretVolume("absent")));
  await rig.advance(30 * SECOND);
  const watchdog = rig.startWatchdog({
    through: (server) => async (request) => (await sleep(rig.clock, 500), server(request)),
  });
  await rig.advance(8 * SECOND);
  expect(rig.writes().length).toBeGreaterThan(10);
  void watchdog.stop();
  await rig.advance(6 * SECOND);
  const sent = rig.requests.length;
  await rig.advance(MINUTE);
  expect(rig.requests).toHaveLength(sent);
  expect(rig.logs.filter(({ level }) => level >= 40)).toEqual([]);
});

test.each([
  ["a pending pod is held", { ...steps.succeeds, schedulerName: "none" }, true],
  ["a running one is not", steps.runsFor(600), false],
  ["nor a completed one", steps.succeeds, false],
])("%s", async (_name, step, isHeld) => {
  const rig = openRig();
  rig.setMode("a", "enforce");
  rig.submit("a", "job", oneStep(step));
  const watchdog = rig.startWatchdog();
  await rig.advance(MINUTE);
  expect((await watchdog.metrics()).includes('stallwatch_tracked_steps{namespace="a"} 1')).toBe(isHeld);
});

test.each([
  ["is kept for its pod", 4 * MINUTE, 1, "", 1],
  ["is let go after five minutes", 6 * MINUTE, 1, "", 0],
  ["or once 2,000 other pods have had one", 0, 2000, "", 0],
  ["or once theirs fill the room that there is", 0, 1000, "x".repeat(8000), 0],
])("an Event that comes before its pod %s", (_name, wait, others, message, kept) => {
  const early = new EarlyEvents();
  early.keep(event("Failed", "", T0, { podUid: "p" }), { now: T0, isLive: true });
  for (const podUid of items(others))
    early.keep(event("Failed", message, T0, { podUid }), { now: T0 + wait, isLive: true });
  expect(early.take("p")).toHaveLength(kept);
});
