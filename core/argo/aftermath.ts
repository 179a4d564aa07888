import { allNodes, type Node, stepNameOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/** How a step's next attempt ended. "pending" means that it has not ended, or that it may yet come. */
export type Aftermath = "succeeded" | "failed-again" | "none" | "pending";

interface Attempts {
  /** By the id of the attempt before. */
  next: Map<string, Node>;
  /** The names of the Retry nodes that have not ended. */
  openRetries: Set<string>;
}

/** Argo adds one to a node's name for each Retry node around it. A loop's items are `(0:value)`, and do not match. */
const ATTEMPT_NUMBER = /\((\d+)\)/g;

/**
 * What followed the failure of this attempt. An attempt that was under way when its Workflow ended, or was deleted, stays
 * "pending": nothing says how it would have ended.
 */
export function aftermathOf(workflow: Workflow, node: Node): Aftermath {
  const next = nextAttemptOf(workflow, node);
  if (next) return !next.finished ? "pending" : next.phase === "Succeeded" ? "succeeded" : "failed-again";
  const { openRetries } = attemptsOf(workflow);
  const retries = [...node.name.matchAll(ATTEMPT_NUMBER)].map(({ index }) => node.name.slice(0, index));
  return !workflow.over && retries.some((name) => openRetries.has(name)) ? "pending" : "none";
}

/** Whichever of the retries around the step made it: `wf(0).train(2)` can be followed by `wf(1).train(0)`. */
export function nextAttemptOf(workflow: Workflow, node: Node): Node | undefined {
  return attemptsOf(workflow).next.get(node.id);
}

/** Going through a large Workflow's nodes again for each of its steps would take minutes. */
const known = new WeakMap<Workflow, Attempts>();

function attemptsOf(workflow: Workflow): Attempts {
  const attempts = known.get(workflow) ?? findAttempts(allNodes(workflow));
  known.set(workflow, attempts);
  return attempts;
}

function findAttempts(nodes: readonly Node[]): Attempts {
  const found: Attempts = { next: new Map(), openRetries: new Set() };
  const byStep = new Map<string, { node: Node; numbers: number[] }[]>();
  for (const node of nodes) {
    if (node.type === "Retry" && !node.finished) found.openRetries.add(node.name);
    // A step that `when` or `depends` left out of one round was not tried in it.
    if (node.type === "Retry" || node.phase === "Skipped" || node.phase === "Omitted") continue;
    const numbers = [...node.name.matchAll(ATTEMPT_NUMBER)].map(([, number]) => Number(number));
    if (numbers.length === 0) continue;
    byStep.getOrInsert(stepNameOf(node.name), []).push({ node, numbers });
  }
  for (const tries of byStep.values()) {
    tries.sort((a, b) => a.numbers.map((number, level) => number - (b.numbers[level] ?? 0)).find(Boolean) ?? 0);
    for (const [index, { node }] of tries.entries()) {
      const before = tries[index - 1];
      if (before) found.next.set(before.node.id, node);
    }
  }
  return found;
}
