import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import { type ApiRequest, readAll, type Transport } from "../transport.ts";

/** In PEM. The certificate must name 127.0.0.1. */
export interface ServingIdentity {
  ca: string;
  cert: string;
  key: string;
}

export interface HttpsApi {
  url: string;
  writeKubeconfig(file: string): Promise<void>;
  close(): Promise<void>;
}

/** Puts a transport on a loopback port, for clients in other processes. A transport that rejects cuts the connection. */
export async function serveOverHttps(transport: Transport, { ca, cert, key }: ServingIdentity): Promise<HttpsApi> {
  const token = randomBytes(16).toString("hex");

  async function relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.headers.authorization !== `Bearer ${token}`) return void response.writeHead(401).end("Unauthorized");
    const gone = new AbortController();
    response.on("close", () => gone.abort());
    const answer = await transport({
      method: request.method as ApiRequest["method"],
      path: request.url ?? "",
      headers: request.headers as ApiRequest["headers"],
      body: await readAll(request.setEncoding("utf8")),
      signal: gone.signal,
    });
    response.writeHead(answer.status, answer.headers).flushHeaders();
    await pipeline(answer.body, response);
  }

  const server = https.createServer({ cert, key, keepAliveTimeout: 90_000 }, (request, response) => {
    relay(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "simulated", cluster: { server: url, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: "admin", user: { token } }],
    contexts: [{ name: "simulated", context: { cluster: "simulated", user: "admin" } }],
    "current-context": "simulated",
  };
  return {
    url,
    writeKubeconfig: (file) => writeFile(file, JSON.stringify(kubeconfig), { mode: 0o600 }),
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
