import { withoutNames } from "./classify.ts";

/** Why a machine, or a kind of machine, will not take a pod. */
export type Obstacle =
  /** A selector, an affinity, a lasting taint or a volume's zone. */
  | "mismatch"
  /** A taint that the scheduler does not name, so it may be a machine that is only starting. */
  | "some-taint"
  /** Not ready, cordoned, starting or on its way out. */
  | "away"
  | "no-volume"
  /** Not enough CPU, memory or disk. */
  | "size"
  /** Not enough of a device, such as a GPU. */
  | "devices"
  /** Anything else, which is taken to clear. */
  | "other";

/** Kubernetes' own conditions, and the words that others use for a machine that is coming, going or being mended. */
export const PASSING_TAINT = new RegExp(
  [
    /node\.(cloudprovider\.|alpha\.)?kubernetes\.io\/|autoscaler|karpenter\.sh\//,
    /not-?ready|readiness|unready|uninitiali[sz]ed|initiali[sz]ing|unregistered|start-?up|bootstrap|pending|provisioning/,
    /terminat|shutdown|drain|cordon|evict|delet|disrupt|interrupt|rebalanc|outdated/,
    /maint|upgrad|updat|reboot|repair|remediat|unhealthy|unreachable|unavailable|unschedulable|pressure|quarantin/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "i",
);

/** The first that fits a reason given by the scheduler or the cluster-autoscaler, which share their wording. */
const FILTER_REASONS: [RegExp, Obstacle][] = [
  [/were unschedulable|were not ready|had unknown conditions|had \w{1,10} pressure/i, "away"],
  [/taint\(s\)|had taints/i, "some-taint"],
  [/didn't match (Pod's |PersistentVolume's |scheduler-enforced )?node (affinity|selector)/i, "mismatch"],
  [/volume node affinity conflict|no available volume zone|satisfy plugin\(s\) \[NodeAffinity\]/i, "mismatch"],
  [/didn't find available persistent volumes/i, "no-volume"],
  [/^Insufficient (cpu|memory|ephemeral-storage)\b/i, "size"],
  [/^Insufficient /i, "devices"],
];

/**
 * Karpenter leaves out what is out of stock, and what would take a pool past its limit, before it looks for a fit. So
 * "no instance type has enough resources" may pass, and only a mismatch is sure to last.
 */
const KARPENTER_REASONS: [RegExp, Obstacle][] = [
  [/offering|exceed limits|no instance type has enough resources/i, "other"],
  [/incompatible requirements|did not tolerate/i, "mismatch"],
];

const TALLY = /^0\/([1-9]\d*) nodes are (?:un)?available: (.*)/;

const QUEUE =
  /pod ?group|\bgang\b|coscheduling|minMember|minAvailable|can possibly be assigned|\bqueued?\b|quota|waiting on permit/i;

export function isQueueMessage(message: string): boolean {
  return QUEUE.test(withoutNames(message.replace(/\{[^{}]*\}/g, "")));
}

/** The scheduler counts machines by the first test that each failed. Empty when the message is no such count. */
export function schedulerObstacles(message: string): Obstacle[] {
  const [, total, rest = ""] = TALLY.exec(oneLine(message)) ?? [];
  if (total === undefined) return [];
  // What follows the first sentence is about preemption.
  const [tally = ""] = rest.split(/\. |\.$/);
  // A node affinity that names machines by two names at once.
  if (tally === "pod affinity terms conflict") return ["mismatch"];
  const reasons = counted(tally);
  const covered = reasons.reduce((sum, { count }) => sum + count, 0);
  return [...reasons.map(({ obstacle }) => obstacle), ...(covered < Number(total) ? (["other"] as const) : [])];
}

/** Undefined when the message is no such count, or there are no machines. */
export function machinesCounted(message: string): number | undefined {
  return Number(TALLY.exec(oneLine(message))?.[1]) || undefined;
}

/** The scheduler found no machine that would fit the pod even when empty. */
export function fitsNoEmptyMachine(message: string): boolean {
  return (
    /Preemption is not helpful/i.test(message) &&
    !/No preemption victims|preemption:.{0,300}Insufficient/i.test(message)
  );
}

/** What keeps an autoscaler from helping, for each of its groups. "other" includes that it is helping. */
export function autoscalerObstacles(reason: string, message: string): Obstacle[] {
  if (reason === "FailedScheduling") {
    return message.split("; ").map((pool) => KARPENTER_REASONS.find(([sign]) => sign.test(pool))?.[1] ?? "other");
  }
  const tally = reason === "NotTriggerScaleUp" ? /^[^:]*:(.*)/.exec(oneLine(message))?.[1]?.trim() : undefined;
  if (tally === undefined) return ["other"];
  // It judges a group by a machine as good as new, whose taints are there to stay.
  return tally === "" ? [] : counted(tally).map(({ obstacle }) => (obstacle === "some-taint" ? "mismatch" : obstacle));
}

function counted(tally: string): { count: number; obstacle: Obstacle }[] {
  return tally.split(/, (?=\d+ )/).map((entry) => {
    const [, count = "0", reason = entry] = /^(\d+) (.*)/.exec(entry) ?? [];
    return { count: Number(count), obstacle: obstacleOf(reason) };
  });
}

function obstacleOf(reason: string): Obstacle {
  const taint = /taint \{([^{}]*)\}/.exec(reason)?.[1];
  if (taint !== undefined) return PASSING_TAINT.test(taint) ? "away" : "mismatch";
  return FILTER_REASONS.find(([sign]) => sign.test(reason))?.[1] ?? "other";
}

function oneLine(message: string): string {
  return message.replace(/\s+/g, " ").trim();
}
