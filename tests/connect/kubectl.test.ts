// Each kubeconfig is given to kubectl and to stallwatch, and the server must see the same caller.
import { networkInterfaces } from "node:os";
import { expect, test } from "@jest/globals";
import { execUser, folderWith, idToken, kubeconfig, NO_CA, plugin, stallwatch, V1, yaml } from "./kubeconfigs.ts";
import { kubectlVersion, withKubectl } from "./kubectl.ts";
import { apiServer, proxyServer } from "./mocks.ts";
import { alice, HIDDEN_HOST, intermediate, OTHER_NAME, root, serving, stranger, veteran } from "./pki.ts";

const hasIpv6 = Object.values(networkInterfaces()).some((all) => all.some(({ address }) => address === "::1"));

/** `$PORT`, `$PROXY` and `$DIR` stand for the server's port, the proxy's address and the files' folder. */
interface Case {
  user?: object;
  cluster?: object;
  /** Beside the kubeconfig, which is `config` unless they replace it. */
  files?: (config) => Record<string, unknown>;
  env?: Record<string, string>;
  args?: string[];
  server?: Parameters<typeof apiServer>[0];
  proxy?: Parameters<typeof proxyServer>;
  /** By default, the usual token. Null if both must fail without a request. */
  sees?: object | null;
  /** What the proxy is asked. */
  through?: string;
}

const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const T = bearer("t");
const ca = (pem: string) => ({ "certificate-authority-data": btoa(pem) });
const aliceData = { "client-certificate-data": btoa(alice.cert), "client-key-data": btoa(alice.key) };
const asTeam = { token: "t", as: "zoë", "as-uid": "7", "as-groups": ["a", "b, c"] };
const hidden = { server: `https://${HIDDEN_HOST}:$PORT` };
const hiddenCaller = { ...T, sni: HIDDEN_HOST };
const CONNECT = `CONNECT ${HIDDEN_HOST}`;
/** Go does not count this address as loopback, yet a connection to it stays on the machine. */
const anyAddress = { server: "https://0.0.0.0:$PORT" };
const validToken = idToken(3600);
const oidc = { "idp-issuer-url": "https://127.0.0.1:$PORT", "client-id": "c", "id-token": validToken };

const cases: Record<string, Case> = {
  "a CA that is an intermediate": { cluster: ca(intermediate.cert) },
  "the server's own certificate as the CA": { cluster: ca(serving.cert) },
  "a bundle with notes and a damaged certificate": {
    cluster: ca(`old\n${stranger.cert.replace(/\n.{20}/, "\n")}new\n${root.cert}`),
  },
  "another cluster's CA": { cluster: ca(stranger.cert), sees: null },
  "no CA, and one that the machine trusts": {
    cluster: NO_CA,
    files: () => ({ "trusted.pem": root.cert }),
    env: { SSL_CERT_FILE: "$DIR/trusted.pem" },
  },
  "no CA, and none that the machine trusts": { cluster: NO_CA, sees: null },
  "insecure-skip-tls-verify: yes": {
    cluster: { ...NO_CA, "insecure-skip-tls-verify": true },
    files: (config) => ({ config: yaml(config).replace("verify: true", "verify: yes") }),
  },
  "tls-server-name": { cluster: { "tls-server-name": OTHER_NAME }, sees: { ...T, sni: OTHER_NAME } },
  "a tls-server-name that the certificate lacks": { cluster: { "tls-server-name": "other.invalid" }, sees: null },
  "a tls-server-name that is an IPv6 address": { cluster: { "tls-server-name": "::1" } },
  "an address that the certificate lacks": { cluster: { "tls-server-name": "::2" }, sees: null },
  ...(hasIpv6 && { "an IPv6 server": { server: { host: "::1" }, cluster: { server: "https://[::1]:$PORT" } } }),
  "a server with a path": {
    cluster: { server: "https://127.0.0.1:$PORT/k8s/clusters/c-1/?x=1" },
    sees: { ...T, prefix: "/k8s/clusters/c-1" },
  },
  "a server with a login": {
    cluster: { server: "https://me:p%40ss@127.0.0.1:$PORT" },
    sees: { authorization: `Basic ${btoa("me:p@ss")}` },
  },
  "an http:// server, which gets no credentials": {
    server: { isPlain: true },
    cluster: { server: "http://127.0.0.1:$PORT" },
    user: { token: "t", as: "me" },
    sees: { "impersonate-user": "me" },
  },
  "a server with no scheme": { server: { isPlain: true }, cluster: { server: "localhost:$PORT" }, sees: {} },

  "a client certificate and a token": { user: { ...aliceData, token: "t" }, sees: { ...T, certificate: "alice" } },
  "a client key of 1024 bits": {
    user: { "client-certificate-data": btoa(veteran.cert), "client-key-data": btoa(veteran.key) },
    sees: { certificate: "veteran" },
  },
  "a token beside a missing key file with no certificate": { user: { token: "t", "client-key": "absent" } },
  "basic auth": { user: { username: "me", password: "a:b" }, sees: { authorization: `Basic ${btoa("me:a:b")}` } },
  "a tokenFile beside a token": {
    user: { token: "t", tokenFile: "token" },
    files: () => ({ token: "newer\r\n" }),
    sees: bearer("newer"),
  },
  "a token beside a tokenFile that is missing": { user: { token: "t", tokenFile: "absent" } },
  "an oidc token": { user: { "auth-provider": { name: "oidc", config: oidc } }, sees: bearer(validToken) },
  "as, as-uid, as-groups and as-user-extra": {
    user: { ...asTeam, "as-user-extra": { "example.com/scope (ü)": ["x", "y"] } },
    sees: {
      ...T,
      "impersonate-user": "zoë",
      "impersonate-uid": "7",
      "impersonate-group": "a | b, c",
      "impersonate-extra-example.com%2fscope%20%28%c3%bc%29": "x | y",
    },
  },
  "--as and --as-group over the kubeconfig's": {
    user: asTeam,
    args: ["--as=me", "--as-group=x", "--as-group=y"],
    sees: { ...T, "impersonate-user": "me", "impersonate-uid": "7", "impersonate-group": "x | y" },
  },
  "--as-uid": { args: ["--as=me", "--as-uid=8"], sees: { ...T, "impersonate-user": "me", "impersonate-uid": "8" } },
  "as-groups with no user": { user: { token: "t", "as-groups": ["a"] }, sees: null },

  "several files, each with its own relative paths": {
    cluster: { ...NO_CA, "certificate-authority": "../ca.pem" },
    user: { tokenFile: "token", "client-certificate": "me.pem", "client-key": "./me.pem" },
    files: ({ clusters, users, ...rest }) => ({
      empty: "",
      notes: "# nothing yet\n",
      "a/config": { clusters, users: null, "current-context": "" },
      "b/config": { ...rest, users },
      late: { ...kubeconfig(0, { token: "late" }, { server: "" }), "current-context": "other" },
      "ca.pem": root.cert,
      "b/token": "t\n",
      "b/me.pem": alice.key + alice.cert,
    }),
    env: { KUBECONFIG: "$DIR/empty::$DIR/absent:$DIR/notes:$DIR/a/config:$DIR/b/config:$DIR/late" },
    sees: { ...T, certificate: "alice" },
  },
  "broken entries that are not in use, and --context": {
    files: (config) => ({
      config: {
        "current-context": "gone",
        contexts: [{ name: "a", context: { user: "u" } }, { name: "b" }, { context: null }, ...config.contexts],
        clusters: [{ name: "a", cluster: { "certificate-authority": "absent" } }, { name: "b" }, ...config.clusters],
        users: [{ name: "a", user: { tokenFile: "absent", exec: {} } }, { name: "b", user: null }, ...config.users],
      },
    }),
    args: ["--context=here"],
  },
  "~/.kube/config": { files: (config) => ({ ".kube/config": config }), env: { HOME: "$DIR", KUBECONFIG: "" } },
  "a byte order mark and CRLF": { files: (config) => ({ config: `\ufeff${yaml(config).replaceAll("\n", "\r\n")}` }) },
  "UTF-16": { files: (config) => ({ config: Buffer.from(`\ufeff${yaml(config)}`, "utf16le") }) },
  "JSON with tabs": { files: (config) => ({ config: JSON.stringify(config, null, "\t") }) },
  "a repeated key, a merge and a second document": {
    files: (config) => ({
      config: `current-context: a\nx: &x {token: t}\n${yaml(config).replace("token: t", "<<: *x")}---\nusers: []\n`,
    }),
  },

  "an HTTP proxy with a login": {
    proxy: ["http", "me:p@ss"],
    cluster: { ...hidden, "proxy-url": "http://me:p%40ss@$PROXY" },
    user: { ...aliceData, token: "t" },
    sees: { ...hiddenCaller, certificate: "alice" },
    through: CONNECT,
  },
  "an HTTPS proxy that the cluster's CA vouches for": {
    proxy: ["https"],
    cluster: { ...hidden, "proxy-url": "https://$PROXY" },
    sees: hiddenCaller,
    through: CONNECT,
  },
  "a SOCKS proxy with a login": {
    proxy: ["socks5", "me:p@ss"],
    cluster: { ...hidden, "proxy-url": "socks5://me:p%40ss@$PROXY" },
    sees: hiddenCaller,
    through: `SOCKS ${HIDDEN_HOST}`,
  },
  "an IPv6 server behind a proxy": {
    proxy: ["http"],
    cluster: { server: "https://[::1]:$PORT", "proxy-url": "http://$PROXY" },
    through: "CONNECT [::1]",
  },
  "proxy-url, whatever NO_PROXY says": {
    proxy: ["socks5"],
    cluster: { "proxy-url": "socks5://$PROXY" },
    env: { NO_PROXY: "*" },
    through: "SOCKS 127.0.0.1",
  },
  "another cluster's CA behind a proxy": {
    proxy: ["http"],
    cluster: { ...hidden, ...ca(stranger.cert), "proxy-url": "http://$PROXY" },
    sees: null,
    through: CONNECT,
  },
  "https_proxy with no scheme": {
    proxy: ["http"],
    cluster: hidden,
    env: { https_proxy: "$PROXY", NO_PROXY: "luster.invalid, cluster.invalid:1" },
    sees: hiddenCaller,
    through: CONNECT,
  },
  "HTTP_PROXY for an http:// server": {
    server: { isPlain: true },
    proxy: ["http", "me:pw"],
    cluster: { server: `http://${HIDDEN_HOST}:$PORT` },
    env: { HTTP_PROXY: "http://me:pw@$PROXY" },
    sees: {},
    through: `GET ${HIDDEN_HOST}`,
  },
  "HTTPS_PROXY and a server on loopback": { proxy: ["http"], env: { HTTPS_PROXY: "http://$PROXY" } },
  "a server outside NO_PROXY's CIDR": {
    proxy: ["http"],
    cluster: anyAddress,
    env: { HTTPS_PROXY: "http://$PROXY", NO_PROXY: "10.0.0.0/8" },
    through: "CONNECT 0.0.0.0",
  },
  "a server inside NO_PROXY's CIDR": {
    proxy: ["http"],
    cluster: anyAddress,
    env: { HTTPS_PROXY: "http://$PROXY", NO_PROXY: "a.invalid,0.0.0.0/8" },
  },

  "a plugin beside the kubeconfig, with arguments and variables": {
    user: execUser({ command: "bin/plugin", args: ["a b"], env: [{ name: "OWN", value: "own" }] }),
    files: () => ({ "bin/plugin": plugin({ token: "$1,$OWN,$OUTER" }) }),
    env: { OWN: "outer", OUTER: "outer" },
    sees: bearer("a b,own,outer"),
  },
  "a v1beta1 plugin on the PATH that gives a certificate": {
    user: execUser({ command: "plugin", apiVersion: `${V1}beta1`, interactiveMode: undefined, args: null, env: null }),
    files: () => ({
      "bin/plugin": plugin({ clientCertificateData: alice.cert, clientKeyData: alice.key }, "", `${V1}beta1`),
    }),
    env: { PATH: "$DIR/bin:/usr/bin:/bin" },
    sees: { certificate: "alice" },
  },
  "a plugin on our PATH that is given another": {
    user: execUser({ command: "plugin", env: [{ name: "PATH", value: "/bin" }] }),
    files: () => ({ "bin/plugin": plugin({ token: "$PATH" }) }),
    env: { PATH: "$DIR/bin" },
    sees: bearer("/bin"),
  },
  "a plugin beside a token, which is not run": { user: { ...execUser(), token: "t" } },
  "a plugin that needs a terminal": {
    user: execUser({ interactiveMode: "Always" }),
    files: () => ({ plugin: plugin({ token: "t" }) }),
    sees: null,
  },
};

const distinct = (items: unknown[]) =>
  [...new Set(items.map((item) => JSON.stringify(item)))].map((one) => JSON.parse(one));
withKubectl("beside kubectl (skipped until `tests/lab/cluster install` has installed it)", () => {
  const programs = { kubectl: kubectlVersion, stallwatch };

  test.each(Object.entries(cases))("%s", async (_name, one) => {
    const { sees = T, through, args = [] } = one;
    const outcomeOf = async (program) => {
      const [server, proxy] = [await apiServer(one.server), one.proxy && (await proxyServer(...one.proxy))];
      const filled = (text: string) =>
        text.replaceAll("$PORT", server.port).replaceAll("$PROXY", `127.0.0.1:${proxy?.port}`);
      const config = JSON.parse(filled(JSON.stringify(kubeconfig(server.port, one.user, one.cluster))));
      const { at } = folderWith({ config, ...one.files?.(config) });
      const env = Object.entries({ KUBECONFIG: "$DIR/config", ...one.env });
      const variables = env.map(([name, value]) => [name, filled(value).replaceAll("$DIR", at(""))]);
      const { status, stderr } = await program(Object.fromEntries(variables), ...args);
      return {
        problem: status === 0 ? "" : stderr,
        callers: distinct(server.callers),
        asked: distinct(proxy?.asked ?? []),
      };
    };
    const expected = {
      problem: sees ? "" : expect.stringMatching(/./),
      callers: sees ? [sees] : [],
      asked: through ? [through] : [],
    };
    const [theirs, ours] = await Promise.all(Object.values(programs).map(outcomeOf));
    expect({ kubectl: theirs, stallwatch: ours }).toEqual({ kubectl: expected, stallwatch: expected });
  });

  test.each([true, false])("with provideClusterInfo: %s, a plugin is told the same", async (provideClusterInfo) => {
    const { port } = await apiServer();
    const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "a", tries: 2 } }];
    const cluster = { ...NO_CA, "certificate-authority": "ca", "tls-server-name": OTHER_NAME, extensions };
    const { at, read } = folderWith({
      config: kubeconfig(port, execUser({ provideClusterInfo }), cluster),
      ca: root.cert,
      plugin: plugin({ token: "t" }, 'printf %s "$KUBERNETES_EXEC_INFO" > "$0.$WHO"'),
    });
    await Promise.all(Object.entries(programs).map(([WHO, program]) => program({ KUBECONFIG: at("config"), WHO })));
    const [theirs, ours] = Object.keys(programs).map((who) => JSON.parse(read(`plugin.${who}`)));
    expect(ours).toEqual(theirs);
    expect(ours.spec.cluster?.config).toEqual(provideClusterInfo ? extensions[0].extension : undefined);
  });
});
