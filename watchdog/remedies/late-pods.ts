import { absentPod, attemptOf } from "../../core/argo/attempt.ts";
import { argoActivity } from "../../core/argo/confirmation.ts";
import { nodeIdOfPod, podNameOf, workflowKey, workflowOf, workflowOfKey } from "../../core/argo/identity.ts";
import { type Mark, nodeOfMark, readMark } from "../../core/argo/mark.ts";
import { argoAnnotations, keys, taskResults } from "../../core/argo/names.ts";
import { digestNodeName, type Node } from "../../core/argo/node.ts";
import { taskResultOutputsPatch } from "../../core/argo/outputs.ts";
import { lateMarkPatch, sealPatch } from "../../core/argo/pod-writes.ts";
import { readWorkflowMarks, type Sequel, sequelOf, tidyPatch } from "../../core/argo/podless.ts";
import { failuresPatch, type NodeFailure, nudgePatch } from "../../core/argo/workflow-writes.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { ifGone, ignoring, isRefusal } from "../../kube/api-error.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { Bars } from "../cache/bars.ts";
import type { MarkedPods } from "../cache/marked-pods.ts";
import { readPodsOf } from "../cache/node-pods.ts";
import type { StepCache } from "../cache/step-cache.ts";
import { stepKey, type TrackedStep } from "../cache/tracked-step.ts";
import type { WorkflowReader } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { reportFailed } from "../report/failures.ts";
import { podTarget } from "./moves.ts";

export interface LatePodsParts {
  reader: WorkflowReader;
  marked: MarkedPods;
  steps: StepCache;
  bars: Bars;
}

/** What this process has done and seen since a workflow's last write. After a crash it is done or seen again. */
interface Watch {
  /** By the local clock. */
  since: number;
  /** The nodes whose pods are looked out for. */
  nodeIds: Set<string>;
  /** The failures that this process is writing, until they have been seen and reported. */
  owed: { mark: Mark; podName: string; lost: TrackedStep | undefined }[];
  /** The marks by node, once the API server has confirmed the write. */
  landed?: Map<string, Mark>;
  /** The `digestNodeName` of each new pod's node. A pod name does not identify a node that the Workflow lacks. */
  created: Set<string>;
  /** When one of the failed nodes was first seen to have a pod. From then on any new pod may be its retry. */
  podSeenAt?: number;
  /** Argo's activity when the failures were first seen. */
  baseline?: number;
  isSealed?: boolean;
  isNudged?: boolean;
}

/** The longest that an overloaded Argo is taken to go on seeing a pod as it was. */
const ARGOS_LAG = MINUTE;
const MOST_CREATED = 500;
const NUDGE_AFTER = 30 * SECOND;
const RAREST_POLL = 10 * MINUTE;

/**
 * Follows steps that were failed with no pod until Argo has acted, since it may create one all the same while the webhook
 * is down. Its key is a workflow.
 */
export class LatePods implements Reconciler {
  readonly workers = 32;
  private readonly sighted = new Map<string, { pod: Pod; mark: Mark }>();
  private readonly watches = new Map<string, Watch>();

  constructor(
    private readonly context: Context,
    private readonly parts: LatePodsParts,
  ) {}

  /** These are about to be written. `lost` has the records of the pods that were seen to go. */
  expect(key: string, failures: readonly NodeFailure[], lost: ReadonlyMap<string, TrackedStep>): void {
    const owed = failures.map(({ mark, podName }) => ({ mark, podName, lost: lost.get(mark.nodeId) }));
    this.watches.set(key, {
      since: this.now(),
      nodeIds: new Set(owed.map(({ mark }) => mark.nodeId)),
      created: new Set(),
      owed,
    });
  }

  wake(key: string): void {
    this.context.queue.addNow("latePods", key);
  }

  /** The Workflow has marks, which may be an earlier watchdog's. */
  resume(key: string): void {
    if (!this.watches.has(key)) this.wake(key);
  }

  /** The write has landed. */
  confirm(key: string): void {
    const watch = this.watches.get(key);
    if (watch) watch.landed = new Map(watch.owed.map(({ mark }) => [mark.nodeId, mark]));
  }

  /**
   * A pod that comes after the write is from a pass of Argo's that began before it. The next pass is due at once, and
   * may start the retry before it sees that pod, so there is no time to read anything.
   */
  noteNewPod(pod: Pod): void {
    const workflow = this.watches.size > 0 ? workflowOf(pod) : undefined;
    const watch = workflow && this.watches.get(workflowKey(workflow));
    if (!workflow || !watch) return;
    const nodeId = nodeIdOfPod(workflow.name, pod.name) ?? "";
    const mark = watch.landed?.get(nodeId);
    watch.landed?.delete(nodeId);
    if (mark && !readMark(pod)) {
      this.sighted.set(stepKey(pod), { pod, mark });
      this.context.queue.addNow("latePod", stepKey(pod));
    }
    const nodeName = pod.annotations[argoAnnotations.nodeName] ?? "";
    if (watch.created.size < MOST_CREATED) watch.created.add(digestNodeName(nodeName));
    if (this.isRacing(watch) || watch.nodeIds.has(nodeId)) this.wake(workflowKey(workflow));
  }

  /** Its key is a pod. If the one try fails, the workflow's own reconciler sees to it. */
  readonly onSight: Reconciler = {
    workers: 32,
    reconcile: async (key) => {
      const sighted = this.sighted.get(key);
      this.sighted.delete(key);
      if (sighted) await this.stop(sighted.pod, sighted.mark);
      return NEVER;
    },
  };

  async reconcile(key: string): Promise<Requeue> {
    const watch = this.watches.get(key) ?? {
      since: this.now(),
      nodeIds: new Set<string>(),
      created: new Set<string>(),
      owed: [],
    };
    this.watches.set(key, watch);
    const isOver = await this.parts.reader.with(
      workflowOfKey(key),
      {},
      ({ workflow }) => !workflow || this.follow(watch, workflow),
    );
    if (!isOver)
      return this.isRacing(watch) ? SECOND : Math.min(Math.max((this.now() - watch.since) / 2, SECOND), RAREST_POLL);
    if (this.watches.get(key) === watch) this.watches.delete(key);
    return NEVER;
  }

  /** Returns whether there is nothing more to do. */
  private async follow(watch: Watch, workflow: Workflow): Promise<boolean> {
    const { client } = this.context;
    const { reader } = this.parts;
    const marks = readWorkflowMarks(workflow);
    this.report(watch, workflow, marks);
    // A write that went unanswered may yet land.
    if (marks.length === 0) return watch.owed.length === 0 || this.now() - watch.since > MINUTE;
    for (const { nodeId } of marks) watch.nodeIds.add(nodeId);
    const nodes = marks.flatMap((mark) => nodeOfMark(workflow, mark) ?? []);
    const pods = await readPodsOf(client, workflow, nodes);
    const sequels = marks.map((mark) => ({ mark, ...sequelOf(workflow, mark, pods.get(mark.nodeId), watch.created) }));
    if (pods.size > 0) watch.podSeenAt ??= this.now();
    await Promise.all(sequels.map(async (one) => one.kind === "stop" && this.stop(one.pod, one.mark)));
    const undone = sequels.flatMap((one) =>
      one.kind === "failAgain" ? [{ ...attemptOf(workflow, one.node), mark: one.mark }] : [],
    );
    if (undone.length > 0) {
      await reader.failNodes(workflow, (now) => failuresPatch(workflow, undone, now));
      return false;
    }
    const reverted = sequels.flatMap((one) => (one.kind === "tidy" ? [one.node] : []));
    if (reverted.length > 0) {
      await reader.patch(workflow, tidyPatch(workflow, reverted));
      const about = { namespace: workflow.namespace, workflow: workflow.name };
      for (const node of reverted)
        this.context.log.warn(
          { ...about, pod: podNameOf(workflow, node) },
          "Argo created the pod of a step as it was failed, and has taken the failure back",
        );
      return false;
    }
    if (!watch.isSealed)
      for (const node of nodes) if (node.finished && node.machine !== "") await this.seal(workflow, node);
    watch.isSealed = true;

    const activity = argoActivity(workflow);
    const has = (...kinds: Sequel["kind"][]): boolean => sequels.some(({ kind }) => kinds.includes(kind));
    if (has("stop", "guard") && this.isRacing(watch)) return false;
    if (has("watch") || (has("wait") && activity <= (watch.baseline ??= activity))) {
      if (!watch.isNudged && this.now() - watch.since >= NUDGE_AFTER) {
        await reader.patch(workflow, nudgePatch(workflow, client.clock.now()));
        watch.isNudged = true;
      }
      return false;
    }
    // At the resourceVersion, since the next round may have written its own marks.
    const { resourceVersion } = workflow;
    await reader.patch(workflow, { metadata: { resourceVersion, annotations: { [keys.verdict]: null } } });
    await this.parts.bars.lift(workflow, watch.nodeIds);
    return true;
  }

  /** By what is seen and not by what was sent. */
  private report(watch: Watch, workflow: Workflow, marks: readonly Mark[]): void {
    if (!marks.some(({ at }) => at === watch.owed[0]?.mark.at)) return;
    for (const { mark, podName, lost } of watch.owed.splice(0)) {
      if (lost) this.parts.steps.drop(lost, mark.cause);
      const pod = lost?.step.pod ?? absentPod(workflow, { podName });
      void reportFailed(this.context, { pod, workflow, mark }, nodeOfMark(workflow, mark), false);
    }
  }

  /** With a mark of its own, it is fenced and stopped like any other. */
  private async stop(pod: Pod, mark: Mark): Promise<void> {
    const { client, log } = this.context;
    const send = async (withDeadline: boolean): Promise<boolean> =>
      this.parts.marked.put(
        "MODIFIED",
        await client.patch(podTarget(pod), lateMarkPatch(pod, mark, withDeadline), { urgent: true }),
      );
    await send(true)
      .catch((error: unknown) => (isRefusal(error) ? send(false) : Promise.reject(error as Error)))
      .catch(ifGone(pod));
    log.warn(
      { namespace: pod.namespace, pod: pod.name },
      "Argo created the pod of a step that had been failed; stopping it",
    );
  }

  /** An earlier pod may have opened a task result, and Argo would wait for its outputs. */
  private async seal(workflow: Workflow, node: Node): Promise<void> {
    const { client } = this.context;
    const target = { resource: taskResults, namespace: workflow.namespace, name: node.id };
    const sealed = await client.patch(target, sealPatch).catch(ifGone(target));
    const outputs = sealed && taskResultOutputsPatch(sealed, attemptOf(workflow, node).template);
    if (outputs) await client.patch(target, outputs).catch(ignoring(422));
  }

  private isRacing({ podSeenAt = -Infinity }: Watch): boolean {
    return this.now() < podSeenAt + ARGOS_LAG;
  }

  private now(): number {
    return this.context.client.localClock.now();
  }
}
