// What the commands say of cures and retry rules, beside the real watchdog and webhook on the simulated cluster.
import { afterEach, describe, expect, test } from "@jest/globals";
import { Recorder } from "../../cli/inspect/recorder.ts";
import { writePause } from "../../core/decision/pause.ts";
import { KubeClient } from "../../kube/client.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { timestamp } from "../../sandbox/objects.ts";
import { DEFAULT_STATE, STATE_LABELS } from "../../watchdog/state.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { errors } from "../support/pods.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";
import { playing } from "../support/scene.ts";
import { loopOver, nested, oneStep, steps } from "../support/steps.ts";
import { installWebhook } from "../support/webhook.ts";

const identity = await loopbackIdentity();
const cleanUps = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

const POLICY = "deadlines: { SandboxFailed: 10m }\nheals: { SandboxFailed: 2m, MainFinished: 2m }\n";
const overriding = (overrides: object) => ({
  metadata: { annotations: Object.fromEntries(Object.entries(overrides).map(([k, v]) => [`stallwatch.io/${k}`, v])) },
});

/** The scheduler sends pods to the `sick` machines first. A recording runs from the start. */
async function cluster({ mode = "enforce", machines = ["m1", "m2"], sick = ["m1"], policy = POLICY } = {}) {
  const rig = openRig(policy, { machines });
  const { kubelet, api } = rig.sandbox;
  kubelet.register();
  for (const machine of sick) kubelet.break(machine, "sandbox");
  rig.setMode("a", mode);
  rig.store.put("configmaps", { metadata: { ...DEFAULT_STATE, labels: STATE_LABELS } });
  const [webhook, watchdog] = [installWebhook(rig), rig.startWatchdog()];
  // Past the grace that follows a namespace's move to enforce.
  await rig.advance(6 * MINUTE);

  let lines = "";
  const recorder = new Recorder(new KubeClient(api.transport, rig.clock), {
    selection: {},
    write: (line) => (lines += line),
    warn: (message) => expect(message).toBeUndefined(),
    onEnd() {},
  });
  await rig.clock.run(recorder.start());
  const [server, kubeconfig] = [await serveOverHttps(api.transport, identity), file("")];
  await server.writeKubeconfig(kubeconfig);
  cleanUps.push(() => recorder.stop(), webhook.stop, watchdog.kill, rig.sandbox.stop, server.close);
  return {
    rig,
    live: ["--kubeconfig", kubeconfig, "-n", "a"],
    recorded: () => lines,
    replay: () => ["replay", file(lines), "--at", timestamp(rig.clock.now())],
    submit: (template = {}, step: object = steps.runsFor(3600)) => rig.submit("a", "job", oneStep(step, template)),
    dump(...plurals) {
      const kinds = { pods: "Pod", events: "Event", nodes: "Node" };
      const items = plurals.flatMap((plural) =>
        rig.store.list({ plural }).map((object) => ({ ...object, kind: kinds[plural] })),
      );
      return ["-f", file({ kind: "List", items }), "--at", timestamp(rig.clock.now())];
    },
  };
}

/** With its wrapped lines joined. */
const textOf = async (...args: string[]) => (await stallwatch(...args)).out.replace(/\s+/g, " ");

function expectAbout(time: string, expected: number) {
  expect(Math.abs(Date.parse(time) - expected)).toBeLessThanOrEqual(3 * SECOND);
}

describe("a move", () => {
  test("is foretold by explain, status, a dump and a recording, for the time at which it comes", async () => {
    const { rig, submit, live, dump, replay } = await cluster();
    submit();
    await rig.advance(MINUTE + 30 * SECOND);
    const views = [
      ["explain", ...live],
      ["status", ...live],
      ["explain", ...dump("pods", "events", "nodes")],
      replay(),
    ];
    const said = [];
    for (const view of views) said.push(...(await stepsOf(...view)));
    const cure = { name: "move", cause: "SandboxFailed", heal: "2m", source: "policy file", hold: null };
    expect(said).toMatchObject(views.map(() => ({ cure, healed: [], movedOff: [] })));
    expect(await textOf("explain", ...live)).toMatch(
      /Cure stallwatch will move the pod to another Kubernetes node at \S+ in \d+s\. heal.SandboxFailed is 2m, set by the policy file Next unless that cures it/,
    );
    expect(await textOf("status", ...live)).toMatch(/ CURE .* move:\d+s/);
    expect(await textOf("explain", ...dump("pods", "events"))).toContain("if another ready Kubernetes node could");

    await rig.advance(MINUTE);
    const [moved] = rig.logged("step healed");
    for (const { cure } of said) expectAbout(cure.at, moved.at);
  });

  test("is ruled out in every view by a claim that a running pod uses on that machine alone", async () => {
    const { rig, submit, live, dump, replay } = await cluster({ sick: [] });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    const containers = [{ name: "main", ...steps.runsFor(3600).container }];
    const other = { metadata: { namespace: "a", name: "other" }, spec: { nodeName: "m1", containers } };
    rig.store.put("pods", { ...other, status: { phase: "Pending" } });
    await rig.advance(MINUTE);
    rig.sandbox.kubelet.break("m1", "pull");
    const run = submit();
    await rig.advance(SECOND);
    for (const pod of [other, ...run.pods()]) rig.editPod(pod, (one) => ({ ...one, spec: { ...one.spec, volumes } }));
    await rig.advance(4 * MINUTE);
    for (const view of [["explain", ...live], ["explain", ...dump("pods", "events", "nodes")], replay()])
      expect(await textOf(...view)).toContain("another pod uses the claim data");
    expect(rig.logged("step healed")).toEqual([]);
  });

  test("that helped is shown, and the step is not taken for one whose pod was deleted", async () => {
    const { rig, submit, live, replay } = await cluster();
    submit(overriding({ "deadline.PodRecreated": "0s" }));
    await rig.advance(4 * MINUTE);
    const healed = [{ cure: "move", cause: "SandboxFailed", node: "m1", real: true }];
    for (const view of [["explain", ...live], replay()]) {
      expect(await stepsOf(...view)).toMatchObject([{ verdict: "ok", cure: null, healed, movedOff: ["m1"] }]);
      expect(await textOf(...view)).toMatch(/So far the pod was moved off m1 at \S+ for SandboxFailed, at no attempt/);
    }
    expect(await stepsOf("status", ...live)).toEqual([]);
  });

  test("keeps its deadline in every view, even for a pod with no countdown, and there is no third", async () => {
    const machines = ["m1", "m2", "m3", "m4"];
    const { rig, submit, live, replay, dump } = await cluster({ machines, sick: machines });
    const run = submit();
    await rig.advance(7 * MINUTE);
    rig.editPod(run.pods()[0], (pod) => {
      const annotations = { ...pod.metadata.annotations };
      delete annotations["stallwatch.io/stall"];
      return { ...pod, metadata: { ...pod.metadata, annotations } };
    });
    const said = [];
    for (const view of [["explain", ...dump("pods", "events", "nodes")], replay(), ["explain", ...live]])
      said.push(...(await stepsOf(...view)));
    expect(said).toMatchObject(Array(3).fill({ verdict: "wait", cure: { at: null, hold: "MovedTwice" } }));
    expect(said.map(({ healed, movedOff }) => [healed.length, movedOff.length])).toEqual([
      [1, 2],
      [2, 2],
      [1, 2],
    ]);
    await rig.advance(4 * MINUTE);
    for (const { deadline } of said) expectAbout(deadline, rig.logged("step failed")[0].at);
  });

  test.each([
    ["NoOtherMachine", { machines: ["m1"] }, {}],
    ["HealOff", {}, overriding({ "heal.SandboxFailed": "never" })],
    ["HealOff", { policy: "" }, overriding({ "deadline.SandboxFailed": "never" })],
    ["DeadlineFirst", {}, overriding({ "heal.SandboxFailed": "10m" })],
    ["Observing", {}, overriding({ mode: "observe" })],
    ["AdmittedByQueue", {}, { metadata: { labels: { "kueue.x-k8s.io/queue-name": "hunter2" } } }],
  ])("that the watchdog does not make is %s in every view (%#)", async (hold, options, template) => {
    const { rig, submit, live, replay, recorded } = await cluster(options);
    submit(template);
    await rig.advance(4 * MINUTE);
    expect(rig.logged("step healed")).toEqual([]);
    for (const view of [["explain", ...live], ["status", ...live], replay()])
      expect(await stepsOf(...view)).toMatchObject([{ cure: { name: "move", at: null, hold }, healed: [] }]);
    expect(await textOf("explain", ...live)).toMatch(new RegExp(`Cure stallwatch does not move .*\\(${hold}\\)`));
    expect(await textOf("status", ...live)).toContain(`no:${hold}`);
    expect(recorded()).not.toContain("hunter2");
  });

  test("waits for a pause to end", async () => {
    const { rig, submit, live } = await cluster();
    const until = rig.clock.now() + 5 * MINUTE;
    rig.setState({ pause: writePause(until) });
    submit();
    await rig.advance(3 * MINUTE);
    const [{ cure }] = await stepsOf("status", ...live);
    expectAbout(cure.at, until);
    await rig.advance(3 * MINUTE);
    expectAbout(cure.at, rig.logged("step healed")[0].at);
  });

  test("is held in an outage", async () => {
    const policy = `${POLICY}breaker: { steps: 3 }`;
    const { rig, live, replay } = await cluster({ policy, sick: ["m1", "m2"] });
    for (const name of ["one", "two"]) rig.submit("a", name, loopOver(["a", "b"], steps.succeeds));
    await rig.advance(4 * MINUTE);
    expect(rig.logged("step healed")).toEqual([]);
    for (const view of [
      ["status", ...live],
      [...replay(), "--policy", file(policy)],
    ])
      expect(await stepsOf(...view)).toMatchObject(Array(4).fill({ cure: { at: null, hold: "Outage" }, healed: [] }));
  });

  test("that was only observed is replayed at its time, or at another policy's", async () => {
    const { rig, submit, replay, live } = await cluster({ mode: "observe" });
    submit();
    await rig.advance(6 * MINUTE);
    const [{ at }] = rig.logged("step would be healed");
    const healedUnder = async (...policy) => (await stepsOf(...replay(), ...policy))[0].healed;
    const [asStamped, later] = [
      await healedUnder(),
      await healedUnder("--policy", file("heals: { SandboxFailed: 5m }")),
    ];
    expect([asStamped, later]).toMatchObject(Array(2).fill([{ cure: "move", node: "m1", real: false }]));
    expectAbout(asStamped[0].at, at);
    expectAbout(later[0].at, at + 3 * MINUTE);
    expect(await healedUnder("--policy", file("heals: { SandboxFailed: never }"))).toEqual([]);
    expect(await textOf(...replay())).toMatch(/would have been moved off m1 .* cannot show whether that would have/);
    expect(await textOf("explain", ...live)).toContain("stallwatch would move the pod");
  });
});

describe("stopping the sidecars", () => {
  test("is foretold, and shown once it has ended the step", async () => {
    const { rig, submit, live, replay } = await cluster({ sick: [] });
    const run = submit({}, steps.outlived());
    await rig.advance(MINUTE);
    const [{ cure }] = await stepsOf("explain", ...live);
    expect(cure).toMatchObject({ name: "stop-sidecars", cause: "MainFinished", heal: "2m", hold: null });
    await rig.advance(2 * MINUTE);
    expect(run.phase()).toBe("Succeeded");
    expectAbout(cure.at, rig.logged("step healed")[0].at);
    for (const view of [["explain", "job", ...live], replay()]) {
      expect(await stepsOf(...view)).toMatchObject([
        { verdict: "ok", healed: [{ cure: "stop-sidecars", real: true }] },
      ]);
      expect(await textOf(...view)).toContain("the sidecars (proxy) were stopped");
    }
  });

  test("puts off a deadline while it is under way", async () => {
    const { rig, submit, live } = await cluster({ sick: [] });
    const slowToStop = { podSpecPatch: '{"terminationGracePeriodSeconds":600}' };
    const run = submit({ ...slowToStop, ...overriding({ "deadline.MainFinished": "3m" }) }, steps.outlived());
    await rig.advance(4 * MINUTE);
    expect(run.failed()).toEqual([]);
    expect(await stepsOf("explain", ...live)).toMatchObject([{ cause: "MainFinished", verdict: "wait" }]);
    expect(await textOf("explain", ...live)).toContain("the sidecars (proxy) are being stopped");
    const status = await textOf("status", ...live);
    expect(status).toMatch(/MainFinished .* stopping/);
    expect(status).not.toContain("overdue");
  });
});

describe("a sidecar with a missing image, beside a running main", () => {
  const sidecars = [{ name: "proxy", ...steps.missingImage.container }];
  const status = {
    phase: "Running",
    initContainerStatuses: [{ name: "init", state: { terminated: { exitCode: 0 } } }],
    containerStatuses: [
      ...["wait", "main"].map((name) => ({ name, state: { running: {} } })),
      { name: "proxy", state: { waiting: { reason: "ErrImagePull", message: errors.notFound } } },
    ],
  };

  test.each([
    ["report", "wait", "after-start: fail would enforce the deadline"],
    ["fail", "fail", "though its own code is running (after-start: fail)"],
  ])("with after-start: %s is %s", async (value, verdict, words) => {
    const { rig, submit, live, replay } = await cluster({ sick: [], mode: "observe" });
    const run = submit({ sidecars, schedulerName: "none", ...overriding({ "after-start": value }) });
    await rig.advance(5 * SECOND);
    rig.sandbox.kubelet.stop();
    playing(rig, run.pods()[0]).show(status, { nodeName: "m1" });
    await rig.advance(5 * MINUTE);
    expect(rig.logged("step would be failed")).toHaveLength(verdict === "fail" ? 1 : 0);
    for (const view of [["explain", ...live], replay()])
      expect(await stepsOf(...view)).toMatchObject([{ cause: "ImageNotFound", verdict }]);
    expect(await textOf("explain", ...live)).toContain(words);
  });
});

describe("retries", () => {
  test("explain and replay say that an inherited strategy counts once", async () => {
    const { rig, live, replay } = await cluster({ sick: [] });
    rig.submit("a", "job", nested(steps.missingImage, { templateDefaults: { retryStrategy: { limit: 2 } } }));
    await rig.advance(MINUTE);
    for (const view of [["explain", ...live], replay()])
      expect(await textOf(...view)).toContain(
        "3 nested templates inherit a retryStrategy; ImageNotFound seldom clears",
      );
  });

  test("and which attempt of an endless one is the last", async () => {
    const { rig, submit, live, replay } = await cluster({ sick: [], policy: "deadlines: { InvalidImageName: 2m }" });
    const run = submit({ retryStrategy: {} }, { container: { image: "Not A Name", command: ["true"] } });
    await rig.advance(MINUTE);
    expect(await textOf("explain", ...live)).toContain("is ended at the third identical failure");
    await rig.advance(4 * MINUTE + 30 * SECOND);
    for (const view of [["explain", ...live], replay()])
      expect(await textOf(...view)).toContain("is not retried: its retry has no limit");
    await rig.advance(3 * MINUTE);
    expect([run.phase(), run.attempts().length]).toEqual(["Failed", 3]);
  });
});
