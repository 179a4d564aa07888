import { keys, PREFIX } from "../../../core/argo/names.ts";
import type { KubeObject } from "../../../sandbox/objects.ts";
import type { Shape } from "./crowd.ts";
import { stamped } from "./template.ts";

type Named = { name: string };
type Pod = KubeObject & { spec: { containers: Named[] }; status: { containerStatuses?: Named[] } };

const numbers = (count: number): number[] => Array.from({ length: count }, (_, at) => at);

/** Far from its deadline, so that the load stays. */
const stalled: Shape = {
  recording: "image-not-found",
  annotations: stamped({ [`${keys.deadline}.ImageNotFound`]: "1d" }),
};
const gated = (annotations: Record<string, string>): Shape => ({
  recording: "scheduling-gated",
  annotations: { ...stamped(), ...annotations },
});

/** What one tenant can fill a cluster with. Long texts hold the pod's name, so that no two can share memory. */
export const floods = {
  stalled,
  containers: { ...stalled, reshape: withContainers(100) },
  annotation: gated({ [`${keys.deadline}.Queued`]: `§name§${"x".repeat(250_000)}` }),
  keys: gated(Object.fromEntries(numbers(7000).map((at) => [`${PREFIX}deadlin.Queud${at}`, "1m"]))),
  events: { ...stalled, reshape: withLongEvents(10) },
} satisfies Record<string, Shape>;

export type Flood = keyof typeof floods;

function withContainers(count: number): Shape["reshape"] {
  const multiply = (all: Named[] = []): Named[] => {
    const main = all.find(({ name }) => name === "main");
    return main ? [...all, ...numbers(count - all.length).map((at) => ({ ...main, name: `extra-${at}` }))] : all;
  };
  return (object) => {
    if (object.kind !== "Pod") return [object];
    const { spec, status } = object as Pod;
    const containerStatuses = multiply(status.containerStatuses);
    return [
      { ...object, spec: { ...spec, containers: multiply(spec.containers) }, status: { ...status, containerStatuses } },
    ];
  };
}

/** So many Warnings of 8 KB take the place of the pod's Events. */
function withLongEvents(count: number): Shape["reshape"] {
  return (object) => {
    if (object.kind !== "Event") return [object];
    if (object.reason !== "Failed") return [];
    return numbers(count).map((at) => ({
      ...object,
      metadata: { ...object.metadata, name: `§name§.${at}` },
      message: `Failed to pull image "§name§:${at}": ${"x ".repeat(4000)}`,
    }));
  };
}
