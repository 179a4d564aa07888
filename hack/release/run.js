import { spawnSync } from "node:child_process";

/**
 * Gives the command's standard output, or throws with its standard error.
 * @type {(command: string, args: string[], cwd?: string) => string}
 */
export function run(command, args, cwd) {
  const options = { cwd, encoding: "utf8", maxBuffer: 2 ** 26 };
  const { error, status, stdout, stderr } = spawnSync(command, args, options);
  if (error?.code === "ENOENT") throw new Error(`a release needs ${command}, which is not on the PATH`);
  if (error) throw error;
  if (status !== 0) throw new Error(`${command} ${args.join(" ")} failed:\n${stderr.trim()}`);
  return stdout;
}
