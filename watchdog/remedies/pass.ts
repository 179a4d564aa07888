import pLimit from "p-limit";
import { argoActivity } from "../../core/argo/confirmation.ts";
import { failureAction, hasFailures } from "../../core/argo/history.ts";
import type { WorkflowRef } from "../../core/argo/identity.ts";
import { isTimeToNudge, isTurnToWrite, type Pace, pollDelay, waitsOn } from "../../core/argo/pacing.ts";
import { markedNode, type Move, nextMove } from "../../core/argo/protocol.ts";
import { failNodesPatch, nudgePatch } from "../../core/argo/workflow-writes.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { ApiError, hasStatus, isGone, isRefusal } from "../../kube/api-error.ts";
import type { Requeue } from "../../kube/work-queue.ts";
import type { MarkedPod, MarkedPods } from "../cache/marked-pods.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportFailed, reportRefused } from "../report/failures.ts";
import { type PodWrites } from "./moves.ts";
import type { Progress, Task } from "./progress.ts";

export interface PassParts {
  context: Context;
  cache: MarkedPods;
  reader: WorkflowReader;
  writes: PodWrites;
  progressOf(marked: MarkedPod): Progress;
  releasesAt: number | undefined;
}

const PODS_AT_ONCE = 8;
const MOVES_PER_PASS = 16;
const CONFLICTS_PER_PASS = 5;

const writesNode = (move: Move | undefined): boolean => move?.kind === "failNode" || move?.kind === "restoreMessage";

/** Takes the enforcements of one workflow as far as they can go on one read of it. */
export class Pass {
  private workflow: Workflow | undefined;
  private readonly errors: unknown[] = [];
  /** Those that were there when the Workflow had been read. A later one may be of a node that the read lacks. */
  private marked: MarkedPod[];

  constructor(
    private readonly parts: PassParts,
    private readonly ref: WorkflowRef,
    private readonly pace: Pace,
    marked: MarkedPod[],
  ) {
    this.marked = marked;
  }

  /** One pod's error keeps no other from being finished, and is thrown at the end. */
  async run(workflow: Workflow | undefined): Promise<Requeue> {
    const { context, reader } = this.parts;
    this.see(workflow);
    await this.movePods();
    if (await this.writeNodes()) await this.movePods();
    const moves = this.marked.flatMap((marked) => this.parts.progressOf(marked).last ?? []);
    if (this.workflow && isTimeToNudge(moves, this.pace, this.now())) {
      this.pace.nudges += 1;
      await reader.patch(this.ref, nudgePatch(this.workflow, context.client.clock.now()));
    }
    if (this.errors.length > 0) throw this.errors[0];

    const delayOf = (marked: MarkedPod): number =>
      pollDelay(marked, this.parts.progressOf(marked).last, this.pace, this.now(), context.client.clock.now());
    const soonest = this.marked.reduce((least, marked) => Math.min(least, delayOf(marked)), Infinity);
    // A large batch settles a pod at a time, and each pass reads the whole Workflow.
    return Math.max(soonest, Math.min(this.marked.length * 5, SECOND));
  }

  private see(workflow: Workflow | undefined): void {
    this.workflow = workflow;
    const activity = workflow && this.marked.length > 0 ? argoActivity(workflow) : 0;
    for (const marked of workflow ? this.marked : []) {
      const progress = this.parts.progressOf(marked);
      const isFinished = workflow && markedNode(workflow, marked)?.finished;
      progress.baseline = isFinished ? Math.min(progress.baseline ?? activity, activity) : undefined;
      progress.accepted = activity > (progress.baseline ?? Infinity);
      this.report(marked);
    }
  }

  /** By what is seen and not by what was sent, since a write can land without an answer. */
  private report(marked: MarkedPod): void {
    const { context } = this.parts;
    const progress = this.parts.progressOf(marked);
    const node = this.workflow && markedNode(this.workflow, marked);
    const isStopped = marked.mark.order === "stop-only" && marked.pod.phase === "Failed";
    const isFailed = isStopped || node?.phase === "Failed" || node?.phase === "Error";
    if (progress.report === "made") return;
    if (isFailed) {
      void reportFailed(context, marked, node, progress.report === "resumed");
      // Our own write of a node carries the history with it. Otherwise Argo has ended the node, or is about to.
      const isRecorded = node?.message === marked.mark.message && this.workflow && hasFailures(this.workflow);
      if (!isRecorded) context.history.add(this.ref, failureAction(marked.mark, marked.mark.nodeId, marked.pod.name));
    }
    progress.report = isFailed ? "made" : "owed";
  }

  private plan(marked: MarkedPod, mayWrite: boolean): Move {
    const { context, releasesAt } = this.parts;
    const situation = { workflow: this.workflow, now: context.client.clock.now(), mayWrite, releasesAt };
    return nextMove(this.parts.progressOf(marked).enforcementOf(marked), situation);
  }

  /** Makes every move that needs no write to the Workflow. */
  private async movePods(): Promise<void> {
    const { pace } = this;
    const moves = this.marked.map((marked) => this.plan(marked, false));
    pace.readySince = moves.some((move) => waitsOn(move, "turn")) ? (pace.readySince ?? this.now()) : undefined;
    const mayWrite = isTurnToWrite(moves, pace, this.now());
    await pLimit(PODS_AT_ONCE).map(this.marked, (marked) =>
      this.movePod(marked, mayWrite).catch((error: unknown) => this.errors.push(error)),
    );
    this.marked = this.marked.filter((marked) => this.parts.cache.has(marked));
  }

  private async movePod(marked: MarkedPod, mayWrite: boolean): Promise<void> {
    const { cache, writes } = this.parts;
    const progress = this.parts.progressOf(marked);
    progress.last = undefined;
    let [made, conflicts]: [Move["kind"] | undefined, number] = [undefined, 0];
    for (let moves = 0; moves < MOVES_PER_PASS && cache.has(marked); moves++) {
      // A release takes the pod out of the watch, which is no cause for doubt.
      if (made !== "release" && (marked.isInDoubt || (marked.gone && moves === 0))) await this.reread(marked);
      const move = this.plan(marked, mayWrite);
      if (made && move.kind !== made) progress.noteSuccess(made);
      if (move.kind === "forget") return cache.forget(marked);
      if (move.kind === "wait" || writesNode(move)) return void (progress.last = move);

      this.pace.activeAt = this.now();
      try {
        if (move.kind === made) throw new ApiError(422, "the write was accepted and had no effect");
        made = undefined;
        progress.mayBeSealed ||= move.kind === "seal";
        await writes.make(marked, move, this.workflow);
        progress.noteMade((made = move.kind));
        this.report(marked);
      } catch (error) {
        cache.doubt(marked);
        const isRace = hasStatus(error, 409) || isGone(error, marked.pod);
        if (isRace && ++conflicts < CONFLICTS_PER_PASS) continue;
        this.noteFailure(marked, move, error);
        throw error;
      }
    }
  }

  /** Once that is given up, the watch's copy of the pod has to do. Each write holds only if it is still right. */
  private async reread(marked: MarkedPod): Promise<void> {
    const progress = this.parts.progressOf(marked);
    if (progress.hasGivenUp("readPod")) return;
    await this.parts.writes.reread(marked).catch((error: unknown) => {
      this.noteFailure(marked, { kind: "readPod" }, error);
      throw error;
    });
    progress.noteSuccess("readPod");
  }

  /** Fails every node that is ready, in one write. Returns whether there was any. */
  private async writeNodes(): Promise<boolean> {
    const { reader } = this.parts;
    const lastOf = (marked: MarkedPod): Move | undefined => this.parts.progressOf(marked).last;
    const ready = this.marked.filter((marked) => writesNode(lastOf(marked)));
    for (let conflicts = 1; ; conflicts++) {
      const batch = ready.filter((marked) =>
        writesNode((this.parts.progressOf(marked).last = this.plan(marked, true))),
      );
      if (!this.workflow || batch.length === 0) return ready.length > 0;
      try {
        const read = this.workflow;
        const { workflow } = await reader.failNodes(read, (now) => failNodesPatch(read, batch, now));
        Object.assign(this.pace, { wroteAt: this.now(), activeAt: this.now(), nudges: 0 });
        this.see(workflow);
        if (batch.every((marked) => writesNode(this.plan(marked, true))))
          throw new ApiError(422, "the write was accepted and had no effect");
        for (const marked of batch) this.parts.progressOf(marked).noteSuccess(lastOf(marked)?.kind ?? "failNode");
        return true;
      } catch (error) {
        if ((hasStatus(error, 409) || isGone(error, this.ref)) && conflicts < CONFLICTS_PER_PASS) {
          this.see((await reader.get(this.ref)).workflow);
          continue;
        }
        for (const marked of batch) this.noteFailure(marked, lastOf(marked) ?? { kind: "failNode" }, error);
        throw error;
      }
    }
  }

  private noteFailure(marked: MarkedPod, { kind }: { kind: Task }, error: unknown): void {
    if (this.parts.progressOf(marked).noteFailure(kind, isRefusal(error)))
      reportRefused(this.parts.context, marked, kind, error);
  }

  private now(): number {
    return this.parts.context.client.localClock.now();
  }
}
