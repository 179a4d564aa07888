import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Certificates } from "./credentials.ts";
import { addressOf, type Endpoint } from "./endpoint.ts";
import { proxyDialer } from "./proxy.ts";
import { tlsOptions } from "./tls-options.ts";

/** `connecting` ends the wait for a proxy. Node does not tell an agent of the request's own signal. */
export type ConnectOptions = https.RequestOptions & { connecting?: AbortSignal };

/** Idle sockets are dropped well before the API server's 90 s, and before a load balancer forgets them. */
const POOL = { keepAlive: true, timeout: 30_000, maxFreeSockets: 64 };

/** The kept-alive connections to one server. */
export class Connections {
  private pool: { agent: http.Agent; certificates: Certificates } | undefined;

  constructor(private readonly endpoint: Endpoint) {}

  /** A connection speaks for the certificate that it was opened with, so other certificates get a new pool. */
  agentFor(certificates: Certificates): http.Agent {
    if (this.pool && isSame(this.pool.certificates, certificates)) {
      this.pool.certificates = certificates;
      return this.pool.agent;
    }
    const agent = newAgent(this.endpoint, certificates);
    if (this.pool) retire(this.pool.agent);
    this.pool = { agent, certificates };
    return agent;
  }
}

function isSame(a: Certificates, b: Certificates): boolean {
  return a === b || (a.cert === b.cert && a.key === b.key && a.ca?.join() === b.ca?.join());
}

/** Requests under way may finish. */
function retire(agent: http.Agent): void {
  agent.maxFreeSockets = 0;
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}

function newAgent(endpoint: Endpoint, certificates: Certificates): http.Agent {
  const { url, serverName = addressOf(url).host, isUnverified, proxy } = endpoint;
  const isSecure = url.protocol === "https:";
  const agent = isSecure
    ? new https.Agent({ ...POOL, ...tlsOptions([serverName], certificates, isUnverified) })
    : new http.Agent(POOL);
  if (!proxy) return agent;

  const dial = proxyDialer(endpoint, proxy, certificates);
  const direct = (agent as http.Agent & { createConnection(options: object): Socket }).createConnection.bind(agent);
  return Object.assign(agent, {
    createConnection(options: Required<ConnectOptions>, done: (error: unknown, socket?: Socket) => void): void {
      dial(options.connecting)
        .then((socket) => (isSecure ? waitForHandshake(direct({ ...options, socket }), options.connecting) : socket))
        .then((socket) => done(null, socket), done);
    },
  });
}

/**
 * Node fails a request with "socket hang up" if its socket has unread bytes when it is assigned. During the TLS handshake
 * those are the server's messages, so a tunnel is assigned only after it.
 */
async function waitForHandshake(socket: Socket, signal: AbortSignal): Promise<Socket> {
  try {
    await once(socket, "secureConnect", { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw signal.aborted ? signal.reason : error;
  }
}
