// A handle on a submitted workflow, on the sandbox or in the lab.
import { expect } from "@jest/globals";
import { isFinal, nodesOf, W } from "../../sandbox/argo/workflow.ts";
import { type Cluster, until } from "./cluster.ts";
import { mainState } from "./steps.ts";

export { loopOver, mainState, oneStep, steps } from "./steps.ts";

export const createSecret = ({ client }: Pick<Cluster, "client">, namespace: string, name: string) =>
  client.create({ plural: "secrets", namespace }, { metadata: { name }, stringData: { key: "value" } });

export async function submit(
  cluster: Pick<Cluster, "client" | "clock">,
  namespace: string,
  spec: object,
  metadata = {},
) {
  const { client } = cluster;
  const object = { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", metadata: { name: "job", ...metadata }, spec };
  const { name } = (await client.create({ plural: "workflows", namespace }, object)).metadata;
  const byName = (a, b) => a.name.localeCompare(b.name);
  const run = {
    name,
    namespace,
    address: { plural: "workflows", namespace, name },
    workflow: () => client.get(run.address),
    nodes: async () => Object.values(nodesOf(await run.workflow())).sort(byName),
    /** The nodes of type Pod, in order. */
    attempts: async () => (await run.nodes()).filter((node) => node.type === "Pod"),
    pods: () => client.list({ plural: "pods", namespace }, { labelSelector: `${W}workflow=${name}` }),
    podAddress: (pod) => ({ plural: "pods", namespace, name: pod.metadata.name }),
    eventsOf: (object) =>
      client.list({ plural: "events", namespace }, { fieldSelector: `involvedObject.uid=${object.metadata.uid}` }),

    /** Waits for an attempt's pod to exist and to pass the check. */
    pod: (attempt = 0, check = (pod) => void pod) =>
      until(cluster, async () => {
        const node = (await run.attempts())[attempt];
        const pod = (await run.pods()).find(({ metadata }) => metadata.annotations[`${W}node-id`] === node?.id);
        expect(pod).toBeDefined();
        await check(pod);
        return pod;
      }),
    /** Waits for an attempt's node to match. */
    attempt: (index: number, expected: object) =>
      until(cluster, async () => {
        const node = (await run.attempts())[index];
        expect(node).toMatchObject(expected);
        return node;
      }),
    /** Waits for the end and gives the workflow's phase. */
    end: (limit?: number): Promise<string> =>
      until(
        cluster,
        async () => {
          const workflow = await run.workflow();
          if (isFinal(workflow.status?.phase)) return workflow.status.phase;
          const nodes = Object.values(nodesOf(workflow)).map(
            (node) => `${node.id} ${node.phase} ${node.message ?? ""}`,
          );
          const pods = (await run.pods()).map(
            ({ metadata, status }) =>
              `${metadata.name} ${status.phase} ${metadata.annotations["stallwatch.io/stall"] ?? ""}`,
          );
          throw new Error(`${namespace}/${name} has not ended:\n${[...nodes, ...pods].join("\n")}`);
        },
        limit,
      ),
  };
  return run;
}

export const cannotPull = (pod) => expect(mainState(pod)?.waiting?.reason).toMatch(/ErrImagePull|ImagePullBackOff/);
