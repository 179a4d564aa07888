import type { WorkflowRef } from "../../core/argo/identity.ts";
import type { Mark } from "../../core/argo/mark.ts";
import type { Node } from "../../core/argo/node.ts";
import { failureMessage, safeText } from "../../core/decision/message.ts";
import type { Verdict } from "../../core/decision/verdict.ts";
import { shorten } from "../../core/json/plain-text.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { events as eventResource } from "../../core/objects/resources.ts";
import { MINUTE } from "../../core/policy/duration.ts";
import { messageOf } from "../../kube/api-error.ts";
import type { Context } from "../context.ts";

/** A pod that does not exist has the name that it would have, and no UID. */
type PodRef = Pick<Pod, "namespace" | "name" | "uid">;

interface Failing {
  pod: PodRef;
  workflow: WorkflowRef;
  mark: Mark;
}

/** Events last an hour by default. For an older failure, the lack of one says nothing. */
const EVENTS_LAST = 30 * MINUTE;
/** The name of a loop's node holds its item. */
const LONGEST_NAME = 500;

/** The log line, the count and the Events. `isResumed` means that an earlier process may have given them before it died. */
export async function reportFailed(
  context: Context,
  marked: Failing,
  node: Node | undefined,
  isResumed: boolean,
): Promise<void> {
  if (marked.mark.isLate || (isResumed && (await wasReported(context, marked)))) return;
  const {
    pod,
    workflow,
    mark: { cause, phase, order, seconds, nodeId },
  } = marked;
  const message = safeText(marked.mark.message);
  const about = { namespace: pod.namespace, workflow: workflow.name, workflowUid: workflow.uid, pod: pod.name, nodeId };
  const step = node && shorten(safeText(node.name), LONGEST_NAME);
  context.log.info({ ...about, step, cause, phase, order, seconds, message }, "step failed");
  context.retryLog.follow(workflow, pod.name, marked.mark);
  context.metrics.failures.inc({ namespace: pod.namespace, cause });
  context.events.record(pod, workflow, { reason: "StepFailed", topic: cause, message });
}

export function reportWouldFail(
  { log, metrics, events }: Context,
  pod: PodRef,
  workflow: WorkflowRef,
  { stall, waited }: Extract<Verdict, { kind: "fail" }>,
): void {
  const [cause, message] = [stall.cause.name, failureMessage(stall, waited)];
  log.info(
    { namespace: workflow.namespace, workflow: workflow.name, pod: pod.name, cause, message },
    "step would be failed",
  );
  metrics.wouldFail.inc({ namespace: workflow.namespace, cause });
  events.record(pod, workflow, {
    reason: "StepWouldFail",
    topic: cause,
    message: `Observe mode, so it was not failed: ${message}`,
  });
}

export function reportNotFailed(
  { log, metrics, events }: Context,
  pod: PodRef,
  workflow: WorkflowRef,
  reason: string,
): void {
  log.warn(
    { namespace: workflow.namespace, workflow: workflow.name, pod: pod.name, reason: safeText(reason) },
    "step is due and cannot be failed",
  );
  metrics.blocked.inc({ namespace: workflow.namespace });
  events.record(pod, workflow, {
    reason: "StepNotFailed",
    topic: "",
    message: `The step is past its deadline and was left as it is: ${reason}`,
  });
}

export function reportRefused(
  { log, metrics, events }: Context,
  { pod, workflow }: Failing,
  move: string,
  error: unknown,
): void {
  const reason = safeText(messageOf(error));
  log.error(
    { namespace: pod.namespace, workflow: workflow.name, pod: pod.name, move, error: reason },
    "a write was refused",
  );
  metrics.blocked.inc({ namespace: pod.namespace });
  events.record(pod, workflow, {
    reason: "StepNotFailed",
    topic: move,
    message: `A request (${move}) was refused, and is tried again: ${reason}`,
  });
}

async function wasReported({ client }: Context, { pod, mark }: Failing): Promise<boolean> {
  if (client.clock.now() - Date.parse(mark.at) > EVENTS_LAST) return true;
  await client.turn(pod.namespace, true);
  const query = { fieldSelector: `involvedObject.uid=${pod.uid},reason=StepFailed` };
  const found = await client.listAll({ resource: eventResource, namespace: pod.namespace }, query).catch(() => []);
  return found.length > 0;
}
