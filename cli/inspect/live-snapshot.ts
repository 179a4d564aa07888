import { podNameOf } from "../../core/argo/identity.ts";
import { awaitsItsPod } from "../../core/argo/lost-pod.ts";
import { argoLabels, isOursOrArgos, keys, workflows } from "../../core/argo/names.ts";
import { allNodes } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { Json } from "../../core/json/fields.ts";
import { trimPod } from "../../core/objects/pod.ts";
import type { KubeClient } from "../../kube/client.ts";
import { events, namespaces, pods } from "../../core/objects/resources.ts";
import { addChildren } from "./live-children.ts";
import { readNeighbours, wantedBy } from "./live-neighbours.ts";
import { Reader } from "./live-reader.ts";
import { nudgedAt } from "./signs-of-argo.ts";
import { controllerOf, keyOf, type Selection, Snapshot, workflowNameOf } from "./snapshot.ts";

/** For more pods than this, one list of the namespace's Events is cheaper than a list for each. */
const FEW_PODS = 10;
export const NOT_COMPLETED = `${argoLabels.completed}!=true`;

/**
 * Reads the selected steps from the cluster. Only the pods are essential: what else the caller may not read is left
 * out, with a note. With no workflow or pod named, it reads the pods that Argo has not finished with.
 */
export async function takeSnapshot(
  client: KubeClient,
  selection: Selection,
  snapshot = new Snapshot(client.clock),
): Promise<Snapshot> {
  const known = new Set(snapshot.pods.keys());
  const reader = new Reader(client, snapshot, selection.namespace);
  const { workflow, pod } = selection;

  // Workflows are read first, so that each of their nodes that has a pod is seen with it.
  await reader.optional("Workflows", async () => {
    if (workflow !== undefined) await reader.named("Workflow", workflows, workflow);
    else if (pod === undefined) await reader.list("Workflow", workflows, { labelSelector: NOT_COMPLETED });
  });
  if (pod !== undefined) await reader.named("Pod", pods, pod);
  else for (const labelSelector of podSelectors(workflow)) await reader.list("Pod", pods, { labelSelector });

  const found = [...snapshot.pods].flatMap(([key, entry]) => (known.has(key) ? [] : entry.pod));
  await reader.optional("Workflows", async () => {
    if (pod === undefined) return;
    const owners = found.length > 0 ? found.flatMap((one) => workflowNameOf(one) ?? []) : possibleOwners(pod);
    for (const owner of new Set(owners)) await reader.named("Workflow", workflows, owner);
  });
  await reader.optional("Events", async () => {
    const list = (selector: string): Promise<void> =>
      reader.list("Event", events, { fieldSelector: `involvedObject.kind=Pod${selector}` });
    if (pod === undefined && found.length > FEW_PODS) return list("");
    for (const name of new Set(pod === undefined ? found.map((one) => one.name) : [pod]))
      await list(`,involvedObject.name=${name}`);
    if (workflow !== undefined) await list(",reason=StepFailed");
  });
  if (pod === undefined || found.length === 0)
    await reader.optional("the namespace's other pods", () => addPodsCreated(client, snapshot));
  await addChildren(client, snapshot, found);
  await addNamespaces(client, snapshot, selection.namespace);
  await readNeighbours(client, wantedBy(snapshot, client.clock.now()), {
    take: (kind, raw, isGone) => snapshot.neighbours.put(kind, raw, isGone),
    onListed: () => void (snapshot.neighbours.hasEveryMachine = true),
    note: (problem) => snapshot.notes.includes(problem) || snapshot.notes.push(problem),
  });
  return snapshot;
}

/** One namespace, or all. */
export function addNamespaces(client: KubeClient, snapshot: Snapshot, name: string | undefined): Promise<void> {
  const reader = new Reader(client, snapshot, undefined);
  return reader.optional("Namespaces, so their mode and overrides are unknown", async () => {
    if (name === undefined) return reader.list("Namespace", namespaces, {});
    const found = await client.get({ resource: namespaces, name });
    if (found) snapshot.add("Namespace", found);
  });
}

/** Where a pod is missing, the namespace's other pods, finished ones included, show whether Argo is at work. */
async function addPodsCreated(client: KubeClient, snapshot: Snapshot): Promise<void> {
  const missesPod = (workflow: Workflow): boolean =>
    allNodes(workflow).some(
      (node) =>
        awaitsItsPod(node) &&
        nudgedAt(workflow, node) !== undefined &&
        !snapshot.pods.has(keyOf(workflow.namespace, podNameOf(workflow, node))),
    );
  const note = (raw: Json): void => {
    const pod = trimPod(raw, isOursOrArgos);
    snapshot.podsCreated.getOrInsert(controllerOf(pod), []).push(pod.createdAt ?? 0);
  };
  for (const namespace of new Set([...snapshot.workflows.values()].filter(missesPod).map((one) => one.namespace)))
    await client.list({ resource: pods, namespace }, note, { query: { labelSelector: argoLabels.workflow } });
}

/** A pod whose step is being failed is labelled completed before Argo has finished with it. */
function podSelectors(workflow: string | undefined): string[] {
  return workflow === undefined
    ? [`${argoLabels.workflow},${NOT_COMPLETED}`, keys.enforcing]
    : [`${argoLabels.workflow}=${workflow}`];
}

/** A pod's name begins with its workflow's. */
function possibleOwners(podName: string): string[] {
  const words = podName.split("-").slice(0, 30);
  return words.map((_, index) => words.slice(0, index + 1).join("-")).filter((name) => /\w$/.test(name));
}
