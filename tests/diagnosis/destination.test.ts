import { expect, test } from "@jest/globals";
import { claimTying, destinationOf } from "../../core/diagnosis/destination.ts";
import { claimUseOf, noteClaimUse } from "../../core/diagnosis/surroundings.ts";
import { trimMachine } from "../../core/objects/machine.ts";
import { mobilityOf } from "../../core/objects/mobility.ts";
import { CONTROL_PLANE, rawMachine } from "../support/machines.ts";

const ZONE = "topology.kubernetes.io/zone";
const own = rawMachine("own", { labels: { pool: "gpu", [ZONE]: "a" } });
const CORDONED = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
const asks = (cpu: string) => ({ containers: [{ resources: { requests: { cpu } } }] });
const claim = { volumes: [{ persistentVolumeClaim: { claimName: "data" } }] };
const beside = {
  affinity: {
    podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "kubernetes.io/hostname" }] },
  },
};

test.each([
  ["a plain machine", {}, {}, true],
  ["one that is not ready", { ready: "False" }, {}, false],
  ["one that is cordoned", { taints: [CORDONED] }, {}, false],
  ["the control plane", { taints: [CONTROL_PLANE] }, {}, false],
  ["the control plane, tolerated", { taints: [CONTROL_PLANE] }, { tolerations: [{ operator: "Exists" }] }, true],
  ["one outside the pod's pool", {}, { nodeSelector: { pool: "gpu" } }, false],
  ["a new one that lacks a label", { createdAt: Date.now() }, { nodeSelector: { "example.com/gpu": "yes" } }, false],
  ["one that is too small", {}, asks("5"), false],
  ["one that is just big enough", {}, asks("4"), true],
  ["a virtual kubelet", { labels: { type: "virtual-kubelet" } }, {}, false],
  ["one in another zone than the pod's claim", { labels: { [ZONE]: "b" } }, claim, false],
  ["one in the same zone", { labels: { [ZONE]: "a" } }, claim, true],
  ["any, for a pod that must be beside another", {}, beside, false],
])("whether a pod could move to %s", (_name, other, spec, expected) => {
  const machines = [own, rawMachine("other", other)].map((raw) => trimMachine(raw));
  expect(destinationOf(machines, mobilityOf({ spec }), "own", []).hasOther).toBe(expected);
  expect(destinationOf(machines, mobilityOf({ spec }), "own", ["other"]).hasOther).toBe(false);
});

test.each([
  [{ spec: { schedulerName: "default-scheduler" } }, undefined],
  [{ spec: { schedulerName: "gke.io/optimize-utilization-scheduler" } }, undefined],
  [{ spec: { schedulerName: "volcano" } }, "volcano"],
  [{ metadata: { labels: { "kueue.x-k8s.io/queue-name": "q" } } }, "kueue.x-k8s.io/queue-name"],
  [{ metadata: { labels: { "scheduling.x-k8s.io/pod-group": "g" } } }, "scheduling.x-k8s.io/pod-group"],
  [{ metadata: { labels: { team: "kueue" } } }, undefined],
])("the queue of %j is %s", (pod, expected) => {
  expect(mobilityOf(pod).queue).toBe(expected);
});

const mounting = (name: string, nodeName: string, status: object) => ({
  metadata: { name },
  spec: { nodeName, volumes: [{ persistentVolumeClaim: { claimName: "data" } }] },
  status,
});
const STARTING = { phase: "Pending", conditions: [{ type: "PodReadyToStartContainers", status: "True" }] };

test.each([
  ["only the pod itself has mounted", [mounting("own", "m1", STARTING)], undefined],
  ["a pod that is starting beside it has mounted", [mounting("other", "m1", STARTING)], "data"],
  [
    "a pod that is stalled too has mounted",
    [mounting("other", "m1", { ...STARTING, containerStatuses: [{ state: { waiting: { reason: "ErrImagePull" } } }] })],
    undefined,
  ],
  ["another is waiting for", [mounting("other", "m1", { phase: "Pending" })], undefined],
  ["is mounted on two machines", [mounting("a", "m1", STARTING), mounting("b", "m2", { phase: "Running" })], undefined],
])("what ties a pod to its machine, with a claim that %s", (_name, pods, expected) => {
  const uses = new Map();
  for (const pod of pods) noteClaimUse(uses, claimUseOf(pod));
  expect(claimTying({ name: "own", machine: "m1", claims: ["data"] }, uses)).toBe(expected);
});
