// Usage: node tests/lab/run.js COMMAND...
// Runs a command inside the lab, whose API server can be reached from nowhere else. A lab that was already up is
// left up; any other is taken down afterwards, and with it every process that the command left behind.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { missingForArgo, missingForLab } from "./preconditions.js";

async function script(name, ...args) {
  const child = spawn(fileURLToPath(new URL(name, import.meta.url)), args, { stdio: "inherit" });
  const [status] = await once(child, "exit");
  return status ?? 1;
}

async function runInLab(command) {
  const missing = missingForLab();
  if (missing) {
    console.error(`Skipped: ${missing}.`);
    return process.env.LAB_REQUIRED ? 1 : 0;
  }
  if (missingForArgo()) console.error(`What needs real Argo is skipped: ${missingForArgo()}.`);

  const wasUp = (await script("cluster", "is-up")) === 0;
  const down = async () => wasUp || (await script("cluster", "down"));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => down().then(() => process.exit(1)));
  try {
    return (
      (wasUp ? 0 : await script("cluster", "up")) ||
      (await script("argo", "crds")) ||
      (await script("cluster", "exec", ...command))
    );
  } finally {
    await down();
  }
}

process.exitCode = await runInLab(process.argv.slice(2));
