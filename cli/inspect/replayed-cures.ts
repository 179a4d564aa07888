import type { Pod } from "../../core/objects/pod.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { type PastCure, pastCuresOf } from "./past-cures.ts";
import type { Report } from "./report.ts";

/** The watchdog makes its live reads, and for a move its note, before it acts. */
const TIME_TO_ACT = 30 * SECOND;

/** The cures of one step in a recording: those that it shows, and those that the replay's policy would have tried. */
export class ReplayedCures {
  private readonly cures = new Map<string, PastCure>();
  /** The UIDs of the pods that would have been cured. */
  private readonly tried = new Set<string>();
  private firstPodAt: number | undefined;

  /** `firstPodAt` tells the attempt, since `argo retry` uses a pod's name again. */
  see(pod: Pod, firstPodAt: number): void {
    if (firstPodAt !== this.firstPodAt) this.cures.clear();
    this.firstPodAt = firstPodAt;
    for (const cure of pastCuresOf(pod)) this.cures.set(`${cure.name} ${cure.at}`, cure);
  }

  wasTriedOn({ uid }: Pod): boolean {
    return this.tried.has(uid);
  }

  /** Takes a report from a moment at which the pod's cure is due. */
  consider({ uid, machine }: Pod, { outlook, at }: Report): void {
    if (!outlook?.cure || outlook.cure.obstacle) return;
    const { name, cause, isUnchecked } = outlook.cure;
    this.tried.add(uid);
    this.cures.set(uid, { name, cause, at, machine, isReal: false, isUnchecked });
  }

  addedTo(report: Report): Report {
    const all = [...this.cures.values()];
    const wasMade = ({ name, machine, at }: PastCure): boolean =>
      all.some(
        (one) => one.isReal && one.name === name && one.machine === machine && Math.abs(one.at - at) <= TIME_TO_ACT,
      );
    const cures = all.filter((cure) => cure.isReal || !wasMade(cure)).sort((a, b) => a.at - b.at);
    const { outlook, notes } = report;
    const last = cures.at(-1);
    if (!last || last.isReal || !outlook) return { ...report, cures };
    return {
      ...report,
      cures,
      // In the recording it stays due, but it would not have been tried twice.
      outlook: outlook.cure && outlook.cure.at <= report.at ? { ...outlook, cure: undefined } : outlook,
      notes: ["the recording cannot show whether that would have helped, so the rest is as if it had not", ...notes],
    };
  }
}
