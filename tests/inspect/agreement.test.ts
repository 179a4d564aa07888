// The real watchdog observes the simulated cluster, and the commands must say what it says.
import { readFileSync } from "node:fs";
import { afterEach, describe, expect, test } from "@jest/globals";
import { Recorder } from "../../cli/inspect/recorder.ts";
import { KubeClient } from "../../kube/client.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { timestamp } from "../../sandbox/objects.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { errors } from "../support/pods.ts";
import { MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { playing } from "../support/scene.ts";
import { oneStep, steps } from "../support/steps.ts";

const identity = await loopbackIdentity();
const cleanUps = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

function observed(policy = "") {
  const rig = openRig(policy);
  rig.setMode("a", "observe");
  const watchdog = rig.startWatchdog();
  cleanUps.push(watchdog.kill, rig.sandbox.stop);
  return rig;
}

/** Gives a function that ends the recording and replays it. */
async function recording(rig: Rig, policy: string) {
  let lines = "";
  const recorder = new Recorder(new KubeClient(rig.sandbox.api.transport, rig.clock), {
    selection: {},
    write: (line) => (lines += line),
    warn: (message) => expect(message).toBeUndefined(),
    onEnd() {},
  });
  await rig.clock.run(recorder.start());
  return () => {
    recorder.stop();
    return stepsOf("replay", file(lines), "--policy", file(policy));
  };
}

/** The flags that reach the rig's cluster. */
async function served(rig: Rig) {
  const [api, kubeconfig] = [await serveOverHttps(rig.sandbox.api.transport, identity), file("")];
  cleanUps.push(api.close);
  await api.writeKubeconfig(kubeconfig);
  return ["--kubeconfig", kubeconfig, "-n", "a"];
}

/** A bound pod that only Events speak of. The test plays its kubelet. */
async function silentPod(rig: Rig, skew = 0) {
  const run = rig.submit("a", "job", oneStep({ ...steps.succeeds, schedulerName: "none" }));
  await rig.advance(5 * SECOND);
  rig.sandbox.kubelet.stop();
  const kubelet = playing(rig, run.pods()[0]);
  const initContainerStatuses = [{ name: "init", state: { waiting: { reason: "PodInitializing" } } }];
  kubelet.show({ startTime: timestamp(rig.clock.now() + skew), initContainerStatuses }, { nodeName: "m" });
  return kubelet;
}

async function mountFails(rig: Rig, skew: number) {
  const { tell } = await silentPod(rig, skew);
  await rig.advance(MINUTE);
  for (let tries = 0; tries < 4; tries++) {
    tell("FailedMount", errors.noVolumeSecret, { skew });
    await rig.advance(MINUTE);
  }
}

/** The image is missing at first, and then its pull never ends. `skew` is corrected between the two. */
async function pullHangs(rig: Rig, skew: number) {
  const { beginPull, failPull } = await silentPod(rig);
  beginPull(skew);
  await rig.advance(2 * SECOND);
  failPull(errors.notFound, { skew, backsOff: true });
  await rig.advance(30 * SECOND);
  beginPull();
  await rig.advance(30 * SECOND);
}

function expireEvents({ store }: Rig) {
  for (const event of store.list({ plural: "events" })) store.remove("events", event);
}

function outage(rig: Rig, count: number) {
  const spec = oneStep({ container: { image: "registry.test/broken/app:1", command: ["true"] } });
  for (let index = 0; index < count; index++) rig.submit("a", `job-${index}`, spec);
}

/** Deletes a stalled step's pod while Argo is stopped. */
async function losePod(rig: Rig) {
  const run = rig.submit("a", "job", oneStep(steps.secretVolume("absent")));
  await rig.advance(30 * SECOND);
  rig.sandbox.argo.pause();
  rig.store.remove("pods", run.pods()[0]);
  return run;
}

/** To a watcher, a new pod of any workflow is Argo at work. */
async function createPods(rig: Rig, count: number, more = {}) {
  for (let index = 0; index < count; index++) {
    await rig.advance(25 * SECOND);
    const labels = { "workflows.argoproj.io/workflow": "other", ...more };
    const metadata = { namespace: "a", name: `other-${rig.clock.now()}`, labels };
    const spec = { schedulerName: "none", containers: [{ name: "main", image: "busybox" }] };
    rig.store.put("pods", { metadata, spec, status: { phase: "Succeeded" } });
  }
}

const OUTAGE = "deadlines: { ErrImagePull: 1m }\nbreaker: { steps: 6, hold: 4m }";
const PULL = "deadlines: { ImageNotFound: 2m, ImagePullSlow: 5m }";
const MOUNT = "deadlines: { VolumeSourceMissing: 3m }";

interface Scenario {
  policy: string;
  play(rig: Rig): unknown;
  cause: string;
  /** How long each step waits, in minutes. */
  waits: number[];
  tolerance?: number;
}

test.each<[string, Scenario]>([
  [
    "a missing image",
    {
      policy: "deadlines: { ImageNotFound: 2m }",
      play: (rig) => rig.submit("a", "job", oneStep(steps.missingImage)),
      cause: "ImageNotFound",
      waits: [2],
    },
  ],
  [
    "a fault whose Events have expired",
    {
      policy: MOUNT,
      async play(rig) {
        const { tell } = await silentPod(rig);
        for (let tries = 0; tries < 2; tries++) {
          tell("FailedMount", errors.noVolumeSecret);
          await rig.advance(MINUTE);
        }
        expireEvents(rig);
      },
      cause: "VolumeSourceMissing",
      waits: [3],
    },
  ],
  [
    "a pull that outlives its Event",
    {
      policy: PULL,
      play: (rig) => pullHangs(rig, 0).then(() => expireEvents(rig)),
      cause: "ImagePullSlow",
      waits: [5],
    },
  ],
  [
    "a pull on a kubelet whose clock was set back",
    { policy: PULL, play: (rig) => pullHangs(rig, 3 * MINUTE), cause: "ImagePullSlow", waits: [5] },
  ],
  ["an outage", { policy: OUTAGE, play: (rig) => outage(rig, 6), cause: "ImagePullFailed", waits: Array(6).fill(5) }],
  [
    "one step too few for an outage",
    { policy: OUTAGE, play: (rig) => outage(rig, 5), cause: "ImagePullFailed", waits: Array(5).fill(1) },
  ],
  [
    "a deleted pod that a busy Argo ignores",
    {
      policy: "deadlines: { PodDeleted: 2m }",
      play: (rig) => losePod(rig).then(() => createPods(rig, 12)),
      cause: "PodDeleted",
      waits: [2],
      // The watchdog looks for each sign of Argo only every 30 s.
      tolerance: 35 * SECOND,
    },
  ],
  [
    "a kubelet 10 minutes behind",
    { policy: MOUNT, play: (rig) => mountFails(rig, -10 * MINUTE), cause: "VolumeSourceMissing", waits: [3] },
  ],
  [
    "a kubelet 10 minutes ahead",
    { policy: MOUNT, play: (rig) => mountFails(rig, 10 * MINUTE), cause: "VolumeSourceMissing", waits: [3] },
  ],
])("replay fails %s when the watchdog would", async (_name, { policy, play, cause, waits, tolerance = 3 * SECOND }) => {
  const rig = observed(policy);
  const replay = await recording(rig, policy);
  await rig.advance(10 * SECOND);
  await play(rig);
  await rig.advance(7 * MINUTE);

  const failed = (await replay()).filter(({ verdict }) => verdict === "fail");
  const logged = rig.logged("step would be failed");
  expect(logged.map((line) => line.cause)).toEqual(waits.map(() => cause));
  expect(failed.map((step) => step.cause)).toEqual(waits.map(() => cause));
  for (const [index, { pod, since, message }] of failed.entries()) {
    expect(message).toContain(`(waited ${waits[index]}m`);
    const failedAt = Date.parse(since) + waits[index] * MINUTE;
    expect(Math.abs(logged.find((line) => line.pod === pod).at - failedAt)).toBeLessThanOrEqual(tolerance);
  }
});

test("a recording that begins in an outage, past the steps' deadlines, holds them as the watchdog does", async () => {
  const rig = observed(OUTAGE);
  outage(rig, 6);
  await rig.advance(2 * MINUTE);
  const replay = await recording(rig, OUTAGE);
  await rig.advance(30 * SECOND);
  expect(rig.logged("step would be failed")).toEqual([]);
  const held = await replay();
  expect(held).toMatchObject(Array(6).fill({ cause: "ImagePullFailed", verdict: "wait" }));
  for (const { deadline } of held) expect(Date.parse(deadline)).toBeLessThan(rig.clock.now() - MINUTE);
});

test("explain dates a fault on a kubelet 10 minutes ahead as the watchdog does", async () => {
  const rig = observed();
  await mountFails(rig, 10 * MINUTE);
  const [pod] = rig.store.list({ plural: "pods" });
  const { cause, since } = JSON.parse(pod.metadata.annotations["stallwatch.io/stall"]);
  rig.editPod(pod, (old) => ({ ...old, metadata: { ...old.metadata, annotations: {} } }));
  expect(await stepsOf("explain", ...(await served(rig)))).toMatchObject([
    { cause, since: timestamp(Date.parse(since)) },
  ]);
});

describe("one look at a step whose pod is gone", () => {
  const otherInstance = { "workflows.argoproj.io/controller-instanceid": "other" };

  async function lost(isNudged: boolean, pods: number, labels = {}) {
    const rig = openRig();
    cleanUps.push(rig.sandbox.stop);
    rig.setMode("a", "observe");
    const run = await losePod(rig);
    const annotations = isNudged ? { "stallwatch.io/nudge": timestamp(rig.clock.now()) } : {};
    run.edit((old) => ({ ...old, metadata: { ...old.metadata, annotations } }));
    await createPods(rig, pods, { "workflows.argoproj.io/completed": "true", ...labels });
    await rig.advance(MINUTE);
    return served(rig);
  }

  test.each([
    ["with no nudge", false, 2, {}],
    ["after one sign of Argo", true, 1, {}],
    ["after signs of another instance", true, 2, otherInstance],
  ])("claims no countdown %s", async (_name, isNudged, pods, labels) => {
    const flags = await lost(isNudged, pods, labels);
    expect(await stepsOf("explain", "job", ...flags)).toMatchObject([{ cause: null, deadline: null }]);
    expect((await stallwatch("explain", "job", ...flags)).out).toMatch(/waiting for a new pod.*is gone.*PodDeleted/s);
    expect((await stallwatch("status", ...flags)).out).toContain(
      "a/job: the pod is gone, and Argo has not replaced it yet",
    );
    expect(JSON.parse((await stallwatch("status", ...flags, "-o", "json")).out)).toMatchObject({
      steps: [],
      missingPods: [{ namespace: "a", workflow: "job", pod: "job" }],
    });
  });

  test("says PodDeleted after a nudge and two signs", async () => {
    const flags = await lost(true, 2);
    for (const command of [["explain", "job"], ["explain", "pod/job"], ["status"]])
      expect(await stepsOf(...command, ...flags)).toMatchObject([{ pod: "job", cause: "PodDeleted" }]);
  });
});

describe("an artifact-GC pod that cannot be scheduled", () => {
  const DUMP = "tests/fixtures/artifact-gc-stuck.json";
  const pod = "stock-artgc-wfcomp-2166136261";

  async function stuck() {
    const rig = observed();
    rig.sandbox.kubelet.stop();
    await rig.advance(10 * SECOND);
    const moved = readFileSync(DUMP, "utf8")
      .replace(/"namespace": "[^"]*"/g, '"namespace": "a"')
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, timestamp(rig.clock.now()));
    for (const object of JSON.parse(moved).items) rig.store.put(`${object.kind.toLowerCase()}s`, object);
    await rig.advance(60 * MINUTE);
    return rig;
  }

  test("is stalled and never failed, to explain and status alike", async () => {
    const flags = await served(await stuck());
    const [explained] = await stepsOf("explain", "stock", ...flags);
    expect(explained).toMatchObject({ pod, family: "Unschedulable", verdict: "wait" });
    expect(await stepsOf("status", ...flags)).toMatchObject([
      { pod, cause: explained.cause, failsAt: null, hold: "no-node" },
    ]);
    expect(await stepsOf("explain", "-f", DUMP, "--at", "2027-01-01T00:00:00Z")).toMatchObject([
      { pod, cause: explained.cause, verdict: "wait" },
    ]);
  });

  test("is stalled and never failed, to the watchdog", async () => {
    const rig = await stuck();
    expect(rig.events("StepStalled")).toMatchObject([
      {
        involvedObject: { name: pod },
        message: expect.stringMatching(/leaves the step to wait.*remove the finalizer/),
      },
    ]);
    expect(rig.logged("step would be failed")).toEqual([]);
  });
});
