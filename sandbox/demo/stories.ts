import { HOLD_UNTIL_WAIT_ENDS, type Template } from "../argo/workflow.ts";
import type { Pod } from "../objects.ts";
import type { Sandbox } from "../sandbox.ts";

export const NAMESPACE = "team-a";

/** One workflow of the demo, and what must become of it. */
export interface Story {
  name: string;
  situation: string;
  step: Omit<Template, "name">;
  items?: string[];
  labels?: Record<string, string>;
  /** What is wrong with the cluster before it is submitted. */
  prepare?(sandbox: Sandbox): void;
  /** What a person does: so many seconds in, or when the first attempt has failed. */
  turn?: { when: number | "failed"; words: string; act(sandbox: Sandbox): unknown };
  /** For each attempt, the cause that it was failed for or else its phase. */
  attempts: string[];
  /** Seconds from the start to the first failure. That is the cause's default deadline, plus any gap between pods. */
  firstFailure?: number;
  phase: string;
}

const container = { image: "registry.example/etl:1.4", command: ["sleep", "20"] };

const createSecret = (name: string) => (sandbox: Sandbox) =>
  sandbox.client.create({ plural: "secrets", namespace: NAMESPACE }, { metadata: { name } });

function deletePodOf(workflow: string, { api, client }: Sandbox): unknown {
  const pods = { plural: "pods", namespace: NAMESPACE } as const;
  const pod = api.store.list<Pod>(pods).find(({ metadata }) => metadata.name.startsWith(workflow));
  return client.delete({ ...pods, name: pod?.metadata.name });
}

export const stories: Story[] = [
  {
    name: "bad-image",
    situation: "a loop over two items, on an image tag that does not exist",
    step: { container: { ...container, image: "registry.example/etl:missing" } },
    items: ["eu", "us"],
    attempts: ["ImageNotFound", "ImageNotFound", "ImageNotFound", "ImageNotFound"],
    firstFailure: 180,
    phase: "Failed",
  },
  {
    name: "no-secret",
    situation: "a volume whose Secret does not exist",
    step: { container, volumes: [{ name: "keys", secret: { secretName: "signing-keys" } }] },
    turn: { when: "failed", words: "someone reads that and creates the Secret", act: createSecret("signing-keys") },
    attempts: ["VolumeSourceMissing", "Succeeded"],
    firstFailure: 300,
    phase: "Succeeded",
  },
  {
    name: "deleted-pod",
    situation: "a pod that cannot pull, is deleted while Pending and is re-created",
    step: { container: { ...container, image: "registry.example/report:missing" } },
    turn: { when: 100, words: "someone deletes the pod", act: (sandbox) => deletePodOf("deleted-pod", sandbox) },
    attempts: ["ImageNotFound", "ImageNotFound"],
    firstFailure: 190,
    phase: "Failed",
  },
  {
    name: "main-error",
    situation: "a main container that cannot start, where Argo may not exec into pods",
    step: { container: { ...container, workingDir: "/bin/busybox/work" } },
    attempts: ["ContainerStartFailed", "ContainerStartFailed"],
    firstFailure: 60,
    phase: "Failed",
  },
  {
    name: "init-error",
    situation: "an init container that cannot start, which Argo 3.4.5 does not notice",
    step: { container, initContainers: [{ ...container, name: "fetch", command: ["fetch-data"] }] },
    labels: { [HOLD_UNTIL_WAIT_ENDS]: "true" },
    attempts: ["InitContainerFailed", "InitContainerFailed"],
    firstFailure: 60,
    phase: "Failed",
  },
  {
    name: "sick-node",
    situation: "a pod on a Kubernetes node whose network plugin refuses every pod",
    step: { container, nodeSelector: { pool: "batch" } },
    prepare({ kubelet }) {
      kubelet.addPool({ pool: "batch" }, ["batch-1", "batch-2"]);
      kubelet.break("batch-1");
    },
    attempts: ["Succeeded"],
    phase: "Succeeded",
  },
  {
    name: "recovers",
    situation: "a Secret that arrives late, but in time",
    step: { container: { ...container, envFrom: [{ secretRef: { name: "db-password" } }] } },
    turn: { when: 130, words: "the Secret arrives", act: createSecret("db-password") },
    attempts: ["Succeeded"],
    phase: "Succeeded",
  },
];

export function workflowOf({ name, labels, step, items }: Story): object {
  const templates: Template[] = [{ name: "work", retryStrategy: { limit: 1 }, ...step }];
  if (items) templates.unshift({ name: "loop", steps: [[{ name: "item", template: "work", withItems: items }]] });
  const spec = { entrypoint: templates[0]?.name, templates };
  return { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", metadata: { name, labels }, spec };
}
