import type { V1ConfigMap } from "@kubernetes/client-node";
import { type Json, stringMap } from "../core/json/fields.ts";
import { configMaps } from "../core/objects/resources.ts";
import { ifGone } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";

/** The ConfigMap that holds the pause, and the watchdog's notes of its holds and moves. */
export interface StateLocation {
  namespace: string;
  name: string;
}

export const DEFAULT_STATE: StateLocation = { namespace: "default", name: "stallwatch-state" };

/** How `stallwatch pause` finds each release's. */
export const STATE_LABELS = { "app.kubernetes.io/name": "stallwatch", "app.kubernetes.io/component": "state" };

/** The chart ships the ConfigMap. Without the chart it is made when there is first something to note. */
export async function patchState(
  client: KubeClient,
  { namespace, name }: StateLocation,
  { annotations, data }: Partial<Record<"annotations" | "data", Record<string, string | null>>>,
): Promise<Json | undefined> {
  const collection = { resource: configMaps, namespace };
  const patched = await client
    .patch({ ...collection, name }, { metadata: { annotations }, data })
    .catch(ifGone({ name }));
  // `stringMap` drops the null entries, which delete a key in a patch.
  if (patched || Object.keys(stringMap({ ...annotations, ...data })).length === 0) return patched;
  const metadata = { name, labels: STATE_LABELS, annotations: stringMap(annotations) };
  return client.create(collection, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata,
    data: stringMap(data),
  } satisfies V1ConfigMap);
}
