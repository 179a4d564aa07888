export const CONTROL_PLANE = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" };

/** A Node with 4 cores and 16Gi. */
export function rawMachine(
  name: string,
  { labels = {}, taints = [], allocatable = {}, capacity = {}, ready = "True", createdAt = undefined } = {},
) {
  const size = { cpu: "4", memory: "16Gi", pods: "110", ...allocatable };
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      creationTimestamp: createdAt && new Date(createdAt).toISOString(),
      labels: { "kubernetes.io/hostname": name, ...labels },
    },
    spec: { taints },
    status: { capacity: { ...size, ...capacity }, allocatable: size, conditions: [{ type: "Ready", status: ready }] },
  };
}

/** What a scheduler that does not name taints says of one tainted machine and one that fails another test. */
export const unnamedTaintAnd = (reason: string) =>
  `0/2 nodes are available: 1 ${reason}, 1 node(s) had untolerated taint(s).`;
export const NOT_SELECTED = unnamedTaintAnd("node(s) didn't match Pod's node affinity/selector");
export const NO_CPU = unnamedTaintAnd("Insufficient cpu");
