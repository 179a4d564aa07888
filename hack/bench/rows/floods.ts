// `floods`: A watchdog with a Lease and the chart's heap limit starts under each load. Once it is at work, three steps
// of another namespace stall with a 20 s deadline. `--flood-scale` shrinks the loads.
import type { Flood } from "../cluster/floods.ts";
import { BYSTANDER, NOT_OPTED_IN } from "../cluster/template.ts";
import { atLeast, atMost, count, reported, type Result } from "../result.ts";
import { CHART, isUp, peakMemory, type Rig, trackedSteps } from "../rig.ts";
import { waitFor } from "../waiting.ts";
import { DEADLINE_SECONDS, deadlineOf } from "./lateness.ts";

type Benchmark = (rig: Rig) => Promise<Result[]>;

const OPTED_IN = "team-0";
const BYSTANDERS = 3;
const LATEST_SECONDS = 10;
/** A leader that has not renewed for this long stands down. */
const RENEW_DEADLINE_SECONDS = 10;

/** `title` is given the number of pods. */
function flood(shape: Flood, fullSize: number, title: (pods: number) => string, namespace?: string): Benchmark {
  return async (rig) => {
    const pods = Math.ceil(fullSize * rig.settings.floodScale);
    const { call: cluster, kubeconfig } = await rig.cluster();
    await cluster.flood(shape, pods, namespace);
    const options = { nodeFlags: CHART.watchdog.nodeFlags, flags: ["--lease", "bench"], isQuiet: true };
    const { child, logged, healthPort } = await rig.serve("watchdog", kubeconfig, options);
    const terms = (): number =>
      Number(logged.has("watchdog at work")) + (logged.get("lost the lease; standing by") ?? 0);
    let peak = 0;
    /** A watchdog that is late or has crashed is a result, not a failure to measure. */
    const until = (seconds: number, isDone: () => Promise<boolean>): Promise<unknown> =>
      waitFor("the watchdog", seconds, async () => {
        peak = Math.max(peak, (isUp(child) && peakMemory(child)) || 0);
        return !isUp(child) || isDone();
      }).catch(() => undefined);

    const began = performance.now();
    await until(300, () => Promise.resolve(terms() > 0));
    const secondsToWork = (performance.now() - began) / 1000;
    const names = await cluster.addSteps(["image-not-found"], BYSTANDERS, DEADLINE_SECONDS, 1000, BYSTANDER);
    const failed = async (): ReturnType<typeof cluster.timings> =>
      (await cluster.timings()).filter(({ pod, failedAt }) => failedAt && names.includes(pod));
    await until(DEADLINE_SECONDS + 2 * LATEST_SECONDS, async () => (await failed()).length === BYSTANDERS);
    const lags = (await failed()).map((step) => (step.failedAt! - deadlineOf(step)) / 1000);
    if (lags.some((lag) => !(lag >= 0))) throw new Error("a step was failed early");

    const followed = isUp(child) ? await trackedSteps({ healthPort }) : 0;
    if (isUp(child) && followed === 0 && namespace !== NOT_OPTED_IN)
      throw new Error("the flood did not reach the watchdog");

    const where = { [OPTED_IN]: "in one namespace", [NOT_OPTED_IN]: "in a namespace that has not opted in" };
    const name = `${title(pods)} ${where[namespace as keyof typeof where] ?? "over 100 namespaces"}`;
    const slowest = `${name}: slowest step of another namespace, deadline to Failed`;
    return [
      atLeast(`${name}: watchdogs still up`, "count", Number(isUp(child)), 1),
      atMost(`${name}: watchdog peak RSS`, "MiB", peak, CHART.watchdog.memory),
      { ...atMost(`${name}: terms as leader`, "count", terms(), 1), met: terms() === 1 },
      atMost(`${name}: longest wait to renew the Lease`, "s", await cluster.longestLeaseGap(), RENEW_DEADLINE_SECONDS),
      atLeast(`${name}: steps of another namespace that were failed`, "count", lags.length, BYSTANDERS),
      ...(lags.length > 0 ? [atMost(slowest, "s", Math.max(...lags), LATEST_SECONDS)] : []),
      reported(`${name}: steps followed`, "count", followed),
      reported(`${name}: ready to at work`, "s", secondsToWork),
    ];
  };
}

const stalled = (pods: number): string => `${count(pods)} stalled steps`;
const annotated = (pods: number): string => `${count(pods)} gated pods with a 250 KB annotation`;
const misspelt = (pods: number): string => `${count(pods)} pods with 7,000 misspelt keys`;
const longEvents = (pods: number): string => `${count(pods * 10)} Events of 8 KB`;

/** Under each, a watchdog as the chart runs it must stay up, keep its Lease and serve another namespace. */
export const floods: Record<string, Benchmark> = {
  "flood-stalled": flood("stalled", 100_000, stalled, OPTED_IN),
  "flood-spread": flood("stalled", 100_000, stalled),
  "flood-containers": flood("containers", 2200, (pods) => `${count(pods)} pods of 100 containers`, OPTED_IN),
  "flood-annotation": flood("annotation", 550, annotated, OPTED_IN),
  "flood-keys": flood("keys", 60, misspelt, OPTED_IN),
  "flood-events": flood("events", 2950, longEvents, OPTED_IN),
  "flood-annotation-outside": flood("annotation", 550, annotated, NOT_OPTED_IN),
  "flood-keys-outside": flood("keys", 60, misspelt, NOT_OPTED_IN),
  "flood-events-outside": flood("events", 2950, longEvents, NOT_OPTED_IN),
};
