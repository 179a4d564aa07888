// What a seed's run consists of: its workflows and its faults.
import type { Transport } from "../../sandbox/transport.ts";
import { curable } from "./curable.ts";
import { networkFaults } from "./network.ts";
import { podless } from "./podless.ts";
import { seeded } from "./random.ts";
import { cureWriteKinds, kubeletClocks, writeErrors, writeKinds } from "./spells.ts";
import { workloads } from "./workloads.ts";

const clusterFaults = [
  "two leaders",
  "a skewed clock",
  "pods re-created",
  "a longer deadline",
  "observe for a while",
  "a pause",
  "Argo down",
];

export interface Plan {
  workloads: string[];
  faults: string[];
  lease?: boolean;
  /** Argo puts its status finalizer on every pod. */
  finalizer?: boolean;
  /** The resource whose watch is down while the others are up. The pause is in `configmaps`. */
  watchDown?: "pods" | "events" | "namespaces" | "configmaps";
  /** One kind of write fails for longer than the give-up time. */
  lastingError?: {
    write: keyof typeof writeKinds | keyof typeof cureWriteKinds;
    error: keyof typeof writeErrors;
    forGood?: boolean;
  };
  kubeletClock?: keyof typeof kubeletClocks;
  /** Alters what the watchdog sends, after the network has had its turn. */
  tamper?: (server: Transport, crash: () => void) => Transport;
}

export function planFor(seed: number): Plan {
  const random = seeded(seed);
  const names = Object.keys(workloads).filter(
    (name) => name !== "recovers-unreported" && !curable[name] && !podless[name],
  );
  const odds = random.pick([0.15, 0.3, 0.6]);
  const pair = [random.pick(names), random.pick(names)];
  const cures = seeded(-seed);
  const isCured = cures.chance(0.4);
  const chosen = new Set(isCured ? [pair[0], cures.pick(Object.keys(curable))] : pair);
  const faults = new Set([...networkFaults, ...clusterFaults].filter(() => random.chance(odds)));
  if (isCured && cures.chance(0.4)) faults.add("the webhook down");
  const without = (...others: string[]) => others.forEach((fault) => faults.delete(fault));
  const lease = random.chance(0.75);
  const kubeletClock = random.chance(0.3) ? random.pick(Object.keys(kubeletClocks)) : undefined;

  if (random.chance(0.2)) {
    faults.add("an API outage");
    chosen.add("recovers-unreported");
    // Without a Lease, a new process cannot know that there was an outage. An error at its start may end one, too.
    if (!lease) without("crashes", "5xx", "bare 404s");
  } else if (random.chance(0.12)) {
    faults.add("a shifted Date header");
    // Neither a new process nor a new term can know that the header has shifted.
    without("crashes", "two leaders");
  }

  const watchDown = random.chance(0.2) ? random.pick(["pods", "events", "namespaces", "configmaps"]) : undefined;
  if (watchDown) chosen.add("changes-cause");
  if (watchDown === "namespaces") faults.add("observe for a while");
  if (watchDown === "configmaps") faults.add("a pause");
  // Nobody can time a cause through a watch that lags, or loses a change, and does not break.
  if (chosen.has("changes-cause")) without("stale watches", "dropped watch events");

  let lastingError;
  if (random.chance(0.25)) {
    const write = random.pick([...Object.keys(writeKinds), "the seal", "the node write"]);
    const isLeftToArgo = write === "the seal" || write === "the node write";
    const forGood = (isLeftToArgo || write === "Events") && random.chance(0.5);
    lastingError = { write, error: random.pick(Object.keys(writeErrors)), forGood };
    // That Argo never ends the node of a pod whose init has failed, so there is no fallback.
    if (isLeftToArgo && chosen.delete("init-error")) chosen.add("start-error");
  } else if (isCured && cures.chance(0.2)) {
    lastingError = { write: cures.pick(Object.keys(cureWriteKinds)), error: cures.pick(Object.keys(writeErrors)) };
  }
  // A task result cannot be reopened by a watchdog that is kept from it for as long as main runs.
  const isKeptAway = faults.has("an API outage") || watchDown || lastingError;
  if (isKeptAway && chosen.delete("sick-pull-late-results")) chosen.add("sick-pull");
  const extra = seeded(seed + 2 ** 30);
  // Only Argo can end a node that cannot be written, and only from a pod.
  const isWritable = lastingError?.write !== "the node write" || !lastingError.forGood;
  if (extra.chance(0.25) && isWritable) {
    chosen.add(extra.pick(Object.keys(podless)));
    if (extra.chance(0.4)) faults.add("the webhook down");
  }
  const finalizer = cures.chance(isCured ? 0.5 : 0.2);
  return { workloads: [...chosen], faults: [...faults], lease, finalizer, watchDown, lastingError, kubeletClock };
}
