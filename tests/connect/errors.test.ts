import { expect, test } from "@jest/globals";
import { kubeconfigTransport } from "../../cli/kubeconfig/transport.ts";
import { namespaces } from "../../core/objects/resources.ts";
import { KubeClient } from "../../kube/client.ts";
import { systemClock } from "../../kube/clock.ts";
import { execUser, folderWith, idToken, kubeconfig, NO_CA, plugin, V1 } from "./kubeconfigs.ts";
import { apiServer, proxyServer } from "./mocks.ts";
import { alice, root } from "./pki.ts";

const SECRET = "hunter2";

async function problemWith(files: Record<string, unknown>) {
  const { at } = folderWith(files);
  const ask = async () =>
    new KubeClient(kubeconfigTransport(at("config")), systemClock).listAll({ resource: namespaces });
  const message = await ask().then(
    () => "",
    (error) => error.message,
  );
  expect(message).not.toContain(SECRET);
  return message;
}

test.each([
  [`users:\n- user:\n    password: *${SECRET}`, /config is not a valid kubeconfig: line 3: unidentified alias$/],
  [`users:\n- user:\n    password: !${SECRET} a`, /line \d: unknown tag$/],
  [`token: ${SECRET}\n  a: b`, /line 2: bad indentation/],
  [SECRET, /not a map of clusters, users and contexts/],
  ["kind: Pod", /its kind is not Config/],
  ["users: {}", /users is not a list/],
  ["", /has no current-context; pass --context/],
  ["current-context: a", /no context "a"; pass --context/],
  ["{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", /no cluster "b" for the context "a"/],
])("the file %j is refused", async (config, message) => {
  expect(await problemWith({ config })).toMatch(message);
});

test.each([
  [{ server: `ftp://me:${SECRET}@127.0.0.1` }, /server "ftp:\/\/127.0.0.1" is not a URL/],
  [{ server: `ftp://me:${SECRET}/a@127.0.0.1` }, /server "ftp:\/\/127.0.0.1" is not a URL/],
  [{ server: null }, /the cluster "c": server: it is missing/],
  [{ "proxy-url": `socks4://me:${SECRET}@127.0.0.1` }, /proxy-url is not an http:\/\/, https:\/\/ or socks5/],
  [{ "certificate-authority-data": "REDACTED" }, /certificate-authority-data is not a PEM certificate/],
  [{ ...NO_CA, "certificate-authority": "absent" }, /cannot read .*absent: no such file/],
  [{ ...NO_CA, "certificate-authority": "." }, /cannot read .*case-\w+: it is a directory/],
  [{ ...NO_CA, "certificate-authority": "config" }, /the certificate-authority .*config holds no PEM certificate/],
  [{ "insecure-skip-tls-verify": "perhaps" }, /the cluster "c": insecure-skip-tls-verify: /],
])("the cluster %j is refused", async (cluster, message) => {
  expect(await problemWith({ config: kubeconfig((await apiServer()).port, {}, cluster) })).toMatch(message);
});

test.each([
  ["a token that is a list", { token: [SECRET] }, /the user "u": token: expected text/],
  ["a token of two lines", { token: `${SECRET}\na` }, /Invalid character in header content \["authorization"\]/],
  ["a missing token file", { tokenFile: "absent" }, /cannot read .*absent: no such file/],
  ["an empty token file", { tokenFile: "empty" }, /token file .*empty is empty/],
  ["a certificate with no key", { "client-certificate-data": btoa(alice.cert) }, /the key is missing/],
  [
    "another certificate's key",
    { "client-certificate-data": btoa(alice.cert), "client-key-data": btoa(root.key) },
    /the key is not the certificate's/,
  ],
  [
    "a missing key file",
    { "client-certificate-data": btoa(alice.cert), "client-key": "absent" },
    /absent: no such file/,
  ],
  ["key data in place of a path", { "client-key": `LS0tLS1CRUdJTi${SECRET}` }, /client-key: expected a path/],
  ["a token in place of a path", { tokenFile: `eyJhbGciOi${SECRET}` }, /tokenFile: expected a path/],
  ["a plugin beside a provider", { ...execUser(), "auth-provider": { name: "oidc" } }, /both exec and auth-provider/],
  ["a provider that is gone", { "auth-provider": { name: "openstack" } }, /use an exec plugin/],
  [
    "a cloud provider's expired token",
    { "auth-provider": { name: "azure", config: { "access-token": SECRET, "expires-on": "1" } } },
    /has no valid access-token; use kubelogin/,
  ],
  [
    "an expired id-token",
    { "auth-provider": { name: "oidc", config: { "id-token": idToken(-1) } } },
    /no valid id-token, and no refresh-token/,
  ],
  ["a plugin with no command", execUser({ command: null }), /exec.command: it is missing/],
  [
    "a missing plugin",
    execUser({ installHint: "Ask the platform team." }),
    /plugin was not found. Ask the platform team.$/,
  ],
  ["a plugin that is a folder", execUser({ command: "./" }), /cannot be run: EACCES/],
])("%s is refused", async (_name, user, message) => {
  expect(await problemWith({ config: kubeconfig((await apiServer()).port, user), empty: "\n" })).toMatch(message);
});

test.each([
  ["prints a bare token", `#!/bin/sh\necho '{${SECRET}'`, /did not print an ExecCredential/],
  ["answers in another version", plugin({ token: SECRET }, "", `${V1}beta1`), /another apiVersion/],
  ["gives nothing", plugin({}), /neither a token nor a client certificate/],
  ["gives only a key", plugin({ clientKeyData: SECRET }), /unusable client certificate: the certificate is missing/],
  ["is killed", "#!/bin/sh\nkill $$", /was ended by SIGTERM/],
])("a plugin that %s is reported", async (_name, script, message) => {
  expect(await problemWith({ config: kubeconfig((await apiServer()).port, execUser()), plugin: script })).toMatch(
    message,
  );
});

test.each([
  ["http", /^the proxy http:\/\/127.0.0.1:\d+: it answered 407 Proxy Authentication Required$/],
  ["socks5", /^the proxy socks5:\/\/127.0.0.1:\d+: Socks5 Authentication failed$/],
] as const)("a wrong password for a %s proxy is reported as the proxy's refusal", async (kind, message) => {
  const [server, proxy] = [await apiServer(), await proxyServer(kind, "me:right")];
  const cluster = { "proxy-url": `${kind}://me:${SECRET}@127.0.0.1:${proxy.port}` };
  expect(await problemWith({ config: kubeconfig(server.port, {}, cluster) })).toMatch(message);
});
