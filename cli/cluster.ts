import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import type { Command } from "commander";
import { ApiError } from "../kube/api-error.ts";
import { type ClientOptions, KubeClient } from "../kube/client.ts";
import { systemClock } from "../kube/clock.ts";
import { impersonating } from "../kube/impersonation.ts";
import { InputError } from "./input-error.ts";
import { getCurrentContextName, loadContext, loadInClusterContext } from "./kubeconfig/context.ts";
import { readKubeconfig } from "./kubeconfig/document.ts";
import { contextTransport, type ImpersonationFlags } from "./kubeconfig/transport.ts";

export interface ClusterFlags extends ImpersonationFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export interface Cluster {
  client: KubeClient;
  /** A client whose requests impersonate that user. */
  as: (user: string) => KubeClient;
  server: string;
  /** From -n, else from the context or the pod that this runs in. */
  namespace: string | undefined;
}

export function addClusterFlags(command: Command): Command {
  return command
    .option("--kubeconfig <file>", "kubeconfig file to use")
    .option("--context <name>", "kubeconfig context to use")
    .option("--as <user>", "user to impersonate")
    .option("--as-group <group>", "group to impersonate; may be repeated", (one, all: string[] = []) => [...all, one])
    .option("--as-uid <uid>", "UID to impersonate");
}

/**
 * Finds credentials as kubectl does. A `server` never picks up ~/.kube/config, so that starting one on a laptop cannot
 * act on whichever cluster happens to be current.
 */
export async function connect(
  flags: ClusterFlags,
  role: "person" | "server",
  options?: ClientOptions,
): Promise<Cluster> {
  const configs = kubeconfigFiles(flags, role).map((file) => ({ file, document: readKubeconfig(file) }));
  const name = flags.context || getCurrentContextName(configs);
  const isInCluster = name === "" && isInPod();
  if (configs.length === 0 && !isInCluster)
    throw new InputError("no cluster to talk to: this is not a pod, so pass --kubeconfig FILE");

  const context = isInCluster ? loadInClusterContext() : loadContext(name, configs);
  const host = { env: process.env, isUnattended: role === "server" };
  const { transport, server, checkStaticCredentials } = contextTransport(context, host, flags);
  await checkStaticCredentials();
  // Commands go on without what they cannot read, and would ask again and again for a login that has failed.
  if (role === "person") await transport.logIn?.();
  return {
    client: new KubeClient(transport, systemClock, options),
    as: (user) => new KubeClient(impersonating(transport, user), systemClock, options),
    server,
    namespace: flags.namespace ?? context.namespace,
  };
}

/** Runs a person's command against their cluster. */
export async function withCluster<T>(flags: ClusterFlags, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  const cluster = await connect(flags, "person");
  return work(cluster).catch((error: unknown) => Promise.reject(explainApiError(error, cluster.server) as Error));
}

/** Says which cluster a failed request went to. Any other error is returned as it is. */
export function explainApiError(error: unknown, server: string): unknown {
  if (!(error instanceof ApiError)) return error;
  const what = { 0: "cannot reach the cluster", 401: "the credentials were not accepted by the cluster" }[error.status];
  return new InputError(`${what ?? "a request was refused by the cluster"} at ${server}: ${error.message}`);
}

/** The kubelet sets both variables in every container, and client-go requires both. */
function isInPod(): boolean {
  return Boolean(process.env.KUBERNETES_SERVICE_HOST && process.env.KUBERNETES_SERVICE_PORT);
}

function kubeconfigFiles(flags: ClusterFlags, role: "person" | "server"): string[] {
  if (flags.kubeconfig) return [flags.kubeconfig];
  const named = (process.env.KUBECONFIG ?? "").split(delimiter).filter((file) => file !== "");
  // Missing files are passed over. If that leaves nothing to go by, reading the first will say what is wrong.
  if (named.length > 0) return named.some(existsSync) || isInPod() ? named.filter(existsSync) : named;
  return role === "person" ? [join(homedir(), ".kube", "config")].filter(existsSync) : [];
}
