// What happens to credentials and connections over time.
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import https from "node:https";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { afterEach, expect, jest, test } from "@jest/globals";
import { load } from "js-yaml";
import { loadInClusterContext } from "../../cli/kubeconfig/context.ts";
import { contextTransport, kubeconfigTransport } from "../../cli/kubeconfig/transport.ts";
import { namespaces } from "../../core/objects/resources.ts";
import { KubeClient } from "../../kube/client.ts";
import { systemClock } from "../../kube/clock.ts";
import { Connections } from "../../kube/connections.ts";
import { httpsTransport } from "../../kube/https-transport.ts";
import { impersonating } from "../../kube/impersonation.ts";
import { PROGRAM } from "../support/program.ts";
import { COMMAND, execUser, folderWith, idToken, kubeconfig, plugin, run, stallwatch } from "./kubeconfigs.ts";
import { apiServer, httpsServer, listen, proxyServer } from "./mocks.ts";
import { alice, bob, HIDDEN_HOST, intermediate, root } from "./pki.ts";

const TEAM = { resource: namespaces, name: "team" };
/** Sets `N` to the number of this run. */
const COUNT = 'echo >> "$0.runs"; N=$(($(wc -l < "$0.runs")))';
const anonymous = { isRenewable: false, fetch: () => ({}) };

let skipped = 0;
const realNow = Date.now;
jest.spyOn(Date, "now").mockImplementation(() => realNow() + skipped);
afterEach(() => void (skipped = 0));

async function connected(user: object, files = {}, accepts?) {
  const server = await apiServer({ accepts });
  const folder = folderWith({ config: kubeconfig(server.port, user), ...files });
  const transport = kubeconfigTransport(folder.at("config"));
  const client = new KubeClient(transport, systemClock);
  const tokens = () => server.callers.map(({ authorization }) => authorization.replace("Bearer ", ""));
  return { ...server, ...folder, transport, tokens, ask: (options?) => client.get(TEAM, options) };
}

test("requests that start together share one run of the plugin", async () => {
  const { ask, tokens } = await connected(execUser(), { plugin: plugin({ token: "$N" }, COUNT) });
  await Promise.all([ask(), ask(), ask({ urgent: true })]);
  skipped = 86_400_000;
  await ask();
  expect(tokens()).toEqual(["1", "1", "1", "1"]);
});

const GCLOUD = {
  "cmd-path": "/bin/echo",
  "cmd-args": '{"credential":{"access_token":"new"}}',
  "token-key": "{.credential.access_token}",
};

test.each([
  ["a token beside a username", { token: "t", username: "me" }, "t"],
  ["azure's saved token", { "auth-provider": { name: "azure", config: { "access-token": "t" } } }, "t"],
  ...[
    ["2999-01-01T00:00:00Z", "t"],
    ["2001-01-01T00:00:00Z", "new"],
  ].map(([expiry, token]) => [
    `gcp's token that expires in ${expiry}`,
    { "auth-provider": { name: "gcp", config: { ...GCLOUD, "access-token": "t", expiry } } },
    token,
  ]),
])("credentials that kubectl rejects are accepted: %s", async (_name, user, token) => {
  const { ask, tokens } = await connected(user);
  await ask();
  expect(tokens()).toEqual([token]);
});

test("an authority beside insecure-skip-tls-verify is accepted", async () => {
  const { port, callers } = await apiServer();
  const cluster = { "insecure-skip-tls-verify": true, "tls-server-name": "other.invalid" };
  const { at } = folderWith({ config: kubeconfig(port, { token: "t" }, cluster) });
  await new KubeClient(kubeconfigTransport(at("config")), systemClock).get(TEAM);
  expect(callers).toHaveLength(1);
});

test("the plugin runs again once its token has expired, and not before", async () => {
  const expirationTimestamp = new Date(Date.now() + 600_000).toISOString();
  const { ask, tokens, sockets } = await connected(execUser(), {
    plugin: plugin({ token: "$N", expirationTimestamp }, COUNT),
  });
  for (skipped of [0, 500_000, 600_000]) await ask();
  expect(tokens()).toEqual(["1", "1", "2"]);
  expect(sockets).toHaveLength(1);
});

test("a token that is refused is replaced once for all, and the requests are sent again", async () => {
  const files = { plugin: plugin({ token: "$N" }, COUNT) };
  const { ask, tokens } = await connected(execUser(), files, ({ authorization }) => authorization !== "Bearer 1");
  await Promise.all([ask(), ask(), ask()]);
  expect(tokens().sort()).toEqual(["1", "1", "1", "2", "2", "2"]);
});

test.each([
  ["a plugin's token gets one more try", execUser(), {}, ["1", "2"]],
  ["an urgent request is not sent again", execUser(), { urgent: true }, ["1"]],
  ["a fixed token is not sent again", { token: "t" }, {}, ["t"]],
])("when everything is refused, %s", async (_name, user, options, expected) => {
  const { ask, tokens } = await connected(user, { plugin: plugin({ token: "$N" }, COUNT) }, () => false);
  await expect(ask(options)).rejects.toMatchObject({ status: 401 });
  expect(tokens()).toEqual(expected);
});

test("a slow login uses none of a request's time, unless the request is urgent", async () => {
  const { ask } = await connected(execUser(), { plugin: plugin({ token: "t" }, "sleep 1.5") });
  const patient = ask({ timeout: 1000 });
  await expect(ask({ timeout: 100, urgent: true })).rejects.toThrow("no answer in 0.1s");
  await expect(patient).resolves.toMatchObject({ metadata: { name: "team" } });
});

test("a plugin that has failed is tried again by the next request", async () => {
  const { ask, tokens } = await connected(execUser(), {
    plugin: plugin({ token: "$N" }, `${COUNT}; [ $N = 1 ] && exit 3`),
  });
  await expect(ask()).rejects.toMatchObject({ status: 0, message: expect.stringMatching(/failed with exit code 3/) });
  await ask();
  expect(tokens()).toEqual(["2"]);
});

test("a plugin's new certificate is not sent over the old one's connection", async () => {
  const giving = ({ cert, key }) => plugin({ clientCertificateData: cert, clientKeyData: key });
  const { ask, at, callers } = await connected(execUser(), { plugin: giving(alice) }, ({ certificate }) => {
    writeFileSync(at("plugin"), giving(bob));
    return certificate === "bob";
  });
  await ask();
  expect(callers).toEqual([{ certificate: "alice" }, { certificate: "bob" }]);
});

test("files are read again, and one that is missing for a moment gives what it last held", async () => {
  const user = { tokenFile: "token", "client-certificate": "cert", "client-key": "key" };
  const { ask, at, tokens, callers } = await connected(user, { token: "old", cert: alice.cert, key: alice.key });
  await ask();
  writeFileSync(at("token"), "new");
  writeFileSync(at("cert"), bob.cert);
  skipped += 10_000;
  await ask();
  rmSync(at("token"));
  skipped += 10_000;
  await ask();
  expect(tokens()).toEqual(["old", "new", "new"]);
  expect(callers.map(({ certificate }) => certificate)).toEqual(["alice", "bob", "bob"]);
});

test("doctor's impersonation takes the place of the kubeconfig's, groups and all", async () => {
  const { transport, callers } = await connected({ as: "zoë", "as-groups": ["admins"] });
  for (const one of [transport, impersonating(transport, "watchdog")])
    await new KubeClient(one, systemClock).patch(TEAM, { note: "é" });
  expect(callers).toEqual([
    { "impersonate-user": "zoë", "impersonate-group": "admins" },
    { "impersonate-user": "watchdog" },
  ]);
});

const ACCOUNT_DIRECTORY = "var/run/secrets/kubernetes.io/serviceaccount";

function loadPodAccount(host: string, port: number) {
  const files = { "ca.crt": intermediate.cert, token: "own", namespace: "guard\n" };
  const { at } = folderWith(
    Object.fromEntries(Object.entries(files).map(([name, content]) => [`${ACCOUNT_DIRECTORY}/${name}`, content])),
  );
  const env = jest.replaceProperty(process, "env", {
    KUBERNETES_SERVICE_HOST: host,
    KUBERNETES_SERVICE_PORT: `${port}`,
  });
  const context = loadInClusterContext(at(""));
  env.restore();
  return { context, tokenFile: at(`${ACCOUNT_DIRECTORY}/token`) };
}

test("a pod's account accepts an intermediate CA, ignores the proxy variables and follows token rotation", async () => {
  const [{ port, callers }, proxy] = [await apiServer(), await proxyServer("http")];
  // Not loopback by Go's rules, which would exempt it, though a connection to it stays on the machine.
  const { context, tokenFile } = loadPodAccount("0.0.0.0", port);
  const host = { env: { HTTPS_PROXY: `127.0.0.1:${proxy.port}` }, isUnattended: true };
  const client = new KubeClient(contextTransport(context, host).transport, systemClock);
  await client.get(TEAM);
  writeFileSync(tokenFile, "rotated");
  skipped += 10_000;
  await client.get(TEAM);
  expect([context.namespace, proxy.asked]).toEqual(["guard", []]);
  expect(callers).toEqual([{ authorization: "Bearer own" }, { authorization: "Bearer rotated" }]);
});

test.each([
  ["fd00::1", 443, "https://[fd00::1]:443"],
  ["127.0.0.1", 8080, "https://127.0.0.1:8080"],
])("a pod reaches the host %s and port %d at %s", (host, port, expected) => {
  expect(loadPodAccount(host, port).context.cluster.server).toBe(expected);
});

test("inline data takes precedence over a file, and a file may be UTF-16", async () => {
  const user = { "client-certificate": "absent", "client-certificate-data": btoa(alice.cert), "client-key": "key" };
  const { ask, callers } = await connected(user, { key: Buffer.from(`\ufeff${alice.key}`, "utf16le") });
  await ask();
  expect(callers).toEqual([{ certificate: "alice" }]);
});

test("an invalid entry is not replaced by one of the same name in a later file", async () => {
  const { port, callers } = await apiServer();
  const { at } = folderWith({ first: kubeconfig(port, {}, { server: null }), second: kubeconfig(port) });
  const { status, stderr } = await stallwatch({ KUBECONFIG: `${at("first")}:${at("second")}` });
  expect([status, callers]).toEqual([2, []]);
  expect(stderr).toContain(`${at("first")} is not a valid kubeconfig: the cluster "c": server: it is missing`);
});

// Node rejects a socket that is assigned with unread bytes, which a handshake in progress has on a busy host.
test.each(["http", "https", "socks5"] as const)("a %s proxy's tunnel is assigned after its handshake", async (kind) => {
  const [server, proxy] = [await apiServer(), await proxyServer(kind)];
  const endpoint = {
    url: new URL(`https://127.0.0.1:${server.port}`),
    proxy: { url: new URL(`${kind}://127.0.0.1:${proxy.port}`) },
  };
  const agent = new Connections(endpoint).agentFor({ ca: [root.cert] });
  const request = https.get(endpoint.url, { agent, connecting: new AbortController().signal });
  const [socket] = await once(request, "socket");
  expect(socket.authorized).toBe(true);
  (await once(request, "response"))[0].resume();
});

test.each(["http", "https", "socks5"] as const)("a tunnel through a %s proxy is kept alive", async (kind) => {
  const [server, proxy] = [await apiServer(), await proxyServer(kind)];
  const { at } = folderWith({
    config: kubeconfig(server.port, {}, { "proxy-url": `${kind}://127.0.0.1:${proxy.port}` }),
  });
  const client = new KubeClient(kubeconfigTransport(at("config")), systemClock);
  for (let count = 0; count < 3; count++) await client.get(TEAM);
  expect([server.callers.length, proxy.asked.length]).toEqual([3, 1]);
});

test.each(["", "http", "https", "socks5"])("silence with the proxy %j is given up on, and hung up on", async (kind) => {
  const { port, sockets } = await listen(createServer((socket) => socket.resume()));
  const proxy = kind ? { url: new URL(`${kind}://127.0.0.1:${port}`) } : undefined;
  const endpoint = { url: new URL(`https://127.0.0.1:${port}`), proxy };
  const client = (connectTime) => new KubeClient(httpsTransport(endpoint, anonymous, { connectTime }), systemClock);
  await expect(client(200).get(TEAM)).rejects.toThrow("no connection in 0.2s");
  await expect(client(600_000).get(TEAM, { timeout: 200 })).rejects.toThrow("no answer in 0.2s");
  await Promise.all(sockets.map((socket) => socket.closed || once(socket, "close")));
});

test("a server that is silent behind a proxy is given up on", async () => {
  const [{ port }, proxy] = [await listen(createServer((socket) => socket.resume())), await proxyServer("http")];
  const endpoint = {
    url: new URL(`https://${HIDDEN_HOST}:${port}`),
    proxy: { url: new URL(`http://127.0.0.1:${proxy.port}`) },
  };
  const client = new KubeClient(httpsTransport(endpoint, anonymous, { connectTime: 300 }), systemClock);
  await expect(client.get(TEAM)).rejects.toThrow("no connection in 0.3s");
});

test.each([
  ["no secret", undefined, ({ form }) => form.get("client_id") === "c"],
  ["a secret in the header", "s", ({ headers }) => headers.authorization === `Basic ${btoa("c:s")}`],
  ["a secret in the form", "s", ({ form }) => form.get("client_secret") === "s"],
])("an oidc token that has expired is refreshed with %s, and saved", async (_name, secret, isClient) => {
  const provider = await listen(
    httpsServer(async (request, response) => {
      const form = new URLSearchParams(await text(request));
      const send = (status, body) =>
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
      if (request.url === "/realm/.well-known/openid-configuration")
        send(200, { issuer, token_endpoint: `${issuer}/token` });
      else if (!isClient({ form, headers: request.headers }) || form.get("refresh_token") !== "first")
        send(400, { error: "invalid_grant" });
      else send(200, { access_token: "a", token_type: "bearer", id_token: fresh, refresh_token: "second" });
    }),
  );
  const issuer = `https://127.0.0.1:${provider.port}/realm`;
  const fresh = idToken(3600, { iss: issuer, aud: "c" });
  const settings = {
    "idp-issuer-url": issuer,
    "idp-certificate-authority-data": btoa(root.cert),
    "client-id": "c",
    "client-secret": secret,
  };
  const user = (id, refresh) => ({
    "auth-provider": { name: "oidc", config: { ...settings, "id-token": id, "refresh-token": refresh } },
  });
  const { ask, tokens, read, port } = await connected(user(idToken(-1), "first"));
  await Promise.all([ask(), ask()]);
  expect(tokens()).toEqual([fresh, fresh]);
  expect(load(read("config"))).toEqual(kubeconfig(port, user(fresh, "second")));

  skipped = 3_600_000;
  await expect(ask()).rejects.toThrow("refreshing it failed: the provider answered invalid_grant; log in again");
});

test("a plugin's prompt is shown while it waits, and a command runs it once", async () => {
  // The plugin goes on only when its prompt has come out of the program's standard error.
  const waiting = `${COUNT}; echo "enter the code" >&2; until grep -q code "$0.seen"; do sleep 0.05; done`;
  const { at, read } = await connected(execUser(), { plugin: plugin({ token: "t" }, waiting), "plugin.seen": "" });
  const command = ["-c", '"$@" 2> "$0"', at("plugin.seen"), process.execPath, ...COMMAND];
  expect(await run("sh", command, { KUBECONFIG: at("config") })).toMatchObject({ status: 0 });
  expect(read("plugin.runs")).toBe("\n");
});

const onLinux = process.platform === "linux" ? test : test.skip;
onLinux.each([
  ["IfAvailable", "terminal,1"],
  ["Always", "terminal,1"],
  ["Never", ",0"],
])("at a terminal, a plugin with interactiveMode: %s finds %j", async (interactiveMode, token) => {
  const look = `[ -t 0 ] && IN=terminal; TOLD=$(echo "$KUBERNETES_EXEC_INFO" | grep -c '"interactive":true')`;
  const { at, tokens } = await connected(execUser({ interactiveMode }), {
    plugin: plugin({ token: "$IN,$TOLD" }, look),
  });
  const command = [process.execPath, ...COMMAND].map((word) => `'${word}'`).join(" ");
  await run("script", ["-qec", command, "/dev/null"], { KUBECONFIG: at("config") });
  expect(new Set(tokens())).toEqual(new Set([token]));
});

test("a server that is told to stop does not wait for a login", async () => {
  const { at, read } = await connected(execUser(), {
    plugin: '#!/bin/sh\necho ran > "$0.note"; kill $PPID; exec sleep 600',
  });
  const serve = [PROGRAM, "serve", "watchdog", "--host=127.0.0.1", "--health-port=0"];
  expect(await run(process.execPath, serve, { KUBECONFIG: at("config") })).toMatchObject({ status: 0 });
  expect(read("plugin.note")).toBe("ran\n");
});

test("a login that fails ends the command, with the plugin's own words", async () => {
  const { at, read } = await connected(execUser(), { plugin: plugin({}, `${COUNT}; echo "session over" >&2; exit 1`) });
  const { status, stderr } = await stallwatch({ KUBECONFIG: at("config") });
  expect([status, read("plugin.runs")]).toEqual([2, "\n"]);
  expect(stderr).toBe(`session over\nstallwatch: the credential plugin ${at("plugin")} failed with exit code 1\n`);
});
