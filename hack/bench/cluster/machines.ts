import { createHash } from "node:crypto";
import type { KubeObject } from "../../../sandbox/objects.ts";

const POOLS = 20;
/** The most that a kubelet reports by default. */
const IMAGES = 50;

const hash = (seed: string): string => createHash("sha256").update(seed).digest("hex");

/** A Node of the size and variety of a cloud provider's: 36 labels, of which 4 are its own, and 50 images. */
export function machine(serial: number): KubeObject {
  const pool = serial % POOLS;
  const name = `ip-10-${pool}-${serial >> 8}-${serial & 255}.eu-west-1.compute.internal`;
  const id = hash(name);
  const time = "2026-01-01T00:00:00Z";
  const features = Array.from({ length: 26 }, (_, at): [string, string] => [
    `feature.node.kubernetes.io/cpu-cpuid.FEATURE${at + (pool % 4)}`,
    "true",
  ]);
  const labels = {
    "kubernetes.io/hostname": name,
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": `m${pool}.4xlarge`,
    "topology.kubernetes.io/region": "eu-west-1",
    "topology.kubernetes.io/zone": `eu-west-1${"abc"[serial % 3]}`,
    "cloud.example.com/pool": `pool-${pool}`,
    "cloud.example.com/instance-id": `i-${id.slice(0, 17)}`,
    "cloud.example.com/host": id.slice(17, 49),
    "cloud.example.com/claim": `pool-${pool}-${id.slice(49, 55)}`,
    ...Object.fromEntries(features),
  };
  // Machines of one type differ by a few pages of memory.
  const size = { cpu: "16", memory: `${64_000_000 + serial * 4}Ki`, "ephemeral-storage": "104845292Ki", pods: "110" };
  const resources = { ...size, "hugepages-1Gi": "0", "hugepages-2Mi": "0" };
  return {
    metadata: { name, labels, annotations: { "csi.volume.kubernetes.io/nodeid": `{"disk.csi.example.com":"${id}"}` } },
    spec: {
      providerID: `cloud:///eu-west-1/${id}`,
      taints: pool % 4 === 0 ? [{ key: "dedicated", value: `pool-${pool}`, effect: "NoSchedule" }] : undefined,
    },
    status: {
      capacity: resources,
      allocatable: { ...resources, cpu: "15890m" },
      conditions: ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map((type) => ({
        type,
        status: type === "Ready" ? "True" : "False",
        reason: `Kubelet${type}`,
        message: `the kubelet reports on ${type}`,
        lastHeartbeatTime: time,
        lastTransitionTime: time,
      })),
      addresses: ["InternalDNS", "Hostname"].map((type) => ({ type, address: name })),
      nodeInfo: { machineID: id, bootID: id, kernelVersion: "6.12.0", kubeletVersion: "v1.35.0" },
      images: Array.from({ length: IMAGES }, (_, at) => {
        const image = `registry.example.com/team-${at}/service-${(serial + at) % 200}`;
        return { names: [`${image}@sha256:${hash(image)}`, `${image}:v1.${at}`], sizeBytes: 1e8 + at };
      }),
    },
  };
}
