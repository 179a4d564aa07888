// A bound pod's own machine, and the pods that hold its volumes: in the watchdog, in a recording and in a dump.
import { describe, expect, test } from "@jest/globals";
import { Recorder } from "../../cli/inspect/recorder.ts";
import { KubeClient } from "../../kube/client.ts";
import { timestamp } from "../../sandbox/objects.ts";
import { file, stepsOf } from "../cli/command-line.ts";
import { rawMachine } from "../support/machines.ts";
import { errors } from "../support/pods.ts";
import { answer, bare404, MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";

const POLICY = "deadlines: { NoProgress: 20m, VolumeMountFailed: 10m }";

async function boundStep(options = {}) {
  const scene = await openScene({ policy: POLICY, ...options });
  const { rig } = scene;
  const initContainerStatuses = [{ name: "init", state: { waiting: { reason: "PodInitializing" } } }];
  scene.show({ startTime: timestamp(rig.clock.now()), initContainerStatuses }, { nodeName: "m" });
  let lines = "";
  const recorder = new Recorder(new KubeClient(rig.sandbox.api.transport, rig.clock), {
    selection: {},
    write: (line) => (lines += line),
    warn: (message) => expect(message).toBeUndefined(),
    onEnd() {},
  });
  await rig.clock.run(recorder.start());
  const policy = ["--policy", file(POLICY)];
  return {
    ...scene,
    reads: (part: string) => rig.requests.filter(({ path }) => path.includes(part)).length,
    recorded: () => lines,
    replay: () => (recorder.stop(), stepsOf("replay", file(lines), ...policy)),
    explain() {
      const items = (["pods", "events", "nodes"] as const).flatMap((plural, index) =>
        rig.store.list({ plural }).map((object) => ({ ...object, kind: ["Pod", "Event", "Node"][index] })),
      );
      return stepsOf("explain", "-f", file({ kind: "List", items }), "--at", timestamp(rig.clock.now()), ...policy);
    },
  };
}

describe("a pod that its machine says nothing of", () => {
  const virtual = rawMachine("m", { labels: { type: "virtual-kubelet" } });

  test("is queued on a virtual kubelet, after one late read", async () => {
    const { rig, run, reads, isMarked, replay, explain } = await boundStep();
    rig.store.put("nodes", virtual);
    await rig.advance(9 * MINUTE);
    expect(reads("/nodes")).toBe(0);
    await rig.advance(31 * MINUTE);
    expect([isMarked(), run.countdown().cause, reads("/nodes"), reads("/nodes/m")]).toEqual([false, "Queued", 1, 1]);
    for (const command of [replay, explain]) expect(await command()).toMatchObject([{ cause: "Queued" }]);
  });

  test("is not failed by a watchdog that starts after its deadline and has yet to read the machine", async () => {
    const { rig, start, isMarked } = await boundStep({ idle: true });
    rig.store.put("nodes", virtual);
    await rig.advance(30 * MINUTE);
    start();
    await rig.advance(30 * MINUTE);
    expect(isMarked()).toBe(false);
  });

  test.each([
    ["is an ordinary one", ({ rig }) => rig.store.put("nodes", rawMachine("m"))],
    ["does not exist", () => {}],
    [
      "may not be read",
      ({ interfere }) => interfere(({ path }) => (path.includes("/nodes") ? answer(403) : undefined)),
    ],
  ])("is failed on time if the machine %s", async (_, arrange) => {
    const scene = await boundStep();
    arrange(scene);
    await scene.rig.advance(20 * MINUTE + 2 * SECOND);
    expect(scene.isMarked()).toBe(true);
  });
});

describe("a step whose volume another pod holds", () => {
  async function held() {
    const scene = await boundStep();
    const metadata = { namespace: NAMESPACE, name: "other", labels: { owner: "hunter2" } };
    const spec = { containers: [{ name: "db", image: "hunter2" }] };
    const holder = scene.rig.store.put("pods", { metadata, spec, status: { phase: "Running" } });
    scene.tell("FailedAttachVolume", errors.multiAttach, { source: "attachdetach-controller" });
    await scene.rig.advance(30 * MINUTE);
    return { ...scene, holder };
  }

  test("waits while that pod lives, which is read once a minute", async () => {
    const { isMarked, reads, replay, explain, recorded } = await held();
    expect([isMarked(), reads("/pods/other")]).toEqual([false, 30]);
    for (const command of [replay, explain]) expect(await command()).toMatchObject([{ cause: "Queued" }]);
    expect(recorded()).not.toContain("hunter2");
  });

  test.each([
    ["has ended", ({ rig, holder }) => rig.editPod(holder, (pod) => ({ ...pod, status: { phase: "Succeeded" } }))],
    ["is gone", ({ rig, holder }) => rig.store.remove("pods", holder)],
  ])("gets its whole deadline once that pod %s, and is then failed", async (_, end) => {
    const scene = await held();
    end(scene);
    await scene.rig.advance(10 * MINUTE - SECOND);
    expect(scene.isMarked()).toBe(false);
    expect(await scene.replay()).toMatchObject([{ cause: "VolumeMountFailed", verdict: "wait" }]);
    await scene.rig.advance(MINUTE + 5 * SECOND);
    expect(scene.isMarked()).toBe(true);
  });

  const withInit = (state) => ({ phase: "Pending", initContainerStatuses: [{ name: "hunter2", state }] });
  test.each([
    ["runs", { phase: "Running" }],
    ["runs an init container", withInit({ running: {} })],
  ])("goes on waiting while a pod that no Event names has taken the volume over, and %s", async (_, status) => {
    const { rig, run, holder, isMarked, explain, recorded } = await held();
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    rig.editPod(run.pods()[0], (pod) => ({ ...pod, spec: { ...pod.spec, volumes } }));
    const user = (name, status) =>
      rig.store.put("pods", {
        metadata: { namespace: NAMESPACE, name },
        spec: { ...holder.spec, volumes },
        status,
      });
    const [next] = [user("next", status), user("waits-too", withInit({ waiting: {} }))];
    rig.editPod(holder, (pod) => ({ ...pod, status: { phase: "Succeeded" } }));
    const replayed = () => stepsOf("replay", file(recorded()), "--policy", file(POLICY));
    await rig.advance(30 * MINUTE);
    expect(isMarked()).toBe(false);
    for (const command of [replayed, explain]) expect(await command()).toMatchObject([{ cause: "Queued" }]);
    expect(recorded()).not.toContain("hunter2");

    rig.store.remove("pods", next);
    await rig.advance(10 * MINUTE - SECOND);
    expect(isMarked()).toBe(false);
    expect(await replayed()).toMatchObject([{ cause: "VolumeMountFailed", verdict: "wait" }]);
    await rig.advance(MINUTE + 5 * SECOND);
    expect(isMarked()).toBe(true);
  });

  test("is failed no sooner for a restart as that pod ends", async () => {
    const { rig, holder, watchdog, start, isMarked } = await held();
    watchdog.kill();
    rig.store.remove("pods", holder);
    start();
    await rig.advance(10 * MINUTE - SECOND);
    expect(isMarked()).toBe(false);
  });

  test("takes neither a bare 404 nor the pod's absence from a dump for its end", async () => {
    const { rig, holder, interfere, isMarked, explain } = await held();
    interfere(({ path }) => (path.endsWith("/pods/other") ? bare404() : undefined));
    rig.store.remove("pods", holder);
    await rig.advance(30 * MINUTE);
    expect(isMarked()).toBe(false);
    expect(await explain()).toMatchObject([{ cause: "Queued" }]);
  });
});
