import { isTask, waitingTasks } from "../argo/agent.ts";
import { type Attempt, attemptOf } from "../argo/attempt.ts";
import { allNodes, type Node, retryParentOf } from "../argo/node.ts";
import type { Workflow } from "../argo/workflow.ts";
import { record, time } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { keptOverrides } from "../policy/overrides.ts";

/** What the policy needs to know of a step that waits for the agent. */
export interface Task {
  /** When it came to this pod. 0 if it has been there from the pod's start, so that the pod's clocks are its own. */
  since: number;
  /** Those of its own template. Undefined for a step that is to be left alone, as one is if they cannot be worked out. */
  overrides: Attempt["overrides"];
}

/** A step with yet other overrides is left until these have been dealt with. */
const MOST_KINDS = 16;

export function taskOf(workflow: Workflow, node: Node, agent: Pod): Task {
  const attempt = attemptOf(workflow, node);
  // A plugin that is Running has begun work elsewhere, which a retry would begin again.
  const isSpared = node.phase !== "Pending" || mayHaveComeLate(workflow, attempt, agent);
  const overrides = isSpared ? undefined : attempt.overrides;
  // The agent pod has those of `podMetadata` itself, where a person can change them.
  const shared = record(record(workflow.spec.podMetadata).annotations);
  const own =
    overrides && Object.fromEntries(Object.entries(overrides).filter(([key, value]) => shared[key] !== value));
  const { startedAt = 0 } = node;
  return { since: startedAt > (agent.createdAt ?? 0) ? startedAt : 0, overrides: own && keptOverrides(own) };
}

/**
 * Argo does not say when a node won its lock. It had by the time that the agent pod was created only if no other step
 * could have caused that. Under a retry it is the Retry node that waits, and an attempt begins with the lock.
 */
function mayHaveComeLate(workflow: Workflow, { node, template }: Attempt, { createdAt = 0 }: Pod): boolean {
  if (!template.takesLock || retryParentOf(workflow, node)) return false;
  const wasThere = ({ startedAt = 0, raw }: Node): boolean =>
    startedAt <= createdAt && (time(raw.finishedAt) ?? Infinity) > createdAt;
  return !wasThere(node) || allNodes(workflow).some((one) => one.id !== node.id && isTask(one) && wasThere(one));
}

export function overridesKey({ overrides }: Task): string {
  return JSON.stringify(overrides ?? null);
}

/** Of the waiting steps that have the same overrides, the one that came first. */
export function oldestTasks(workflow: Workflow, agent: Pod): Task[] {
  const oldest = new Map<string, Task>();
  const tasks = waitingTasks(workflow).map((node) => taskOf(workflow, node, agent));
  for (const task of tasks.sort((a, b) => a.since - b.since))
    if (!oldest.has(overridesKey(task)) && oldest.size < MOST_KINDS) oldest.set(overridesKey(task), task);
  return [...oldest.values()];
}
