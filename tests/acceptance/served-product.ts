// stallwatch as it is shipped: the built program, in a process of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { kubeconfig, labState } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import type { Product } from "./backend.ts";
import { PROGRAM } from "../support/program.ts";

// The lab's network is its own, so these are free.
const PORT = 9443;
const HEALTH_PORT = 9444;

/** Its log stays in the lab's state folder, beside the cluster's. */
export async function serveInLab(policy: string, parts: "webhook" | "both"): Promise<Product> {
  const { ca, cert, key } = await loopbackIdentity();
  const folder = mkdtempSync(join(labState, "logs", "stallwatch-"));
  for (const [name, text] of Object.entries({ "tls.crt": cert, "tls.key": key, "policy.yaml": policy })) {
    writeFileSync(join(folder, name), text);
  }
  const flags = {
    kubeconfig,
    policy: join(folder, "policy.yaml"),
    port: PORT,
    "health-port": HEALTH_PORT,
    "tls-dir": folder,
  };
  const args = Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, String(value)]);
  const log = openSync(join(folder, "log"), "w");
  const command = [PROGRAM, "serve", ...(parts === "both" ? [] : [parts]), ...args];
  const child = spawn(process.execPath, command, { stdio: ["ignore", log, log] });
  closeSync(log);
  const exit = once(child, "exit");

  await eventually(async () => {
    if (child.exitCode === null) expect((await fetch(`http://127.0.0.1:${HEALTH_PORT}/readyz`)).status).toBe(200);
  }).catch((error) => {
    child.kill("SIGKILL");
    throw error;
  });
  if (child.exitCode !== null) throw new Error(`stallwatch exited:\n${readFileSync(join(folder, "log"), "utf8")}`);
  return {
    port: PORT,
    ca,
    async stop() {
      child.kill("SIGTERM");
      expect(await exit).toEqual([0, null]);
    },
  };
}
