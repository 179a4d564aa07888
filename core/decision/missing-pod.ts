import { isUnexplained } from "../argo/lost-pod.ts";
import type { Node } from "../argo/node.ts";
import type { Workflow } from "../argo/workflow.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";

/** When a step whose pod has gone is `PodDeleted`. Argo usually replaces the pod, and while it is down nobody is to blame. */

/** The times that Argo has been seen at work since the pod went. */
export interface SignsOfArgo {
  count: number;
  lastAt: number;
}

export const NO_SIGNS: SignsOfArgo = { count: 0, lastAt: -Infinity };

/** Two of Argo's requeue periods. A second sign this long after the first shows that Argo had time to replace the pod. */
const BETWEEN_SIGNS = 20 * SECOND;
/** With no sign for this long Argo may be down, and the clock stops. */
export const SIGN_LASTS = 10 * MINUTE;

export function withSign(signs: SignsOfArgo, at: number): SignsOfArgo {
  return at < signs.lastAt + BETWEEN_SIGNS ? signs : { count: signs.count + 1, lastAt: at };
}

/** Whether a working Argo has left this node without a pod, and for no reason. */
export function isAbandoned(workflow: Workflow, node: Node | undefined, signs: SignsOfArgo, now: number): boolean {
  return signs.count >= 2 && now < signs.lastAt + SIGN_LASTS && node !== undefined && isUnexplained(workflow, node);
}
