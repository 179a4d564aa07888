import { argoLabels } from "../../core/argo/names.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { events, pods, type Resource, UNFINISHED } from "../../core/objects/resources.ts";
import { ApiError } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { childrenOf } from "./children.ts";
import { Reader } from "./live-reader.ts";
import { MOST_OWNERS } from "./offspring.ts";
import { keyOf, type Snapshot } from "./snapshot.ts";

/** In one namespace, each for a request. */
const MOST = { owners: 50, eventLists: 10 };
const UNREAD_OWNERS = "could not read the owners of some pods, which a resource step may have created";

/** Reads the pods that `resource` steps may have led to, with the owners and the Events of those that have not started. */
export async function addChildren(client: KubeClient, snapshot: Snapshot, steps: readonly Pod[]): Promise<void> {
  const executors = new Map<string, Pod[]>();
  for (const pod of steps) {
    const manifest = snapshot.pods.get(keyOf(pod.namespace, pod.name))?.manifest;
    const namespace = manifest && (manifest.namespace || pod.namespace);
    if (namespace && /^[a-z0-9]/.test(namespace)) executors.getOrInsert(namespace, []).push(pod);
  }
  for (const [namespace, own] of executors) {
    const reader = new Reader(client, snapshot, namespace);
    await reader.optional("the pods that a resource step has created", async () => {
      await reader.list("Pod", pods, { fieldSelector: UNFINISHED, labelSelector: `!${argoLabels.workflow}` });
      await addOwners(client, snapshot, namespace);
      const waiting = own.flatMap((pod) => childrenOf(pod, snapshot)).filter(({ pod }) => pod.phase === "Pending");
      const names = [...new Set(waiting.map(({ pod }) => `,involvedObject.name=${pod.name}`))];
      for (const name of names.length > MOST.eventLists ? [""] : names)
        await reader.list("Event", events, { fieldSelector: `involvedObject.kind=Pod${name}` });
    });
  }
}

async function addOwners(client: KubeClient, { offspring, notes }: Snapshot, namespace: string): Promise<void> {
  const near = [...offspring.pods.values()].filter((pod) => pod.namespace === namespace);
  const asked = new Set<string>();
  const unread = (error: unknown): undefined => {
    if (!(error instanceof ApiError)) throw error;
    if (!notes.includes(UNREAD_OWNERS)) notes.push(UNREAD_OWNERS);
  };
  for (const pod of near.sort((a, b) => Number(b.phase === "Pending") - Number(a.phase === "Pending"))) {
    for (let depth = 1; depth < MOST_OWNERS && asked.size < MOST.owners; depth++) {
      const owner = offspring.lineOf(pod)[depth];
      if (!owner || owner.kind === "Workflow") break;
      if (offspring.knows(owner) || asked.has(owner.uid)) continue;
      asked.add(owner.uid);
      const resource = resourceOf(owner);
      const found = resource && (await client.get({ resource, namespace, name: owner.name }).catch(unread));
      if (found) offspring.addOwner(found);
    }
  }
}

/** By the rule that Kubernetes guesses with. A wrong guess only leaves an owner unknown. */
function resourceOf({ apiVersion, kind, name }: NonNullable<Pod["owner"]>): Resource | undefined {
  // Whoever made the pod wrote these.
  if (!/^([a-z0-9][a-z0-9.-]*\/)?\w+$/.test(apiVersion) || !/^\w+$/.test(kind) || !/^\w/.test(name)) return undefined;
  return { apiVersion, plural: `${kind.toLowerCase().replace(/s$/, "se").replace(/y$/, "ie")}s` };
}
