import { announceAt } from "../../core/decision/announcement.ts";
import { type Hold, unlessOverdue } from "../../core/decision/verdict.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { namespaceOf } from "../../kube/work-queue.ts";
import { failsAtOf, type TrackedStep } from "../cache/tracked-step.ts";
import type { WorkflowIndex } from "../cache/workflow-index.ts";
import type { Gauges } from "./metrics.ts";

type Row = Gauges["stalled"][number] & { hold: Hold | undefined };

/** Of the stalls and waits that have been announced, with a pod or without. */
export function stallGauges(
  steps: readonly TrackedStep[],
  index: WorkflowIndex,
  now: number,
): Pick<Gauges, "stalled" | "held"> {
  const stalled: Row[] = [];
  const add = (
    namespace: string,
    cause: string,
    hold: Hold | undefined,
    count: number,
    since: number,
    failsAt: number,
  ): number =>
    stalled.push({ namespace, cause, hold, count, seconds: (now - since) / SECOND, willEnd: failsAt < Infinity });
  for (const tracked of steps) {
    const { judgement, mode, workflow } = tracked;
    if (!judgement || mode === "off" || announceAt(judgement) > now || judgement.verdict.kind === "ok") continue;
    const { cause, hold, since } = judgement.verdict.stall;
    add(workflow.namespace, cause.name, hold, 1, since, failsAtOf(tracked, now));
  }
  for (const [key, { groups }] of index.entries())
    for (const { cause, hold, count, since, showsAt, counting } of groups)
      if (showsAt <= now)
        add(namespaceOf(key), cause, hold, count, since, unlessOverdue(counting?.failsAt ?? Infinity, now));
  return {
    stalled,
    held: stalled.flatMap(({ hold, count }) => (hold && hold.until > now ? [{ reason: hold.reason, count }] : [])),
  };
}
