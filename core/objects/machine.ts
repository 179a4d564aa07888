import { type Json, record, records, stringMap, text, time } from "../json/fields.ts";
import { VIRTUAL_TAINT } from "./pod.ts";
import { parseQuantity } from "./quantity.ts";

export interface Taint {
  key: string;
  value: string;
  effect: string;
}

/** A Kubernetes Node. */
export interface Machine {
  name: string;
  createdAt: number | undefined;
  /** Where each label is in `labelValues`. Machines with the same keys share it. */
  labelIndex: ReadonlyMap<string, number>;
  labelValues: readonly string[];
  /** Those that keep pods off. */
  taints: readonly Taint[];
  /** Likewise for what it has for pods when it is empty. An amount that is not understood is NaN. */
  resourceIndex: ReadonlyMap<string, number>;
  amounts: readonly number[];
  /** `starting`: its kubelet says that it is not ready, or has never said anything. `silent`: it has stopped reporting. */
  state: "ready" | "starting" | "silent";
  isVirtual: boolean;
}

/** virtual-kubelet's own, which ACI and Admiralty keep; then Admiralty's, interLink's and Liqo's. */
export function isVirtualLabel(key: string, value: string): boolean {
  return (
    (key === "type" && value === "virtual-kubelet") ||
    key === "virtual-kubelet.io/provider" ||
    key === "virtual-node.interlink/type" ||
    (key === "liqo.io/type" && value === "virtual-node")
  );
}

/** Anything but what every kubelet reports: a device, or huge pages. */
export function isExtended(resource: string): boolean {
  return !["cpu", "memory", "ephemeral-storage", "pods"].includes(resource);
}

export function labelOf({ labelIndex, labelValues }: Machine, key: string): string | undefined {
  const index = labelIndex.get(key);
  return index === undefined ? undefined : labelValues[index];
}

export function amountOf({ resourceIndex, amounts }: Machine, resource: string): number | undefined {
  const index = resourceIndex.get(resource);
  return index === undefined ? undefined : amounts[index];
}

/** The machines of a pool differ in little but their names, so those trimmed with one `shared` keep one copy of the rest. */
export function trimMachine(object: Json, shared = new Map<string, unknown>()): Machine {
  const share = <Value>(key: string, make: () => Value): Value => shared.getOrInsertComputed(key, make) as Value;
  const indexOf = (entries: [string, unknown][]): Map<string, number> => {
    const keys = entries.map(([key]) => key);
    return share(`\nkeys ${JSON.stringify(keys)}`, () => new Map(keys.map((key, index) => [key, index])));
  };
  const [metadata, status] = [record(object.metadata), record(object.status)];
  const labels = Object.entries(stringMap(metadata.labels));
  const allTaints = records(record(object.spec).taints).map((taint): Taint => {
    const { key = "", value = "", effect = "" } = stringMap(taint);
    return { key, value, effect };
  });
  const taints = allTaints.filter(({ effect }) => effect === "NoSchedule" || effect === "NoExecute");
  const resources = resourcesOf(status);
  return {
    name: text(metadata.name),
    createdAt: time(metadata.creationTimestamp),
    labelIndex: indexOf(labels),
    labelValues: labels.map(([, value]) => (value.startsWith("\n") ? value : share(value, () => value))),
    taints: share(`\ntaints ${JSON.stringify(taints)}`, () => taints),
    resourceIndex: indexOf(resources),
    amounts: resources.map(([, amount]) => amount),
    state: resources.length === 0 ? "starting" : stateOf(status),
    isVirtual:
      labels.some(([key, value]) => isVirtualLabel(key, value)) || allTaints.some(({ key }) => VIRTUAL_TAINT.test(key)),
  };
}

/** A device that is unhealthy is in `capacity` alone, and may come back. */
function resourcesOf(status: Json): [string, number][] {
  const [capacity, allocatable] = [record(status.capacity), record(status.allocatable)];
  return Object.entries({ ...capacity, ...allocatable }).map(([name, quantity]) => [
    name,
    Math.max(parseQuantity(quantity), isExtended(name) ? parseQuantity(capacity[name] ?? 0) : 0),
  ]);
}

function stateOf(status: Json): Machine["state"] {
  const ready = stringMap(records(status.conditions).find(({ type }) => type === "Ready"));
  if (ready.status?.toLowerCase() === "false" || ready.reason === "NodeStatusNeverUpdated") return "starting";
  return ready.status === "Unknown" ? "silent" : "ready";
}
