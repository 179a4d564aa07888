import { ARTIFACT_FINALIZER, FREEING_THE_WORKFLOW } from "../../core/argo/artifact-gc.ts";
import { podNameOf } from "../../core/argo/identity.ts";
import { allNodes, type Node } from "../../core/argo/node.ts";
import { isPooled } from "../../core/argo/pool.ts";
import { retriesPhase } from "../../core/argo/template.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { FAULT_QUIET } from "../../core/decision/announcement.ts";
import { wantedEnding } from "../../core/decision/ending.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { type JudgedWait, judgeWait, podlessPolicy, type WaitCircumstances } from "../../core/decision/judge-wait.ts";
import { failureMessage } from "../../core/decision/message.ts";
import { backoffEnd } from "../../core/diagnosis/idle.ts";
import type { Wait } from "../../core/diagnosis/waits.ts";
import { record, texts, time } from "../../core/json/fields.ts";
import { modeOf } from "../../core/policy/policy.ts";
import { defaultRules, type Rules } from "../../core/policy/rules.ts";
import type { Mode } from "../../core/policy/words.ts";
import { FEW, type Outlook, policyNotes, type Report, stepName } from "./report.ts";
import { retryNotes } from "./retry-notes.ts";

const SUSPENDED = "the workflow is suspended";

/** What is at hand besides the Workflow. */
export interface WaitSetting extends Pick<WaitCircumstances, "now" | "clocks" | "mayEstimate"> {
  /** Undefined when the policy file is not known. */
  rules: Rules | undefined;
  namespace?: { annotations: Record<string, string>; mode?: Mode };
}

export function judgeWaits(workflow: Workflow, waits: readonly Wait[], setting: WaitSetting): JudgedWait[] {
  const { rules, namespace, now } = setting;
  const circumstances: WaitCircumstances = {
    ...setting,
    trustsClocks: !rules,
    policyOf: (overrides) => podlessPolicy(rules ?? defaultRules, namespace?.annotations, workflow, overrides),
    // The watchdog alone knows of pauses, and says so in the clock.
    holdOf: (_stall, _policy, clock) => {
      const until = clock?.hold?.until ?? Infinity;
      return clock?.hold && until > now ? { reason: clock.hold.reason, until } : undefined;
    },
  };
  return waits.map((wait) => judgeWait(workflow, wait, circumstances));
}

export function waitReport(workflow: Workflow, { wait, policy, step }: JudgedWait, setting: WaitSetting): Report {
  const { now, clocks } = setting;
  const { cause, node, evidence, subject, since, countsFrom = since + FAULT_QUIET } = wait;
  const about = { ...aboutWorkflow(workflow, now), pod: node?.type === "Pod" ? podNameOf(workflow, node) : "", node };
  if (!step)
    return {
      ...about,
      verdict: "wait",
      notes: workflow.suspended ? [`${SUSPENDED}, so Argo's message may be out of date`] : [],
      wait: { cause, evidence, subject, since: Math.min(since, now), listedAt: countsFrom },
    };

  const { attempt, verdict } = step;
  const { stall } = verdict;
  const { retry } = attempt.template;
  const { phase, endRetries } = wantedEnding(attempt, workflow, stall);
  const ownMode = modeOf(policy, "enforce");
  const exemption =
    ownMode === "enforce"
      ? firstHold({ verdict, attempt: { ...attempt, lacksTemplate: false }, mode: ownMode, workflow }, "lasting")
          ?.reason
      : `an annotation sets stallwatch.io/mode to ${ownMode}`;
  const failsAt = exemption !== undefined ? Infinity : verdict.kind === "wait" ? verdict.until : stall.due;
  const outlook: Outlook = {
    stall,
    others: [],
    failsAt,
    message: failureMessage(stall, now - stall.since),
    phase,
    isFinal: endRetries || (retry !== undefined && !retriesPhase(retry, phase)),
    retries: retry !== undefined,
    isHopeless: false,
    cure: undefined,
    exemption,
    namespaceMode: setting.namespace?.mode,
    ownMode,
    countdown: stall.estimated ? undefined : clocks.get(attempt.node.id),
  };
  const notes = [...policyNotes(policy), ...retryNotes(attempt, outlook, workflow)];
  // The watchdog has the whole Workflow, and a file may have been cut down.
  if (attempt.lacksTemplate) notes.push("its template is not at hand, and may have overrides");
  return { ...about, verdict: failsAt <= now ? verdict.kind : "wait", outlook, notes };
}

/**
 * What Argo says of an unfinished workflow besides its `reports`: its suspensions and back-offs if no unfinished step is
 * among those, and in any case what cannot be seen.
 */
export function activityReport(workflow: Workflow, reports: readonly Report[], now: number): Report | undefined {
  const report = { ...aboutWorkflow(workflow, now), verdict: "ok" as const };
  const isWholeWaiting = reports.some(({ wait, hasNoPod, node }) => wait && hasNoPod && !node);
  if (workflow.over) return reports.some(({ outlook }) => outlook) ? undefined : artifactReport(workflow, report);
  if (isWholeWaiting) return undefined;
  if (!workflow.map.nodes)
    return {
      ...report,
      isUnseen: true,
      notes: ["its nodes are offloaded or unreadable, so only its pods can be judged"],
    };

  const judged = new Set(reports.map(({ node }) => node?.id));
  // The agent's pod has no node, and runs every HTTP and plugin step.
  const types = judged.has(undefined) ? ["Pod"] : ["Pod", "HTTP", "Plugin"];
  const unfinished = allNodes(workflow).filter(({ finished }) => !finished);
  const unseen = unfinished.filter(({ id, type }) => types.includes(type) && !judged.has(id));
  if (unseen.length > 0)
    return {
      ...report,
      isUnseen: true,
      notes: few(unseen.map((node) => describeMissingPod(workflow, node))),
    };
  if (unfinished.some(({ id }) => judged.has(id))) return undefined;

  const backingOff = unfinished.filter((node) => now < (backoffEnd(workflow, node) ?? 0));
  const notes = few([
    ...(workflow.suspended ? [SUSPENDED] : []),
    ...unfinished.filter(({ type }) => type === "Suspend").map((node) => `the step ${stepName(node)} is suspended`),
    ...backingOff.map((node) => `the step ${stepName(node)} is backing off`),
  ]);
  return notes.length > 0 || reports.length === 0 ? { ...report, notes } : undefined;
}

/** For a Workflow that its artifact-GC pod, which is not at hand or has ended, keeps from being deleted. */
function artifactReport({ raw }: Workflow, report: Report): Report | undefined {
  const { deletionTimestamp, finalizers } = record(raw.metadata);
  const isHeld = time(deletionTimestamp) !== undefined && texts(finalizers).includes(ARTIFACT_FINALIZER);
  return isHeld
    ? { ...report, isUnseen: true, notes: [`no artifact-GC pod shows a stall. ${FREEING_THE_WORKFLOW}`] }
    : undefined;
}

function few(notes: string[]): string[] {
  return notes.length > FEW ? [...notes.slice(0, FEW), `and ${notes.length - FEW} more steps`] : notes;
}

export function describeMissingPod(workflow: Workflow, node: Node): string {
  const reason = isPooled(workflow, node)
    ? "the step uses a worker pool and has no pod of its own"
    : "there is no pod to look at";
  return `${reason}. Argo says that the step ${stepName(node)} is ${node.phase}${node.message && `: ${node.message}`}`;
}

function aboutWorkflow({ namespace, name }: Workflow, at: number): Omit<Report, "verdict"> {
  return { namespace, workflow: name, pod: "", hasNoPod: true, at, notes: [] };
}
