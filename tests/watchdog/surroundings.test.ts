// What the watchdog reads of Nodes, of the pods that hold a volume and of claims, and when.
import { describe, expect, test } from "@jest/globals";
import { timestamp } from "../../sandbox/objects.ts";
import { CONTROL_PLANE, NO_CPU, NOT_SELECTED, rawMachine } from "../support/machines.ts";
import { answer, bare404, MINUTE, SECOND } from "../support/rig.ts";
import { NAMESPACE, openScene } from "../support/scene.ts";
import { oneStep, steps } from "../support/steps.ts";

const isOfMachines = ({ path }) => path.startsWith("/api/v1/nodes");
const cpu = (amount) => ({ containers: [{ name: "main", resources: { requests: { cpu: amount } } }] });
const MISSPELT = { nodeSelector: { disktype: "sdd" } };

/** One tainted machine and one that is not, and a step that the scheduler has refused. */
async function refusedStep(spec: object, message: string, options = {}) {
  const scene = await openScene(options);
  const { rig, run } = scene;
  const addMachine = (name, how = {}) => rig.store.put("nodes", rawMachine(name, how));
  addMachine("control", { taints: [CONTROL_PLANE] });
  addMachine("worker", { labels: { disktype: "ssd" } });
  await rig.advance(SECOND);
  rig.editPod(run.pods()[0], (pod) => ({ ...pod, spec: { ...pod.spec, ...spec } }));
  scene.refuse(message);
  return { ...scene, addMachine, reads: () => rig.requests.filter(isOfMachines) };
}

test("a healthy cluster costs no read, nor does a pod that is refused for a moment", async () => {
  const { rig, showMain, reads } = await refusedStep(cpu(1), NO_CPU);
  await rig.advance(10 * SECOND);
  showMain({ running: {} }, "Running");
  await rig.advance(20 * MINUTE);
  expect(reads()).toEqual([]);

  const healthy = await openScene({ step: steps.succeeds });
  await healthy.rig.advance(20 * MINUTE);
  expect([healthy.run.phase(), healthy.rig.requests.filter(isOfMachines)]).toEqual(["Succeeded", []]);
});

test.each([
  [MISSPELT, NOT_SELECTED, "NoMatchingNode: no Kubernetes node has the label disktype=sdd"],
  [cpu(500), NO_CPU, "RequestTooLarge: the pod requests cpu 500, and the largest"],
])("%j is failed at its deadline, and says why", async (spec, message, expected) => {
  const { rig, run, isMarked } = await refusedStep(spec, message);
  await rig.advance(30 * MINUTE);
  expect(isMarked()).toBe(false);
  await rig.advance(30 * SECOND);
  expect(run.failed()[0].message).toContain(expected);
});

test("a short deadline has the Nodes read sooner", async () => {
  const { rig, isMarked } = await refusedStep(cpu(500), NO_CPU, { policy: "deadlines: { RequestTooLarge: 8s }" });
  await rig.advance(11 * SECOND);
  expect(isMarked()).toBe(true);
});

test("steps that only wait for room are not failed, and share rare reads that end with the wait", async () => {
  const { rig, showMain, isMarked, reads } = await refusedStep(cpu(3), NO_CPU);
  const others = [1, 2, 3].map((n) => rig.submit(NAMESPACE, `other-${n}`, oneStep(steps.succeeds)));
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: NO_CPU }];
  for (const other of others) {
    await rig.advance(50 * SECOND);
    rig.editPod(other.pods()[0], (pod) => ({ ...pod, status: { phase: "Pending", conditions } }));
  }
  await rig.advance(57 * MINUTE);
  expect(isMarked()).toBe(false);
  expect(reads().length).toBeGreaterThanOrEqual(6);
  expect(reads().length).toBeLessThanOrEqual(12);

  const before = reads().length;
  showMain({ running: {} }, "Running");
  for (const other of others) rig.editPod(other.pods()[0], (pod) => ({ ...pod, status: { phase: "Succeeded" } }));
  await rig.advance(20 * MINUTE);
  expect(reads().length).toBe(before);
});

test("a Node that is added a second before the deadline saves the step", async () => {
  const { rig, run, addMachine, isMarked } = await refusedStep(cpu(500), NO_CPU);
  await rig.advance(MINUTE);
  await rig.advance(Date.parse(run.countdown().deadline) - rig.clock.now() - SECOND);
  addMachine("huge", { allocatable: { cpu: "512" }, ready: "False" });
  await rig.advance(40 * MINUTE);
  expect([isMarked(), run.countdown().cause]).toEqual([false, "NoCapacity"]);
});

test.each([
  ["a 500", () => answer(500)],
  ["a bare 404", bare404],
])("while the Nodes give %s, the step is not failed on the old answer", async (_, fault) => {
  const { rig, interfere, mend, isMarked } = await refusedStep(cpu(500), NO_CPU);
  await rig.advance(29 * MINUTE);
  interfere((request) => (isOfMachines(request) ? fault() : undefined));
  await rig.advance(10 * MINUTE);
  expect([isMarked(), rig.events("StepNotFailed").length]).toEqual([false, 1]);
  mend();
  await rig.advance(10 * MINUTE);
  expect(isMarked()).toBe(true);
});

describe("with no permission on Nodes", () => {
  async function refused(message) {
    const scene = await refusedStep(MISSPELT, message);
    let asked = 0;
    scene.interfere((request) => (isOfMachines(request) ? (asked++, answer(403)) : undefined));
    return { ...scene, asked: () => asked };
  }

  test("an unnamed taint is waited for, with one warning and few requests, until it is granted", async () => {
    const { rig, isMarked, asked, mend } = await refused(NOT_SELECTED);
    await rig.advance(60 * MINUTE);
    expect([isMarked(), asked()]).toEqual([false, 6]);
    expect(rig.logs.filter(({ level }) => Number(level) >= 40).map(({ msg }) => msg)).toEqual([
      expect.stringMatching(/^may not read Kubernetes nodes/),
    ]);
    mend();
    await rig.advance(41 * MINUTE);
    expect(isMarked()).toBe(true);
  });

  test("what the scheduler proves by itself is failed on time", async () => {
    const { rig, isMarked } = await refused(
      "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.",
    );
    await rig.advance(30 * MINUTE + SECOND);
    expect(isMarked()).toBe(true);
  });
});

test("a restart reads the Nodes again at once, and does not shorten the wait", async () => {
  const { rig, run, watchdog, start, reads, isMarked } = await refusedStep(cpu(500), NO_CPU);
  await rig.advance(20 * MINUTE);
  const deadline = Date.parse(run.countdown().deadline);
  watchdog.kill();
  const before = reads().length;
  start();
  await rig.advance(5 * SECOND);
  expect([reads().length, run.countdown().cause]).toEqual([before + 1, "RequestTooLarge"]);
  await rig.advance(deadline - rig.clock.now() - SECOND);
  expect(isMarked()).toBe(false);
  await rig.advance(21 * MINUTE);
  expect(isMarked()).toBe(true);
});

test("a claim's latest error is quoted, and its changes do not rewrite the countdown", async () => {
  const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
  const unbound = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
  const { rig, run } = await refusedStep({ volumes }, unbound);
  const warn = (claim, message) =>
    rig.store.put("events", {
      metadata: { namespace: NAMESPACE, name: `${claim}.${rig.clock.now()}` },
      involvedObject: { kind: "PersistentVolumeClaim", namespace: NAMESPACE, name: claim },
      type: "Warning",
      reason: "ProvisioningFailed",
      lastTimestamp: timestamp(rig.clock.now()),
      message,
    });
  await rig.advance(MINUTE);
  const writes = rig.writes().length;
  for (let attempt = 0; attempt < 10; attempt++) {
    warn("data", `request ${attempt} failed`);
    await rig.advance(2 * MINUTE);
  }
  expect(rig.writes().length).toBe(writes);
  warn("data", 'storageclass.storage.k8s.io "fast" not found');
  await rig.advance(SECOND);
  warn("other", "not ours");
  await rig.advance(10 * MINUTE);
  expect(run.failed()[0].message).toContain('claim data: storageclass.storage.k8s.io "fast" not found');
});
