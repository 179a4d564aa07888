// Packages unlike any that is bundled today.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "@jest/globals";
import { bundledPackages } from "../../hack/build/bundled-packages.js";
import { notices } from "../../hack/build/notices.js";

const scratch = mkdtempSync(join(tmpdir(), "notices-"));
afterAll(() => rmSync(scratch, { recursive: true }));

type Case = { fields?: object; files?: Record<string, string>; locked?: object; bytesInOutput?: number };

function noticesOf({ fields, files, locked = { version: "1.0.0", integrity: "sha512-" }, bytesInOutput = 1 }: Case) {
  const folder = join(mkdtempSync(join(scratch, "project-")), "node_modules/sample");
  mkdirSync(folder, { recursive: true });
  const manifest = JSON.stringify({ name: "sample", version: "1.0.0", ...fields });
  for (const [name, text] of Object.entries({ "package.json": manifest, ...files }))
    writeFileSync(join(folder, name), text);
  const metafile = { inputs: {}, outputs: { "out.js": { inputs: { [`${folder}/index.js`]: { bytesInOutput } } } } };
  const { packages } = bundledPackages(metafile, { packages: { "node_modules/sample": locked } });
  return notices({ name: "program", version: "1.0.0" }, packages);
}

test.each<[string, Case, RegExp]>([
  ["a NOTICE follows the licence", { files: { LICENSE: "terms", "NOTICE.txt": "credit" } }, /terms[^]*credit/],
  ["both of two licences are kept", { files: { "LICENSE-APACHE": "one", "MIT-LICENSE": "two" } }, /\none[^]*\ntwo/],
  [
    "with no licence file, the author and the standard text stand in",
    { fields: { license: "MIT", author: { name: "the sample project" } }, files: { "license.js": "code" } },
    /author is the sample project[^]*Permission is hereby granted/,
  ],
  ["the old form of `licenses` is read", { fields: { licenses: [{ type: "ISC" }] } }, /sample@1.0.0: ISC/],
  ["a package that was shaken out is not listed", { bytesInOutput: 0 }, /from the 0 packages/],
])("%s", (_name, given, expected) => {
  expect(noticesOf(given)).toMatch(expected);
});

test.each<[string, Case, string]>([
  ["has no licence at all", {}, "sample@1.0.0 cannot be bundled: it has no licence file, and declares no licence"],
  ["has a licence with no known text", { fields: { license: "UNLICENSED" } }, '"UNLICENSED" is not one SPDX'],
  ["is not the locked version", { locked: { version: "2.0.0" } }, "sample@1.0.0, but package-lock.json has 2.0.0"],
  ["has no hash in the lockfile", { locked: { version: "1.0.0" } }, "has no hash for sample@1.0.0"],
])("the build stops at a package that %s", (_name, given, message) => {
  expect(() => noticesOf(given)).toThrow(message);
});
