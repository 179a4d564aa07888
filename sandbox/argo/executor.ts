import { type Client, ignoring } from "../client.ts";
import { type Pod, stateOf } from "../objects.ts";
import { type Outputs, type Template, W } from "./workflow.ts";

const SEAL = `${W}report-outputs-completed`;

/** From a pod's removal until its kubelet has signalled `wait`, and that has written. */
export const LAST_WRITE = 1000;

/**
 * What Argo's `wait` container does from inside the pod: it opens a task result when it starts and seals it on exit.
 * One that an earlier pod of the node has sealed stays sealed.
 */
export async function playExecutor(client: Client, before: Pod | undefined, pod: Pod): Promise<void> {
  const was = before && before.metadata.uid === pod.metadata.uid ? stateOf(before.status, "wait") : undefined;
  const wait = stateOf(pod.status, "wait");
  const { namespace, labels, annotations, ownerReferences = [] } = pod.metadata;
  const hasFinished = wait?.terminated?.exitCode === 0 && !was?.terminated;
  // A kubelet that was cut off reports only how `wait` ended.
  if ((wait?.running || hasFinished) && !was?.running) {
    const metadata = {
      name: annotations?.[`${W}node-id`],
      labels: { [`${W}workflow`]: labels?.[`${W}workflow`], [SEAL]: "false" },
      ownerReferences: ownerReferences.map(({ apiVersion, kind, name, uid }) => ({ apiVersion, kind, name, uid })),
    };
    const result = { apiVersion: "argoproj.io/v1alpha1", kind: "WorkflowTaskResult", metadata };
    await client.create({ plural: "workflowtaskresults", namespace }, result).catch(ignoring(409));
  }
  if (hasFinished) await seal(client, pod);
}

export async function seal(client: Client, pod: Pod): Promise<void> {
  const { namespace, annotations } = pod.metadata;
  const result = { plural: "workflowtaskresults", namespace, name: annotations?.[`${W}node-id`] } as const;
  const patch = { metadata: { labels: { [SEAL]: "true" } }, outputs: outputsOf(pod) };
  await client.patch(result, patch).catch(ignoring(404));
}

/** No file is read. A main that has ended is taken to have written each file's own path in it. */
function outputsOf({ spec, status }: Pod): Outputs | undefined {
  const template = spec.initContainers?.[0]?.env?.find(({ name }) => name === "ARGO_TEMPLATE")?.value;
  const parameters = (JSON.parse(template ?? "{}") as Partial<Template>).outputs?.parameters;
  const source = stateOf(status, "main")?.terminated ? "path" : "default";
  return parameters && { parameters: parameters.map(({ name, valueFrom }) => ({ name, value: valueFrom?.[source] })) };
}
