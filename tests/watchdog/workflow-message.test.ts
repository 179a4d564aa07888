// What `argo list` shows while a step counts down.
import { describe, expect, test } from "@jest/globals";
import { DRAIN, writePause } from "../../core/decision/pause.ts";
import { KubeClient } from "../../kube/client.ts";
import { drain } from "../../watchdog/drain.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { isMessageWrite, isWorkflowWrite, NAMESPACE, openScene } from "../support/scene.ts";
import { oneStep, steps } from "../support/workflows.ts";

const step = {
  ...steps.secretVolume("late"),
  container: { ...steps.secretVolume("late").container, command: ["sleep", "900"] },
};
const lacking = (secret: string, deadline: string) => ({
  ...step,
  volumes: steps.secretVolume(secret).volumes,
  metadata: { annotations: { "stallwatch.io/deadline.VolumeSourceMissing": deadline } },
});
const briefly = (secret: string, deadline: string) => ({
  ...lacking(secret, deadline),
  container: steps.secretVolume(secret).container,
});
/** Each group of templates runs after the one before. */
const inGroups = (...groups: Record<string, object>[]) => ({
  entrypoint: "all",
  templates: [
    {
      name: "all",
      steps: groups.map((group) => Object.keys(group).map((name) => ({ name, template: name }))),
    },
    ...groups.flatMap((group) => Object.entries(group).map(([name, template]) => ({ name, ...template }))),
  ],
});
const snooze = ({ metadata, ...rest }) => ({
  ...rest,
  metadata: { ...metadata, annotations: { ...metadata.annotations, "stallwatch.io/deadline.FailedMount": "2h5m" } },
});
const messageOf = (run) => run.workflow().status.message ?? "";
const traces = (run) => ({ message: messageOf(run), label: run.workflow().metadata.labels["stallwatch.io/stalled"] });
const NOTHING = { message: "", label: undefined };
const setMessage = (run, message) => run.edit((old) => ({ ...old, status: { ...old.status, message } }));
const timeIn = (message) => Date.parse(/(?:at|from) (.{19}) UTC/.exec(message)[1].replace(" ", "T") + "Z");

async function announced(options = {}) {
  const scene = await openScene({ step, ...options });
  await scene.rig.clock.advanceUntil(() => scene.rig.events("StepStalled").length > 0, 5 * MINUTE);
  await scene.rig.advance(10 * SECOND);
  return scene;
}

test("the message gives the cause and the true deadline, in one write", async () => {
  const { rig, run } = await announced();
  const message = messageOf(run);
  expect(message).toMatch(
    /^Stalled: VolumeSourceMissing\. stallwatch will fail step job at .* UTC\. MountVolume.* secret "late" not found$/,
  );
  await rig.clock.advanceUntil(() => run.failed().length > 0, 10 * MINUTE);
  expect(Math.abs(rig.clock.now() - timeIn(message))).toBeLessThan(5 * SECOND);
  await rig.advance(2 * MINUTE);
  expect(traces(run).label).toBeUndefined();
  expect(messageOf(run)).not.toMatch(/^Stalled/);
  expect(rig.requests.filter(isMessageWrite)).toHaveLength(1);
});

test("each attempt has its own time, and a failed attempt's is not left standing", async () => {
  const { rig, run } = await announced({ step: { ...step, retryStrategy: { limit: 7 } } });
  for (let attempt = 0; attempt < 7; attempt++) {
    expect(messageOf(run)).toContain(`will fail step job(${attempt}) at`);
    await rig.clock.advanceUntil(() => run.failed().length > attempt, 10 * MINUTE);
    expect(traces(run)).toEqual(NOTHING);
    await rig.advance(MINUTE);
  }
});

test.each(["Workflow", "pod"])("more time on the %s shows well before the old deadline", async (kind) => {
  const { rig, run } = await announced();
  const before = timeIn(messageOf(run));
  if (kind === "pod") rig.editPod(run.pods()[0], snooze);
  else run.edit(snooze);
  await rig.advance(70 * SECOND);
  expect(timeIn(messageOf(run)) - before).toBe(120 * MINUTE);
});

test("a step with no pod has one too", async () => {
  const { rig, submit, allow } = await refusingCluster();
  const run = submit({ container: step.container });
  await rig.clock.advanceUntil(() => rig.events("StepStalled", "Workflow").length > 0, 5 * MINUTE);
  await rig.advance(10 * SECOND);
  expect(messageOf(run)).toMatch(/^Stalled: QuotaTooSmall\. stallwatch will fail step job\(0\) at .*exceeded quota/);
  allow(5);
  await rig.advance(3 * MINUTE);
  expect(traces(run)).toEqual(NOTHING);
  expect(rig.events("StallCleared", "Workflow")).toMatchObject([{ type: "Normal" }]);
});

describe("nothing of ours is left", () => {
  const drainNow = (rig) =>
    rig.clock.run(
      drain({ client: new KubeClient(rig.sandbox.api.transport, rig.clock), log: rig.log, timeout: MINUTE }),
    );

  test.each<[string, (scene) => unknown]>([
    ["the step recovers", ({ rig }) => rig.addSecret(NAMESPACE, "late")],
    ["the namespace opts out", ({ rig }) => rig.setMode(NAMESPACE, undefined)],
    ["the namespace goes back to observe", ({ rig }) => rig.setMode(NAMESPACE, "observe")],
    [
      "the step recovers while the watchdog is down",
      async ({ rig, watchdog, start }) => {
        watchdog.kill();
        rig.addSecret(NAMESPACE, "late");
        await rig.advance(3 * MINUTE);
        start();
      },
    ],
    ["the message is turned off", ({ watchdog, start }) => (watchdog.kill(), start({ workflowMessage: false }))],
    ["drain runs with the watchdog down", ({ rig, watchdog }) => (watchdog.kill(), drainNow(rig))],
    [
      "drain runs beside the watchdog",
      ({ rig }) => (rig.setState({ pause: writePause(rig.clock.now() + 60 * MINUTE, DRAIN) }), drainNow(rig)),
    ],
  ])("when %s", async (_name, happen) => {
    const scene = await announced();
    expect(traces(scene.run).label).toBe("true");
    await happen(scene);
    await scene.rig.advance(2.5 * MINUTE);
    expect(scene.run.phase()).toBe("Running");
    expect(traces(scene.run)).toEqual(NOTHING);
  });

  test("when the workflow ends while the watchdog is down", async () => {
    const { rig, run, watchdog, start } = await announced({ step: steps.secretVolume("late") });
    watchdog.kill();
    rig.addSecret(NAMESPACE, "late");
    await rig.advance(3 * MINUTE);
    start();
    await rig.advance(2 * MINUTE);
    expect([run.phase(), traces(run)]).toEqual(["Succeeded", NOTHING]);
  });

  test("when the message's write landed with no answer", async () => {
    const { rig, run, interfere } = await openScene({ step });
    interfere((request, server) => (isMessageWrite(request) ? server(request).then(() => answer(504)) : undefined));
    await rig.clock.advanceUntil(() => messageOf(run) !== "", MINUTE);
    rig.addSecret(NAMESPACE, "late");
    await rig.advance(3 * MINUTE);
    expect(traces(run)).toEqual(NOTHING);
  });
});

test.each([
  ["runs out", (rig) => rig.advance(18 * MINUTE)],
  ["is lifted", (rig) => rig.setState({})],
])("a pause shows, and no longer once it %s", async (_name, end) => {
  const { rig, run } = await announced();
  const until = rig.clock.now() + 20 * MINUTE;
  rig.setState({ pause: writePause(until, "maintenance") });
  await rig.advance(2 * MINUTE);
  expect(messageOf(run)).toContain("stallwatch is paused");
  await end(rig);
  await rig.advance(30 * SECOND);
  expect(messageOf(run)).not.toContain("paused");
  const message = messageOf(run);
  await rig.clock.advanceUntil(() => run.failed().length > 0, 20 * MINUTE);
  expect(Math.abs(rig.clock.now() - timeIn(message))).toBeLessThan(30 * SECOND);
});

test.each(["before", "after", "between the read and the write of"])(
  "a message that Argo writes %s ours stays",
  async (when) => {
    const { rig, run, interfere } = await openScene({ step });
    const argos = "Stalled: not ours, though it mentions stallwatch";
    if (when === "after") await rig.advance(MINUTE);
    if (when.startsWith("between")) interfere((request) => void (isMessageWrite(request) && setMessage(run, argos)));
    else setMessage(run, argos);
    await rig.advance(MINUTE);
    interfere(undefined);
    expect(messageOf(run)).toBe(argos);
    rig.addSecret(NAMESPACE, "late");
    await rig.advance(3 * MINUTE);
    expect(traces(run)).toEqual({ message: argos, label: undefined });
  },
);

test.each<[string, object, string]>([
  ["it is turned off", { workflowMessage: false }, "enforce"],
  ["the cause has no deadline", { policy: "deadlines: { FailedMount: never }" }, "enforce"],
  ["the namespace observes", {}, "observe"],
])("the Workflow is not written to when %s", async (_name, options, mode) => {
  const { rig } = await openScene({ step, ...options });
  rig.setMode(NAMESPACE, mode);
  await rig.advance(4 * MINUTE);
  expect(rig.events("StepStalled")).toHaveLength(1);
  expect(rig.requests.filter(isWorkflowWrite)).toEqual([]);
});

test("a refusal of the message does not keep the step from being failed", async () => {
  const { rig, run, interfere } = await openScene({ step });
  interfere((request) => (isMessageWrite(request) ? answer(403) : undefined));
  await rig.advance(7 * MINUTE);
  expect(run.failed()).toHaveLength(1);
  expect(rig.logged("may not write the Workflow's message").length).toBeGreaterThan(0);
  expect(rig.requests.filter(isMessageWrite).length).toBeLessThanOrEqual(5);
});

test.each([1, 3, 40])("steps that stall %i at a time change the message at most 10 times", async (size) => {
  const { rig } = await openScene({ step: steps.succeeds });
  const group = (_, row) =>
    Object.fromEntries(Array.from({ length: size }, (_, column) => [`s${row}-${column}`, briefly(`x${row}`, "5m")]));
  const groups = Array.from({ length: Math.ceil(40 / size) }, group);
  const said = [""];
  rig.store.subscribe("workflows", ({ object: { status } }) => {
    const message = status?.message?.startsWith("Stalled") ? status.message : "";
    if (message !== said.at(-1)) said.push(message);
  });
  const run = rig.submit(NAMESPACE, "many", inGroups(...groups));
  for (const row of groups.keys()) {
    await rig.advance(30 * SECOND);
    rig.addSecret(NAMESPACE, `x${row}`);
    await rig.clock.advanceUntil(
      () => run.attempts().length > (row + 1) * size || run.phase() !== "Running",
      5 * MINUTE,
    );
  }
  await rig.advance(2 * MINUTE);
  expect(run.phase()).toBe("Succeeded");
  expect(said.some((message) => message.includes("in one step after another"))).toBe(size < 40);
  expect(said.length - 1).toBeLessThanOrEqual(10);
  expect(traces(run).label).toBeUndefined();
});

describe("the message does not stay", () => {
  const submit = async (spec) => {
    const { rig } = await openScene({ step: steps.succeeds });
    const run = rig.submit(NAMESPACE, "many", spec);
    await rig.advance(MINUTE);
    return { rig, run };
  };

  test("about a step that has recovered", async () => {
    const { rig, run } = await submit(inGroups({ a: lacking("one", "30m"), b: lacking("two", "3h") }));
    expect(messageOf(run)).toContain("step a and others from");
    rig.addSecret(NAMESPACE, "one");
    await rig.advance(2 * MINUTE);
    expect(messageOf(run)).toMatch(/step b at .*"two"/);
  });

  test("about a Secret that has come", async () => {
    const env = ["one", "two"].flatMap((name) => steps.secretVariable(name).container.env);
    const { rig, run } = await submit(oneStep({ container: { ...step.container, env } }));
    expect(messageOf(run)).toContain('"one"');
    rig.store.put("secrets", { metadata: { namespace: NAMESPACE, name: "one" }, data: { key: "eA==" } });
    await rig.advance(MINUTE);
    expect(messageOf(run)).toContain('"two"');
  });

  test("at the old time when several steps are given more", async () => {
    const { rig, run } = await submit(inGroups({ a: step, b: step }));
    const before = timeIn(messageOf(run));
    run.edit(snooze);
    await rig.advance(70 * SECOND);
    expect(timeIn(messageOf(run)) - before).toBe(120 * MINUTE);
  });

  test("at a series' deadline when a step has a shorter one", async () => {
    const deadlines = [...Array(7).fill("1h"), "5m"];
    const { rig, run } = await submit(
      inGroups(...deadlines.map((_, index) => ({ [`s${index}`]: briefly(`x${index}`, deadlines[index]) }))),
    );
    for (let index = 0; index < 7; index++) {
      if (index === 6) expect(messageOf(run)).toContain("fails each that waits 1h");
      rig.addSecret(NAMESPACE, `x${index}`);
      await rig.clock.advanceUntil(() => run.attempts().length > index + 1, 10 * MINUTE);
      await rig.advance(30 * SECOND);
    }
    expect(messageOf(run)).toContain("fails each that passes its deadline");
  });
});

test("an error that keeps changing is followed ever less closely", async () => {
  const { rig, failPull } = await openScene({ policy: "deadlines: { ImagePullFailed: 3h, ImageRateLimited: 4h }" });
  for (let index = 0; index < 60; index++) {
    failPull(index % 2 ? "429 Too Many Requests" : "dial tcp 10.0.0.1:443: i/o timeout");
    await rig.advance(MINUTE);
  }
  expect(rig.requests.filter(isMessageWrite).length).toBeGreaterThan(2);
  expect(rig.requests.filter(isMessageWrite).length).toBeLessThanOrEqual(10);
});

test("the label that a resubmission has copied is taken off, though that has ended", async () => {
  const { rig } = await openScene({ step: steps.succeeds });
  await rig.advance(70 * SECOND);
  const run = rig.submit(NAMESPACE, "again", oneStep(steps.succeeds), { labels: { "stallwatch.io/stalled": "true" } });
  await rig.advance(11 * MINUTE);
  expect([run.phase(), traces(run)]).toEqual(["Succeeded", NOTHING]);
});

test("drain says what it cannot clear, and goes on", async () => {
  const { rig, watchdog } = await announced();
  watchdog.kill();
  const transport = async (request) => (isMessageWrite(request) ? answer(403) : rig.sandbox.api.transport(request));
  const client = new KubeClient(transport, rig.clock);
  expect(await rig.clock.run(drain({ client, log: rig.log, timeout: MINUTE }))).toMatchObject({ cleared: 0 });
  expect(rig.logged("could not take the countdown off a/job")).toHaveLength(1);
});

describe("a policy that refuses our labels delays no failure", () => {
  const refuseLabels = (request) =>
    isWorkflowWrite(request) && request.body.includes('"labels":') ? answer(403) : undefined;

  test("of a pod", async () => {
    const { rig, run, interfere } = await openScene({ step });
    interfere(refuseLabels);
    await rig.advance(5 * MINUTE + 10 * SECOND);
    expect(run.failed()).toHaveLength(1);
  });

  test("of a step with none", async () => {
    const { rig, submit, interfere } = await refusingCluster();
    interfere(refuseLabels);
    const run = submit();
    await rig.advance(7 * MINUTE);
    expect(run.failed()).toHaveLength(1);
  });
});
