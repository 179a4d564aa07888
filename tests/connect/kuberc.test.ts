import { existsSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { execUser, folderWith, kubeconfig, plugin, stallwatch, yaml } from "./kubeconfigs.ts";
import { apiServer } from "./mocks.ts";

const buildKuberc = (fields: object, version = "v1beta1") =>
  yaml({ apiVersion: `kubectl.config.k8s.io/${version}`, kind: "Preference", ...fields });
const buildAllowlist = (command: string) =>
  buildKuberc({ credentialPluginPolicy: "Allowlist", credentialPluginAllowlist: [{ command }] });
const DENY_ALL = buildKuberc({ credentialPluginPolicy: "DenyAll" });

async function runWithKuberc(kuberc: string | Buffer, env = {}) {
  const { port } = await apiServer();
  const { at } = folderWith({
    ".kube/config": kubeconfig(port, execUser({ command: "plugin" })),
    ".kube/kuberc": kuberc,
    "bin/plugin": plugin({ token: "t" }, 'touch "$0.ran"'),
  });
  const result = await stallwatch({ HOME: at(""), KUBECONFIG: "", PATH: `${at("bin")}:/usr/bin:/bin`, ...env });
  return { status: result.status, stderr: result.stderr, hasRun: existsSync(at("bin/plugin.ran")) };
}

test.each([
  ["an empty file", ""],
  ["v1alpha1, which has no policy", buildKuberc({ aliases: [] }, "v1alpha1")],
  ["an allowlist that names it", buildAllowlist("plugin")],
])("a plugin runs under %s", async (_name, kuberc) => {
  expect(await runWithKuberc(kuberc)).toMatchObject({ status: 0, hasRun: true });
});

test("KUBERC=off disables the policy", async () => {
  expect(await runWithKuberc(DENY_ALL, { KUBERC: "off" })).toMatchObject({ status: 0, hasRun: true });
});

test.each([
  ["DenyAll", DENY_ALL, /kuberc: .*plugin.* not allowed: policy set to 'DenyAll'/],
  ["DenyAll in a second document", `kind: Other\n---\n${DENY_ALL}`, /DenyAll/],
  ["DenyAll in UTF-16", Buffer.from(`\ufeff${DENY_ALL}`, "utf16le"), /DenyAll/],
  ["an allowlist without it", buildAllowlist("other"), /not permitted by the credential plugin allowlist/],
  ["a misspelt policy", buildKuberc({ credentialPluginPolicy: "Deny" }), /unknown plugin policy: 'Deny'/],
  ["malformed YAML", "a: 1\n b: 2\n", /kuberc is not a valid kuberc: line 2: bad indentation/],
])("a plugin does not run under %s", async (_name, kuberc, message) => {
  expect(await runWithKuberc(kuberc)).toEqual({ status: 2, stderr: expect.stringMatching(message), hasRun: false });
});
