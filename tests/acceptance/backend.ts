// What the suite needs of a back end, and the set-up that they all share.
import { expect } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { idlePod } from "../sandbox/api-contract.ts";
import { type Cluster, until } from "../support/cluster.ts";

export const S = "stallwatch.io/";

/** In seconds. */
export const DEADLINES = {
  ImageNotFound: 10,
  VolumeSourceMissing: 20,
  ContainerStartFailed: 10,
  InitContainerFailed: 30,
};
export const POLICY = `deadlines:\n${Object.entries(DEADLINES)
  .map(([cause, seconds]) => `  ${cause}: ${seconds}s\n`)
  .join("")}`;

/** Small enough that one scenario's node map is compressed, and no other's. */
export const MAX_WORKFLOW_SIZE = 40_000;

/** The API server does not call the webhook for a namespace with this label, as if the webhook were down. */
export const NO_WEBHOOK = "acceptance.test/no-webhook";

export interface Product {
  port: number;
  /** The CA of the webhook's certificate, in PEM. */
  ca: string;
  stop(): Promise<void>;
}

export interface Backend {
  cluster(): Promise<Cluster> | Cluster;
  product(cluster: Cluster, parts: "webhook" | "both"): Promise<Product>;
  /** What a user sees of a workflow. */
  argoGet(run): Promise<string>;
}

/** Points the API server at the webhook, and waits until it is called. Returns the undoing. */
export async function registerWebhooks(cluster: Cluster, { port, ca }: Product) {
  const { client } = cluster;
  const webhook = (route, rule) => ({
    name: `${route}.stallwatch.io`,
    clientConfig: { url: `https://127.0.0.1:${port}/${route}`, caBundle: btoa(ca) },
    rules: [{ apiVersions: ["*"], ...rule }],
    namespaceSelector: {
      matchExpressions: [
        { key: `${S}mode`, operator: "In", values: ["enforce", "observe"] },
        { key: NO_WEBHOOK, operator: "DoesNotExist" },
      ],
    },
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    // Stricter than an installation: a call that fails must fail the suite, and a busy machine must not.
    failurePolicy: "Fail",
    timeoutSeconds: 30,
  });
  const webhooks = {
    mutatingwebhookconfigurations: webhook("mutate", { operations: ["CREATE"], apiGroups: [""], resources: ["pods"] }),
    validatingwebhookconfigurations: webhook("validate", {
      operations: ["CREATE", "UPDATE"],
      apiGroups: ["argoproj.io"],
      resources: ["workflows"],
    }),
  };
  const name = "acceptance";
  for (const [plural, one] of Object.entries(webhooks))
    await client.create({ plural }, { metadata: { name }, webhooks: [one] });

  const namespace = await cluster.namespace("probe", { labels: { [`${S}mode`]: "enforce" } });
  const probe = idlePod({ name: "probe", labels: { [`${W}workflow`]: "probe" } });
  await until(cluster, async () => {
    const pod = await client.call("POST", { plural: "pods", namespace }, probe, { dryRun: "All" });
    expect(pod.metadata.annotations?.[`${S}policy`]).toBeDefined();
  });
  return async () => {
    for (const plural of Object.keys(webhooks)) await client.delete({ plural, name });
  };
}
