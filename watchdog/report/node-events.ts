import { LRUCache } from "lru-cache";
import { workflowKey } from "../../core/argo/identity.ts";
import { MESSAGE_PREFIX } from "../../core/argo/mark.ts";
import { argoAnnotations } from "../../core/argo/names.ts";
import { allNodes, type Node } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { timestamp } from "../../core/json/fields.ts";
import type { EventRecorder } from "./event-recorder.ts";

/**
 * Argo gives an Event for each node that it ends, and sensors listen for those. For a node that it finds already ended it
 * gives none, so this does. It goes by what is seen and not by what was sent, since a write can land without an answer.
 */
export class NodeEvents {
  private readonly expected = new LRUCache<string, { finishedAt: string; earlier: Set<string> }>({ max: 1000 });

  constructor(private readonly events: EventRecorder) {}

  /** Call it before a write that fails nodes of this Workflow as of `now`. */
  expect(workflow: Workflow, now: number): void {
    const finishedAt = timestamp(now);
    const earlier = new Set(failedAt(workflow, finishedAt).map(({ id }) => id));
    this.expected.set(workflowKey(workflow), { finishedAt, earlier });
  }

  see(workflow: Workflow): void {
    const expected = this.expected.peek(workflowKey(workflow));
    const nodes = expected ? failedAt(workflow, expected.finishedAt).filter(({ id }) => !expected.earlier.has(id)) : [];
    if (nodes.length > 0) this.expected.delete(workflowKey(workflow));
    for (const { id, name, type, phase, message, startedAt = 0 } of nodes)
      this.events.recordAsArgo(workflow, {
        reason: phase === "Error" ? "WorkflowNodeError" : "WorkflowNodeFailed",
        topic: id,
        message: `${phase} node ${name}: ${message}`,
        annotations: {
          [argoAnnotations.nodeType]: type,
          [argoAnnotations.nodeName]: name,
          [argoAnnotations.nodeId]: id,
          [argoAnnotations.nodeStartTime]: `${startedAt}000000`,
        },
      });
  }
}

function failedAt(workflow: Workflow, finishedAt: string): Node[] {
  return allNodes(workflow).filter(
    ({ finished, raw, message }) => finished && raw.finishedAt === finishedAt && message.startsWith(MESSAGE_PREFIX),
  );
}
