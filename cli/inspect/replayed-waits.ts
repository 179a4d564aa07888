import { MESSAGE_PREFIX } from "../../core/argo/mark.ts";
import { type Node, nodeOf } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { clocksOf, type JudgedWait } from "../../core/decision/judge-wait.ts";
import type { WaitClocks } from "../../core/decision/wait-clocks.ts";
import { waitsOf } from "../../core/diagnosis/waits.ts";
import { timestamp } from "../../core/json/fields.ts";
import { formatRoughly } from "../../core/policy/duration.ts";
import type { Report } from "./report.ts";
import { judgeWaits, waitReport, type WaitSetting } from "./wait-reports.ts";

/** What the rest of the recording has shown so far. */
export interface WaitSurroundings extends Pick<WaitSetting, "rules" | "namespace"> {
  hasPod: (node: Node) => boolean;
}

/** The waits with no pod of one Workflow in a recording. They change only when it does. */
export class ReplayedWaits {
  private seen: { workflow: Workflow; at: number } | undefined;
  private clocks: WaitClocks = new Map();
  /** By attempt. */
  private readonly failed = new Map<string, { report: Report; hasRun?: boolean }>();
  private readonly interrupted: Report[] = [];

  constructor(private readonly surroundingsOf: (workflow: Workflow) => WaitSurroundings) {}

  /** Whether it has anything to say, now or later. */
  get isWorthKeeping(): boolean {
    return this.seen !== undefined || this.failed.size + this.interrupted.length > 0;
  }

  /** `isListed`: the recording began while the workflow was under way, so its waits are dated by their nodes. */
  update(workflow: Workflow, at: number, isListed: boolean): void {
    const before = this.clocks.size > 0 ? this.failDue(at) : [];
    for (const report of before) {
      const node = nodeOf(workflow, report.node?.id ?? "");
      const note = `stallwatch failed this step at ${timestamp(at)}, so the recording cannot show whether it would have recovered`;
      if (node?.finished && node.message.startsWith(MESSAGE_PREFIX))
        this.interrupted.push({ ...report, notes: [...report.notes, note] });
    }
    for (const failure of this.failed.values()) {
      const { report } = failure;
      const node = nodeOf(workflow, report.node?.id ?? "");
      if (
        failure.hasRun ||
        attemptKey(node) !== attemptKey(report.node) ||
        !["Running", "Succeeded"].includes(node?.phase ?? "")
      )
        continue;
      failure.hasRun = true;
      report.notes.push(`it would have recovered: in the recording it started ${formatRoughly(at - report.at)} later`);
    }
    this.clocks = clocksOf(this.judge(workflow, at, at, isListed).judged);
    this.seen = workflow.over ? undefined : { workflow, at };
  }

  /** Each wait as of the moment it would have been failed, or else at `until`. The recording goes as far as `end`. */
  finish(until: number, end: number): Report[] {
    const waiting = this.failDue(until, end);
    const failed = [...this.failed.values()].map(({ report }) => report);
    for (const { at, notes } of failed) if (at > end) notes.push(`the recording ends earlier, at ${timestamp(end)}`);
    return [...failed, ...this.interrupted, ...waiting].map((report) => ({ ...report, replayed: true }));
  }

  /** Returns the others. */
  private failDue(now: number, end = now): Report[] {
    if (!this.seen) return [];
    const { workflow, at } = this.seen;
    const { judged, setting } = this.judge(workflow, now, end);
    return judged.flatMap((one) => {
      const report = waitReport(workflow, one, setting);
      if (this.failed.has(attemptKey(one.wait.node))) return [];
      if (report.verdict !== "fail" || !report.outlook) return [report];
      const then = { ...setting, now: Math.max(report.outlook.failsAt, at) };
      const [due = one] = judgeWaits(workflow, [one.wait], then);
      this.failed.set(attemptKey(one.wait.node), { report: waitReport(workflow, due, then) });
      return [];
    });
  }

  /** Silence after `end` does not make a workflow idle. */
  private judge(
    workflow: Workflow,
    now: number,
    end: number,
    mayEstimate = false,
  ): { judged: JudgedWait[]; setting: WaitSetting } {
    const { hasPod, ...rest } = this.surroundingsOf(workflow);
    const setting = { ...rest, now, clocks: this.clocks, mayEstimate };
    const waits = waitsOf(workflow, Math.min(now, end), { causes: rest.rules?.causes, hasPod });
    return { judged: judgeWaits(workflow, waits, setting), setting };
  }
}

function attemptKey(node: Node | undefined): string {
  return `${node?.id} ${node?.startedAt}`;
}
