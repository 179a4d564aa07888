import type { V1ConfigMap } from "@kubernetes/client-node";
import { type Pauses, readPauses } from "../core/decision/pause.ts";
import { type Json, stringMap } from "../core/json/fields.ts";
import { trimMetadata } from "../core/objects/metadata.ts";
import { configMaps } from "../core/objects/resources.ts";
import { DEFAULT_STATE, STATE_LABELS as labels, type StateLocation } from "../watchdog/state.ts";
import type { Cluster } from "./cluster.ts";

/** The ConfigMap in which a release keeps its pause. */
export interface State extends StateLocation {
  pauses: Pauses;
}

/** One for each release in the cluster. */
export async function findStates({ client }: Pick<Cluster, "client">): Promise<State[]> {
  const labelSelector = Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
  return (await client.listAll({ resource: configMaps }, { labelSelector })).map(stateOf);
}

/** For a watchdog that runs without the chart, where `serve` looks when it has the same kubeconfig. */
export async function createState({ client, namespace = DEFAULT_STATE.namespace }: Cluster): Promise<State> {
  const { name } = DEFAULT_STATE;
  const collection = { resource: configMaps, namespace };
  const existing = await client.get({ ...collection, name });
  const written = existing
    ? client.patch({ ...collection, name }, { metadata: { labels } } satisfies V1ConfigMap)
    : client.create(collection, {
        apiVersion: "v1",
        kind: "ConfigMap",
        metadata: { name, labels },
      } satisfies V1ConfigMap);
  return stateOf(await written);
}

export async function writeState(
  { client }: Cluster,
  { namespace, name }: State,
  data: Record<string, string>,
): Promise<void> {
  // A manager's name of our own: Flux takes back fields that were written as kubectl.
  await client.patch({ resource: configMaps, namespace, name }, { data }, { query: { fieldManager: "stallwatch" } });
}

function stateOf(raw: Json): State {
  const { namespace, name } = trimMetadata(raw);
  return { namespace, name, pauses: readPauses(stringMap(raw.data)) };
}
