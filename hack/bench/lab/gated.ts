import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pLimit from "p-limit";
import { keys } from "../../../core/argo/names.ts";
import type { Workflow } from "../../../sandbox/argo/workflow.ts";
import { stamped } from "../cluster/template.ts";
import { reported, type Result, under } from "../result.ts";
import { peakMemory, type Rig } from "../rig.ts";
import { waitFor } from "../waiting.ts";
import type { LabApi } from "./api.ts";

const PODS = 5000;
const SETTLING = 10_000;

const argo = (...args: string[]): Promise<unknown> => promisify(execFile)("tests/lab/argo", args);

/** Argo holds the pods and no Workflow of theirs, which is the least that they can cost it. */
export async function gated(rig: Rig, api: LabApi): Promise<Result[]> {
  const { name, podsPath, nextPod } = await api.namespace({ [keys.mode]: "enforce" });
  const stamp = stamped();
  await pLimit(8).map(Array.from({ length: PODS }), async () => {
    const pod = nextPod();
    Object.assign(pod.metadata.annotations!, stamp);
    await api.send("POST", podsPath, JSON.stringify(pod));
  });

  await argo("up", process.env.ARGO_BIN_DIR!);
  try {
    // The controller begins work only once it has listed every pod.
    await api.createWorkflow(name, { metadata: { name: "probe" } });
    const probe = `/apis/argoproj.io/v1alpha1/namespaces/${name}/workflows/probe`;
    await waitFor("Argo", 120, async () => (JSON.parse(await api.send("GET", probe)) as Workflow).status?.phase);
    const watchdog = await rig.serve("watchdog", api.kubeconfig);
    await sleep(SETTLING);
    const argos = peakMemory({ pid: Number(readFileSync(join(api.state, "argo.pid"), "utf8")) });
    return [
      under("Watchdog peak RSS, 5,000 gated pods on the real API server", "MiB", peakMemory(watchdog.child), argos),
      reported("Baseline: peak RSS of Argo's controller holding the same pods", "MiB", argos),
    ];
  } finally {
    await argo("down");
  }
}
