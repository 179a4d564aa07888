import { isRecord, record, records, text, time } from "../json/fields.ts";
import { writtenTemplate } from "./attempt.ts";
import type { Node } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/** On Argo's main branch, a template with `pool` runs on a shared worker pod. Its node has the type Pod, but no pod. */

/** Argo sets `pooledTask` only once it has enqueued the task. Until then, only the template shows the pool. */
export function isPooled(workflow: Workflow, node: Node): boolean {
  if (node.type !== "Pod") return false;
  if (isRecord(node.raw.pooledTask)) return true;
  const template = writtenTemplate(workflow, node) ?? {};
  const inheritsPool = isRecord(template.container) || isRecord(template.script);
  return isRecord(template.pool) || (inheritsPool && isRecord(record(workflow.spec.templateDefaults).pool));
}

export interface PooledTask {
  poolName: string | undefined;
  /** False once a worker has claimed the task, and true again if that worker releases it. */
  isQueued: boolean;
  /** When the task was last enqueued, claimed or released. */
  changedAt: number | undefined;
}

/** Reads the state of a pooled node's task. A released task's node stays Running, so the phase does not show it. */
export function readPooledTask({ raw, finished }: Node): PooledTask {
  const task = record(raw.pooledTask);
  const conditions = records(task.conditions);
  const isHeld = conditions.some(
    ({ type, status }) => (type === "Claimed" || type === "Interrupted") && status === "True",
  );
  return {
    poolName: text(task.poolName) || undefined,
    isQueued: !finished && !isHeld,
    changedAt: time(conditions.find(({ type }) => type === "Claimed")?.lastTransitionTime) ?? time(task.enqueuedAt),
  };
}
