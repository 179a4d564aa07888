// What the release script refuses, and what it makes of the chart. release.slow.test.ts makes a whole release.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { load, loadAll } from "js-yaml";
import { checkImageName, fillInImage } from "../../hack/release/image-name.js";
import { git, hasHelm, IMAGE, output, release, version } from "./releasing.ts";

const scratch = mkdtempSync(join(tmpdir(), "release-"));
afterAll(() => rmSync(scratch, { recursive: true }));

describe("the script refuses", () => {
  const repository = join(scratch, "repository");
  function commit(tag: string, versions: { npm: string; chart: string; app: string }) {
    writeFileSync(join(repository, "package.json"), JSON.stringify({ version: versions.npm }));
    const chart = `version: ${versions.chart}\nappVersion: "${versions.app}"\n`;
    writeFileSync(join(repository, "charts/stallwatch/Chart.yaml"), chart);
    git(repository, "add", ".");
    git(repository, "commit", "-m", tag);
    git(repository, "tag", "-a", "-m", tag, tag);
  }
  beforeAll(() => {
    mkdirSync(join(repository, "charts/stallwatch"), { recursive: true });
    git(repository, "init");
    commit("v1.0.0", { npm: "0.9.0", chart: "1.0.0", app: "1.0.0" });
    commit("v2.0.0", { npm: "2.0.0", chart: "1.0.0", app: "1.5.0" });
    commit("v3.0.0", { npm: "3.0.0", chart: "3.0.0", app: "3.0.0" });
    git(repository, "tag", "3.0.0");
    git(repository, "branch", "v4.0.0");
  });

  test.each<[string, string[], string]>([
    ["no tag", ["--image", IMAGE], "missing required argument 'tag'"],
    ["a tag that does not exist", ["v9.0.0", "--image", IMAGE], 'has no tag "v9.0.0"'],
    ["a branch", ["v4.0.0", "--image", IMAGE], 'has no tag "v4.0.0"'],
    ["a tag without its v", ["3.0.0", "--image", IMAGE], "must be v and a version"],
    ["another version in package.json", ["v1.0.0", "--image", IMAGE], "package.json's version is 0.9.0"],
    [
      "other versions in Chart.yaml",
      ["v2.0.0", "--image", IMAGE],
      "version is 1.0.0 and Chart.yaml's appVersion is 1.5.0",
    ],
    ["no image", ["v3.0.0"], "required option '--image <name>'"],
    ["a bad image", ["v3.0.0", "--image", `${IMAGE}:3`], "must have no tag"],
    ["a folder that holds something", ["v3.0.0", "--image", IMAGE, "--out", "charts"], "charts is not empty"],
  ])("%s", (_name, args, message) => {
    const { status, stderr } = release(repository, ...args);
    expect(stderr).toContain(message);
    expect([status, stderr.trim().split("\n").length, existsSync(join(repository, "release"))]).toEqual([1, 1, false]);
  });
});

describe("an image's name", () => {
  test.each([IMAGE, "localhost/stallwatch", "example.com/a--b/c__d/e.f"])("%s is accepted", (name) => {
    expect(() => checkImageName(name)).not.toThrow();
  });

  test.each([
    ["", "is empty"],
    ["https://example.com/stallwatch", "scheme"],
    [`example.com/stallwatch@sha256:${"0".repeat(64)}`, "no tag or digest"],
    ["example.com/Team/stallwatch", "lower case"],
    ["stallwatch", "registry's host"],
    ["team/stallwatch", "registry's host"],
    ["example.com:port/stallwatch", "bad host"],
    ["example.com/stallwatch/", 'bad part, ""'],
    ["example.com/stall watch", 'bad part, "stall watch"'],
    [`example.com/${"a".repeat(244)}`, "longer than 255"],
  ])("%j is refused", (name, message) => {
    expect(() => checkImageName(name)).toThrow(message);
  });
});

(hasHelm ? describe : describe.skip)("the chart and install.yaml (skipped without helm)", () => {
  const chart = join(scratch, "chart");
  let text: string, objects;
  const named = (kind: string, name: string) => objects.find((one) => one.kind === kind && one.metadata.name === name);
  beforeAll(() => {
    cpSync("charts/stallwatch", chart, { recursive: true });
    fillInImage(chart, IMAGE);
    // In a process of its own, for the PATH that has helm.
    const script = `import { installManifest } from "${pathToFileURL("hack/release/install-manifest.js")}";
      console.log(installManifest("."));`;
    text = output(chart, process.execPath, "--input-type=module", "--eval", script);
    objects = loadAll(text);
  });

  test("the image's name is the only value that changes, and the chart's README gives it", () => {
    const [before, after] = ["charts/stallwatch", chart].map((one) =>
      load(readFileSync(join(one, "values.yaml"), "utf8")),
    );
    expect(after).toEqual({ ...before, image: { ...before.image, repository: IMAGE } });
    expect(readFileSync(join(chart, "README.md"), "utf8")).toContain(`| \`image.repository\` | \`"${IMAGE}"\` |`);
  });

  test("it is a Namespace and then the chart's objects, without the test's pod or Helm's labels", () => {
    const rendered = output(chart, "helm", "template", "stallwatch", ".", "-n", "stallwatch", "--kube-version=1.28.0");
    const unlabelled = rendered.replace(/^ *(app\.kubernetes\.io\/managed-by|helm\.sh\/chart):.*\n/gm, "");
    expect(objects).toEqual([
      { apiVersion: "v1", kind: "Namespace", metadata: { name: "stallwatch" } },
      ...loadAll(unlabelled).filter((one) => one && one.kind !== "Pod"),
    ]);
    expect(text).not.toMatch(/helm/i);
  });

  test("every object that has a namespace says which, whatever kubectl's is", () => {
    const namespaced = objects.filter(({ kind }) => !/^(Namespace|Cluster.*|.*WebhookConfiguration)$/.test(kind));
    expect(new Set(namespaced.map(({ metadata }) => metadata.namespace))).toEqual(new Set(["stallwatch"]));
  });

  test("both Deployments run the release's image", () => {
    const imageOf = (name: string) => named("Deployment", name).spec.template.spec.containers[0].image;
    expect(["stallwatch-webhook", "stallwatch-watchdog"].map(imageOf)).toEqual(Array(2).fill(`${IMAGE}:${version}`));
  });

  test("it sets nothing that the pods write, so applying it again has nothing to revert", () => {
    expect(named("Secret", "stallwatch-tls")).not.toHaveProperty("data");
    expect(named("ConfigMap", "stallwatch-state")).not.toHaveProperty("data");
    expect(named("Lease", "stallwatch-watchdog")).not.toHaveProperty("spec");
    expect(text).not.toContain("caBundle:");
  });

  test("`off` stays quoted, since kubectl would read it as false", () => {
    expect(text).toMatch(/- ['"]off['"]/);
    expect(text).not.toMatch(/[-:] off$/im);
  });
});
