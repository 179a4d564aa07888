import { waitingTasks } from "../argo/agent.ts";
import type { Mark } from "../argo/mark.ts";
import { STATUS_FINALIZER } from "../argo/names.ts";
import { isSureToRetry } from "../argo/retries.ts";
import { isAtLeast, versionOfImage } from "../argo/version.ts";
import type { NodeFailure } from "../argo/workflow-writes.ts";
import type { Workflow } from "../argo/workflow.ts";
import type { Pod } from "../objects/pod.ts";
import type { Cause } from "../policy/cause.ts";
import { builtInCauses } from "../policy/causes.ts";
import { SECOND } from "../policy/duration.ts";

const MENDED_IN_PLACE = builtInCauses.flatMap(({ name, mendsInPlace }: Cause) => (mendsInPlace ? [name] : []));

/** Unlike a step's pod, an agent is not stopped by its mark, so its fault can clear at any time. Past this it is judged afresh. */
const MARK_LASTS = 10 * SECOND;

export function isStillProof(mark: Mark, now: number): boolean {
  return Math.abs(now - Date.parse(mark.at)) <= MARK_LASTS;
}

/** Whether to delete the agent pod once these steps have been failed, so that their retries get a new one. */
export function isToReplace(pod: Pod, workflow: Workflow, failed: readonly NodeFailure[]): boolean {
  // A pod that lingers on somebody's finalizer would show Argo the phase Failed.
  if (failed.length === 0 || pod.finalizers.some((name) => name !== STATUS_FINALIZER)) return false;
  const version = versionOfImage(pod.containers.find(({ name }) => name === "main")?.image ?? "");
  if (isAtLeast(version, "3.5.5")) return true;
  // Earlier releases create the pod only in a pass that makes a new HTTP node, and then only if they see none. A retry that
  // is made just before they see the deletion gets no agent at all, which is not worth risking when a new pod would do no better.
  if (version !== undefined && failed.some(({ mark }) => MENDED_IN_PLACE.includes(mark.cause))) return false;
  return (
    !waitingTasks(workflow).some(({ type }) => type === "HTTP") ||
    failed.some(({ node, template }) => isSureToRetry(workflow, node, template))
  );
}
