import { keys, STATUS_FINALIZER } from "../../core/argo/names.ts";
import { dropFinalizerPatch } from "../../core/argo/pod-writes.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { MoveFacts } from "../../core/decision/cure-holds.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { machinesIn, noteKeyOf, type PodMove, withMove } from "../../core/decision/move-note.ts";
import { claimTying, destinationOf } from "../../core/diagnosis/destination.ts";
import { EXECUTORS, progressOf } from "../../core/diagnosis/progress.ts";
import { eventsOf } from "../../core/diagnosis/history.ts";
import { withWorkflow } from "../../core/diagnosis/step.ts";
import type { Json } from "../../core/json/fields.ts";
import { trimMetadata } from "../../core/objects/metadata.ts";
import { mobilityOf } from "../../core/objects/mobility.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import type { Machines } from "../cache/machines.ts";
import type { MoveNotes } from "../cache/move-notes.ts";
import type { StepCache } from "../cache/step-cache.ts";
import type { TrackedStep } from "../cache/tracked-step.ts";
import type { VolumeReads } from "../cache/volume-reads.ts";
import { type Context, SINGLETON } from "../context.ts";
import { toMoveAPod } from "../permissions.ts";
import { CureRemedy } from "./heal.ts";
import { podTarget } from "./moves.ts";
import type { Decision } from "./remedy.ts";

/** For every replica of the webhook to see the note. */
const SETTLE = SECOND;
/** An older note is written again first. `FollowMove` takes one back only much later, so the two cannot cross. */
export const NOTE_FRESH = 20 * SECOND;
/** The oldest list of the Nodes from which a pod is moved, and from which it is left where it is. */
const NODES_FRESH = { toMove: 15 * SECOND, toStay: 2 * MINUTE };
const CLAIMS_FRESH = 15 * SECOND;

/**
 * Replaces a pod on another machine, at no attempt: Argo creates a Pending node's pod again. The first try leaves the
 * webhook a note. The second, judged afresh, deletes the pod. `FollowMove` sees what comes of it, or takes it back.
 */
export class MovePod extends CureRemedy {
  readonly name = "move";
  readonly permissions = toMoveAPod;

  constructor(
    context: Context,
    steps: StepCache,
    private readonly notes: MoveNotes,
    private readonly machines: Machines,
    private readonly volumes: VolumeReads,
  ) {
    super(context, steps);
  }

  /** Each read is made only if nothing that is known by then holds the step. */
  async lookUp(tracked: TrackedStep, rawPod: Json, workflow: Workflow): Promise<MoveFacts> {
    const { client, queue } = this.context;
    const { judgement, mode } = tracked;
    const step = withWorkflow(tracked.step, workflow);
    const mobility = mobilityOf(rawPod);
    const move: MoveFacts = { mobility };
    const isHeld = (): boolean =>
      !judgement ||
      firstHold({ step, verdict: judgement.verdict, cure: judgement.cure, move, mode, workflow }, "lasting") !==
        undefined;

    const avoided = machinesIn(this.notes.get(noteKeyOf(rawPod) ?? ""));
    for (const age of [NODES_FRESH.toStay, NODES_FRESH.toMove]) {
      if (isHeld()) return move;
      queue.add("expiry", SINGLETON, MINUTE);
      const { answer: fleet } = await this.machines.fleet(client.localClock.now() - age);
      move.destination = fleet ? destinationOf(fleet.machines, mobility, step.pod.machine, avoided) : "forbidden";
    }
    if (!isHeld() && step.pod.claims.length > 0) {
      const uses = await this.volumes.mountedClaims(step.pod.namespace, client.localClock.now() - CLAIMS_FRESH, false);
      move.sharedClaim = claimTying(step.pod, uses.answer);
    }
    if (!isHeld() && mode === "enforce") move.webhook = await this.probe(step.pod);
    return move;
  }

  async begin(decision: Decision): Promise<number | undefined> {
    const { client, queue } = this.context;
    const { tracked, step } = decision;
    const { pod } = step;
    if (!this.isNoted(pod)) return this.note(decision).then(() => SETTLE);

    const { uid, resourceVersion } = pod.finalizers.includes(STATUS_FINALIZER)
      ? trimMetadata(await client.patch(podTarget(pod), dropFinalizerPatch(pod), { urgent: true }))
      : pod;
    // With a grace period the kubelet would report the pod as Failed first, and Argo might see that.
    await client.forceDelete(podTarget(pod), { uid, resourceVersion }, { urgent: true });
    this.steps.lose(tracked);
    queue.add("followMove", tracked.key);
    return undefined;
  }

  private async note({
    step: { pod, events },
    workflow,
    judgement: { cure, state },
    rawPod = {},
  }: Decision): Promise<void> {
    const key = noteKeyOf(rawPod);
    if (!cure || !key) throw new Error("the pod belongs to no workflow");
    const { cause, stage, since } = cure.stall;
    const hasExecutor = progressOf(pod, eventsOf(pod, events)).some(
      ({ container, created }) => created && EXECUTORS.includes(container.name),
    );
    const about = { namespace: pod.namespace, workflow: workflow.name, workflowUid: workflow.uid };
    await this.notes.update(key, (note) => {
      const hadFinalizer =
        pod.finalizers.includes(STATUS_FINALIZER) || note?.moves.find(({ podUid }) => podUid === pod.uid)?.hadFinalizer;
      const move: PodMove = {
        pod: pod.name,
        podUid: pod.uid,
        firstPodAt: state.firstPodAt,
        machine: pod.machine,
        at: Math.floor(state.at),
        cause: cause.name,
        stage,
        spent: Math.floor(state.at - since),
        progress: "noted",
        hadFinalizer,
        taskResult:
          hasExecutor || note?.moves.some((one) => one.pod === pod.name && one.taskResult) ? "sealed" : undefined,
      };
      return withMove(note, about, move);
    });
  }

  private isNoted(pod: Pod): boolean {
    const last = this.notes.lastMove(pod);
    return last?.podUid === pod.uid && Math.abs(this.context.client.clock.now() - last.at) < NOTE_FRESH;
  }

  /** The webhook fails open, so only a request through the API server shows that it works. Nothing is stored. */
  private async probe(pod: Pod): Promise<MoveFacts["webhook"]> {
    const metadata = { labels: { [keys.probe]: "true" }, annotations: { [keys.probe]: null } };
    const raw = await this.context.client.patch(podTarget(pod), { metadata }, { query: { dryRun: "All" } });
    const answer = trimMetadata(raw).annotations[keys.probe];
    if (answer === undefined) return "down";
    return this.notes.lastMove(pod)?.podUid === pod.uid && answer !== pod.uid ? "behind" : "up";
  }
}
