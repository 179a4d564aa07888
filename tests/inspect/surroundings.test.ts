// What the commands make of Nodes and of claims' Events: live, in files and in recordings.
import { afterEach, describe, expect, test } from "@jest/globals";
import { Recorder } from "../../cli/inspect/recorder.ts";
import { KubeClient } from "../../kube/client.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { timestamp } from "../../sandbox/objects.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { CONTROL_PLANE, NO_CPU, NOT_SELECTED, rawMachine } from "../support/machines.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";

const identity = await loopbackIdentity();
const cleanUps = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

const TOO_LARGE = { containers: [{ name: "main", resources: { requests: { cpu: "500" } } }] };
const HUGE = rawMachine("huge", { allocatable: { cpu: "512" } });

/** No watchdog runs. */
async function cluster() {
  const scene = await openScene({ idle: true });
  const { rig, run } = scene;
  const paths: string[] = [];
  let forbidden = /^$/;
  const transport = async (request) => {
    paths.push(request.path);
    return forbidden.test(request.path) ? answer(403) : rig.sandbox.api.transport(request);
  };
  rig.store.put("nodes", rawMachine("control", { taints: [CONTROL_PLANE] }));
  rig.store.put("nodes", rawMachine("worker", { labels: { disktype: "ssd", owner: "hunter2" } }));
  const setSpec = (spec) => rig.editPod(run.pods()[0], (pod) => ({ ...pod, spec: { ...pod.spec, ...spec } }));
  return {
    ...scene,
    setSpec,
    forbid: (pattern: RegExp) => void (forbidden = pattern),
    machineReads: () => paths.filter((path) => path.startsWith("/api/v1/nodes")).length,
    async flags() {
      const [api, kubeconfig] = [await serveOverHttps(transport, identity), file("")];
      cleanUps.push(api.close);
      await api.writeKubeconfig(kubeconfig);
      return ["--kubeconfig", kubeconfig, "-n", NAMESPACE];
    },
    dump(...plurals) {
      const kinds = { pods: "Pod", events: "Event", nodes: "Node" };
      const items = plurals.flatMap((plural) =>
        rig.store.list({ plural }).map((object) => ({ ...object, kind: kinds[plural] })),
      );
      return ["-f", file({ kind: "List", items }), "--at", timestamp(rig.clock.now())];
    },
    /** Gives a function that ends the recording. */
    async record() {
      let lines = "";
      const recorder = new Recorder(new KubeClient(transport, rig.clock), {
        selection: {},
        write: (line) => (lines += line),
        warn: (message) => expect(message).toBeUndefined(),
        onEnd() {},
      });
      await rig.clock.run(recorder.start());
      return () => (recorder.stop(), lines);
    },
  };
}

function claimFails({ rig, setSpec, refuse }) {
  setSpec({ volumes: [{ name: "v", persistentVolumeClaim: { claimName: "data" } }] });
  refuse("0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.");
  for (const [name, message] of [
    ["data", 'storageclass.storage.k8s.io "fast" not found'],
    ["other", "hunter2"],
  ])
    rig.store.put("events", {
      metadata: { namespace: NAMESPACE, name },
      involvedObject: { kind: "PersistentVolumeClaim", namespace: NAMESPACE, name },
      type: "Warning",
      message,
    });
}

const refusedFor = (spec, message) => (scene) => (scene.setSpec(spec), scene.refuse(message));

test.each<[string, string, (scene) => void]>([
  [
    "NoMatchingNode",
    "has the label disktpye=ssd (the nearest is disktype)",
    refusedFor({ nodeSelector: { disktpye: "ssd" } }, NOT_SELECTED),
  ],
  ["RequestTooLarge", "the pod requests cpu 500", refusedFor(TOO_LARGE, NO_CPU)],
  ["VolumeClaimUnbound", 'claim data: storageclass.storage.k8s.io "fast" not found', claimFails],
])("explain, status, a dump and a recording all say %s: %s", async (cause, words, stall) => {
  const scene = await cluster();
  const endRecording = await scene.record();
  stall(scene);
  await scene.rig.advance(31 * MINUTE);
  const [recorded, flags] = [endRecording(), await scene.flags()];
  const expected = [{ cause, verdict: "fail", message: expect.stringContaining(words) }];
  expect(await stepsOf("explain", ...flags)).toMatchObject(expected);
  expect(await stepsOf("status", ...flags)).toMatchObject([{ cause }]);
  expect(await stepsOf("explain", ...scene.dump("pods", "events", "nodes"))).toMatchObject(expected);
  expect(await stepsOf("replay", file(recorded))).toMatchObject(expected);
  expect(recorded).not.toContain("hunter2");
  expect(recorded.match(/"kind":"Node"/g)?.length ?? 0).toBeLessThanOrEqual(3);
});

test("where no step wants the Nodes, no command reads them", async () => {
  const scene = await cluster();
  const endRecording = await scene.record();
  scene.showMain({ running: {} }, "Running");
  await scene.rig.advance(5 * MINUTE);
  endRecording();
  expect(await stepsOf("explain", ...(await scene.flags()))).toMatchObject([{ verdict: "ok" }]);
  expect(scene.machineReads()).toBe(0);
});

test("without the Nodes, or with only some, the step is waiting for room", async () => {
  const scene = await cluster();
  refusedFor(TOO_LARGE, NO_CPU)(scene);
  scene.forbid(/^\/api\/v1\/nodes/);
  expect(await stallwatch("explain", ...(await scene.flags()))).toMatchObject({
    status: 0,
    out: expect.stringContaining("NoCapacity"),
    err: expect.stringContaining("you may not read Kubernetes nodes"),
  });
  expect(await stepsOf("explain", ...scene.dump("pods"))).toMatchObject([{ cause: "NoCapacity" }]);
  scene.rig.store.remove("nodes", rawMachine("control"));
  expect(await stepsOf("explain", ...scene.dump("pods", "nodes"))).toMatchObject([{ cause: "NoCapacity" }]);
});

describe("a recording follows the Nodes", () => {
  test("one that is added saves the step", async () => {
    const scene = await cluster();
    refusedFor(TOO_LARGE, NO_CPU)(scene);
    const endRecording = await scene.record();
    await scene.rig.advance(25 * MINUTE);
    scene.rig.store.put("nodes", HUGE);
    await scene.rig.advance(20 * MINUTE);
    expect(await stepsOf("replay", file(endRecording()))).toMatchObject([{ cause: "NoCapacity", verdict: "wait" }]);
  });

  test("the clock starts when the only one that fits is deleted", async () => {
    const scene = await cluster();
    const huge = scene.rig.store.put("nodes", HUGE);
    refusedFor(TOO_LARGE, NO_CPU)(scene);
    const endRecording = await scene.record();
    await scene.rig.advance(25 * MINUTE);
    scene.rig.store.remove("nodes", huge);
    const deletedAt = scene.rig.clock.now();
    await scene.rig.advance(32 * MINUTE);
    const [{ cause, verdict, since }] = await stepsOf("replay", file(endRecording()));
    expect([cause, verdict]).toEqual(["RequestTooLarge", "fail"]);
    expect(Date.parse(since)).toBeGreaterThanOrEqual(deletedAt - SECOND);
  });
});
