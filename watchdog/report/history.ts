import { type Action, historyMetadata } from "../../core/argo/history.ts";
import { workflowKey, workflowOfKey, type WorkflowRef } from "../../core/argo/identity.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { hasStatus, isRefusal } from "../../kube/api-error.ts";
import { NEVER, type Requeue, type WorkQueue } from "../../kube/work-queue.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";

interface Unwritten {
  actions: Action[];
  /** Tries in a row that came to nothing. */
  setbacks: number;
}

/** Soon, since Argo archives a Workflow as it is when it ends. The later cures of a loop then go together. */
const DELAY = { first: 2 * SECOND, next: 30 * SECOND };
const MOST_SETBACKS = 10;

/**
 * Adds to a Workflow's history what no write of its nodes does: the cures, and the failures that Argo wrote from a stopped
 * pod. It is a courtesy, and the log has the same.
 */
export class HistoryWriter {
  private readonly unwritten = new Map<string, Unwritten>();

  constructor(private readonly queue: Pick<WorkQueue<"history">, "add">) {}

  add(workflow: WorkflowRef, action: Action): void {
    const key = workflowKey(workflow);
    const known = this.unwritten.get(key);
    if (known) return void known.actions.push(action);
    this.unwritten.set(key, { actions: [action], setbacks: 0 });
    this.queue.add("history", key, DELAY.first);
  }

  async write(key: string, reader: WorkflowReader): Promise<Requeue> {
    const [unwritten, ref] = [this.unwritten.get(key), workflowOfKey(key)];
    const actions = [...(unwritten?.actions ?? [])];
    if (!unwritten || actions.length === 0 || unwritten.setbacks++ === MOST_SETBACKS) {
      this.unwritten.delete(key);
      return NEVER;
    }
    try {
      await reader.with(ref, { canWait: true }, async ({ workflow }) => {
        const metadata = workflow && historyMetadata(workflow, actions);
        if (metadata) await reader.patch(ref, { metadata: { resourceVersion: workflow.resourceVersion, ...metadata } });
      });
    } catch (error) {
      if (hasStatus(error, 409)) return DELAY.first;
      if (isRefusal(error)) unwritten.setbacks = MOST_SETBACKS;
      throw error;
    }
    unwritten.actions.splice(0, actions.length);
    unwritten.setbacks = 0;
    return DELAY.next;
  }
}
