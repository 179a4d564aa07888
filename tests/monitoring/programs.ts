import { spawnSync } from "node:child_process";
import { devNull } from "node:os";
import { delimiter, join } from "node:path";
import { test } from "@jest/globals";
import { loadAll } from "js-yaml";
import { labFolder } from "../lab/preconditions.js";

const PATH = [join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin"), process.env.PATH].join(delimiter);

/** Gives what the program printed, or throws it. */
export function run(program: string, ...args: string[]) {
  const { status, stdout, stderr } = spawnSync(program, args, { encoding: "utf8", env: { PATH, KUBECONFIG: devNull } });
  if (status !== 0) throw new Error(`${program}: ${stdout}${stderr}`);
  return stdout;
}

export function testWith(program: string, name: string, body: () => unknown) {
  const isThere = !spawnSync(program, ["--help"], { env: { PATH } }).error;
  if (isThere) test(name, body, 180_000);
  else test.skip(`${name} (skipped: ${program} is not on the PATH)`, body);
}

export function render(release: string, ...args: string[]) {
  const manifests = run("helm", "template", release, "charts/stallwatch", "--kube-version=1.34.0", ...args);
  return loadAll(manifests).filter(Boolean);
}
