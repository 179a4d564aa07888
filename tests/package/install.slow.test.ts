// Needs no lab. An install from git builds the last commit, with packages from npm's cache or its registry.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, expect, test } from "@jest/globals";
import { labFolder } from "../lab/preconditions.js";

const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const outside = mkdtempSync(join(tmpdir(), "install-"));
const tools = join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin");
const checkout = process.cwd();
afterAll(() => rmSync(outside, { recursive: true }));

async function run(directory, command, ...args) {
  // As in a user's shell: without what `npm run` has added.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name),
  );
  const PATH = [join(directory, "bin"), join(directory, "node_modules", ".bin"), process.env.PATH].join(delimiter);
  const env = { ...Object.fromEntries(inherited), PATH, KUBECONFIG: devNull };
  return (await promisify(execFile)(command, args, { cwd: directory, env, maxBuffer: 2 ** 26 })).stdout;
}

const tarball = async () => {
  await run(checkout, "npm", "pack", "--pack-destination", outside);
  return join(outside, `stallwatch-${version}.tgz`);
};
const gitUrl = async () => `git+${pathToFileURL(checkout)}`;

test.each([
  ["globally from npm pack", tarball, ["--global"]],
  ["globally from a git URL", gitUrl, ["--global"]],
  ["in a project from npm pack", tarball, []],
  ["in a project from a git URL", gitUrl, []],
])(
  "installed %s, the demo and the kubectl plugin work, and npm finds every dependency",
  async (_name, source, flags) => {
    const prefix = mkdtempSync(join(outside, "prefix-"));
    const quietly = [process.env.LAB_INSIDE ? "--offline" : "--prefer-offline", "--no-audit", "--no-fund"];
    await run(prefix, "npm", "install", ...flags, "--prefix", prefix, ...quietly, await source());
    expect((await run(prefix, join(tools, "kubectl"), "stallwatch", "--version")).trim()).toBe(version);
    expect(await run(prefix, "stallwatch", "demo")).toContain("ImageNotFound");
    // This exits with 1 if one is missing.
    const tree = JSON.parse(await run(prefix, "npm", "ls", ...flags, "--prefix", prefix, "--all", "--json"));
    expect(Object.keys(tree.dependencies.stallwatch.dependencies).sort()).toEqual(Object.keys(dependencies).sort());
  },
  600_000,
);
