import { podNameOf, type WorkflowRef } from "../../core/argo/identity.ts";
import { awaitsItsPod } from "../../core/argo/lost-pod.ts";
import { MESSAGE_PREFIX } from "../../core/argo/mark.ts";
import { nodeOf } from "../../core/argo/node.ts";
import { readStopping } from "../../core/argo/sidecars.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { isRoutine, quietPeriod } from "../../core/decision/announcement.ts";
import { type StallClock, stop } from "../../core/decision/clocks.ts";
import { safeText } from "../../core/decision/message.ts";
import type { WaitClocks } from "../../core/decision/wait-clocks.ts";
import { stages } from "../../core/diagnosis/fault.ts";
import { time } from "../../core/json/fields.ts";
import { formatRoughly, SECOND } from "../../core/policy/duration.ts";
import { type Policy, termsOf } from "../../core/policy/policy.ts";
import type { Source } from "../../core/policy/stamp.ts";
import type { Mode } from "../../core/policy/words.ts";
import type { TrackedStep } from "../cache/tracked-step.ts";
import type { Context } from "../context.ts";
import { reportHealEnd } from "./heals.ts";

/** The version of the "stall ended" line, which `stallwatch tune` reads. */
const VERSION = 1;

/** One log line for a stall that has ended. */
export function logStallEnd(
  context: Context,
  { step, workflow, mode, wouldFail, state, countdown }: TrackedStep,
  policy: Policy,
  clock: StallClock,
  seen: "recovered" | "failed" | "vanished",
): void {
  const { client } = context;
  const stopping = clock.cause === "MainFinished" ? readStopping(step.pod) : undefined;
  const wasStopped = stopping !== undefined && !stopping.isUndone;
  // A pod that ends leaves the watch as it last was, so only one that was being deleted has vanished.
  if (wasStopped)
    reportHealEnd(
      context,
      step.pod,
      workflow,
      "stop-sidecars",
      seen === "failed" ? seen : step.pod.deletedAt === undefined ? "ended" : "vanished",
    );
  // A stall that a cure has ended says nothing of how long it would have lasted.
  const wasHealed = wasStopped
    ? seen !== "failed"
    : seen === "recovered" && state?.moves && clock.inherited !== undefined;
  const cause = policy.rules.causes.find(({ name }) => name === clock.cause);
  // An error that had passed took only until it was last seen.
  const { spent } = stop(clock, clock.doubted && seen !== "failed" ? clock.seenAt : client.clock.now());
  const wouldHaveFailed = wouldFail === clock.cause;
  // Every healthy pod passes through the causes that are normal at first.
  const isUneventful = cause && isRoutine(cause) && (spent < quietPeriod(cause) || clock.stage === stages.startup);
  if (!cause || mode === "off" || (isUneventful && seen !== "failed" && !wouldHaveFailed && !wasStopped)) return;

  const end = wasHealed ? "healed" : wouldHaveFailed && seen === "vanished" ? "would-have-failed" : seen;
  if (end === "recovered" && countdown?.notice.startsWith(`${cause.name} `))
    reportCleared(context, step.pod, workflow, cause.name, spent);
  const { deadline, source } = termsOf(policy, cause, clock);
  const subject = clock.subject && safeText(clock.subject);
  write(context, workflow, {
    pod: step.pod.name,
    cause: cause.name,
    subject,
    spent,
    deadline,
    source,
    end,
    wouldHaveFailed,
    mode,
  });
}

/** Likewise for the steps with no pod whose clocks have stopped, by this read of their Workflow. */
export function logWaitEnds(context: Context, workflow: Workflow, before: WaitClocks, after: WaitClocks): void {
  for (const [id, { cause, since, allowed, wouldFail: wouldHaveFailed = false }] of before) {
    const node = nodeOf(workflow, id);
    if (!node || after.get(id)?.cause === cause) continue;
    const hasPod = node.phase === "Running" || node.phase === "Succeeded" || awaitsItsPod(node);
    const isFailed = node.finished && node.message.startsWith(`${MESSAGE_PREFIX}${cause}: `);
    const end = isFailed ? "failed" : hasPod ? "recovered" : wouldHaveFailed ? "would-have-failed" : "vanished";
    const spent = Math.max((time(node.raw.finishedAt) ?? context.client.clock.now()) - since, 0);
    write(context, workflow, { pod: podNameOf(workflow, node), cause, spent, deadline: allowed, end, wouldHaveFailed });
  }
}

/** For a stall that has been announced, so that its Warning is not the last word. */
export function reportCleared(
  { events }: Context,
  pod: WorkflowRef,
  workflow: WorkflowRef,
  cause: string,
  after: number,
): void {
  const message = `${cause} has cleared, after ${formatRoughly(after)}.`;
  events.record(pod, workflow, { reason: "StallCleared", topic: cause, message, isNormal: true });
}

interface Line {
  pod: string;
  cause: string;
  subject?: string;
  spent: number;
  deadline: number;
  source?: Source;
  end: string;
  wouldHaveFailed: boolean;
  mode?: Mode;
}

function write({ log, metrics }: Context, { namespace, name }: WorkflowRef, line: Line): void {
  const { pod, cause, subject, spent, deadline, source, end, wouldHaveFailed, mode } = line;
  log.info(
    {
      version: VERSION,
      namespace,
      workflow: name,
      pod,
      cause,
      subject,
      seconds: spent / SECOND,
      // JSON writes `never` as null.
      deadlineSeconds: deadline / SECOND,
      deadlineSource: source,
      end,
      wouldHaveFailed,
      mode,
    },
    "stall ended",
  );
  metrics.stallsEnded.inc({ namespace, cause, end });
  if (end === "recovered") metrics.recovery.observe({ cause }, spent / SECOND);
}
