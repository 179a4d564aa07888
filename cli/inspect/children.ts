import { quietPeriod } from "../../core/decision/announcement.ts";
import { judge } from "../../core/decision/judge.ts";
import { judgeInSurroundings } from "../../core/decision/looking.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { policyOf } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import type { Inquiry } from "./explanation.ts";
import type { Child } from "./offspring.ts";
import type { Report, ReportedWait } from "./report.ts";
import { keyOf, type Snapshot } from "./snapshot.ts";

const UNSEEN =
  "this is a resource step, and neither its manifest nor any owner leads to a pod, so what it has created cannot be judged";

/** A `resource` step's own pod looks healthy while the pods of what it has created are stuck. */
export class Children {
  /** The steps of a loop can share their candidates. */
  private readonly waits = new Map<Child, ReportedWait | undefined>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly inquiry: Inquiry,
  ) {}

  addTo(report: Report): Report {
    const { pod: executor, manifest } = this.snapshot.pods.get(keyOf(report.namespace, report.pod)) ?? {};
    if (!executor || !manifest || report.verdict !== "ok" || report.node?.finished) return report;
    const children = childrenOf(executor, this.snapshot);
    const unseen = (note: string): Report => ({ ...report, isUnseen: true, notes: [...report.notes, note] });
    if (children.length === 0) return unseen(UNSEEN);

    const doubt = manifest.name === "" ? " (which may be another step's, as the manifest has no fixed name)" : "";
    const waiting = children.flatMap((child) => {
      const wait = this.waits.getOrInsertComputed(child, () => this.waitOf(child.pod));
      return wait ? [{ child, wait }] : [];
    });
    const [first, ...others] = waiting.sort((a, b) => a.wait.listedAt - b.wait.listedAt);
    if (!first) {
      const crashing = children.find(({ pod }) => crashOf(pod));
      return crashing ? unseen(`${nameOf(crashing)}${doubt} has started, and ${crashOf(crashing.pod)}`) : report;
    }
    const wait = { ...first.wait, evidence: `${nameOf(first.child)}${doubt}: ${first.wait.evidence}` };
    const notes = others.length > 0 ? [...report.notes, `${others.length} more such pods are waiting`] : report.notes;
    return { ...report, verdict: "wait", wait, notes };
  }

  private waitOf(pod: Pod): ReportedWait | undefined {
    // Once a pod runs, what is known of Argo's pods no longer applies to it.
    if (pod.phase !== "Pending") return undefined;
    const { snapshot } = this;
    const { rules = defaultRules, now } = this.inquiry;
    const [events, policy] = [snapshot.eventsOf(pod.namespace, pod.name), policyOf(rules, {})];
    const { verdict } = judgeInSurroundings(
      (surroundings) => judge({ pod, events, surroundings }, undefined, { policy, now, mayEstimate: true }),
      (wants) => snapshot.neighbours.surroundingsOf(pod, wants, now),
    ).judgement;
    if (verdict.kind === "ok") return undefined;
    const { cause, evidence, subject, since } = verdict.stall;
    return { cause, evidence, subject, since, listedAt: since + quietPeriod(cause) };
  }
}

export function childrenOf(executor: Pod, { pods, offspring }: Snapshot): Child[] {
  const manifest = pods.get(keyOf(executor.namespace, executor.name))?.manifest;
  return manifest ? offspring.madeBy(manifest, executor) : [];
}

/** For a pod whose containers are restarted, as a step's are not. */
export function crashOf({ containers }: Pod): string | undefined {
  const crashing = containers.find(({ reason }) => reason === "CrashLoopBackOff");
  return crashing && `its container ${crashing.name} keeps crashing: ${crashing.lastExit?.message || crashing.message}`;
}

function nameOf({ pod, made }: Child): string {
  return made.uid === pod.uid && made.kind === "Pod"
    ? `its pod ${pod.name}`
    : `the pod ${pod.name} of its ${made.kind} ${made.name}`;
}
