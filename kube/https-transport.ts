import http from "node:http";
import https from "node:https";
import { systemClock } from "./clock.ts";
import { Connections, type ConnectOptions } from "./connections.ts";
import { CredentialCache, type CredentialSource } from "./credentials.ts";
import { addressOf, baseOf, type Endpoint } from "./endpoint.ts";
import { Gate } from "./gate.ts";
import { type Impersonation, impersonationHeaders, IMPERSONATE_USER } from "./impersonation.ts";
import { isForwarded, proxyHeaders } from "./proxy.ts";
import { type ApiResponse, type Transport, USER_AGENT } from "./transport.ts";

export interface TransportOptions {
  /** A request that names a user of its own is sent as that user alone. */
  as?: Impersonation;
  /** In milliseconds, for the proxy and the TLS handshake too. */
  connectTime?: number;
}

/** Sends requests over kept-alive connections. Credentials that the server refuses are not used again. */
export function httpsTransport(
  endpoint: Endpoint,
  source: CredentialSource,
  { as, connectTime = 10_000 }: TransportOptions = {},
): Transport {
  const { url, proxy } = endpoint;
  const isSecure = url.protocol === "https:";
  const { host, port } = addressOf(url);
  const forwarder = proxy && isForwarded(url, proxy) ? proxy : undefined;
  const prefix = baseOf(url).slice(forwarder ? 0 : url.origin.length);
  const ownHeaders = { "user-agent": USER_AGENT, ...(forwarder && proxyHeaders(forwarder)) };
  const usualHeaders = { ...ownHeaders, ...(as && impersonationHeaders(as)) };
  const cache = new CredentialCache(source);
  const connections = new Connections(endpoint);
  // Left alone, each request of a burst opens its own connection, and the handshakes slow a busy server so that yet more
  // are opened. A turn ends once there is a connection, so slow answers hold up nobody.
  const gate = new Gate(systemClock);

  const transport: Transport = async ({ method, path, headers, body, signal }) => {
    const credentials = cache.current ?? (await cache.renew(signal));
    // With a string for a body, Node would write the headers in that string's encoding.
    const bytes = body === undefined ? undefined : Buffer.from(body);
    const allHeaders: http.OutgoingHttpHeaders = Object.assign(
      {},
      IMPERSONATE_USER in headers ? ownHeaders : usualHeaders,
      headers,
    );
    if (credentials.authorization) allHeaders.authorization ??= credentials.authorization;
    if (bytes) allHeaders["content-length"] = bytes.length;
    const passOn = await gate.turn(signal);
    return new Promise<ApiResponse>((resolve, reject) => {
      const agent = connections.agentFor(credentials);
      const dialling = proxy && new AbortController();
      const connecting = dialling?.signal;
      const options: ConnectOptions = { host, port, path: prefix + path, method, headers: allHeaders, agent, signal };
      const request = (isSecure ? https : http).request(Object.assign(options, { connecting }));
      request.on("error", reject);
      request.on("response", (response) => {
        if (response.statusCode === 401) cache.drop(credentials);
        resolve({ status: response.statusCode ?? 0, headers: response.headers, body: response.setEncoding("utf8") });
      });
      if (request.reusedSocket) passOn();
      else limitConnecting(request, connectTime, signal, dialling, passOn);
      request.end(bytes);
    }).finally(passOn);
  };
  if (source.isRenewable) transport.logIn = (signal) => (cache.current ? undefined : cache.renew(signal));
  return transport;
}

/** Fails a request whose new connection is not ready in time. `onEnd` is called once it is ready, or has failed. */
function limitConnecting(
  request: http.ClientRequest,
  limit: number,
  signal: AbortSignal,
  dialling: AbortController | undefined,
  onEnd: () => void,
): void {
  const abandon = (): void => dialling?.abort(signal.reason);
  const giveUp = setTimeout(() => {
    const late = new Error(`no connection in ${limit / 1000}s`);
    if (dialling && !request.socket) dialling.abort(late);
    else request.destroy(late);
  }, limit);
  const ready = request.protocol === "https:" ? "secureConnect" : "connect";
  const end = (): void => {
    // The socket and the signal outlive this request, and a listener would keep alive whatever the request can reach.
    request.socket?.off(ready, end);
    signal.removeEventListener("abort", abandon);
    clearTimeout(giveUp);
    onEnd();
  };
  signal.addEventListener("abort", abandon);
  request.on("error", end);
  // A connection through a proxy is ready when the request gets it.
  request.on("socket", (socket) =>
    dialling || (ready === "connect" && !socket.connecting) ? end() : socket.on(ready, end),
  );
}
