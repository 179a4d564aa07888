// `nodes`: Three steps with a misspelt selector and a 10 s deadline are failed, in a cluster of one Node and in one of
// 5,000, each with 36 labels and 50 images. The figure is the difference in peak RSS, with the chart's heap limit: once
// with no other pods, and once in the cluster of `memory`.
import { setTimeout as sleep } from "node:timers/promises";
import { atMost, count, reported, type Result } from "../result.ts";
import { CHART, cpuSeconds, peakMemory, type Rig, stop } from "../rig.ts";
import { waitFor } from "../waiting.ts";

const MACHINES = 5000;
const PODS = 50_000;
const STEPS = 3;
const DEADLINE_SECONDS = 10;
/** Apart by more than a list takes, so that each step has one of its own before it is failed. */
const PAUSE = 6000;

/** The same steps are failed in a cluster of one Node and in one of many. With no other pods, the Nodes are the first long list
 * that the process parses, and so also pay for the growth of its heap. */
export async function nodes(rig: Rig): Promise<Result[]> {
  async function measure(machines: number, pods: number): Promise<{ peak: number; cpu: number; lists: number }> {
    const { call, child: cluster, kubeconfig } = await rig.cluster();
    await call.addMachines(machines);
    if (pods > 0) await call.populate(pods, 4 * pods);
    const { child } = await rig.serve("watchdog", kubeconfig, { nodeFlags: CHART.watchdog.nodeFlags });
    await call.addSteps(["unschedulable-selector"], STEPS, DEADLINE_SECONDS, PAUSE);
    await waitFor(
      "the steps to be failed",
      120,
      async () => (await call.timings()).filter(({ failedAt }) => failedAt).length === STEPS,
    );
    await sleep(1000);
    const isList = (request: string): boolean => /^GET \/api\/v1\/nodes\?limit=\d+$/.test(request);
    const lists = (await call.takeRequests()).filter(isList).length;
    if (lists === 0) throw new Error("the Nodes were never read");
    const measured = { peak: peakMemory(child), cpu: cpuSeconds(child), lists };
    await Promise.all([stop(child), stop(cluster)]);
    return measured;
  }
  const [one, many] = [await measure(1, 0), await measure(MACHINES, 0)];
  const [busyOne, busyMany] = [await measure(1, PODS), await measure(MACHINES, PODS)];
  return [
    atMost(`Watchdog peak RSS added by ${count(MACHINES)} Nodes, with no other pods`, "MiB", many.peak - one.peak, 20),
    atMost(
      `Watchdog peak RSS added by ${count(MACHINES)} Nodes, among ${count(PODS)} pods`,
      "MiB",
      busyMany.peak - busyOne.peak,
      20,
    ),
    reported(`Watchdog CPU for a list of ${count(MACHINES)} Nodes`, "s", (many.cpu - one.cpu) / many.lists),
    reported("Lists of those Nodes", "count", many.lists),
    reported("Baseline: watchdog peak RSS with one Node", "MiB", one.peak),
  ];
}
