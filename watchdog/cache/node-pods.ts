import { isInline, isOwnedBy, nodeIdOfPod, podNameOf } from "../../core/argo/identity.ts";
import { argoLabels } from "../../core/argo/names.ts";
import type { Node } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { Json } from "../../core/json/fields.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { pods } from "../../core/objects/resources.ts";
import type { KubeClient } from "../../kube/client.ts";
import { trimMarkedPod } from "./marked-pods.ts";

/** For more nodes than this, one list of the workflow's pods is cheaper than a request for each. */
const FEW = 8;

/** A live read of the pods that these nodes have, by node id. */
export async function readPodsOf(
  client: KubeClient,
  workflow: Workflow,
  nodes: readonly Node[],
): Promise<Map<string, Pod>> {
  const [wanted, found] = [new Set(nodes.map(({ id }) => id)), new Map<string, Pod>()];
  const take = (raw: Json | undefined): void => {
    const pod = raw && trimMarkedPod(raw);
    const id = pod && isOwnedBy(pod, workflow) ? nodeIdOfPod(workflow.name, pod.name) : undefined;
    if (pod && id !== undefined && wanted.has(id)) found.set(id, pod);
  };
  const collection = { resource: pods, namespace: workflow.namespace };
  const areNamesKnown = workflow.podNameFormat !== "" && !nodes.some(isInline);
  if (nodes.length <= FEW && areNamesKnown)
    await Promise.all(
      nodes.map(async (node) => take(await client.get({ ...collection, name: podNameOf(workflow, node) }))),
    );
  else if (nodes.length > 0)
    await client.list(collection, take, { query: { labelSelector: `${argoLabels.workflow}=${workflow.name}` } });
  return found;
}
