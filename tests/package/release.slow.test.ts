// Needs no lab. Releases the last commit from a clone, with packages from npm's cache or its registry.
import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, jest, test } from "@jest/globals";
import { git, hasHelm, IMAGE, output, release, version } from "./releasing.ts";

jest.setTimeout(600_000);
const [TAG, PACKAGE, CHART] = [`v${version}`, `stallwatch-${version}.tgz`, `stallwatch-chart-${version}.tgz`];

(hasHelm ? describe : describe.skip)("a release (skipped without helm)", () => {
  let scratch: string, clone: string, files: string;
  const read = (...path: string[]) => readFileSync(join(...path), "utf8");
  const succeed = (...args: string[]) => {
    const { status, stderr } = release(clone, TAG, "--image", IMAGE, ...args);
    if (status !== 0) throw new Error(stderr);
  };

  beforeAll(() => {
    scratch = mkdtempSync(join(tmpdir(), "release-"));
    clone = join(scratch, "clone");
    files = join(clone, "release", TAG);
    git(scratch, "clone", "--no-tags", process.cwd(), clone);
    git(clone, "tag", TAG);
    // A later commit, an edit and a new file, none of which belongs to the release.
    appendFileSync(join(clone, "cli/main.ts"), "this does not compile");
    git(clone, "commit", "-am", "After the tag");
    writeFileSync(join(clone, "package.json"), "{}");
    writeFileSync(join(clone, "charts/stallwatch/templates/stray.yaml"), '{{ fail "not in the tag" }}');
    succeed();
    output(scratch, "tar", "-xzf", join(files, PACKAGE));
  });
  afterAll(() => rmSync(scratch, { recursive: true, force: true }));

  test("has its files, and a checksum of each", () => {
    const names = ["THIRD-PARTY-NOTICES.txt", "install.yaml", "sbom.cdx.json", PACKAGE, CHART];
    expect(readdirSync(files).sort()).toEqual(["SHA256SUMS", ...names]);
    expect(output(files, "sha256sum", "--check", "--strict", "SHA256SUMS")).toBe(
      names.map((name) => `${name}: OK\n`).join(""),
    );
  });

  test("its package runs, and holds the same SBOM", () => {
    expect(output(scratch, process.execPath, "package/dist/stallwatch.js", "--version").trim()).toBe(version);
    expect(read(scratch, "package/dist/sbom.cdx.json")).toBe(read(files, "sbom.cdx.json"));
  });

  test("its chart, the chart in its package and its install.yaml name the image and no other", () => {
    const charts = [join(files, CHART), "package/charts/stallwatch"];
    const rendered = charts.map((chart) => output(scratch, "helm", "template", "stallwatch", chart));
    for (const text of [...rendered, read(files, "install.yaml")]) {
      const images = [...text.matchAll(/^ *image: "?([^"\n]+)/gm)].map(([, image]) => image);
      expect(new Set(images)).toEqual(new Set([`${IMAGE}:${version}`]));
    }
  });

  test("leaves the working tree as it was", () => {
    expect(git(clone, "status", "--porcelain")).toBe(" M package.json\n?? charts/stallwatch/templates/stray.yaml\n");
  });

  test("made again, it is the same, byte for byte", () => {
    succeed("--out", join(scratch, "again"));
    // Helm 3 puts the present time in the archive.
    const isHelm3 = output(scratch, "helm", "version", "--short").startsWith("v3.");
    const sums = (folder: string) =>
      read(folder, "SHA256SUMS")
        .split("\n")
        .filter((line) => !(isHelm3 && line.endsWith(CHART)));
    expect(sums(join(scratch, "again"))).toEqual(sums(files));
  });
});
