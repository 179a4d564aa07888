import { argoAnnotations } from "../../core/argo/names.ts";
import { quietPeriod } from "../../core/decision/announcement.ts";
import { type Countdown, readCountdown } from "../../core/decision/countdown.ts";
import { pausedNamespace, pausedUntil, type Pauses } from "../../core/decision/pause.ts";
import type { Hold, Stall } from "../../core/decision/verdict.ts";
import type { Reprieve } from "../../core/diagnosis/fault.ts";
import { type Missing, missingOf, type Shortage } from "../../core/diagnosis/missing.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { builtInCauses } from "../../core/policy/causes.ts";
import { namespaceMode } from "../../core/policy/policy.ts";
import { type Mode, modes } from "../../core/policy/words.ts";
import type { CurePlan } from "./cure-plan.ts";
import { explainSnapshot, type Inquiry } from "./explanation.ts";
import { type Report, stepName } from "./report.ts";
import { keyOf, type Snapshot } from "./snapshot.ts";

/** Its text is not yet safe to print. */
export interface StalledStep extends Pick<Report, "cures" | "movedOff"> {
  namespace: string;
  workflow: string;
  /** Undefined for a wait that has none. */
  pod: string | undefined;
  /** As Argo shows it. Undefined for a whole workflow, and for a pod of Argo's own. */
  step: string | undefined;
  cause: string;
  missing: Missing | undefined;
  subject: string | undefined;
  since: number;
  /** When it is failed, or in observe mode would be, holds included. */
  failsAt: number;
  /** Why it outlasts its deadline. `exempt` is for a step that cannot be failed at all. */
  hold: Hold["reason"] | Reprieve | "exempt" | undefined;
  /** Undefined when the Namespace may not be read. */
  mode: Mode | undefined;
  /** Its pod has no countdown, so its times were worked out here. */
  estimated: boolean;
  cure: CurePlan | undefined;
}

export interface Status {
  at: number;
  /** The soonest due first. */
  steps: StalledStep[];
  /** Steps whose pod is gone, and that are not known to be counting down. */
  missingPods: Pick<Report, "namespace" | "workflow" | "pod">[];
  /** Those in force. One without a namespace covers them all. */
  pauses: { namespace: string | undefined; until: number }[];
}

/** `pauses` has one entry for each release in the cluster. */
export function statusOf(snapshot: Snapshot, inquiry: Inquiry, pauses: readonly Pauses[]): Status {
  const reports = explainSnapshot(snapshot, {
    ...inquiry,
    pausedUntil: (namespace) => Math.max(0, ...pauses.map((one) => pausedUntil(one, namespace))),
  });
  const missingPods = reports
    .filter((one) => one.awaitsPod)
    .map(({ namespace, workflow, pod }) => ({ namespace, workflow, pod }));
  const steps = reports.flatMap(
    (report) => stalledStep(report, snapshot, inquiry) ?? waitingStep(report, snapshot) ?? [],
  );
  steps.sort(
    (a, b) => a.failsAt - b.failsAt || a.since - b.since || (a.pod ?? a.workflow).localeCompare(b.pod ?? b.workflow),
  );
  return { at: inquiry.now, steps, missingPods, pauses: pausesInForce(pauses, inquiry) };
}

/** A countdown is believed only while the pod still shows a fault: with the watchdog down, nobody removes it. */
function stalledStep({ outlook, ...report }: Report, snapshot: Snapshot, inquiry: Inquiry): StalledStep | undefined {
  if (!outlook) return undefined;
  const { stall, namespaceMode: asked, exemption, cure } = outlook;
  const pod = snapshot.pods.get(keyOf(report.namespace, report.pod))?.pod;
  const mode = asked && modes.findLast((one) => one === asked || one === outlook.ownMode);
  // The watchdog does not keep up the countdowns of steps that have opted out.
  const ofPod = mode === "off" ? undefined : pod && readCountdown(pod);
  const countdown = mode === "off" || pod ? ofPod : outlook.countdown;
  const isFresh = inquiry.now < Math.min(stall.since + quietPeriod(stall.cause), outlook.failsAt, cure?.at ?? Infinity);
  if ((pod || report.hasNoPod) && !countdown && isFresh && !report.cures?.length) return undefined;

  const failsAt = pod && countdown ? (countdown.deadline ?? Infinity) : outlook.failsAt;
  const isHeld = countdown?.hold && (countdown.hold.until ?? Infinity) > inquiry.now;
  const isExempt = exemption !== undefined && mode === "enforce";
  const reprieve = failsAt === Infinity ? stall.reprieve : undefined;
  return {
    namespace: report.namespace,
    workflow: report.workflow,
    pod: report.hasNoPod ? undefined : report.pod,
    step: report.node ? stepName(report.node) : pod && stepNameIn(pod, report.workflow),
    cause: countdown?.cause ?? stall.cause.name,
    missing: missingOf(shortageOf(stall, ofPod), pod?.claims),
    subject: stall.subject,
    since: countdown?.since ?? stall.since,
    failsAt,
    hold: isHeld ? countdown.hold?.reason : isExempt ? "exempt" : reprieve,
    mode,
    estimated: !countdown,
    cure,
    cures: report.cures,
    movedOff: report.movedOff,
  };
}

/** Without the Events, or the policy file, the watchdog may know more than this look does. */
function shortageOf(stall: Stall, countdown: Countdown | undefined): Shortage {
  if (!countdown || countdown.cause === stall.cause.name) return stall;
  const { cause: name, clocks } = countdown;
  const { evidence = "", subject } = clocks.find(({ cause, running }) => cause === name && running) ?? {};
  return { cause: builtInCauses.find((one) => one.name === name) ?? { name }, evidence, subject, image: stall.image };
}

/** For those who may not read Workflows: the last part of a name like `job[0].train(1:a.csv)`. */
function stepNameIn({ annotations }: Pod, workflow: string): string | undefined {
  const name = annotations[argoAnnotations.nodeName];
  // A workflow's name and a loop's item can have dots of their own.
  const dot = name?.replace(/\([^()]*\)/g, (item) => " ".repeat(item.length)).lastIndexOf(".") ?? -1;
  return dot < workflow.length ? name : name?.slice(dot + 1);
}

function waitingStep(
  { namespace, workflow, pod, hasNoPod, node, wait, at }: Report,
  snapshot: Snapshot,
): StalledStep | undefined {
  if (!wait || at < wait.listedAt) return undefined;
  const { cause, subject, since } = wait;
  const labels = snapshot.namespaces.get(namespace)?.labels;
  return {
    namespace,
    workflow,
    pod: hasNoPod ? undefined : pod,
    step: node && stepName(node),
    cause: cause.name,
    missing: missingOf(wait),
    subject,
    since,
    failsAt: Infinity,
    hold: undefined,
    mode: labels && namespaceMode(labels),
    estimated: true,
    cure: undefined,
  };
}

function pausesInForce(releases: readonly Pauses[], { now, selection }: Inquiry): Status["pauses"] {
  return [...new Set(releases.flatMap((pauses) => Object.keys(pauses)))]
    .sort()
    .map((key) => ({
      namespace: pausedNamespace(key),
      until: Math.max(...releases.map((pauses) => pauses[key] ?? 0)),
    }))
    .filter(({ namespace, until }) => until > now && (!namespace || namespace === (selection.namespace ?? namespace)));
}
