// Work for an installed release to act on.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { argoLabels, keys } from "../../core/argo/names.ts";
import { systemClock } from "../../kube/clock.ts";
import { pods } from "../../core/objects/resources.ts";
import { ArgoModel } from "../../sandbox/argo/argo-model.ts";
import { apply, BAD_REGISTRY, BUSYBOX, createNamespace, labTransport } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { adminClient, getJson } from "./release.ts";

export const MISSING_IMAGE = `${BAD_REGISTRY}/missing:1`;
export const startArgoModel = () => new ArgoModel(labTransport(), systemClock, { requeueDelay: 1000 });
export const createTeam = (mode = "enforce") => createNamespace("team", { labels: { [keys.mode]: mode } });

export function submitLoop(namespace: string, name: string, { image = MISSING_IMAGE, items = 2, ...more } = {}) {
  const { limit = 1, annotations = {} } = more as { limit?: number; annotations?: object };
  const withItems = Array.from({ length: items }, (_, index) => index);
  const templates = [
    { name: "loop", steps: [[{ name: "item", template: "step", withItems }]] },
    { name: "step", retryStrategy: { limit: String(limit) }, container: { image, command: ["true"] } },
  ];
  const metadata = { namespace, name, annotations };
  return apply({
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Workflow",
    metadata,
    spec: { entrypoint: "loop", templates },
  });
}

export async function podsOf(namespace: string, name: string) {
  const labelSelector = `${argoLabels.workflow}=${name}`;
  return (await adminClient().listAll({ resource: pods, namespace }, { labelSelector })) as Awaited<
    ReturnType<typeof getJson>
  >[];
}

/** Waits for the workflow's end, and for each enforcement's. */
export function ended(namespace: string, name: string) {
  return eventually(
    async () => {
      const { status } = await getJson("-n", namespace, `workflow/${name}`);
      expect(status).toMatchObject({ phase: expect.stringMatching(/Succeeded|Failed|Error/) });
      const made = await podsOf(namespace, name);
      expect(made.filter(({ metadata }) => keys.enforcing in metadata.labels)).toEqual([]);
      const attempts = Object.values<{ type; phase; message }>(status.nodes).filter(({ type }) => type === "Pod");
      return { phase: status.phase, attempts, pods: made };
    },
    { timeout: 150_000, interval: 1000 },
  );
}

/** Each attempt cost one pod, and was failed by stallwatch. */
export async function expectFailedAndRetried(namespace: string, name: string, { attempts = 4, stamped = true } = {}) {
  const result = await ended(namespace, name);
  const failure = { phase: "Failed", message: expect.stringMatching(/^stallwatch: ImageNotFound: /) };
  expect(result).toMatchObject({ phase: "Failed", attempts: Array(attempts).fill(failure) });
  expect(result.pods.map(({ metadata }) => keys.policy in metadata.annotations)).toEqual(Array(attempts).fill(stamped));
}

/** Creates a workflow's pod, which no scheduler takes, and deletes it again. */
export async function isStamped(namespace: string, client = adminClient()) {
  const metadata = { generateName: "stream-", labels: { [argoLabels.workflow]: "stream" } };
  const spec = { schedulerName: "none", containers: [{ name: "main", image: BUSYBOX }] };
  const pod = await client.create({ resource: pods, namespace }, { metadata, spec });
  const { name, uid, annotations = {} } = pod.metadata as { name: string; uid: string; annotations?: object };
  await client.delete({ resource: pods, namespace, name }, uid);
  return keys.policy in annotations;
}

/** Creates up to 20 pods a second, from two loops, for as long as the work lasts. */
export async function underStream(namespace: string, work: () => Promise<unknown>) {
  const client = adminClient();
  const tally = { stamped: 0, unstamped: [], refused: [] };
  let isOver = false;
  const loop = async () => {
    while (!isOver) {
      const began = new Date();
      await isStamped(namespace, client).then(
        (stamped) => (stamped ? tally.stamped++ : tally.unstamped.push({ began, ended: new Date() })),
        (error) => tally.refused.push(error.message),
      );
      await sleep(100);
    }
  };
  await Promise.all([loop(), loop(), work().finally(() => (isOver = true))]);
  return tally;
}
