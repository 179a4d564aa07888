import { basicAuth, loginIn } from "../../kube/basic-auth.ts";
import type { CredentialSource } from "../../kube/credentials.ts";
import { baseOf } from "../../kube/endpoint.ts";
import { httpsTransport } from "../../kube/https-transport.ts";
import type { Impersonation } from "../../kube/impersonation.ts";
import type { Transport } from "../../kube/transport.ts";
import { InputError } from "../input-error.ts";
import { type Context, getCurrentContextName, loadContext } from "./context.ts";
import { createCredentialSource } from "./credential-source.ts";
import { readKubeconfig } from "./document.ts";
import { clusterEndpoint } from "./endpoint.ts";
import type { UserFields } from "./entry-schemas.ts";
import type { PluginHost } from "./exec-plugin.ts";
import { createStaticCredentialReader } from "./static-credentials.ts";

export interface ImpersonationFlags {
  as?: string;
  asUid?: string;
  asGroup?: string[];
}

export interface Connection {
  transport: Transport;
  server: string;
  /** Rejects if a certificate, key or token that the kubeconfig gives is unusable. It runs no plugin and sends nothing. */
  checkStaticCredentials: () => Promise<unknown>;
}

const anonymous: CredentialSource = { isRenewable: false, fetch: () => ({}) };

export function contextTransport(context: Context, host: PluginHost, flags: ImpersonationFlags = {}): Connection {
  // A pod reaches its own cluster directly. Proxy variables are often added to every pod, for traffic that leaves the
  // cluster, with a NO_PROXY that lacks the API server's address.
  const endpoint = clusterEndpoint(context.cluster, context.isInCluster ? {} : host.env);
  // kubectl sends a user's credentials over TLS only. A login in the address itself is always sent, and comes first.
  const readStatic = endpoint.url.protocol === "https:" ? createStaticCredentialReader(context) : undefined;
  const own = readStatic ? createCredentialSource(context, readStatic, host) : anonymous;
  const login = loginIn(endpoint.url);
  const source = login
    ? { ...own, fetch: async () => ({ ...(await own.fetch()), authorization: basicAuth(login) }) }
    : own;
  const transport = httpsTransport(endpoint, source, { as: impersonation(context.user.fields, flags) });
  return { transport, server: baseOf(endpoint.url), checkStaticCredentials: async () => readStatic?.() };
}

/** For one file's current context, with nothing taken from the environment. */
export function kubeconfigTransport(file: string): Transport {
  const configs = [{ file, document: readKubeconfig(file) }];
  const context = loadContext(getCurrentContextName(configs), configs);
  return contextTransport(context, { env: { KUBERC: "off" }, isUnattended: false }).transport;
}

/** Each flag takes the place of the kubeconfig's key, and leaves the other keys in force. */
function impersonation(entry: UserFields, flags: ImpersonationFlags): Impersonation | undefined {
  const [user, uid] = [flags.as || entry.as, flags.asUid || entry["as-uid"]];
  const [groups, extra] = [flags.asGroup ?? entry["as-groups"], entry["as-user-extra"]];
  if (user) return { user, uid, groups, extra };
  if (!uid && groups.length === 0 && Object.keys(extra).length === 0) return undefined;
  throw new InputError("groups, a UID or extra fields can be impersonated only with a user: pass --as USER");
}
