import type { Cluster } from "@kubernetes/client-node";
import type { Endpoint } from "../../kube/endpoint.ts";
import { InputError } from "../input-error.ts";
import { listSystemAuthorities } from "./authorities.ts";
import { chooseProxy } from "./proxy-choice.ts";

export function clusterEndpoint(cluster: Cluster, env: NodeJS.ProcessEnv): Endpoint {
  // kubectl takes a bare host and port for plain HTTP, whatever certificates stand beside it.
  const address = cluster.server.includes("://") ? cluster.server : `http://${cluster.server}`;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol))
    throw new InputError(`the kubeconfig's server "${cluster.server.replace(/^(\w+:\/\/)?.*@/s, "$1")}" is not a URL`);
  return {
    ...endpointAt(url, cluster.proxyUrl ?? "", env),
    serverName: cluster.tlsServerName || undefined,
    isUnverified: cluster.skipTLSVerify,
  };
}

export function endpointAt(url: URL, proxyUrl: string, env: NodeJS.ProcessEnv): Endpoint {
  const proxy = chooseProxy(url, proxyUrl, env);
  return {
    url,
    proxy: proxy && { url: proxy, authorities: proxy.protocol === "https:" ? listSystemAuthorities() : [] },
  };
}
