// `waits`: 5,000 Workflows have 200 nodes each, with `managedFields` for every node, and all but 50 a running pod.
// After 100 s all change at once, and 50 of each kind get a step that a quota refuses. It has the chart's heap limit.
// With `--program`, a build that has no survey gives the baseline.
import { setTimeout as sleep } from "node:timers/promises";
import { atMost, count, reported, type Result } from "../result.ts";
import { CHART, cpuSeconds, peakMemory, type Rig } from "../rig.ts";
import { waitFor } from "../waiting.ts";

const [WORKFLOWS, NODES] = [5000, 200];
/** Of those, so many have no live pod. */
const PODLESS = 50;
const REFUSAL = 'pods "p" is forbidden: exceeded quota: team, requested: pods=1, used: pods=9, limited: pods=9';
/** Past the first survey, and past the first sweep of a build that has no survey. */
const SETTLING_SECONDS = 100;

const isRead = (request: string): boolean => /^GET .*\/workflows\/[^/?]+$/.test(request);

/** Every Workflow changes once, and in some a step begins to wait. */
export async function waits(rig: Rig): Promise<Result[]> {
  const { call, kubeconfig } = await rig.cluster();
  await call.addFleet(WORKFLOWS, NODES, WORKFLOWS - PODLESS);
  const { child } = await rig.serve("watchdog", kubeconfig, { nodeFlags: CHART.watchdog.nodeFlags });
  await sleep(SETTLING_SECONDS * 1000);
  const settled = reported(
    `Watchdog peak RSS with ${count(WORKFLOWS)} running Workflows, after ${SETTLING_SECONDS} s`,
    "MiB",
    peakMemory(child),
  );
  const earlier = await call.takeRequests();
  // An earlier build, which is the baseline, sees no such wait.
  if (!earlier.some((request) => request.includes("/workflows?") && request.includes("resourceVersion=0")))
    return [settled];

  const [began, cpu] = [performance.now(), cpuSeconds(child)];
  const seconds = (): number => (performance.now() - began) / 1000;
  const [podless, busy] = [WORKFLOWS - PODLESS, 0].map((first) =>
    Array.from({ length: PODLESS }, (_, at) => first + at),
  );
  await call.changeFleet([...podless!, ...busy!], REFUSAL);
  const seen = async (serials: number[]): Promise<number> => {
    const tails = serials.map((serial) => serial.toString(16).padStart(12, "0"));
    await waitFor("the Events", 900, async () => {
      const told = await call.told("StepStalled");
      return tails.every((tail) => told.some((name) => name.endsWith(tail)));
    });
    return seconds();
  };
  const [podlessAfter, busyAfter] = [await seen(podless!), await seen(busy!)];
  await sleep(60_000);
  const requests = await call.takeRequests();
  const reads = requests.filter(isRead);
  const writes = [...earlier, ...requests].filter((request) => !request.startsWith("GET"));
  return [
    settled,
    reported("The same, once every one has been read", "MiB", peakMemory(child)),
    atMost("Until the last wait of a workflow with no live pod is seen", "s", podlessAfter, 120),
    atMost("Until the last wait beside a live pod is seen", "s", busyAfter, 600),
    atMost("Workflows read again with no change", "count", reads.length - new Set(reads).size, 0),
    atMost("Writes, beyond one Event for each workflow that waits", "count", writes.length - 2 * PODLESS, 0),
    reported("Workflows read", "count", reads.length),
    reported("Watchdog CPU meanwhile", "cores", (cpuSeconds(child) - cpu) / seconds()),
  ];
}
