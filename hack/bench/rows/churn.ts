// `churn`: 72,000 changes, which is 20 a second, and 180 stalls that are failed, among 5,000 pods. The heap is read
// after a forced collection, so this one run has `--expose-gc` and a probe loaded. By default the hour is compressed
// into 72 s, which exercises the same objects but no long timer. A 48 s warm-up then takes the place of the first 10
// minutes.
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { type Recording, stalls } from "../cluster/steps.ts";
import { atMost, reported, type Result } from "../result.ts";
import { remote, type Rig, workerFile } from "../rig.ts";
import type { HeapProbe } from "../workers/heap-probe.ts";

/** The churn that Kubernetes' own objectives assume. */
const CHANGES_PER_SECOND = 20;
const FAILED_STEPS_PER_MINUTE = 3;

/** Minutes are of churn. At `speed` times the real rate, each takes that much less. */
const fullHour = { speed: 1, baselineMinute: 10, lastMinute: 60, deadlineSeconds: 30 };
/** Ten real minutes fill the bounded caches and compile the code. Ten compressed ones do not, so the hour follows 40. */
const compressed = { speed: 50, baselineMinute: 40, lastMinute: 100, deadlineSeconds: 3 };

/** An hour's changes, among 5,000 pods: healthy steps that come and go, and stalls that are failed. */
export async function churn(rig: Rig): Promise<Result[]> {
  const { speed, baselineMinute, lastMinute, deadlineSeconds } = rig.settings.fullHour ? fullHour : compressed;
  const minute = 60_000 / speed;
  const steps = lastMinute * FAILED_STEPS_PER_MINUTE;
  const { call: cluster, kubeconfig } = await rig.cluster();
  await cluster.populate(5000, 20_000);
  const nodeFlags = ["--expose-gc", "--import", pathToFileURL(workerFile("heap-probe")).href];
  const probe = remote<HeapProbe>((await rig.serve("watchdog", kubeconfig, { nodeFlags })).child);

  await cluster.startTraffic(CHANGES_PER_SECOND * speed);
  const [early, late] = await Promise.all([
    sleep(baselineMinute * minute).then(() => probe.liveHeap()),
    sleep(lastMinute * minute).then(() => probe.liveHeap()),
    cluster.addSteps(Object.keys(stalls) as Recording[], steps, deadlineSeconds, minute / FAILED_STEPS_PER_MINUTE),
  ]);
  const failed = (await cluster.timings()).filter(({ failedAt }) => failedAt).length;
  if (failed < steps * 0.8) throw new Error(`only ${failed} of ${steps} stalled steps were failed`);

  const name = speed === 1 ? "One hour of churn" : `One hour of churn compressed into ${3600 / speed} s`;
  const baseline = speed === 1 ? "its 10th minute" : `the end of a ${(baselineMinute * minute) / 1000} s warm-up`;
  return [
    atMost(`${name}: change in heap since ${baseline}`, "%", Math.abs(late / early - 1) * 100, 10),
    reported(`${name}: heap at ${baseline}`, "MiB", early),
    reported(`${name}: heap at its end`, "MiB", late),
  ];
}
