// `quiet`: Both components, with a Lease. Every request is counted while 200 pods start and for 65 s after, which
// includes the first surveys and sweep.
import { setTimeout as sleep } from "node:timers/promises";
import { argoLabels } from "../../../core/argo/names.ts";
import { atMost, reported, type Result } from "../result.ts";
import type { Rig } from "../rig.ts";
import { waitFor } from "../waiting.ts";

const HEALTHY_PODS = 200;
/** Longer than the longest watch, so that each is seen to be renewed without a new list, and past the first sweep. */
const IDLE_SECONDS = 65;

const isWatch = (request: string): boolean => /[?&]watch=true/.test(request);
const isLease = (request: string): boolean => request.includes("/leases");
const isSweep = (request: string): boolean =>
  request.startsWith("GET /apis/argoproj.io/v1alpha1/workflows?") ||
  (request.startsWith("GET /api/v1/pods?") && decodeURIComponent(request).includes(`${argoLabels.completed}=true`));

export async function quiet(rig: Rig): Promise<Result[]> {
  const { call: cluster, kubeconfig } = await rig.cluster();
  await rig.serve("webhook", kubeconfig);
  await rig.serve("watchdog", kubeconfig, { flags: ["--lease", "bench"] });
  // With a Lease it is ready before it has listed anything.
  const isEventWatch = (request: string): boolean => isWatch(request) && request.includes("/events");
  await waitFor("the watches", 60, async () => (await cluster.takeRequests()).some(isEventWatch));

  await cluster.addSteps(["healthy"], HEALTHY_PODS, 0, 10);
  await waitFor("the pods to run", 60, async () => (await cluster.census()).running === HEALTHY_PODS);
  const whileStarting = await cluster.takeRequests();
  await sleep(IDLE_SECONDS * 1000);
  const whileIdle = await cluster.takeRequests();

  const writes = [...whileStarting, ...whileIdle].filter((one) => !one.startsWith("GET") && !isLease(one));
  const unexpected = whileIdle.filter((one) => !isWatch(one) && !isLease(one) && !isSweep(one));
  const perMinute = (requests: string[]): number => (requests.length * 60) / IDLE_SECONDS;
  return [
    atMost(`API writes for ${HEALTHY_PODS} healthy pods`, "count", writes.length, 0),
    atMost(
      "Requests while idle, other than watches, the Lease, the survey and the sweep",
      "count",
      unexpected.length,
      0,
    ),
    reported("Requests of the survey and the sweep while idle", "count", whileIdle.filter(isSweep).length),
    reported("Watches renewed while idle", "a minute", perMinute(whileIdle.filter(isWatch))),
    reported("Lease requests while idle", "a minute", perMinute(whileIdle.filter(isLease))),
  ];
}
