import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { aftermathOf } from "../../core/argo/aftermath.ts";
import { workflowKey, workflowOfKey, type WorkflowRef } from "../../core/argo/identity.ts";
import { type Mark, nodeOfMark } from "../../core/argo/mark.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { namespaceOf, NEVER, type Requeue } from "../../kube/work-queue.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";

type Failed = Pick<Mark, "nodeId" | "nodeStartedAt"> & { pod: string };

/** Past this many failed attempts, those of the workflow that has been quiet longest are let go. */
const MOST_ATTEMPTS = 10_000;

/**
 * Logs what followed each failure, so that `history` can tell once the Workflow is gone. It learns that from the reads
 * that are made anyway, and from one more when the workflow has ended.
 */
export class RetryLog {
  private readonly awaited = new LRUCache<string, Failed[]>({
    maxSize: MOST_ATTEMPTS,
    sizeCalculation: ({ length }) => length,
  });

  constructor(private readonly log: Logger) {}

  follow(workflow: WorkflowRef, pod: string, { nodeId, nodeStartedAt }: Mark): void {
    const key = workflowKey(workflow);
    this.awaited.set(key, [...(this.awaited.get(key) ?? []), { pod, nodeId, nodeStartedAt }]);
  }

  /** The workflows that are followed, in one namespace or in all. */
  keys(namespace: string | undefined): string[] {
    return [...this.awaited.keys()].filter((key) => namespace === undefined || namespaceOf(key) === namespace);
  }

  see(workflow: Workflow): void {
    const key = workflowKey(workflow);
    const left = this.awaited.peek(key)?.filter((failed) => !this.settle(workflow, failed));
    if (left?.length) this.awaited.set(key, left);
    else if (left) this.awaited.delete(key);
  }

  /** For a workflow that has ended. The read comes back through `see`. */
  async lastLook(key: string, reader: WorkflowReader): Promise<Requeue> {
    if (this.awaited.has(key))
      await reader.with(workflowOfKey(key), { canWait: true }, () => undefined).finally(() => this.awaited.delete(key));
    return NEVER;
  }

  /** Returns whether there is no more to learn of it. */
  private settle(workflow: Workflow, failed: Failed): boolean {
    const node = nodeOfMark(workflow, failed);
    const result = node && (node.finished ? aftermathOf(workflow, node) : "pending");
    const { namespace, name, uid: workflowUid } = workflow;
    if (result && result !== "pending")
      this.log.info(
        { namespace, workflow: name, workflowUid, nodeId: failed.nodeId, pod: failed.pod, result },
        "retry ended",
      );
    return result !== "pending";
  }
}
