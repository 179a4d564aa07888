// The release script, run in repositories of the tests' own, so that the real one gets no tag.
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { devNull } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { labFolder } from "../lab/preconditions.js";

export const { version } = JSON.parse(readFileSync("package.json", "utf8"));
export const IMAGE = "registry.example.com:5000/team/stallwatch";

const tools = join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin");
export const env = {
  // A Git hook's variables would point the commands at the real repository.
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_"))),
  PATH: [process.env.PATH, tools].join(delimiter),
  KUBECONFIG: devNull,
  GIT_CONFIG_GLOBAL: devNull,
  [process.env.LAB_INSIDE ? "npm_config_offline" : "npm_config_prefer_offline"]: "true",
};
export const hasHelm = spawnSync("helm", ["version"], { env }).status === 0;

export const output = (cwd: string, command: string, ...args: string[]) =>
  execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26 });

export const git = (repository: string, ...args: string[]) =>
  output(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", ...args);

export const release = (repository: string, ...args: string[]) =>
  spawnSync(process.execPath, [resolve("hack/release/main.js"), ...args], { cwd: repository, env, encoding: "utf8" });
