import { LRUCache } from "lru-cache";
import { hasMovedOn, tasksOf } from "../../core/argo/agent.ts";
import { workflowKey } from "../../core/argo/identity.ts";
import { readMark } from "../../core/argo/mark.ts";
import { taskSets } from "../../core/argo/names.ts";
import type { Node } from "../../core/argo/node.ts";
import { abandonPatch, dropFinalizerPatch } from "../../core/argo/pod-writes.ts";
import { hasWithdrawn, settlePatch, withdrawPatch } from "../../core/argo/task-set.ts";
import { failuresPatch, type NodeFailure } from "../../core/argo/workflow-writes.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { isStillProof, isToReplace } from "../../core/decision/agent-pod.ts";
import type { Json } from "../../core/json/fields.ts";
import type { Pod } from "../../core/objects/pod.ts";
import type { Target } from "../../core/objects/resources.ts";
import { MINUTE } from "../../core/policy/duration.ts";
import { hasStatus, ifGone } from "../../kube/api-error.ts";
import type { CallOptions } from "../../kube/client.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import { type MarkedPod, type MarkedPods, trimMarkedPod } from "../cache/marked-pods.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportFailed, reportRefused } from "../report/failures.ts";
import type { Commit } from "./commit.ts";
import { podTarget } from "./moves.ts";

export interface FailTasksParts {
  cache: MarkedPods;
  reader: WorkflowReader;
  /** `drain` has none, and begins nothing. */
  commit?: Commit<MarkedPod>;
}

/** After this long of errors, what is left to do is given up and the mark is taken back. */
const PATIENCE = 3 * MINUTE;
const REST = MINUTE;
const AT_ONCE: CallOptions = { urgent: true };

/** Fails the HTTP and plugin steps that wait for a stalled agent pod, and has Argo replace the pod. Its key is a workflow. */
export class FailTasks implements Reconciler {
  readonly workers = 16;
  /** Whether this process made the mark, and whether it has reported the failure. */
  private readonly reports = new WeakMap<MarkedPod, "owed" | "made">();
  /** The workflows whose last mark came to nothing. Their agents are due again at once. */
  private readonly rests: LRUCache<string, true>;
  /** By the local clock. */
  private readonly failing = new WeakMap<MarkedPod, { since: number; error: unknown }>();

  constructor(
    private readonly context: Context,
    private readonly parts: FailTasksParts,
  ) {
    this.rests = new LRUCache({ max: 10_000, ttl: REST, ttlResolution: 0, perf: context.client.localClock });
  }

  async reconcile(key: string): Promise<Requeue> {
    const { cache, reader, commit } = this.parts;
    const rest = this.rests.getRemainingTTL(key);
    const due = rest > 0 ? [] : (commit?.due(key).batch ?? []);
    const ref = (due[0] ?? cache.agentsOf(key)[0])?.workflow;
    try {
      if (ref)
        await reader.with(ref, {}, async (read) => {
          for (const begun of (await commit?.commit(due, read)) ?? []) this.reports.set(begun, "owed");
          for (const marked of cache.agentsOf(key)) await this.finish(marked, read.workflow);
        });
    } catch (error) {
      for (const tracked of due) commit?.noteError(tracked, error);
      for (const marked of cache.agentsOf(key)) await this.giveUpIfStuck(marked, error);
      if (cache.agentsOf(key).length > 0) throw error;
    }
    return Math.max(commit?.due(key).requeue ?? NEVER, this.rests.getRemainingTTL(key));
  }

  /** Each write is made only if the live objects show that it is needed, so this can be begun again at any point. */
  private async finish(marked: MarkedPod, read: Workflow | undefined): Promise<void> {
    const { client } = this.context;
    const { mark } = marked;
    const target = taskSetOf(marked);
    let [pod, taskSet] = await Promise.all([this.livePod(marked), client.get(target)]);
    let workflow = read;
    const isFresh = (): boolean => isStillProof(mark, client.clock.now());
    const toFail = (): NodeFailure[] =>
      read && pod && isFresh() && !hasMovedOn(pod, mark) ? tasksOf(read, marked, taskSet).toFail : [];
    // What follows holds only until Argo's next pass, so no request waits or is repeated: after an error all is read again.
    await client.turn(marked.workflow.namespace);
    if (toFail().length > 0) {
      const withdrawal = withdrawPatch(taskSet, nodesOf(toFail()));
      if (withdrawal) taskSet = await client.patch(target, withdrawal, AT_ONCE);
      // An agent that has still not started has not seen the tasks.
      pod = await this.livePod(marked, AT_ONCE);
    }
    const failures = toFail();
    if (read && failures.length > 0) {
      this.reports.getOrInsert(marked, "owed");
      ({ workflow } = await this.parts.reader.failNodes(read, (now) => failuresPatch(read, failures, now), AT_ONCE));
    } else if (read) {
      // No write has shown that the read, which the requests since may have outlasted, is still true.
      ({ workflow } = await this.parts.reader.get(marked.workflow, AT_ONCE));
    }

    const failed = workflow ? tasksOf(workflow, marked, taskSet).failed : [];
    const report = this.reports.get(marked);
    if (failed.length > 0 && report !== "made") {
      this.reports.set(marked, "made");
      for (const one of failed)
        void reportFailed(this.context, { ...marked, mark: one.mark }, one.node, report === undefined);
    }
    const failing = this.failing.get(marked);
    if (failed.length === 0 && failing && !isFresh()) reportRefused(this.context, marked, "failTasks", failing.error);
    if (failed.length === 0) this.rests.set(workflowKey(marked.workflow), true);
    await this.settle(marked, workflow, taskSet);
    if (pod)
      await (workflow && !hasMovedOn(pod, mark) && isToReplace(pod, workflow, failed)
        ? this.replace(pod)
        : this.release(pod));
    this.parts.cache.forget(marked);
  }

  private async settle(marked: MarkedPod, workflow: Workflow | undefined, taskSet: Json | undefined): Promise<void> {
    const failed = workflow ? nodesOf(tasksOf(workflow, marked, taskSet).failed) : [];
    const patch = settlePatch(taskSet, workflow, failed);
    const target = taskSetOf(marked);
    if (patch) await this.context.client.patch(target, patch, AT_ONCE).catch(ifGone(target));
  }

  /** At once: Argo would end every step of an agent that it sees Failed, and burn their retries on it. */
  private async replace(pod: Pod): Promise<void> {
    const { client } = this.context;
    const { uid, resourceVersion } =
      pod.finalizers.length > 0
        ? trimMarkedPod(await client.patch(podTarget(pod), dropFinalizerPatch(pod), AT_ONCE))
        : pod;
    await client.forceDelete(podTarget(pod), { uid, resourceVersion }, AT_ONCE).catch(ifGone(pod));
  }

  private async release(pod: Pod): Promise<void> {
    await this.context.client.patch(podTarget(pod), abandonPatch(pod, true)).catch(ifGone(pod));
  }

  /** Undefined if it is gone, or another watchdog has taken the mark back. */
  private async livePod({ pod: known, mark }: MarkedPod, options?: CallOptions): Promise<Pod | undefined> {
    const raw = await this.context.client.get(podTarget(known), options);
    const pod = raw && trimMarkedPod(raw);
    return pod?.uid === known.uid && readMark(pod)?.at === mark.at ? pod : undefined;
  }

  private async giveUpIfStuck(marked: MarkedPod, error: unknown): Promise<void> {
    if (hasStatus(error, 409)) return;
    const now = this.context.client.localClock.now();
    const since = this.failing.get(marked)?.since ?? now;
    this.failing.set(marked, { since, error });
    if (now - since < PATIENCE) return;
    this.failing.delete(marked);
    reportRefused(this.context, marked, "failTasks", error);
    // If this fails too the mark stays, since nothing else would lead anyone back to the withdrawn tasks.
    const taskSet = await this.context.client.get(taskSetOf(marked));
    if (hasWithdrawn(taskSet))
      await this.parts.reader.with(marked.workflow, {}, ({ workflow }) => this.settle(marked, workflow, taskSet));
    const pod = await this.livePod(marked);
    if (pod) await this.release(pod);
    this.parts.cache.forget(marked);
  }
}

function taskSetOf({ workflow: { namespace, name } }: MarkedPod): Target {
  return { resource: taskSets, namespace, name };
}

function nodesOf(failures: readonly NodeFailure[]): Node[] {
  return failures.map(({ node }) => node);
}
