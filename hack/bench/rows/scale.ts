// `memory`, `largest`: One pod in 100 is stalled, on a missing image, a missing Secret or a node selector. Memory is
// read once all of those have their countdowns.
//
// `queued`: Every pod waits, behind a scheduling gate or on a registry that answers 503, so every pod is held until the
// budget is full. It has the chart's heap limit.
//
// `large-workflows`: A watchdog with a Lease and the chart's heap limit starts with a step overdue in every Workflow.
// The model of Argo is stopped.
//
// `start-up`: From spawning the process to its `ready` line, against a bare Node that pages the same two lists, 500
// items at a time, and parses them. Three rounds each, in turn.
import { setTimeout as sleep } from "node:timers/promises";
import { atMost, count, median, reported, type Result } from "../result.ts";
import { CHART, isUp, peakMemory, type Product, type Rig, stop, trackedSteps } from "../rig.ts";
import { waitFor } from "../waiting.ts";
import type { Pager } from "../workers/pager.ts";

const ROUNDS = 3;
const { memory: MEMORY_LIMIT, nodeFlags } = CHART.watchdog;

type Cluster = Awaited<ReturnType<Rig["cluster"]>>;

async function clusterOf(rig: Rig, pods: number, events: number): Promise<Cluster> {
  const cluster = await rig.cluster();
  await cluster.call.populate(pods, events);
  return cluster;
}

/** The peak from start-up until every stalled pod has its countdown, which also proves that none was overlooked. */
async function peakAtWork({ call }: Cluster, { child }: Product, pods: number): Promise<number> {
  await waitFor("the countdowns", 300, async () => (await call.census()).countdowns >= pods / 100);
  return peakMemory(child);
}

async function timeWatchdog(rig: Rig, { kubeconfig }: Cluster): Promise<number> {
  const { child, secondsToReady } = await rig.serve("watchdog", kubeconfig);
  await stop(child);
  return secondsToReady;
}

async function timePaging(rig: Rig, { kubeconfig }: Cluster): Promise<{ seconds: number; pods: number }> {
  const began = performance.now();
  const { child, call } = rig.worker<Pager>("pager");
  await call.page(kubeconfig, "pods");
  const pods = (performance.now() - began) / 1000;
  await call.page(kubeconfig, "events");
  const times = { seconds: (performance.now() - began) / 1000, pods };
  await stop(child);
  return times;
}

export async function memory(rig: Rig): Promise<Result[]> {
  const cluster = await clusterOf(rig, 50_000, 200_000);
  const peak = await peakAtWork(cluster, await rig.serve("watchdog", cluster.kubeconfig), 50_000);
  const bare = rig.worker<Pager>("pager");
  await bare.call.nothing();
  return [
    atMost("Watchdog peak RSS, 50,000 pods and 200,000 Events", "MiB", peak, 192),
    reported("Baseline: peak RSS of bare Node", "MiB", peakMemory(bare.child)),
  ];
}

/** Pods that have not started are the ones that are held, so these are the figures to size by. */
export async function waiting(rig: Rig): Promise<Result[]> {
  const { call, kubeconfig } = await rig.cluster();
  async function measure(): Promise<{ peak: number; followed: number }> {
    const watchdog = await rig.serve("watchdog", kubeconfig, { nodeFlags });
    // Time for every step to be judged, which is part of what it takes.
    await sleep(15_000);
    const measured = { peak: peakMemory(watchdog.child), followed: await trackedSteps(watchdog) };
    await stop(watchdog.child);
    return measured;
  }
  const results = [reported("Watchdog peak RSS, no pods", "MiB", (await measure()).peak)];
  for (const [recording, pods, state] of [
    ["scheduling-gated", 40_000, "queued"],
    ["image-registry-503", 15_000, "stalled by a registry outage"],
  ] as const) {
    await call.populateWaiting(recording, pods);
    const { peak, followed } = await measure();
    results.push(
      atMost(`Watchdog peak RSS, ${count(pods)} pods that are all ${state}`, "MiB", peak, MEMORY_LIMIT),
      reported(`Steps followed, of ${count(pods)} that are all ${state}`, "count", followed),
    );
  }
  return results;
}

/** A new leader finds a step overdue in many Workflows at once, and must read each of them whole to fail it. */
export async function largeWorkflows(rig: Rig): Promise<Result[]> {
  const results = [];
  // Just short of being compressed, and far beyond.
  for (const [workflows, nodes] of [
    [200, 2000],
    [40, 20_000],
  ] as const) {
    const cluster = await rig.cluster();
    await cluster.call.addLargeWorkflows(workflows, nodes);
    const { child } = await rig.serve("watchdog", cluster.kubeconfig, { nodeFlags, flags: ["--lease", "bench"] });
    const began = performance.now();
    await waitFor("the steps to be failed", 300, async () => {
      if (!isUp(child)) throw new Error("the watchdog has crashed");
      return (await cluster.call.timings()).filter(({ failedAt }) => failedAt).length === workflows;
    });
    const name = `A step due in each of ${workflows} Workflows of ${count(nodes)} nodes`;
    results.push(
      atMost(`${name}: watchdog peak RSS`, "MiB", peakMemory(child), MEMORY_LIMIT),
      reported(`${name}: ready to all failed`, "s", (performance.now() - began) / 1000),
    );
    await Promise.all([stop(child), stop(cluster.child)]);
  }
  return results;
}

export async function startUp(rig: Rig): Promise<Result[]> {
  const cluster = await clusterOf(rig, 50_000, 200_000);
  const rounds: { paging: { seconds: number; pods: number }; watchdog: number }[] = [];
  while (rounds.length < ROUNDS)
    rounds.push({ paging: await timePaging(rig, cluster), watchdog: await timeWatchdog(rig, cluster) });
  const name = "Start to ready, 50,000 pods and 200,000 Events";
  const against = (baseline: "seconds" | "pods"): number =>
    median(rounds.map(({ paging, watchdog }) => watchdog / paging[baseline]));
  return [
    atMost(`${name}, against paging and parsing them`, "x", against("seconds"), 1.5),
    atMost(`${name}, against paging and parsing the pods alone`, "x", against("pods"), 1.5),

    reported(name, "s", median(rounds.map(({ watchdog }) => watchdog))),
    reported("Baseline: paging and parsing both lists", "s", median(rounds.map(({ paging }) => paging.seconds))),
    reported("Baseline: paging and parsing the pods alone", "s", median(rounds.map(({ paging }) => paging.pods))),
  ];
}

/** The most that Kubernetes supports, against a tenth of it. */
export async function largest(rig: Rig): Promise<Result[]> {
  const [pods, events] = [150_000, 1_000_000];
  const tenth = await clusterOf(rig, pods / 10, events / 10);
  const times = [];
  while (times.length < ROUNDS) times.push(await timeWatchdog(rig, tenth));
  await stop(tenth.child);

  const cluster = await clusterOf(rig, pods, events);
  const watchdog = await rig.serve("watchdog", cluster.kubeconfig);
  const size = `${count(pods)} pods and ${count(events)} Events`;
  return [
    atMost(`Watchdog peak RSS, ${size}`, "MiB", await peakAtWork(cluster, watchdog, pods), 256),
    atMost(`Start to ready, ${size}, against a tenth of both`, "x", watchdog.secondsToReady / median(times), 11),
    reported(`Start to ready, ${size}`, "s", watchdog.secondsToReady),
    reported("Baseline: start to ready, 15,000 pods and 100,000 Events", "s", median(times)),
  ];
}
