import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "@jest/globals";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const outside = mkdtempSync(join(tmpdir(), "package-"));
const output = (command, ...args) => execFileSync(command, args, { encoding: "utf8", stdio: "pipe" });
let packed: string[];

beforeAll(() => {
  output("npm", "pack", "--ignore-scripts", "--offline", "--pack-destination", outside);
  const tarball = join(outside, `stallwatch-${manifest.version}.tgz`);
  packed = output("tar", "-tzf", tarball).split("\n");
  output("tar", "-C", outside, "--exclude=node_modules", "-xzf", tarball);
}, 120_000);
afterAll(() => rmSync(outside, { recursive: true }));

// With none, a global install from git loses the dependencies: see hack/prepare.js.
test("a dependency is packed in the tarball's node_modules", () => {
  expect(manifest.bundleDependencies).not.toHaveLength(0);
  for (const name of manifest.bundleDependencies) {
    expect(manifest.dependencies).toHaveProperty([name]);
    expect(packed).toContain(`package/node_modules/${name}/package.json`);
  }
});

test.each(["stallwatch", "kubectl-stallwatch"])("%s runs from the tarball, with no node_modules", (name) => {
  expect(output(join(outside, "package", manifest.bin[name]), "--version").trim()).toBe(manifest.version);
});

test("the tarball holds the whole chart", () => {
  const filesIn = (root) => readdirSync(join(root, "charts"), { recursive: true }).sort();
  expect(filesIn(join(outside, "package"))).toEqual(filesIn("."));
});

test.each(["sbom.cdx.json", "THIRD-PARTY-NOTICES.txt"])("the tarball holds %s", (name) => {
  expect(readFileSync(join(outside, "package", "dist", name), "utf8")).toBe(readFileSync(join("dist", name), "utf8"));
});

test("the bundle that goes into the image holds no sandbox", () => {
  const bundle = (name) => readFileSync(join(outside, "package", "dist", name), "utf8");
  const sign = "the simulated API server does not serve";
  expect([bundle("demo.js").includes(sign), bundle("stallwatch.js").includes(sign)]).toEqual([true, false]);
});
