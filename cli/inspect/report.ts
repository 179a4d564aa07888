import { isAgent, waitingTasks } from "../../core/argo/agent.ts";
import { attemptOf } from "../../core/argo/attempt.ts";
import { isOwnedBy } from "../../core/argo/identity.ts";
import type { Node } from "../../core/argo/node.ts";
import { readStopping } from "../../core/argo/sidecars.ts";
import { retriesPhase } from "../../core/argo/template.ts";
import type { Summary } from "../../core/decision/countdown.ts";
import { firstHold } from "../../core/decision/holds.ts";
import type { Judgement } from "../../core/decision/judge.ts";
import { failureMessage } from "../../core/decision/message.ts";
import { endingOf, isHopeless, wantedEnding } from "../../core/decision/ending.ts";
import type { Stall, Verdict } from "../../core/decision/verdict.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import { text } from "../../core/json/fields.ts";
import type { Cause } from "../../core/policy/cause.ts";
import { modeOf, type Policy } from "../../core/policy/policy.ts";
import type { Mode } from "../../core/policy/words.ts";
import { type CurePlan, curePlanOf, type CureSetting } from "./cure-plan.ts";
import { movedOff, type PastCure, pastCuresOf } from "./past-cures.ts";
import { retryNotes } from "./retry-notes.ts";
import { keyOf, workflowNameOf } from "./snapshot.ts";

/** What every view says of one step. Its text is not yet safe to print. */
export interface Report {
  namespace: string;
  /** With `hasNoPod`, the name that it would have, or "". */
  pod: string;
  hasNoPod?: boolean;
  workflow: string;
  /** Undefined for a whole workflow, and where the Workflow is not at hand. */
  node?: Node;
  /** As if the namespace enforced. */
  verdict: "ok" | "wait" | "fail";
  /** The moment that it speaks of. */
  at: number;
  /** For a step that is stalled. */
  outlook?: Outlook;
  /** For a wait that is only reported. */
  wait?: ReportedWait;
  /** What is at hand does not show whether it is stalled. */
  isUnseen?: boolean;
  /** For a step that stallwatch has already failed. */
  failure?: Failure;
  /** Its pod is gone, and nothing at hand proves that Argo has given up on it. */
  awaitsPod?: boolean;
  /** It comes from a recording, where nothing is really failed. */
  replayed?: boolean;
  /** Of this attempt, oldest first. */
  cures?: PastCure[];
  /** The machines that the step has been moved off, in any attempt. */
  movedOff?: string[];
  notes: string[];
}

/** More steps than this are counted and not named. */
export const FEW = 5;

export const AWAITS_POD =
  "the pod is gone, and Argo has not replaced it yet; it is PodDeleted once the watchdog has nudged the Workflow " +
  "and twice seen Argo at other work";

export interface Outlook {
  stall: Stall;
  /** The other clocks that are running. */
  others: Stall[];
  /** When it is failed if nothing changes, holds included. */
  failsAt: number;
  message: string;
  phase: "Failed" | "Error";
  /** Undefined when the Workflow, which can have a retry strategy of its own, is not at hand. */
  retries: boolean | undefined;
  /** This failure leads to no further attempt, whatever is left of the retry limit. */
  isFinal: boolean;
  /** It is the third identical failure that cannot clear, under a retry with no limit. */
  isHopeless: boolean;
  cure: CurePlan | undefined;
  /** Why it is only reported, whatever the namespace's mode. */
  exemption: string | undefined;
  /** The namespace's real mode, where that is known. */
  namespaceMode: Mode | undefined;
  /** The softest mode that its annotations ask for. */
  ownMode: Mode;
  /** For a step with no pod: the watchdog's countdown, from the Workflow. */
  countdown?: Summary;
}

export interface ReportedWait {
  cause: Pick<Cause, "name" | "hint"> & { family?: string };
  evidence: string;
  subject: string | undefined;
  since: number;
  /** When `status` begins to list it. */
  listedAt: number;
  /** For a lock: a sentence for each holder. */
  holders?: string[];
}

export interface Failure {
  cause: Pick<Cause, "name"> & Partial<Pick<Cause, "family" | "hint">>;
  message: string;
  phase: string | undefined;
  since: number | undefined;
  at: number | undefined;
}

export interface Setting extends CureSetting {
  namespaceMode?: Mode;
}

export function reportOf(step: Step, judgement: Judgement, setting: Setting): Report {
  const { verdict, stalls, state } = judgement;
  const { namespace, name } = step.pod;
  const notes = policyNotes(setting.policy);
  const report = {
    namespace,
    pod: name,
    workflow: workflowNameOf(step.pod) ?? "",
    node: step.node,
    at: state.at,
    cures: pastCuresOf(step.pod),
    movedOff: movedOff(step.pod),
    notes,
  };
  if (verdict.kind === "ok") return { ...report, verdict: "ok" };

  const { stall } = verdict;
  const tasks = setting.workflow && isAgent(step.pod) ? waitingTasks(setting.workflow) : [];
  // The first step that waits for an agent speaks for them all.
  const task = setting.workflow && tasks[0] && attemptOf(setting.workflow, tasks[0]);
  const { phase, endRetries } = task
    ? wantedEnding(task, setting.workflow, stall)
    : endingOf(step, setting.workflow, stall);
  const retry = (task ?? step).template?.retry;
  const informed = informedSetting(step, setting);
  const exemption = exemptionOf(step, verdict, informed);
  // Sidecars that are being stopped get their time, whatever the deadline.
  const dueAt = Math.max(
    verdict.kind === "wait" ? verdict.until : stall.due,
    Date.parse(readStopping(step.pod)?.undoAt ?? "") || 0,
  );
  const failsAt = exemption === undefined ? dueAt : Infinity;
  const outlook: Outlook = {
    stall,
    others: stalls.filter((other) => other !== stall && (other.cause.name !== "NotStarted" || other.due < Infinity)),
    failsAt,
    message: failureMessage(stall, state.at - stall.since),
    phase,
    isFinal: endRetries || (retry !== undefined && !retriesPhase(retry, phase)),
    retries: retry !== undefined || ((task ?? step).node ? false : undefined),
    isHopeless: isHopeless(step, setting.workflow, stall),
    cure: curePlanOf(step, judgement, failsAt, informed),
    exemption,
    namespaceMode: setting.namespaceMode,
    ownMode: modeOf(setting.policy, "enforce"),
  };
  notes.push(...agentNotes(tasks), ...retryNotes(step, outlook, setting.workflow));
  return { ...report, verdict: failsAt <= state.at ? verdict.kind : "wait", outlook };
}

export function policyNotes({ problems }: Policy): string[] {
  return problems.map(({ key, source, message }) => `${key} on the ${source} is ignored: ${message}`);
}

function agentNotes(tasks: readonly Node[]): string[] {
  const names = tasks.map(stepName);
  const more = names.length > FEW ? ` and ${names.length - FEW} more` : "";
  const list = `${names.slice(0, FEW).join(", ")}${more}`;
  return names.length > 0 ? [`this is the agent pod, and these steps wait for it: ${list}`] : [];
}

export function stepName({ raw, name }: Node): string {
  return text(raw.displayName) || name;
}

/** By `namespace/workflow`. */
export function byWorkflow(reports: readonly Report[]): Map<string, Report[]> {
  return Map.groupBy(reports, ({ namespace, workflow }) => keyOf(namespace, workflow));
}

function exemptionOf(step: Step, verdict: Verdict, { policy, workflow }: Setting): string | undefined {
  const mode = modeOf(policy, "enforce");
  if (mode !== "enforce") return `an annotation sets stallwatch.io/mode to ${mode}`;
  return workflow && firstHold({ step, verdict, mode, workflow }, "lasting")?.reason;
}

/** A file may lack the UIDs that show ownership, so a Workflow that does not own the pod proves no hold. */
function informedSetting({ pod }: Step, setting: Setting): Setting {
  const { workflow } = setting;
  return workflow && isOwnedBy(pod, workflow) ? setting : { ...setting, workflow: undefined };
}
