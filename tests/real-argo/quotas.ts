// Namespaces whose quota refuses pods, and the means to lift one at the worst moment.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { request } from "../lab/lab.ts";
import { judgeWorkflowWrites } from "./admission.ts";
import { soon } from "./run.ts";
import type { Scene } from "./stage.ts";
import { S } from "./templates.ts";

const quotas = (namespace: string) => `/api/v1/namespaces/${namespace}/resourcequotas`;

export async function underQuota(scene: Scene, hard: object) {
  const namespace = await scene.namespace();
  await request("POST", quotas(namespace), { metadata: { name: "team" }, spec: { hard } });
  // Until its use has been counted, a quota refuses every pod in a way that Argo does not retry.
  await soon(async () => expect((await request("GET", `${quotas(namespace)}/team`)).status.used).toBeDefined());
  return namespace;
}

export const liftQuota = (namespace: string) => request("DELETE", quotas(namespace));

/**
 * Holds the write that fails a step in admission, lifts the namespace's quota, and lets the write go on after that
 * namespace's delay. Argo tries the pod every second, so the delays cover each order of the two.
 */
export async function liftAsFailed(scene: Scene, delays: Map<string, number>) {
  const lifted = new Set<string>();
  await judgeWorkflowWrites(scene, [...delays.keys()], async ({ metadata: { namespace, annotations } }) => {
    if (annotations?.[`${S}last-failure`] && !lifted.has(namespace)) {
      lifted.add(namespace);
      await liftQuota(namespace);
      await sleep(delays.get(namespace));
    }
    return true;
  });
  return lifted;
}
