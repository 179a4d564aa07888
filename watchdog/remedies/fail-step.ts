import { unfinishedMark } from "../../core/argo/mark.ts";
import type { Pace } from "../../core/argo/pacing.ts";
import { isFenced, markedNode } from "../../core/argo/protocol.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { ignoring, isRefusal } from "../../kube/api-error.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { MarkedPod, MarkedPods } from "../cache/marked-pods.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportRefused } from "../report/failures.ts";
import type { Gauges } from "../report/metrics.ts";
import type { Commit } from "./commit.ts";
import { PodWrites } from "./moves.ts";
import { Pass } from "./pass.ts";
import { Progress } from "./progress.ts";

export interface FailStepParts {
  cache: MarkedPods;
  reader: WorkflowReader;
  /** `drain` has none, and begins nothing. */
  commit?: Commit<MarkedPod>;
  drainsAt?: number;
}

/** The remedy of last resort. Its key is a workflow, whose due nodes go in one write. */
export class FailStep implements Reconciler {
  readonly workers = 32;
  private readonly progress = new WeakMap<MarkedPod, Progress>();
  private readonly paces = new Map<string, Pace>();
  private readonly writes: PodWrites;

  constructor(
    private readonly context: Context,
    private readonly parts: FailStepParts,
  ) {
    this.writes = new PodWrites(context.client, parts.cache);
  }

  async reconcile(key: string): Promise<Requeue> {
    const { cache, reader, commit, drainsAt } = this.parts;
    const due = commit?.due(key).batch ?? [];
    const marked = cache.ofWorkflow(key);
    const ref = (due[0] ?? marked[0])?.workflow;
    let [requeue, wasRead] = [NEVER, false];
    try {
      // Argo cannot see these pods, and the write of their nodes holds only at the resourceVersion that was read.
      const isFencedFirst = (one: MarkedPod): boolean => one.mark.order === "fence-first" && this.progress.has(one);
      const willDo = (recent: Workflow): boolean =>
        due.length === 0 && marked.every((one) => isFencedFirst(one) && markedNode(recent, one));
      if (ref)
        requeue = await reader.with(ref, { willDo }, async (read) => {
          wasRead = true;
          const begun = (await commit?.commit(due, read)) ?? [];
          for (const one of begun) Object.assign(this.progressOf(one), { report: "owed", mayBeSealed: false });
          const releasesAt = cache.hasRoom(ref.namespace) ? drainsAt : 0;
          for (const one of marked) this.progressOf(one).noteSuccess("readWorkflow");
          const parts = {
            context: this.context,
            cache,
            reader,
            writes: this.writes,
            releasesAt,
            progressOf: this.progressOf,
          };
          return new Pass(parts, ref, this.paceOf(key), [...new Set([...marked, ...begun])]).run(read.workflow);
        });
    } catch (error) {
      for (const tracked of wasRead ? [] : due) commit?.noteError(tracked, error);
      for (const one of wasRead ? [] : marked) await this.undoIfStuck(one, error);
      if (marked.length > 0 || wasRead) throw error;
    } finally {
      if (cache.ofWorkflow(key).length === 0) this.paces.delete(key);
    }
    return Math.min(requeue, commit?.due(key).requeue ?? NEVER);
  }

  gauges(): Gauges["enforcements"] {
    const now = this.context.client.clock.now();
    return this.parts.cache
      .all()
      .filter(({ pod, gone }) => gone || unfinishedMark(pod))
      .map((marked) => ({
        state: this.progress.get(marked)?.baseline === undefined ? "failing" : "confirming",
        seconds: (now - Date.parse(marked.mark.at)) / SECOND,
      }));
  }

  /** A fenced pod whose Workflow cannot be read is given back to Argo. Reading the pod shows that this is no outage of the API server. */
  private async undoIfStuck(marked: MarkedPod, error: unknown): Promise<void> {
    const progress = this.progressOf(marked);
    if (progress.baseline !== undefined || marked.mark.order === "stop-only" || !isFenced(marked.pod)) return;
    await this.writes.reread(marked).catch(ignoring(403));
    if (marked.gone || !unfinishedMark(marked.pod)) return;
    if (progress.noteFailure("readWorkflow", isRefusal(error)))
      reportRefused(this.context, marked, "readWorkflow", error);
    if (!progress.hasGivenUp("readWorkflow")) return;
    await this.writes.make(marked, { kind: "handOver" }, undefined);
    progress.noteMade("handOver");
  }

  private readonly progressOf = (marked: MarkedPod): Progress =>
    this.progress.getOrInsertComputed(marked, () => new Progress(this.context.client));

  private paceOf(key: string): Pace {
    return this.paces.getOrInsertComputed(key, () => ({
      wroteAt: -Infinity,
      activeAt: this.context.client.localClock.now(),
      nudges: 0,
      readySince: undefined,
    }));
  }
}
