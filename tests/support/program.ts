// The built program, in a process of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

export const PROGRAM = fileURLToPath(new URL("../../dist/stallwatch.js", import.meta.url));

/** It gets no kubeconfig but the one in its arguments. */
export function startProgram(...args: string[]) {
  const child = spawn(process.execPath, [PROGRAM, ...args], { env: { HOME: "/nonexistent" } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) child[name].on("data", (chunk) => (output[name] += chunk));
  return {
    child,
    logs: () =>
      output.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    ended: once(child, "close").then(([status]) => ({ status, ...output })),
  };
}
