import { type Client, ignoring } from "../client.ts";
import { type Pod, stateOf } from "../objects.ts";
import { isFulfilled, nodeId, type Nodes, type TaskSet, type Template, W, type Workflow } from "./workflow.ts";

const API_VERSION = "argoproj.io/v1alpha1";

export const isAgent = ({ metadata }: Pod): boolean => metadata.labels?.[`${W}component`] === "agent";

const taskSetOf = ({ namespace, name }: { namespace?: string; name?: string }) =>
  ({ plural: "workflowtasksets", namespace, name }) as const;

/** Puts the tasks in the WorkflowTaskSet, and creates the agent pod if there is none. Like Argo's, it mounts a token's Secret. */
export async function handOver(
  client: Client,
  { metadata, spec }: Workflow,
  tasks: Record<string, Template>,
  agent: { exists: boolean; image: string },
): Promise<void> {
  const { name, namespace, uid } = metadata;
  const ownerReferences = [{ apiVersion: API_VERSION, kind: "Workflow", name, uid, controller: true }];
  const taskSet = {
    apiVersion: API_VERSION,
    kind: "WorkflowTaskSet",
    metadata: { name, ownerReferences },
    spec: { tasks },
  };
  const created = await client.create(taskSetOf({ namespace }), taskSet).catch(ignoring(409));
  if (!created) await client.patch(taskSetOf(metadata), { spec: { tasks } });
  if (agent.exists) return;

  const labels = { [`${W}workflow`]: name, [`${W}completed`]: "false", [`${W}component`]: "agent" };
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name: `${nodeId(name, "agent")}-agent`,
      labels,
      annotations: spec.podMetadata?.annotations,
      ownerReferences,
    },
    spec: {
      restartPolicy: "OnFailure",
      volumes: [{ name: "token", secret: { secretName: "default.service-account-token" } }],
      initContainers: [{ name: "init", image: agent.image, command: ["true"] }],
      containers: [
        {
          name: "main",
          image: agent.image,
          command: ["sleep", "86400"],
          volumeMounts: [{ name: "token", mountPath: "/token" }],
        },
      ],
    },
  };
  // Argo says nothing of an agent pod that a quota refuses.
  await client.create({ plural: "pods", namespace }, pod).catch(ignoring(403, 409));
}

/** With each write of the Workflow. */
export async function removeFinishedTasks(client: Client, { metadata }: Workflow, nodes: Nodes): Promise<void> {
  const finished = Object.values(nodes).filter((node) => node.type === "HTTP" && isFulfilled(node));
  const removal = Object.fromEntries(finished.map(({ id }) => [id, null]));
  if (finished.length === 0) return;
  await client.patch({ ...taskSetOf(metadata), subresource: "status" }, { status: { nodes: removal } });
  await client.patch(taskSetOf(metadata), { spec: { tasks: removal } });
}

/** A running agent performs every task that is there, whatever has become of its node, and each pod performs one once. */
export async function playAgent(
  client: Client,
  pod: Pod | undefined,
  taskSet: TaskSet | undefined,
  performed: Set<string>,
): Promise<void> {
  const todo = Object.keys(taskSet?.spec.tasks ?? {}).filter((id) => !performed.has(`${pod?.metadata.uid} ${id}`));
  if (!pod || !taskSet || !stateOf(pod.status, "main")?.running || todo.length === 0) return;
  for (const id of todo) performed.add(`${pod.metadata.uid} ${id}`);
  const nodes = Object.fromEntries(todo.map((id) => [id, { phase: "Succeeded" }]));
  await client.patch({ ...taskSetOf(taskSet.metadata), subresource: "status" }, { status: { nodes } });
}
