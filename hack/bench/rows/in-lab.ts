// `creation`: 300 gated pods for each kind of admission, created one at a time in shuffled turns, each checked for its
// stamp. The canned stamp comes from a bare Fastify.
//
// `gated`: Both programs start after the pods exist. Argo has no running Workflow for them, which is the least that
// they can cost it.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Result } from "../result.ts";
import { type Rig, workerFile } from "../rig.ts";
import type { LabOrder } from "../workers/lab.ts";

const POLICY_FLAGS =
  "--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true";

function leaveOut(rows: string, need: string): Result[] {
  console.error(`Left out: ${rows}. It needs ${need}.`);
  return [];
}

async function inLab({ folder, settings }: Rig, name: LabOrder["name"], rows: string): Promise<Result[]> {
  const [orderFile, resultsFile] = [join(folder, "order.json"), join(folder, "results.json")];
  const order: LabOrder = { name, settings, isLabOurs: spawnSync("tests/lab/cluster", ["is-up"]).status !== 0 };
  writeFileSync(orderFile, JSON.stringify(order));
  const command = ["tests/lab/run.js", process.execPath, workerFile("lab"), orderFile, resultsFile];
  const env = { LAB_APISERVER_FLAGS: POLICY_FLAGS, ...process.env };
  const child = spawn(process.execPath, command, { stdio: ["ignore", 2, 2], env });
  // On SIGTERM it takes the lab down.
  process.once("exit", () => child.kill());
  const [status] = (await once(child, "exit")) as [number | null];
  if (status !== 0) throw new Error(`the run in the lab exited with ${status}`);
  return existsSync(resultsFile)
    ? (JSON.parse(readFileSync(resultsFile, "utf8")) as Result[])
    : leaveOut(rows, "the lab");
}

export const creation = (rig: Rig): Promise<Result[]> =>
  inLab(rig, "creation", "creation (pod creation through the real API server)");

export async function gated(rig: Rig): Promise<Result[]> {
  const rows = "gated (memory for 5,000 gated pods, against Argo's controller)";
  return process.env.ARGO_BIN_DIR
    ? inLab(rig, "gated", rows)
    : leaveOut(rows, "the lab, and real Argo in ARGO_BIN_DIR");
}
