// `lateness`: Once the stalls found at start-up are announced, 500 steps with a missing image and a 20 s deadline fall
// due, two a second, while healthy steps come and go. A deadline counts from the kubelet's first `Failed` Event, and
// writes are timed as they reach the store. Armada is not run: its figure is the wait that a 10 s poll implies.
//
// `loop`: A 20 s deadline and the default 100 requests a second. Eight steps in other namespaces fall due while the
// loop is being failed.
import type { Timing } from "../cluster/stopwatch.ts";
import { atMost, count, median, percentile, reported, type Result } from "../result.ts";
import { cpuSeconds, peakMemory, type Rig } from "../rig.ts";
import { waitFor } from "../waiting.ts";
import type { Remote } from "../worker.ts";
import type { SimulatedCluster } from "../workers/cluster.ts";

/** Long enough for the countdown to be written first, as it is under the default deadlines. */
export const DEADLINE_SECONDS = 20;

export const deadlineOf = ({ stalledAt = NaN }: Timing): number => stalledAt + DEADLINE_SECONDS * 1000;

function untilFailed(cluster: Remote<SimulatedCluster>, steps: number): Promise<Timing[]> {
  return waitFor(`${count(steps)} steps to be failed`, 400, async () => {
    const failed = (await cluster.timings()).filter(({ failedAt }) => failedAt);
    if (failed.some((step) => !(step.markedAt! >= deadlineOf(step)))) throw new Error("a step was failed early");
    return failed.length >= steps && failed;
  });
}

export async function lateness(rig: Rig): Promise<Result[]> {
  const [steps, stepsPerSecond] = [500, 2];
  const { call: cluster, kubeconfig } = await rig.cluster();
  await cluster.populate(50_000, 200_000);
  const { child } = await rig.serve("watchdog", kubeconfig);
  // Announcing the stalls that it found at its start is a one-off that takes up the whole rate limit.
  await waitFor("the countdowns", 300, async () => (await cluster.census()).countdowns >= 500);
  const [began, cpuBefore] = [performance.now(), cpuSeconds(child)];
  await cluster.startTraffic(500);
  await cluster.addSteps(["image-not-found"], steps, DEADLINE_SECONDS, 1000 / stepsPerSecond);
  const timings = await untilFailed(cluster, steps);
  const cores = (cpuSeconds(child) - cpuBefore) / ((performance.now() - began) / 1000);

  const toWrite = timings.map((step) => step.markedAt! - deadlineOf(step));
  const toFailed = timings.map((step) => (step.failedAt! - deadlineOf(step)) / 1000);
  const among = "50,000 pods and 500 changes a second";
  return [
    atMost(`Deadline to first write, p99, ${among}`, "ms", percentile(toWrite, 99), 250),
    atMost(`Deadline to the node being Failed, p99, ${among}`, "s", percentile(toFailed, 99), 3),
    reported("Deadline to first write, median", "ms", median(toWrite)),
    reported("Deadline to the node being Failed, median", "s", median(toFailed)),
    reported("Baseline, worked out and not run: p99 wait for a poll every 10 s, like Armada's", "ms", 10_000 * 0.99),
    reported(`Watchdog CPU, ${among}`, "cores", cores),
    reported(`Watchdog peak RSS, ${among}`, "MiB", peakMemory(child)),
  ];
}

export async function loop(rig: Rig): Promise<Result[]> {
  const items = 1000;
  const { call: cluster, kubeconfig } = await rig.cluster();
  const { child } = await rig.serve("watchdog", kubeconfig);
  await cluster.addLoop("team-0", items, DEADLINE_SECONDS);
  // Other namespaces' steps fall due one after another while the loop is being failed.
  const others = await cluster.addSteps(["image-not-found"], 8, DEADLINE_SECONDS, 5000);
  const timings = await untilFailed(cluster, items + others.length);

  const ofLoop = timings.filter(({ pod }) => !others.includes(pod));
  const ofOthers = timings.filter(({ pod }) => others.includes(pod));
  const lag = Math.max(...ofLoop.map(({ failedAt }) => failedAt!)) - Math.max(...ofLoop.map(deadlineOf));
  const othersLag = Math.max(...ofOthers.map((step) => step.failedAt! - deadlineOf(step)));
  const writes = (await cluster.takeRequests()).filter((line) => /^(?!GET).*\/workflows\/loop$/.test(line));
  const name = "1,000-item loop on a missing image";
  return [
    atMost(`${name}: last deadline to all failed`, "s", lag / 1000, 90),
    atMost(`${name}: Workflow writes`, "count", writes.length, 30),
    atMost(`${name}: slowest step of another namespace, deadline to Failed`, "s", othersLag / 1000, 5),
    reported(`${name}: watchdog peak RSS`, "MiB", peakMemory(child)),
  ];
}
