// Builds the Dockerfile with buildah and runs the result. The lab has no route to a registry, so both stages start from
// a base made of this machine's Node, and npm installs from its cache.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, jest, test } from "@jest/globals";
import { createHome, helm, install, nodeFiles, uninstall } from "../install/release.ts";
import { describeInLab, removeNamespaces, run } from "../lab/lab.ts";

jest.setTimeout(600_000);
const BASE = "localhost/base";
const image = { repository: "lab.test/stallwatch", tag: "dockerfile" };
const name = `${image.repository}:${image.tag}`;

describeInLab("the Dockerfile's image", () => {
  if (spawnSync("buildah", ["--version"]).status !== 0)
    return test.skip("(skipped: buildah is not installed)", () => {});
  let scratch, home;
  const buildah = (...args) =>
    run("buildah", ["--storage-driver=vfs", `--root=${scratch}/root`, `--runroot=${scratch}/run`, ...args]);
  const pathOf = async (program) => realpathSync((await run("sh", ["-c", `command -v ${program}`])).trim());

  async function buildBase() {
    const root = join(scratch, "base", "root");
    const npm = dirname(dirname(await pathOf("npm")));
    for (const pair of [...nodeFiles(), `${await pathOf("busybox")}:/bin/sh`, `${npm}:/usr/local/lib/npm`]) {
      const [from, to] = pair.split(":");
      cpSync(realpathSync(from), join(root, to), { recursive: true });
    }
    mkdirSync(join(root, "usr/bin"), { recursive: true });
    cpSync(await pathOf("busybox"), join(root, "usr/bin/env"));
    symlinkSync("../lib/npm/bin/npm-cli.js", join(root, "usr/local/bin/npm"));
    const registry = (await run("npm", ["config", "get", "registry"])).trim();
    const settings = `npm_config_offline=true npm_config_cache=/cache npm_config_registry=${registry}`;
    writeFileSync(
      join(scratch, "base", "Dockerfile"),
      `FROM scratch\nCOPY root/ /\nENV PATH=/usr/local/bin:/bin ${settings}\n`,
    );
    await buildah("build", "-t", BASE, join(scratch, "base"));
  }

  beforeAll(async () => {
    scratch = mkdtempSync(join(tmpdir(), "image-"));
    await buildBase();
    const cache = (await run("npm", ["config", "get", "cache"])).trim();
    const bases = [`--build-arg=BUILD_IMAGE=${BASE}`, `--build-arg=RUNTIME_IMAGE=${BASE}`, "--pull-never"];
    await buildah("build", "--isolation=chroot", `--volume=${cache}:/cache`, ...bases, "-t", name, ".");
  });
  afterAll(async () => {
    if (home) await uninstall(home).then(() => removeNamespaces(home));
    rmSync(scratch, { recursive: true, force: true });
  });

  test("adds the bundle, its SBOM and its notices to its base, and starts the program as a user other than root", async () => {
    const container = (await buildah("from", "--pull-never", name)).trim();
    const root = (await buildah("mount", container)).trim();
    expect(readdirSync(join(root, "app")).sort()).toEqual([
      "THIRD-PARTY-NOTICES.txt",
      "sbom.cdx.json",
      "stallwatch.mjs",
    ]);
    expect(readdirSync(root)).not.toContain("source");
    const { config } = JSON.parse(await buildah("inspect", "--type=image", name)).OCIv1;
    expect(config.User).toBe("65532:65532");
    expect(await buildah("run", "--isolation=chroot", container, "--", ...config.Entrypoint, ...config.Cmd)).toMatch(
      /Usage: stallwatch/,
    );
  });

  test("runs the chart, even with no user given", async () => {
    await buildah("push", name, `docker-archive:${scratch}/image.tar:${name}`);
    await run("ctr", ["-n", "k8s.io", "images", "import", `${scratch}/image.tar`]);
    home = await createHome();
    await install(home, { image, pods: { runAsUser: null }, webhook: { replicas: 1 }, watchdog: { replicas: 1 } });
    expect(await helm("test", "stallwatch", "-n", home)).toMatch(/Phase:\s+Succeeded/);
  });
});
