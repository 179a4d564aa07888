// The Argo Workflows controller from ARGO_BIN_DIR, in the lab.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { eventually } from "../support/eventually.ts";
import { apply, kubectl, labScript, labState, run } from "./lab.ts";

/** Such as "4.1.2", as the binary itself says. */
export async function argoVersion() {
  const output = await run(join(process.env.ARGO_BIN_DIR, "workflow-controller"), ["version", "--short"]);
  const version = /\bv(\d+\.\d+\.\d+)/.exec(output)?.[1];
  if (!version) throw new Error(`the controller does not state its version: ${output}`);
  return version;
}

/** Replaces any controller that is running. `env` takes DEFAULT_REQUEUE_TIME, MAX_WORKFLOW_SIZE, RELEASE_CRDS and the like. */
export async function startArgo(env: Record<string, string> = {}, flags: string[] = []) {
  await run(labScript("argo"), ["up", process.env.ARGO_BIN_DIR, ...flags], { env });
  const pid = Number(readFileSync(join(labState, "argo.pid"), "utf8"));
  const log = () => readFileSync(join(labState, "logs", "argo"), "utf8");
  await untilWorking().catch((error) => {
    throw new Error(`Argo's controller did not start:\n${log().slice(-2000)}`, { cause: error });
  });
  return {
    version: await argoVersion(),
    log,
    freeze: () => void process.kill(pid, "SIGSTOP"),
    thaw: () => void process.kill(pid, "SIGCONT"),
    async stop() {
      await run(labScript("argo"), ["down"]);
      if (env.RELEASE_CRDS ?? process.env.RELEASE_CRDS) await run(labScript("argo"), ["crds"]);
    },
  };
}

/** Its log and health route differ between versions; a workflow that gets a phase proves the same on all of them. */
async function untilWorking() {
  const spec = { entrypoint: "wait", templates: [{ name: "wait", suspend: {} }] };
  const metadata = { name: "controller-probe", namespace: "argo" };
  await apply({ apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", metadata, spec });
  const probe = ["-n", "argo", "workflow/controller-probe"];
  try {
    const phase = () => kubectl("get", ...probe, "-o", "jsonpath={.status.phase}");
    await eventually(async () => expect(await phase()).not.toBe(""), { timeout: 90_000, interval: 500 });
  } finally {
    await eventually(() => kubectl("delete", ...probe, "--ignore-not-found"));
  }
}
