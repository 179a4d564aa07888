// A release's install.yaml, rendered from the working tree's chart, with kubectl and no Helm release.
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, jest, test } from "@jest/globals";
import { fillInImage } from "../../hack/release/image-name.js";
import { installManifest } from "../../hack/release/install-manifest.js";
import { CHART, doctor, getJson, leftovers, nodeFiles } from "../install/release.ts";
import { createTeam } from "../install/workload.ts";
import { describeInLab, kubeconfig, kubectl, loadImage, removeNamespaces, run } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { version } from "./releasing.ts";

jest.setTimeout(300_000);
const [HOME, IMAGE] = ["stallwatch", "lab.test/released"];

/** What the pods and `stallwatch pause` have written, and which pods are running. */
async function written() {
  const configurations = await getJson(
    "mutatingwebhookconfiguration/stallwatch",
    "validatingwebhookconfiguration/stallwatch",
  );
  return {
    certificates: (await getJson("-n", HOME, "secret/stallwatch-tls")).data,
    state: (await getJson("-n", HOME, "configmap/stallwatch-state")).data,
    caBundles: configurations.items.flatMap(({ webhooks }) =>
      webhooks.map(({ clientConfig }) => clientConfig.caBundle),
    ),
    pods: (await getJson("-n", HOME, "pods")).items.map(({ metadata }) => metadata.uid),
  };
}

describeInLab("install.yaml", () => {
  let scratch: string, file: string, team: string;
  beforeAll(async () => {
    scratch = mkdtempSync(join(tmpdir(), "install-yaml-"));
    file = join(scratch, "install.yaml");
    cpSync(CHART, join(scratch, "chart"), { recursive: true });
    fillInImage(join(scratch, "chart"), IMAGE);
    writeFileSync(file, installManifest(join(scratch, "chart")));
    await loadImage(`${IMAGE}:${version}`, ...nodeFiles(), "dist/stallwatch.js:/app/stallwatch.mjs");
    team = await createTeam();
  });
  afterAll(async () => {
    await kubectl("delete", "--ignore-not-found", "-f", file);
    await removeNamespaces(team);
    rmSync(scratch, { recursive: true, force: true });
  });

  test("installs with one kubectl apply, and doctor finds nothing wrong", async () => {
    expect(await kubectl("apply", "-f", file)).toContain("namespace/stallwatch created");
    await kubectl("rollout", "status", "deployment", "-n", HOME, "--timeout=180s");
    await eventually(() => expect(doctor().problems).toEqual([]));
  });

  test.each([
    ["client", []],
    ["server", ["--server-side"]],
  ])(
    "applied again on the %s's side, it keeps the certificates, the caBundles, a pause and the pods",
    async (_side, flags) => {
      await run(process.execPath, [
        "dist/stallwatch.js",
        "pause",
        "--kubeconfig",
        kubeconfig,
        "--reason",
        "maintenance",
      ]);
      const before = await written();
      expect(before.certificates).toHaveProperty(["tls.key"]);
      expect(JSON.stringify(before.state)).toContain("maintenance");
      expect(before.caBundles).not.toContain(undefined);
      await kubectl("apply", ...flags, "-f", file);
      expect(await written()).toEqual(before);
    },
  );

  test("kubectl delete leaves nothing behind", async () => {
    await kubectl("delete", "-f", file);
    expect(await leftovers(HOME)).toEqual([]);
  });
});
