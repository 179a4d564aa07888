// Someone whose only grant is a RoleBinding to `view` in one namespace, against the API server's own RBAC.
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { file, stallwatch } from "../cli/command-line.ts";
import { createNamespace, describeInLab, kubeconfig, kubectl, removeNamespaces } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { createHome, install, uninstall } from "./release.ts";
import { startArgoModel, submitLoop } from "./workload.ts";

const PATIENCE = 300_000;
const values = { policy: { deadlines: { ImageNotFound: "47m" } }, webhook: { replicas: 1 }, watchdog: { replicas: 1 } };

describeInLab("a tenant with `view` in its own namespace", () => {
  const own = file("");
  let home, team, argo;
  const asTenant = (...args) => stallwatch(...args, "--kubeconfig", own, "-n", team);

  async function policy() {
    const { out, err } = await asTenant("policy", "-o", "json");
    const { causes, ...rest } = JSON.parse(out);
    return { ...rest, err, ...Object.fromEntries(causes.map(({ cause, deadline }) => [cause, deadline])) };
  }

  /** `kubectl auth can-i` exits with 1 for "no". */
  const may = (...words) =>
    kubectl("auth", "can-i", ...words, `--as=system:serviceaccount:${team}:ada`).then(
      () => true,
      (error) => (error.code === 1 ? false : Promise.reject(error)),
    );

  beforeAll(async () => {
    const metadata = {
      labels: { "stallwatch.io/mode": "enforce" },
      annotations: { "stallwatch.io/deadline.ConfigMissing": "42m" },
    };
    [home, team] = await Promise.all([createHome(), createNamespace("team", metadata)]);
    argo = startArgoModel();
    await install(home, values);
    await kubectl("-n", team, "create", "serviceaccount", "ada");
    await kubectl("-n", team, "create", "rolebinding", "ada", "--clusterrole=view", `--serviceaccount=${team}:ada`);
    const token = (await kubectl("-n", team, "create", "token", "ada")).trim();
    const config = load(readFileSync(kubeconfig, "utf8"));
    const users = config.users.map(({ name }) => ({ name, user: { token } }));
    writeFileSync(own, JSON.stringify({ ...config, users }));
  }, PATIENCE);
  afterAll(async () => {
    argo?.stop();
    await uninstall(home);
    await removeNamespaces(home, team);
  }, PATIENCE);

  test(
    "gets the installed deadlines and the namespace's from policy",
    () =>
      eventually(async () =>
        expect(await policy()).toMatchObject({
          policyFile: `ConfigMap ${home}/stallwatch-policy`,
          mode: "enforce",
          ImageNotFound: "47m",
          ConfigMissing: "42m",
          err: "",
        }),
      ),
    PATIENCE,
  );

  test(
    "gets them from explain, and may ask for the history",
    async () => {
      await submitLoop(team, "typo", { items: 1 });
      await eventually(async () => {
        const { out, err } = await asTenant("explain", "typo");
        expect(out).toContain("47m, set by the policy file");
        expect(err).not.toMatch(/policy file|Workflows|Namespaces|Events/);
      });
      expect(await asTenant("history")).toMatchObject({ status: 0, out: expect.stringContaining("Found no step") });
    },
    PATIENCE,
  );

  test(
    "may get the policy file, and nothing else of the release's",
    async () => {
      expect(await may("get", "configmap/stallwatch-policy", "-n", home)).toBe(true);
      for (const words of [
        ["patch", "configmap/stallwatch-policy", "-n", home],
        ["get", "configmap/stallwatch-state", "-n", home],
        ["list", "configmaps", "-n", home],
        ["get", "secret/stallwatch-tls", "-n", home],
        ["list", "pods", "-n", home],
        ["list", "secrets", "-n", team],
        ["patch", "workflows.argoproj.io", "-n", team],
        ["list", "workflows.argoproj.io", "-A"],
      ])
        expect([words, await may(...words)]).toEqual([words, false]);
    },
    PATIENCE,
  );

  test(
    "is told so when it is not among the policy file's readers",
    async () => {
      await install(home, { ...values, tenants: { policyReaders: ["platform"] } });
      await eventually(async () =>
        expect(await policy()).toMatchObject({
          policyFileProblem: `you may not read the cluster's policy file in ConfigMap ${home}/stallwatch-policy`,
          ImageNotFound: "3m",
          err: expect.stringContaining("may not be the true ones"),
        }),
      );
    },
    PATIENCE,
  );
});
