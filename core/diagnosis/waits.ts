import { waitingTasks } from "../argo/agent.ts";
import { lockInMessage, lockOfNode, locksHeldBy } from "../argo/locks.ts";
import { isUnexplained } from "../argo/lost-pod.ts";
import { allNodes, type Node } from "../argo/node.ts";
import { withoutQuestion } from "../argo/podless.ts";
import { isPooled, readPooledTask } from "../argo/pool.ts";
import type { Workflow } from "../argo/workflow.ts";
import { record, text, time } from "../json/fields.ts";
import type { Cause } from "../policy/cause.ts";
import { builtInCauses } from "../policy/causes.ts";
import { MINUTE } from "../policy/duration.ts";
import { type WaitCause, waitNamed } from "../policy/waits.ts";
import { customCause, findCause } from "./classify.ts";
import { idleSince } from "./idle.ts";
import { refusalIn } from "./pod-refusal.ts";

/** A wait that no pod shows. */
export interface Wait {
  cause: Cause | WaitCause;
  /** Undefined if the whole workflow waits. */
  node?: Node;
  /** Argo's own words, where it has any. Not yet safe to print. */
  evidence: string;
  /** The lock, the quota or the webhook. */
  subject?: string;
  /** Argo does not date a message, so this is when the node or the workflow began to wait for anything. */
  since: number;
  /** For what is no wait at first: when it becomes one. */
  countsFrom?: number;
}

/** What is known besides the Workflow. */
export interface WaitContext {
  causes?: readonly Cause[];
  /** Tells the nodes that are known to have one. Their messages may be out of date, and their pods say more. */
  hasPod?: (node: Node) => boolean;
  /** Tells the nodes whose pod is gone, and that a working Argo has left without another. */
  isAbandoned?: (node: Node) => boolean;
  /** It is known that there is no agent pod. */
  lacksAgent?: boolean;
}

export const POD_DELETED = "the pod was deleted before it started, and Argo has not replaced it";

/** Argo takes seconds between one step and the next, and minutes when it is overloaded. */
const IDLE_AFTER = 10 * MINUTE;

/** Argo creates the agent pod in the pass that makes the node, and replaces one in its next. */
const AGENT_WITHIN = MINUTE;

/** A healthy pool takes this long to start a worker. */
const POOL_CLAIM_DELAY = MINUTE;

export function waitsOf(workflow: Workflow, now: number, context: WaitContext = {}): Wait[] {
  return comingWaits(workflow, now, context).filter(({ countsFrom = now }) => countsFrom <= now);
}

/** Also those that it will have if it stays as it is. */
export function comingWaits(workflow: Workflow, now: number, context: WaitContext): Wait[] {
  if (workflow.over) return [];
  const phase = text(workflow.status.phase);
  if (phase === "Pending" || (phase === "" && allNodes(workflow).length === 0)) return [queueOf(workflow, now)];

  // A Running workflow that has lost its lock, as after a restart of Argo, stays Running, and so do its nodes.
  const locked = lockWait(workflow, time(workflow.status.startedAt) ?? now);
  if (locked) return [locked];
  const idle = idleSince(workflow);
  if (idle === Infinity) return [];
  if (idle !== undefined)
    return [
      { cause: waitNamed.WorkflowIdle, evidence: idleEvidence(workflow), since: idle, countsFrom: idle + IDLE_AFTER },
    ];
  const ofNodes = allNodes(workflow).flatMap(
    (node) => waitOfNode(workflow, node, now, context) ?? lossOf(workflow, node, now, context) ?? [],
  );
  return context.lacksAgent ? [...ofNodes, ...waitingTasks(workflow).map((node) => agentWait(node, now))] : ofNodes;
}

/** Argo logs why it could not create the agent pod, and says nothing in the Workflow. */
function agentWait(node: Node, now: number): Wait {
  const since = node.startedAt ?? now;
  const evidence = "there is no agent pod to run this step; a quota or a webhook may be refusing it";
  return { cause: waitNamed.PodPostponed, node, evidence, since, countsFrom: since + AGENT_WITHIN };
}

function lossOf(
  workflow: Workflow,
  node: Node,
  now: number,
  { causes = builtInCauses, isAbandoned }: WaitContext,
): Wait | undefined {
  if (!isAbandoned?.(node) || !isUnexplained(workflow, node)) return undefined;
  const name = customCause(causes, "PodLost", POD_DELETED) ?? "PodDeleted";
  const cause = findCause(causes, name, POD_DELETED);
  return cause && { cause, node, evidence: POD_DELETED, since: now };
}

function queueOf(workflow: Workflow, now: number): Wait {
  const { status, raw } = workflow;
  const since = time(record(raw.metadata).creationTimestamp) ?? now;
  const silence = status.phase ? "Argo gives no reason" : "no Argo controller has taken up the workflow";
  return (
    lockWait(workflow, since) ?? { cause: waitNamed.WorkflowQueued, evidence: text(status.message) || silence, since }
  );
}

/** The message can stay after the lock is won. */
function lockWait(workflow: Workflow, since: number): Wait | undefined {
  const evidence = text(workflow.status.message);
  const subject = lockInMessage(evidence);
  const isOver = subject === undefined || locksHeldBy(workflow).some(({ lock }) => lock === subject);
  return isOver ? undefined : { cause: waitNamed.WaitingForLock, evidence, subject, since };
}

function waitOfNode(
  workflow: Workflow,
  node: Node,
  now: number,
  { causes = builtInCauses, hasPod }: WaitContext,
): Wait | undefined {
  const [message, since] = [withoutQuestion(node.message), node.startedAt ?? now];
  const lock = lockOfNode(node);
  if (lock === undefined && !node.finished && isPooled(workflow, node)) return getPoolWait(node, now);
  const refusal = node.type === "Pod" && node.phase === "Pending" ? refusalIn(message, causes) : undefined;
  if ((lock === undefined && !refusal) || hasPod?.(node)) return undefined;
  if (lock !== undefined)
    return { cause: waitNamed.WaitingForLock, node, evidence: message || `Waiting for ${lock}`, subject: lock, since };
  // The message stays for a moment after the lock is won.
  return refusal && lockInMessage(message) === undefined ? { node, evidence: message, since, ...refusal } : undefined;
}

/** Returns the wait of a pooled node that no worker holds. Argo writes no message while the pool is starting or unschedulable. */
function getPoolWait(node: Node, now: number): Wait | undefined {
  const { poolName, isQueued, changedAt } = readPooledTask(node);
  if (!isQueued) return undefined;
  const since = changedAt ?? node.startedAt ?? now;
  const evidence = node.message || "no worker of the pool has claimed this step";
  return {
    cause: waitNamed.WaitingForPool,
    node,
    evidence,
    subject: poolName,
    since,
    countsFrom: since + POOL_CLAIM_DELAY,
  };
}

function idleEvidence(workflow: Workflow): string {
  const daemons = allNodes(workflow).filter(({ type, daemoned, finished }) => type === "Pod" && daemoned && !finished);
  const { parallelism } = workflow.spec;
  const beside = daemons.length > 0 ? `, but for ${daemons.length} daemon(s)` : "";
  const isFull = typeof parallelism === "number" && daemons.length >= parallelism;
  return `no step is under way${beside}${isFull ? `, which use up the parallelism of ${parallelism}` : ""}`;
}
