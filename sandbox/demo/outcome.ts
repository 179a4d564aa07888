import { keys } from "../../core/argo/names.ts";
import type { Store } from "../api/store.ts";
import { nodesOf, W, type Workflow } from "../argo/workflow.ts";
import { hasEnded, type Pod } from "../objects.ts";
import { causeIn } from "./narrator.ts";
import { minutesAndSeconds } from "./screen.ts";
import { NAMESPACE, type Story } from "./stories.ts";

/** Times are kept to the second. */
const EARLY = 2000;
/** A fault shows a moment after its pod is made, and a pull that is under way at the deadline is waited for. */
const LATE = 20_000;

export interface Outcome {
  summary: string;
  problems: string[];
}

/** Compares what became of a story's workflow with what should have. */
export function outcomeOf(story: Story, store: Store): Outcome {
  const workflow = store.get<Workflow>({ plural: "workflows", namespace: NAMESPACE, name: story.name });
  const { phase = "not started", startedAt = "" } = workflow?.status ?? {};
  const nodes = Object.values(workflow ? nodesOf(workflow) : {}).filter(({ type }) => type === "Pod");
  const attempts = nodes.map((node) => causeIn(node.message) ?? node.phase);
  const pods = store
    .list<Pod>({ plural: "pods" })
    .filter(({ metadata }) => metadata.labels?.[`${W}workflow`] === story.name);

  const problems: string[] = [];
  const [summary, expected] = [summarised(phase, attempts), summarised(story.phase, story.attempts)];
  if (summary !== expected) problems.push(`expected ${expected}`);
  if (story.firstFailure !== undefined) {
    const due = story.firstFailure * 1000;
    const lateness = Date.parse(nodes[0]?.finishedAt ?? "") - Date.parse(startedAt) - due;
    if (!(lateness >= -EARLY && lateness <= LATE))
      problems.push(`expected the first failure at ${minutesAndSeconds(due)}`);
  }
  if (!pods.every(({ metadata }) => metadata.annotations?.[keys.policy])) problems.push("a pod was not stamped");
  if (!pods.every(({ status }) => hasEnded(status))) problems.push("a pod is still waiting or running");
  return { summary, problems };
}

function summarised(phase: string, attempts: string[]): string {
  const counted = [...new Set(attempts)].map((one) => `${attempts.filter((other) => other === one).length} x ${one}`);
  return `${phase} (attempts: ${counted.join(", ")})`;
}
