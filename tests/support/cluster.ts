// A cluster as a suite sees it, so that one suite can run on the sandbox and in the lab.
import { isAtLeast } from "../../core/argo/version.ts";
import type { ArgoOptions } from "../../sandbox/argo/argo-model.ts";
import type { Client } from "../../sandbox/client.ts";
import { type Clock, sleep, SpedUpClock } from "../../sandbox/clock.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import type { Transport } from "../../sandbox/transport.ts";

export interface Cluster {
  isSimulated: boolean;
  /** Of the real controller. Undefined under the model. */
  argoVersion?: string;
  /** Of the lab, such as "1.34". Undefined in the sandbox, which follows the newest. */
  kubernetesVersion?: string;
  clock: Clock;
  transport: Transport;
  client: Client;
  /** Makes a namespace with a fresh name. It is removed by `stop`. */
  namespace(prefix: string, metadata?: { labels?: object; annotations?: object }): Promise<string>;
  /** Nobody may exec into this namespace's pods. The model of Argo never tries. */
  refuseExec(namespace: string): Promise<void>;
  stop(): Promise<void>;
}

/** Repeats a check, on the cluster's clock, until it stops throwing. */
export async function until<T>({ clock }: Pick<Cluster, "clock">, check: () => T | Promise<T>, limit = 240_000) {
  for (const end = clock.now() + limit; ; await sleep(clock, 1000)) {
    try {
      return await check();
    } catch (error) {
      if (clock.now() > end) throw error;
    }
  }
}

export function simulatedCluster(argo: ArgoOptions = {}) {
  const clock = new SpedUpClock(200);
  const sandbox = startSandbox(clock, { argo });
  const { client } = sandbox;
  return {
    isSimulated: true,
    sandbox,
    clock,
    client,
    transport: sandbox.api.transport,
    async namespace(prefix, metadata = {}) {
      const made = await client.create(
        { plural: "namespaces" },
        { metadata: { generateName: `${prefix}-`, ...metadata } },
      );
      return made.metadata.name;
    },
    async refuseExec() {},
    async stop() {
      sandbox.stop();
      await clock.stop();
    },
  };
}

/** Whether the real controller is at least this version. The model is of the newest. */
export function argoIsAtLeast({ argoVersion }: Cluster, version: string) {
  return argoVersion === undefined || isAtLeast(argoVersion, version);
}

export function kubernetesIsAtLeast({ kubernetesVersion }: Cluster, version: string) {
  return kubernetesVersion === undefined || isAtLeast(kubernetesVersion, version);
}
