// An API server that notes who calls, and proxies that note what they are asked. All on loopback.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { afterEach } from "@jest/globals";
import { intermediate, root, serving } from "./pki.ts";

const identity = { key: serving.key, cert: serving.cert + intermediate.cert };
const closings = [];
afterEach(() => closings.splice(0).forEach((close) => close()));

export async function listen(server: net.Server, host = "127.0.0.1") {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => undefined)));
  await once(server.listen(0, host), "listening");
  closings.push(() => [server.close(), ...sockets.map((socket) => socket.destroy())]);
  return { port: server.address().port, sockets };
}

export const httpsServer = (handle) => https.createServer(identity, handle);

/** What an API server goes by to tell who is calling, and the part of the path before its own. */
function callerOf(request: http.IncomingMessage) {
  const headers = Object.entries(request.headersDistinct)
    .filter(([name]) => /^(authorization|impersonate-|proxy-)/.test(name))
    .map(([name, values]) => [name, values.map((value) => Buffer.from(value, "latin1").toString()).join(" | ")]);
  const certificate = request.socket.getPeerCertificate?.().subject?.CN;
  const prefix = /^(.*?)\/(version|apis?)\b/.exec(request.url)?.[1];
  const others = Object.entries({ certificate, prefix, sni: request.socket.servername }).filter(([, value]) => value);
  return Object.fromEntries([...headers, ...others]);
}

export async function apiServer({ isPlain = false, host = "127.0.0.1", accepts = () => true } = {}) {
  const callers = [];
  const handle = (request, response) => {
    callers.push(callerOf(request));
    const isAccepted = accepts(callers.at(-1));
    const answer = request.url.includes("/version")
      ? { major: "1", minor: "34", gitVersion: "v1.34.0" }
      : { metadata: { name: "team" }, items: [] };
    response.writeHead(isAccepted ? 200 : 401, { "content-type": "application/json" });
    response.end(JSON.stringify(isAccepted ? answer : { kind: "Status", message: "Unauthorized" }));
  };
  const clients = {
    ca: [root.cert, intermediate.cert],
    requestCert: true,
    rejectUnauthorized: false,
    ciphers: "DEFAULT:@SECLEVEL=1",
  };
  const server = isPlain ? http.createServer(handle) : https.createServer({ ...identity, ...clients }, handle);
  return { callers, ...(await listen(server, host)) };
}

/** Whatever host it is asked for, it connects to that port on loopback. With a `login`, it demands that one. */
export async function proxyServer(kind: "http" | "https" | "socks5", login = "") {
  const asked = [];
  const join = (socket, port) => {
    const onward = net.connect(port, "127.0.0.1").on("error", () => socket.destroy());
    socket.on("close", () => onward.destroy());
    socket.pipe(onward).pipe(socket);
  };
  const isAllowed = ({ headers }) => !login || headers["proxy-authorization"] === `Basic ${btoa(login)}`;

  function forward(request, response) {
    if (!isAllowed(request)) return response.writeHead(407).end();
    const { hostname, port, pathname, search } = new URL(request.url);
    asked.push(`${request.method} ${hostname}`);
    delete request.headers["proxy-authorization"];
    const options = { host: "127.0.0.1", port, path: pathname + search, headers: request.headers, agent: false };
    http.get(options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  }

  function tunnel(request, socket) {
    if (!isAllowed(request)) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    const { hostname, port } = new URL(`tunnel://${request.url}`);
    asked.push(`CONNECT ${hostname}`);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    join(socket, port);
  }

  async function socks(socket) {
    const reply = async (...bytes) => (socket.write(Buffer.from(bytes)), (await once(socket, "data"))[0]);
    await once(socket, "data");
    let message = await reply(5, login ? 2 : 0);
    if (login) {
      const [user, password] = [message.subarray(2, 2 + message[1]), message.subarray(3 + message[1])];
      if (`${user}:${password}` !== login) return socket.end(Buffer.from([1, 1]));
      message = await reply(1, 0);
    }
    asked.push(`SOCKS ${message[3] === 3 ? message.subarray(5, -2) : message.subarray(4, -2).join(".")}`);
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    join(socket, message.readUInt16BE(message.length - 2));
  }

  const server =
    kind === "socks5"
      ? net.createServer((socket) => socks(socket).catch(() => socket.destroy()))
      : (kind === "https" ? httpsServer(forward) : http.createServer(forward)).on("connect", tunnel);
  return { asked, ...(await listen(server)) };
}
