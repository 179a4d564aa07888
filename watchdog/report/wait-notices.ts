import type { WorkflowRef } from "../../core/argo/identity.ts";
import { lastKnownHolders } from "../../core/argo/locks.ts";
import { nodeOf } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { FAULT_QUIET, showsFault, stallNotice } from "../../core/decision/announcement.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { safeText } from "../../core/decision/message.ts";
import { failsAt } from "../../core/decision/verdict.ts";
import type { Counting } from "../../core/decision/workflow-message.ts";
import { text } from "../../core/json/fields.ts";
import { shorten } from "../../core/json/plain-text.ts";
import { waitNamed } from "../../core/policy/waits.ts";
import type { StepCache } from "../cache/step-cache.ts";
import type { Waiting } from "../cache/wait-judge.ts";
import type { WaitGroup, WorkflowIndex } from "../cache/workflow-index.ts";
import type { Context } from "../context.ts";
import { reportCleared } from "./stall-log.ts";

/** A policy file can add any number of causes. */
const MOST_GROUPS = 16;
const LONGEST = { evidence: 400, name: 200 };
/** Waiting for one's turn is no cause for a Warning. */
const ROUTINE = [waitNamed.WaitingForLock.name, waitNamed.WorkflowQueued.name];

/** Says in an Event on the Workflow, and in the log, what its steps wait for when they have no pod. */
export class WaitNotices {
  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly index: WorkflowIndex,
  ) {}

  /**
   * The first of each group speaks for it. One that is among those `before`, and has been announced, is not again.
   * An `obstacle` keeps their clocks from running.
   */
  groupsOf(
    workflow: Workflow,
    waiting: readonly Waiting[],
    before: readonly WaitGroup[],
    obstacle?: string,
  ): WaitGroup[] {
    const groups = new Map<string, WaitGroup>();
    const sinceOf = ({ wait, step }: Waiting): number => step?.verdict.stall.since ?? wait.since;
    for (const one of [...waiting].sort((a, b) => sinceOf(a) - sinceOf(b))) {
      const { wait, step } = one;
      const hold = step?.verdict.stall.hold;
      const key = `${wait.cause.name} ${hold?.reason}`;
      const group = groups.get(key);
      const counting = obstacle === undefined ? countingOf(workflow, one) : undefined;
      if (group) group.count += 1;
      if (group && counting && counting.failsAt <= (group.counting?.failsAt ?? Infinity)) group.counting = counting;
      if (group || groups.size === MOST_GROUPS) continue;
      // Each attempt that counts down has its own time of day.
      const topic = `${key} ${step?.clock && (obstacle === undefined ? step.clock.since : "stopped")}`;
      const earlier = before.find((old) => old.topic === topic);
      const isSaid = earlier !== undefined && !earlier.notice;
      const showsAt = wait.countsFrom ?? wait.since + FAULT_QUIET;
      groups.set(key, {
        cause: wait.cause.name,
        hold,
        count: 1,
        // The wait of a step with no clock is not dated, and counts from when it was first seen at the latest.
        since: Math.min(sinceOf(one), earlier?.nodeId === wait.node?.id ? (earlier?.since ?? Infinity) : Infinity),
        showsAt,
        nodeId: wait.node?.id,
        about: shorten(safeText(wait.node?.name ?? workflow.name), LONGEST.name),
        counting,
        topic,
        notice: isSaid ? undefined : this.noticeOf(workflow, one, obstacle),
      });
    }
    return [...groups.values()];
  }

  /** Says so of each group that has been announced and has gone, unless its step was ended or now waits for something else. */
  announceEnds(workflow: Workflow, waiting: readonly Waiting[], before: readonly WaitGroup[]): void {
    for (const { cause, notice, nodeId, about, since } of before) {
      const phase = nodeId === undefined ? text(workflow.status.phase) : nodeOf(workflow, nodeId)?.phase;
      const goesOn = waiting.some(({ wait }) => wait.cause.name === cause || (nodeId && wait.node?.id === nodeId));
      if (notice || goesOn || !["Pending", "Running", "Succeeded"].includes(phase ?? "")) continue;
      const subject = { namespace: workflow.namespace, name: about, uid: "" };
      reportCleared(this.context, subject, workflow, cause, this.context.client.clock.now() - since);
    }
  }

  /** Gives the notices whose time has come, and returns the time of the next. */
  announce(workflow: WorkflowRef, groups: readonly WaitGroup[]): number {
    const { client, log, events } = this.context;
    const { namespace } = workflow;
    for (const group of groups) {
      const { cause, hold, count, notice, showsAt, about } = group;
      if (!notice || client.clock.now() < showsAt) continue;
      const { subject, message } = notice;
      group.notice = undefined;
      log.info(
        { namespace, workflow: workflow.name, pod: null, cause, subject, hold: hold?.reason, steps: count, message },
        "step stalled",
      );
      const name = count > 1 ? `${about} and ${count - 1} more` : about;
      const topic = `${cause} ${hold?.reason}`;
      events.record({ namespace, name, uid: "" }, workflow, {
        reason: "StepStalled",
        topic,
        message,
        isNormal: ROUTINE.includes(cause),
      });
    }
    return Math.min(...groups.map(({ notice, showsAt }) => (notice ? showsAt : Infinity)));
  }

  private noticeOf(
    workflow: Workflow,
    { wait, step, mode }: Waiting,
    obstacle: string | undefined,
  ): WaitGroup["notice"] {
    const { cause, evidence, subject } = wait;
    const short = (words: string, length: number): string => shorten(safeText(words), length);
    const about = { subject: subject && short(subject, LONGEST.name) };
    if (!step) {
      const holder = cause === waitNamed.WaitingForLock && subject ? this.holderWords(workflow, subject) : "";
      const message = `${cause.name}: ${short(evidence, LONGEST.evidence)}. ${holder}stallwatch only reports this wait. Hint: ${cause.hint}.`;
      return { ...about, message };
    }
    const { verdict } = step;
    const until = verdict.kind === "wait" ? verdict.until : verdict.stall.due;
    const exemption =
      until < Infinity ? (firstHold({ ...step, mode, workflow }, "lasting")?.reason ?? obstacle) : undefined;
    const message = stallNotice(verdict.stall, exemption ? Infinity : until, mode);
    return {
      ...about,
      message: exemption ? `${message} It is not failed, because ${short(exemption, LONGEST.evidence)}.` : message,
    };
  }

  /** Nothing is said of another namespace's workflow but its name, which the waiter's own status has. */
  private holderWords(waiter: Workflow, lock: string): string {
    const [holder] = lastKnownHolders(waiter, lock);
    if (!holder) return "";
    const { namespace, workflow: name } = holder;
    const state = namespace === waiter.namespace && name !== waiter.name ? this.stateOf(namespace, name) : "";
    return `When Argo last asked, it was held by ${shorten(safeText(`${namespace}/${name}`), LONGEST.name)}${state}. `;
  }

  private stateOf(namespace: string, name: string): string {
    const found = this.index.named(namespace, name);
    if (!found) return ", which has ended or is gone";
    const faults = this.steps
      .ofWorkflow(found.key)
      .flatMap(({ judgement }) =>
        judgement && showsFault(judgement) && judgement.verdict.kind !== "ok" ? judgement.verdict.stall.cause.name : [],
      );
    const waits = found.entry.groups.filter(({ showsAt }) => showsAt <= this.context.client.clock.now());
    const cause = faults[0] ?? waits[0]?.cause;
    return cause ? `, which is stalled: ${cause}` : "";
  }
}

function countingOf(workflow: Workflow, { step, mode }: Waiting): Counting | undefined {
  if (!step?.clock || mode !== "enforce" || firstHold({ ...step, mode, workflow }, "lasting")) return undefined;
  const { cause, evidence, terms, hold } = step.verdict.stall;
  return {
    step: shorten(step.attempt.node.name, workflow.name.length + LONGEST.name),
    count: 1,
    cause: cause.name,
    evidence: shorten(safeText(evidence), LONGEST.evidence),
    failsAt: failsAt(step.verdict),
    allowed: terms.deadline,
    hold: hold?.reason,
  };
}
