import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import tls from "node:tls";
import { messageOf } from "./api-error.ts";
import { basicAuth, loginIn } from "./basic-auth.ts";
import type { Certificates } from "./credentials.ts";
import { addressOf, baseOf, type Endpoint, type Proxy } from "./endpoint.ts";
import { tlsOptions } from "./tls-options.ts";

/** An HTTP proxy is handed a plain request to pass on. Anything else goes through a tunnel. */
export function isForwarded(url: URL, proxy: Proxy): boolean {
  return url.protocol === "http:" && proxy.url.protocol !== "socks5:";
}

export function proxyHeaders(proxy: Proxy): Record<string, string> {
  const login = loginIn(proxy.url);
  return login ? { "proxy-authorization": basicAuth(login) } : {};
}

/** Returns a function that opens a connection for the endpoint's requests. The proxy resolves the server's name. */
export function proxyDialer(
  { url, serverName, isUnverified }: Endpoint,
  proxy: Proxy,
  { ca = [], cert, key }: Certificates,
): (signal: AbortSignal) => Promise<net.Socket> {
  const address = addressOf(proxy.url);
  // kubectl applies the cluster's TLS settings to the proxy too.
  const names: [string, ...string[]] = serverName ? [address.host, serverName] : [address.host];
  const secured =
    proxy.url.protocol === "https:" &&
    tlsOptions(names, { ca: [...ca, ...(proxy.authorities ?? [])], cert, key }, isUnverified);
  const openTunnel = proxy.url.protocol === "socks5:" ? socksTunnel : httpTunnel;

  return async (signal) => {
    const socket = (secured ? tls.connect({ ...address, ...secured }) : net.connect(address)).setNoDelay();
    // Between the stages nothing else listens, and an error that nobody hears ends the process.
    socket.on("error", () => undefined);
    const abandon = (): void => void socket.destroy(signal.reason as Error);
    signal.addEventListener("abort", abandon);
    try {
      await once(socket, secured ? "secureConnect" : "connect");
      if (!isForwarded(url, proxy)) await openTunnel(socket, url, proxy);
      return socket;
    } catch (error) {
      socket.destroy();
      const why = messageOf(signal.aborted ? signal.reason : error);
      // eslint-disable-next-line preserve-caught-error -- The SOCKS library's errors hold the proxy's password.
      throw new Error(`the proxy ${baseOf(proxy.url)}: ${why}`);
    } finally {
      signal.removeEventListener("abort", abandon);
    }
  };
}

/** A refusal is thrown, not returned as an answer: a proxy's 403 would be taken for the API server's. */
async function httpTunnel(socket: net.Socket, url: URL, proxy: Proxy): Promise<void> {
  const target = `${url.hostname}:${addressOf(url).port}`;
  const headers = { host: target, connection: "keep-alive", ...proxyHeaders(proxy) };
  const request = http.request({ method: "CONNECT", path: target, headers, createConnection: () => socket });
  const [{ statusCode, statusMessage }] = (await once(request.end(), "connect")) as [http.IncomingMessage];
  if (statusCode !== 200) throw new Error(`it answered ${statusCode} ${statusMessage}`);
}

async function socksTunnel(socket: net.Socket, url: URL, proxy: Proxy): Promise<void> {
  const { SocksClient } = await import("socks");
  if (socket.destroyed) throw new Error("it closed the connection");
  const login = loginIn(proxy.url);
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    destination: addressOf(url),
    proxy: { type: 5, ...addressOf(proxy.url), userId: login?.username, password: login?.password },
  });
}
