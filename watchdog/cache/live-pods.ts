import { LRUCache } from "lru-cache";
import { isAgent } from "../../core/argo/agent.ts";
import type { WorkflowRef } from "../../core/argo/identity.ts";
import { isTerminal, type Pod } from "../../core/objects/pod.ts";

const MOST_WORKFLOWS = 20_000;
/** If these all end while the workflow's other pods do not change, it is taken to have none. */
const MOST_PODS = 16;
const AGENT = -1;

/**
 * Which workflows have a pod that has not ended, in a few bytes each. It only says how soon to read a Workflow and what to
 * report, so it may be wrong: nothing is failed on its word.
 */
export class LivePods {
  private readonly byWorkflow = new LRUCache<string, number[]>({ max: MOST_WORKFLOWS });

  note(pod: Pod, isGone: boolean): void {
    const key = keyOf({ namespace: pod.namespace, uid: pod.owner?.uid ?? "" });
    // The end of a UID is random, and this much of it is a small integer.
    const id = isAgent(pod) ? AGENT : parseInt(pod.uid.slice(-7), 16) || 0;
    const known = this.byWorkflow.get(key) ?? [];
    const isLive = !isGone && (id === AGENT || !isTerminal(pod));
    if (isLive === known.includes(id) || (isLive && id !== AGENT && known.length >= MOST_PODS)) return;
    const live = isLive ? known.concat(id) : known.filter((other) => other !== id);
    if (live.length > 0) this.byWorkflow.set(key, live);
    else this.byWorkflow.delete(key);
  }

  /** The agent does not count, since it stays when its steps have ended. */
  hasStep(workflow: WorkflowRef): boolean {
    return this.byWorkflow.get(keyOf(workflow))?.some((id) => id !== AGENT) ?? false;
  }

  hasAgent(workflow: WorkflowRef): boolean {
    return this.byWorkflow.get(keyOf(workflow))?.includes(AGENT) ?? false;
  }

  /** Before a list, which does not show the pods that have gone. */
  clear(namespace: string | undefined): void {
    for (const key of [...this.byWorkflow.keys()])
      if (namespace === undefined || key.startsWith(`${namespace}/`)) this.byWorkflow.delete(key);
  }
}

function keyOf({ namespace, uid }: Pick<WorkflowRef, "namespace" | "uid">): string {
  return `${namespace}/${uid.slice(0, 36)}`;
}
