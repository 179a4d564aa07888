/**
 * `KubeConfig` holds the selected cluster and user, finds a pod's service account, and loads TLS material and static
 * credentials. The other code in this directory, and the transport in kube/, cover what @kubernetes/client-node 2.0 does
 * differently from kubectl:
 *
 * - Its merge throws on a repeated name, an empty file or an unused invalid entry, and it checks no field's type.
 * - It drops `tokenFile`, `as-uid`, `as-groups`, `as-user-extra` and the gcp and azure providers.
 * - Its exec runner hides the plugin's prompts, omits KUBERNETES_EXEC_INFO and starts one process per concurrent request.
 * - Its OIDC refresh throws a TypeError, and its kuberc loader rejects v1alpha1 and files with several documents.
 * - Its agents ignore HTTPS_PROXY, crash on SOCKS to an IP address, keep replaced certificates, and refuse an
 *   intermediate CA and an http:// server. Its informer has no paging or bookmarks, and stops at the first status 500.
 */
import { basename, dirname, resolve } from "node:path";
import type { Cluster, User } from "@kubernetes/client-node";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { newClusters, newUsers } from "@kubernetes/client-node/dist/config_types.js";
import type * as z from "zod";
import { type Json, record, records, stringMap } from "../../core/json/fields.ts";
import { InputError } from "../input-error.ts";
import { type ClusterFields, clusterSchema, contextSchema, type UserFields, userSchema } from "./entry-schemas.ts";

export interface Kubeconfig {
  file: string;
  document: Json;
}

/** A validated item of a kubeconfig's `clusters`, `users` or `contexts`. */
export interface Entry<Fields> {
  file: string;
  name: string;
  fields: Fields;
}

/** `fields` has the keys that the library's models lack. All paths outside `fields` are absolute. */
export interface Context {
  cluster: Cluster & { fields: ClusterFields };
  user: User & Entry<UserFields> & { tokenFile: string };
  namespace: string | undefined;
  /** True for a pod's service account in its own cluster. */
  isInCluster?: boolean;
}

/** Returns `current-context` of the first file that sets it, or "". */
export function getCurrentContextName(configs: Kubeconfig[]): string {
  return configs.map(({ document }) => stringMap(document)["current-context"]).find(Boolean) ?? "";
}

/** Validates and loads only the entries that the context `name` uses. */
export function loadContext(name: string, configs: Kubeconfig[]): Context {
  const context = findEntry(configs, "context", name, contextSchema);
  if (!context) {
    const missing = name ? `context "${name}"` : "current-context";
    throw new InputError(`the kubeconfig has no ${missing}; pass --context NAME`);
  }
  const { cluster: clusterName, user: userName, namespace } = context.fields;
  const cluster = findEntry(configs, "cluster", clusterName, clusterSchema);
  if (!cluster) throw new InputError(`the kubeconfig has no cluster "${clusterName}" for the context "${name}"`);
  // A server behind `kubectl proxy` needs no user, so kubectl allows one that is not defined.
  const user = findEntry(configs, "user", userName, userSchema) ?? buildEmptyUser(context.file, userName);
  return { cluster: loadCluster(cluster), user: loadUser(user), namespace: namespace || undefined };
}

/** Loads the service account of the pod that runs this process. `pathPrefix` precedes the account's mount path. */
export function loadInClusterContext(pathPrefix = ""): Context {
  const config = new KubeConfig();
  config.loadFromCluster(pathPrefix);
  const cluster = config.getCurrentCluster()!;
  // The library assumes plain HTTP on ports 80, 8001 and 8080. client-go always uses TLS in a pod.
  const server = cluster.server.replace(/^http:/, "https:");
  const { tokenFile = "" } = stringMap(record(config.getCurrentUser()?.authProvider).config);
  return {
    cluster: { ...cluster, server, fields: clusterSchema.parse({ server }) },
    user: { ...buildEmptyUser(tokenFile, "in-cluster"), tokenFile },
    namespace: config.getContextObject(config.currentContext)?.namespace?.trim(),
    isInCluster: true,
  };
}

/** Resolves an exec plugin's `command` against the kubeconfig `file`. A bare name is left for the PATH search. */
export function resolveCommand(file: string, command: string): string {
  return basename(command) === command ? command : resolve(dirname(file), command);
}

/** The first file that defines `name` wins, even if its entry is invalid: a later one may be another cluster. */
function findEntry<Fields>(
  configs: Kubeconfig[],
  kind: "context" | "cluster" | "user",
  name: string,
  schema: z.ZodType<Fields>,
): Entry<Fields> | undefined {
  for (const { file, document } of configs) {
    const item = records(document[`${kind}s`]).find((candidate) => (stringMap(candidate).name ?? "") === name);
    if (!item) continue;
    const { success, data, error } = schema.safeParse(item[kind] ?? {});
    if (success) return { file, name, fields: data };
    const errors = error.issues.map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
    throw new InputError(`${file} is not a valid kubeconfig: the ${kind} "${name}": ${errors.join("; ")}`);
  }
  return undefined;
}

function buildEmptyUser(file: string, name: string): Entry<UserFields> {
  return { file, name, fields: userSchema.parse({}) };
}

function loadCluster({ file, fields }: Entry<ClusterFields>): Context["cluster"] {
  const cluster = newClusters([{ name: "cluster", cluster: fields }])[0]!;
  return { ...cluster, caFile: resolveFile(file, cluster.caFile, cluster.caData), fields };
}

function loadUser(entry: Entry<UserFields>): Context["user"] {
  const user = newUsers([{ name: "user", user: entry.fields }])[0]!;
  return {
    ...user,
    ...entry,
    certFile: resolveFile(entry.file, user.certFile, user.certData),
    // client-go reads no key without a certificate.
    keyFile: user.certFile || user.certData ? resolveFile(entry.file, user.keyFile, user.keyData) : "",
    tokenFile: resolveFile(entry.file, entry.fields.tokenFile),
  };
}

/** Returns "" if `inlineData` is set: client-go prefers `KEY-data` to the file in `KEY`, and the library the reverse. */
function resolveFile(kubeconfigFile: string, path = "", inlineData = ""): string {
  return path && !inlineData ? resolve(dirname(kubeconfigFile), path) : "";
}
