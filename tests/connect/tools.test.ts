// Kubeconfigs in the shapes that clusters' own tools write, with scripts in place of their plugins.
import { writeFileSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { folderWith, plugin, stallwatch, V1 } from "./kubeconfigs.ts";
import { kubectlVersion, withKubectl } from "./kubectl.ts";
import { apiServer } from "./mocks.ts";
import { alice, ellipticClient, intermediate, OTHER_NAME, root } from "./pki.ts";

const BETA = `${V1}beta1`;
const CA = `certificate-authority-data: ${btoa(root.cert)}`;
const pair = (cert: string, key: string) => `client-certificate-data: ${btoa(cert)}\nclient-key-data: ${btoa(key)}`;
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const indented = (text: string) => text.replaceAll("\n", "\n    ");

/** `$SERVER` and `$DIR` stand for the server's address and the files' folder. */
const written = (name: string, user: string, cluster = `${CA}\nserver: $SERVER`, context = "") => `apiVersion: v1
clusters:
- cluster:
    ${indented(cluster)}
  name: ${name}
contexts:
- context:
    cluster: ${name}
    ${indented(context)}
    user: ${name}
  name: ${name}
current-context: ${name}
kind: Config
preferences: {}
users:
- name: ${name}
  user:
    ${indented(user)}
`;

const minikubeNote = `extensions:
- extension:
    last-update: Mon, 02 Mar 2026 14:03:10 CET
    provider: minikube.sigs.k8s.io
    version: v1.36.0
  name: cluster_info`;

const eks = written(
  "arn:aws:eks:eu-west-1:012345678901:cluster/prod",
  `exec:
  apiVersion: ${BETA}
  args:
  - --region
  - eu-west-1
  - eks
  - get-token
  - --cluster-name
  - '0123'
  command: aws
  env:
  - name: AWS_PROFILE
    value: 012345678901_Admin`,
);
const aws = plugin({ expirationTimestamp: "2999-01-01T00:00:00Z", token: "k8s-aws-v1.$6.$AWS_PROFILE" }, "", BETA);
const kind = written("kind-kind", pair(alice.cert, alice.key));

interface Case {
  files: Record<string, string>;
  env?: Record<string, string>;
  args?: string[];
  sees: object;
}

const cases: Record<string, Case> = {
  "aws eks update-kubeconfig": {
    files: { config: eks, "bin/aws": aws },
    sees: bearer("k8s-aws-v1.0123.012345678901_Admin"),
  },
  "gcloud, with a DNS endpoint and so no CA": {
    files: {
      config: written(
        "gke_project_europe-west1_prod",
        `exec:
  apiVersion: ${BETA}
  args: null
  command: gke-gcloud-auth-plugin
  env: null
  installHint: Install the plugin, which is
    a component of gcloud
  interactiveMode: IfAvailable
  provideClusterInfo: true`,
        "server: $SERVER",
      ),
      "bin/gke-gcloud-auth-plugin": plugin({ token: "ya29.a" }, "echo a notice >&2", BETA),
      "trusted/company.pem": root.cert,
    },
    env: { SSL_CERT_DIR: "$DIR/trusted" },
    sees: bearer("ya29.a"),
  },
  "az aks get-credentials": {
    files: { config: written("prod", `${pair(alice.cert, alice.key)}\ntoken: 0e1234abc`) },
    sees: { ...bearer("0e1234abc"), certificate: "alice" },
  },
  "kubelogin convert-kubeconfig": {
    files: {
      config: written(
        "clusterUser_group_prod",
        `exec:
  apiVersion: ${BETA}
  args: [get-token, --server-id, 12345678-0000-4000-8000-000000000000, --login, azurecli]
  command: kubelogin
  env: null
  installHint: |2

    It is not installed.
  provideClusterInfo: false`,
      ),
      "bin/kubelogin": plugin({ expirationTimestamp: "2999-01-01T00:00:00+01:00", token: "$3" }, "", BETA),
    },
    sees: bearer("12345678-0000-4000-8000-000000000000"),
  },
  "oc login": {
    files: {
      config: written(
        "team/api-prod-example-com:6443/kube:admin",
        "token: sha256~a_b-c",
        "insecure-skip-tls-verify: true\nserver: $SERVER",
        "namespace: team",
      ),
    },
    sees: bearer("sha256~a_b-c"),
  },
  kind: { files: { config: kind }, sees: { certificate: "alice" } },
  "k3s, with an elliptic key and a chain": {
    files: { config: written("default", pair(ellipticClient.cert + intermediate.cert, ellipticClient.key)) },
    sees: { certificate: ellipticClient.name },
  },
  minikube: {
    files: {
      config: written(
        "minikube",
        "client-certificate: $DIR/a b/client.crt\nclient-key: $DIR/a b/client.key",
        `certificate-authority: $DIR/ca.crt\n${minikubeNote}\nserver: $SERVER`,
        `${minikubeNote}\nnamespace: default`,
      ),
      "ca.crt": root.cert,
      "a b/client.crt": alice.cert,
      "a b/client.key": alice.key,
    },
    sees: { certificate: "alice" },
  },
  "Rancher, with a CA over several lines": {
    files: {
      config: written(
        '"prod"',
        'token: "kubeconfig-u-abc:def"',
        `server: "$SERVER/k8s/clusters/c-m-1"
certificate-authority-data: "${btoa(root.cert.trim()).replace(/.{60}/g, "$&\\\n  ")}"`,
      ),
    },
    sees: { ...bearer("kubeconfig-u-abc:def"), prefix: "/k8s/clusters/c-m-1" },
  },
  "tsh kube login": {
    files: {
      config: written(
        "teleport.example.com-prod",
        `exec:
  apiVersion: ${BETA}
  args: [kube, credentials, --kube-cluster=prod]
  command: $DIR/tsh
  env: null
  provideClusterInfo: false`,
        `${CA}\nserver: $SERVER\ntls-server-name: ${OTHER_NAME}`,
        "extensions:\n- extension: prod\n  name: teleport.kube.name",
      ),
      tsh: plugin({ clientCertificateData: ellipticClient.cert, clientKeyData: ellipticClient.key }, "", BETA),
    },
    sees: { certificate: ellipticClient.name, sni: OTHER_NAME },
  },
  "kubectx's choice in a file of its own, before two tools' files": {
    files: {
      config: "apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: kind-kind\nkind: Config\nusers: null\n",
      eks,
      kind,
    },
    env: { KUBECONFIG: "$DIR/config:$DIR/eks:$DIR/kind:$DIR/eks:" },
    sees: { certificate: "alice" },
  },
  "two files with the same names, and --context": {
    files: { config: kind, a: written("default", "token: a"), b: written("default", "token: b\nas: b") },
    env: { KUBECONFIG: "$DIR/config:$DIR/a:$DIR/b" },
    args: ["--context=default"],
    sees: bearer("a"),
  },
};

withKubectl("a tool's kubeconfig gives the same caller as with kubectl (skipped without that)", () => {
  test.each(Object.entries(cases))("%s", async (_name, { files, env, args = [], sees }) => {
    for (const program of [kubectlVersion, stallwatch]) {
      const { port, callers } = await apiServer();
      const { at } = folderWith(files);
      const filled = (text: string) =>
        text.replaceAll("$SERVER", `https://127.0.0.1:${port}`).replaceAll("$DIR", at(""));
      for (const [name, text] of Object.entries(files)) writeFileSync(at(name), filled(text));
      const variables = Object.entries({ KUBECONFIG: "$DIR/config", PATH: "$DIR/bin:/usr/bin:/bin", ...env });
      const { status, stderr } = await program(
        Object.fromEntries(variables.map(([name, value]) => [name, filled(value)])),
        ...args,
      );
      expect({ problem: status === 0 ? "" : stderr, caller: callers[0] }).toEqual({ problem: "", caller: sees });
    }
  });
});
