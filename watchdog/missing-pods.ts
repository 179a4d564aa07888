import { argoActivity } from "../core/argo/confirmation.ts";
import { nodeIdOfPod, nodeOfPod, workflowOfKey } from "../core/argo/identity.ts";
import { isUnexplained } from "../core/argo/lost-pod.ts";
import { argoLabels } from "../core/argo/names.ts";
import { type Node, nodeOf } from "../core/argo/node.ts";
import { nudgePatch } from "../core/argo/workflow-writes.ts";
import type { Workflow } from "../core/argo/workflow.ts";
import { isAbandoned, NO_SIGNS, SIGN_LASTS, type SignsOfArgo, withSign } from "../core/decision/missing-pod.ts";
import { MINUTE, SECOND } from "../core/policy/duration.ts";
import { NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { ArgoActivity } from "./cache/argo-activity.ts";
import type { StepCache } from "./cache/step-cache.ts";
import { stepKey, type TrackedStep } from "./cache/tracked-step.ts";
import type { WorkflowReader } from "./cache/workflow-reader.ts";
import type { Context } from "./context.ts";
import { podTarget } from "./remedies/moves.ts";

export interface MissingPodsParts {
  steps: StepCache;
  reader: WorkflowReader;
  argo: ArgoActivity;
  isFollowed(namespace: string): boolean;
  /** Told of a workflow when Argo has given up on a pod that was never seen, or no longer has. */
  onChange(workflow: string): void;
}

interface Search {
  /** The record of the pod, unless it went while nobody was watching. */
  tracked?: TrackedStep;
  /** A live read has shown that there is no such pod. */
  isConfirmed?: boolean;
  /** The last nudge, with Argo's activity on the workflow then. */
  nudge?: { at: number; activity: number };
  /** Only what follows a nudge counts, since Argo may otherwise have had no reason to look. */
  signs: SignsOfArgo;
  /** The node, once Argo has given up on it. */
  abandoned?: string;
}

/** Three of Argo's requeue periods. It has usually replaced the pod in one. */
export const CHECK_EVERY = 30 * SECOND;
const CHECK_RARELY = 3 * MINUTE;

/** Follows a workflow's steps whose pods were deleted before they started, until Argo replaces them or shows that it will not. */
export class MissingPods implements Reconciler {
  readonly workers = 8;
  /** By workflow, and then by the pod's name. */
  private readonly searches = new Map<string, Map<string, Search>>();

  constructor(
    private readonly context: Context,
    private readonly parts: MissingPodsParts,
  ) {}

  /** The Workflow waits for these pods to start, and no watch has shown them. */
  suspect(key: string, podNames: readonly string[]): void {
    if (podNames.length === 0) return;
    const searches = this.searchesOf(key);
    for (const name of podNames) searches.getOrInsert(name, { signs: NO_SIGNS });
    this.context.queue.add("missingPods", key, CHECK_EVERY);
  }

  isAbandoned(key: string, { id }: Node): boolean {
    for (const { abandoned } of this.searches.get(key)?.values() ?? []) if (abandoned === id) return true;
    return false;
  }

  async reconcile(key: string): Promise<Requeue> {
    const { client, stop } = this.context;
    const { steps, reader } = this.parts;
    const [ref, searches] = [workflowOfKey(key), this.searchesOf(key)];
    for (const tracked of steps.ofWorkflow(key)) {
      const { pod, gone } = tracked.step;
      if (gone && tracked.mode === "off") steps.drop(tracked);
      else if (gone && searches.get(pod.name)?.tracked !== tracked)
        searches.set(pod.name, { tracked, signs: NO_SIGNS });
    }
    for (const [name, search] of searches) {
      const pod = { namespace: ref.namespace, name };
      // It may only have been labelled completed, or have started just after its Workflow was read.
      const found = search.isConfirmed ? undefined : await client.get(podTarget(pod), { canWait: true, signal: stop });
      if (found) steps.putPod("MODIFIED", found);
      search.isConfirmed = true;
      const { tracked } = search;
      const isBack = tracked ? !steps.has(tracked) || !tracked.step.gone : steps.current(stepKey(pod)) !== undefined;
      if (found || isBack || !this.parts.isFollowed(ref.namespace)) this.end(key, name, search);
    }
    const requeue =
      searches.size === 0
        ? NEVER
        : await reader.with(ref, { canWait: true }, ({ workflow }) => this.check(key, workflow));
    if (searches.size === 0) this.searches.delete(key);
    return requeue;
  }

  private async check(key: string, workflow: Workflow | undefined): Promise<Requeue> {
    const { steps, argo, reader } = this.parts;
    const now = this.context.client.clock.now();
    const activity = workflow ? argoActivity(workflow) : 0;
    const toNudge: Search[] = [];
    let next = NEVER;
    for (const [name, search] of this.searchesOf(key)) {
      const { tracked, nudge, isConfirmed } = search;
      const node = workflow && !workflow.over ? nodeFor(workflow, name, tracked) : undefined;
      if (!workflow || node?.phase !== "Pending") {
        if (tracked?.step.gone) steps.drop(tracked);
        this.end(key, name, search);
        continue;
      }
      const controller = tracked?.step.pod ?? {
        namespace: workflow.namespace,
        labels: { [argoLabels.instanceId]: workflow.instanceId ?? "" },
      };
      const isWaiting = !isUnexplained(workflow, node);
      const isAlive = nudge && (activity > nudge.activity || argo.hasWorkedSince(controller, nudge.at));
      if (!isWaiting && isAlive) search.signs = withSign(search.signs, now);
      if (!isWaiting && isConfirmed && (isAlive || !nudge)) toNudge.push(search);
      const isGivenUp = isAbandoned(workflow, node, search.signs, now);
      if (tracked && isGivenUp !== tracked.step.gone?.unexplained) steps.noteAbandoned(tracked, isGivenUp);
      if (!tracked && isGivenUp !== (search.abandoned !== undefined)) this.parts.onChange(key);
      search.abandoned = isGivenUp && !tracked ? node.id : undefined;
      next = Math.min(
        next,
        isWaiting || (!isAlive && now - (nudge?.at ?? now) > SIGN_LASTS) ? CHECK_RARELY : CHECK_EVERY,
      );
    }
    // Each write makes Argo discard a pass, so the lost steps of a loop share one.
    if (workflow && toNudge.length > 0) await reader.patch(workflow, nudgePatch(workflow, now));
    for (const search of toNudge) search.nudge = { at: this.context.client.clock.now(), activity };
    return next;
  }

  private end(key: string, podName: string, { abandoned }: Search): void {
    this.searches.get(key)?.delete(podName);
    if (abandoned !== undefined) this.parts.onChange(key);
  }

  private searchesOf(key: string): Map<string, Search> {
    return this.searches.getOrInsertComputed(key, () => new Map());
  }
}

function nodeFor(workflow: Workflow, podName: string, tracked: TrackedStep | undefined): Node | undefined {
  return tracked ? nodeOfPod(workflow, tracked.step.pod) : nodeOf(workflow, nodeIdOfPod(workflow.name, podName) ?? "");
}
