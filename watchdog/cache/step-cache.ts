import { isDeepStrictEqual } from "node:util";
import { workflowKey, workflowOf, workflowOfArtifactGC } from "../../core/argo/identity.ts";
import { readMark } from "../../core/argo/mark.ts";
import { isOursOrArgos } from "../../core/argo/names.ts";
import { readStopping } from "../../core/argo/sidecars.ts";
import { templateOfPod } from "../../core/argo/template.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { Look } from "../../core/decision/looking.ts";
import { clearedClocks } from "../../core/decision/recovery.ts";
import { resumed, unwatched } from "../../core/decision/stall-state.ts";
import { withEvent } from "../../core/diagnosis/event-log.ts";
import { isPlainlyHealthy, type Step, withWorkflow } from "../../core/diagnosis/step.ts";
import type { Surroundings } from "../../core/diagnosis/surroundings.ts";
import { type Json, record, text, time } from "../../core/json/fields.ts";
import { type PodEvent, trimEvent } from "../../core/objects/event.ts";
import { isOlder } from "../../core/objects/metadata.ts";
import { type Pod, trimPod } from "../../core/objects/pod.ts";
import { keptOverrides } from "../../core/policy/overrides.ts";
import { stampFor } from "../../core/policy/policy.ts";
import type { Change } from "../../kube/reflector.ts";
import type { Context } from "../context.ts";
import { EVENT_SOURCE } from "../report/event-recorder.ts";
import { reportSidecarsStopped } from "../report/heals.ts";
import { logStallEnd } from "../report/stall-log.ts";
import type { Controls } from "./controls.ts";
import type { Coverage } from "./coverage.ts";
import { EarlyEvents } from "./early-events.ts";
import type { LivePods } from "./live-pods.ts";
import type { StepJudge } from "./step-judge.ts";
import type { StepStore } from "./step-store.ts";
import {
  held,
  isWorthKeeping,
  newRecord,
  shifted,
  stepKey,
  type StepRecord,
  type TrackedStep,
} from "./tracked-step.ts";

export interface StepCacheParts {
  store: StepStore;
  judge: StepJudge;
  controls: Controls;
  coverage: Coverage;
  live: LivePods;
  /** Whether the watches are bringing every change to this namespace's pods and Events. */
  isWatched(namespace: string): boolean;
}

/** Judging a pod takes time by the square of its containers. */
const MOST_CONTAINERS = 500;

/**
 * The steps worth following, and the one writer of their records. Each change advances the step's clocks and queues its
 * key. Healthy pods are not held: the watch brings them whole if they change.
 */
export class StepCache {
  private readonly earlyEvents = new EarlyEvents();
  private jumped = 0;

  constructor(
    private readonly context: Context,
    private readonly parts: StepCacheParts,
  ) {}

  /** The step as of now. Undefined if it is not followed, or cannot be judged until the watches are whole. */
  current(key: string): TrackedStep | undefined {
    this.followClock();
    const tracked = this.parts.store.get(key);
    if (!tracked || !this.canJudge(tracked)) return undefined;
    if (tracked.isStale || (tracked.judgement?.reviewAt ?? 0) <= this.now()) this.advance(tracked);
    return this.parts.store.get(key);
  }

  /** Like `current`, for each step of a workflow. */
  ofWorkflow(key: string): TrackedStep[] {
    return this.parts.store.ofWorkflow(key).flatMap((tracked) => this.current(tracked.key) ?? []);
  }

  /** As they were last judged, in one namespace or in all. */
  all(namespace?: string): TrackedStep[] {
    return this.parts.store.all(namespace);
  }

  /** Takes a pod from a watch, a list or a live read. Undefined if its namespace has not opted in. */
  putPod(change: Change, raw: Json): Pod | undefined {
    const { store, controls, coverage } = this.parts;
    const namespace = text(record(raw.metadata).namespace);
    if (controls.modeOf(namespace) === "off") return undefined;
    const pod = trimPod(raw, isOursOrArgos);
    const known = store.get(stepKey(pod));
    const isSamePod = known?.step.pod.uid === pod.uid;
    if (!coverage.isLatest(namespace, pod.name, change !== "LISTED")) return pod;
    if (known && (isOlder(pod, known.step.pod) || (change === "DELETED" && !isSamePod))) return pod;

    this.parts.live.note(pod, change === "DELETED");
    const mark = readMark(pod);
    if (known && mark) this.drop(known, isSamePod ? mark.cause : undefined);
    else if (known && change === "DELETED") this.lose(known);
    else if (known && isSamePod) this.update(known, pod);
    else if (!mark && change !== "DELETED" && (known || !isPlainlyHealthy(pod))) this.add(pod, raw, known);
    return pod;
  }

  putEvent(change: Change, raw: Json): void {
    const { store, controls, coverage } = this.parts;
    const namespace = text(record(raw.metadata).namespace);
    if (raw.reason === "Pulled" && change !== "DELETED") this.notePull(change, raw);
    const tracked = store.ofPod(text(record(raw.involvedObject).uid));
    const mayBeEarly =
      change !== "LISTED" && controls.modeOf(namespace) !== "off" && coverage.gapIn(namespace) !== "full";
    const isWanted = change !== "DELETED" && (tracked ? tracked.workflow.namespace === namespace : mayBeEarly);
    const event = isWanted ? trimEvent(raw) : undefined;
    if (!event || event.source === EVENT_SOURCE) return;

    this.followClock();
    const { clock } = this.context.client;
    const arrival = { now: clock.now(), isLive: change !== "LISTED", isSurelyNow: clock.agreesWithLocal };
    if (!tracked) return this.earlyEvents.keep(event, arrival);
    const events = withEvent(tracked.step.events, event, arrival);
    if (events !== tracked.step.events) this.change(tracked, { events }, events.at(-1));
  }

  /** The step's pod has left the watch: it was deleted, or labelled completed. */
  lose(tracked: TrackedStep): void {
    if (!this.has(tracked) || tracked.step.gone) return;
    if (tracked.replaceable) this.change(tracked, { events: [], gone: { unexplained: false } });
    else this.drop(tracked);
  }

  noteAbandoned(tracked: TrackedStep, unexplained: boolean): void {
    if (this.has(tracked) && tracked.step.gone) this.change(tracked, { gone: { unexplained } });
  }

  /** Keeps what lasts from a read of the step's Workflow. An undefined one has been deleted. */
  noteWorkflow(tracked: TrackedStep, workflow: Workflow | undefined): void {
    if (!this.has(tracked)) return;
    const own: StepRecord = tracked;
    const { node, ...rest } = workflow ? withWorkflow(tracked.step, workflow) : { ...tracked.step, over: true };
    const step = { ...rest, node: node && { ...node, message: "", children: [], raw: {} } };
    const layers = {
      workflow: keptOverrides(workflow?.annotations ?? {}),
      workflowMetadata: workflow && keptOverrides(workflow.declaredAnnotations),
    };
    if (isDeepStrictEqual([step, layers], [tracked.step, tracked.workflowLayers])) return;
    own.workflowLayers = layers;
    const policy = this.parts.judge.policyOf(tracked);
    if (!policy.stamp) own.stamp = stampFor(policy);
    this.change(tracked, step);
  }

  noteSurroundings(tracked: TrackedStep, surroundings: Surroundings | undefined, look: Look | undefined): void {
    if (!this.has(tracked)) return;
    const own: StepRecord = tracked;
    own.look = look;
    if (!isDeepStrictEqual(surroundings, tracked.step.surroundings)) return this.change(own, { surroundings });
    this.context.queue.add("step", tracked.key);
  }

  /** What has been written on the step's pod, or done about it in observe mode. */
  noteReported(tracked: TrackedStep, news: Partial<Pick<StepRecord, "countdown" | "wouldFail" | "isCureTried">>): void {
    if (this.has(tracked)) this.change(Object.assign(tracked, news), {});
  }

  /** `failed` names the cause, when stallwatch has failed the step. */
  drop(tracked: TrackedStep, failed?: string): void {
    if (!this.has(tracked)) return;
    const policy = this.parts.judge.policyOf(tracked);
    for (const clock of tracked.state?.clocks ?? [])
      logStallEnd(this.context, tracked, policy, clock, clock.cause === failed ? "failed" : "vanished");
    this.forget(tracked);
  }

  /** A policy, a mode, a hold or the watches have changed, so these steps are to be judged again. */
  invalidate(steps: readonly TrackedStep[]): void {
    for (const tracked of steps as StepRecord[]) {
      if (this.parts.controls.modeOf(tracked.workflow.namespace) === "off") this.forget(tracked);
      tracked.isStale = true;
      this.context.queue.add("step", tracked.key);
    }
  }

  /** Changes to these steps may have been missed since then. */
  noteGap(namespace: string | undefined, since: number): void {
    for (const tracked of this.parts.store.all(namespace))
      if (tracked.state?.watched)
        tracked.state = unwatched(tracked.state, tracked.isStale ? Math.min(tracked.state.at, since) : since);
  }

  noteEventsListed(namespace: string): void {
    const listed = this.parts.store.all(namespace).filter(({ awaitsEvents }) => awaitsEvents);
    for (const tracked of listed) tracked.awaitsEvents = false;
    this.invalidate(listed);
  }

  /** False once it has been dropped, or its pod replaced. */
  has(tracked: TrackedStep): boolean {
    return this.parts.store.get(tracked.key) === tracked;
  }

  /** A listed Event is dated by when it was first stored, since its last time is by the kubelet's clock. */
  private notePull(change: Change, raw: Json): void {
    const lastAt = change === "LISTED" ? time(record(raw.metadata).creationTimestamp) : this.now();
    this.parts.judge.notePull({ message: text(raw.message), lastAt: lastAt ?? 0 });
  }

  private add(pod: Pod, raw: Json, known: TrackedStep | undefined): void {
    const { store, coverage } = this.parts;
    const workflow = workflowOf(pod) ?? workflowOfArtifactGC(pod);
    // A pod that Argo has made in place of another carries on with its clocks.
    const previous = known && workflow && workflowKey(known.workflow) === workflowKey(workflow) ? known : undefined;
    if (previous) store.delete(previous);
    else if (known) this.drop(known);
    const gap = coverage.gapIn(pod.namespace);
    if (!workflow || (gap === "full" && !previous)) return;
    if (pod.containers.length > MOST_CONTAINERS)
      return coverage.refuse(pod, `it has more than ${MOST_CONTAINERS} containers`);

    this.followClock();
    const step = { pod, events: this.earlyEvents.take(pod.uid), template: templateOfPod(raw) };
    const tracked = newRecord(step, workflow, previous, this.now());
    tracked.awaitsEvents = gap === "unlisted";
    store.add(tracked);
    this.change(tracked, {});
  }

  private update(tracked: StepRecord, pod: Pod): void {
    // The kubelet reports a pod that is being deleted as Failed, whether or not it had started.
    if (pod.phase !== "Failed" || pod.deletedAt === undefined) tracked.replaceable = pod.phase === "Pending";
    // By what is seen and not by what was sent, since a write can land without an answer.
    if (readStopping(pod) && !readStopping(tracked.step.pod))
      reportSidecarsStopped(this.context, pod, tracked.workflow, tracked.judgement?.cure?.stall.since);
    this.change(tracked, { pod: held(pod), gone: undefined });
  }

  /** The clocks must see every change. Past its namespace's allowance a step waits its turn, and that time counts as unwatched. */
  private change(tracked: StepRecord, news: Partial<Step>, newEvent?: PodEvent): void {
    const { store, coverage } = this.parts;
    this.followClock();
    tracked.step = Object.assign({}, tracked.step, news);
    tracked.isStale = true;
    if (this.canJudge(tracked) && coverage.mayJudge(tracked.step)) this.advance(tracked);
    else if (tracked.state?.watched) tracked.state = unwatched(tracked.state);
    store.measure(tracked, newEvent);
    this.context.queue.add("step", tracked.key);
    this.shedExcess();
  }

  private advance(tracked: StepRecord): void {
    const { judge, store } = this.parts;
    const isFirst = tracked.judgement === undefined;
    // Not before now: only a step that has been judged moves with the clock, should that turn out to be behind.
    if (isFirst && tracked.state) tracked.state = resumed(tracked.state, this.now());
    const { judgement, policy, mode } = judge.judge(tracked);
    const cleared = clearedClocks(tracked.state, judgement.state, tracked.step);
    for (const clock of cleared.clocks)
      logStallEnd(this.context, tracked, policy, clock, cleared.recovered ? "recovered" : "vanished");
    tracked.outage = judge.file(tracked, mode === "off" ? [] : judgement.stalls, cleared);
    Object.assign(tracked, {
      judgement,
      mode,
      state: judgement.state,
      isStale: false,
      hasBadOverrides: policy.problems.length > 0,
    });

    if (!isWorthKeeping(tracked)) this.drop(tracked);
    else if (isFirst) store.measure(tracked);
  }

  /** A step that is shed has not ended, so nothing is logged of it. Its countdown stays on its pod, to resume from. */
  shedExcess(): void {
    for (const tracked of this.parts.store.excess()) {
      this.parts.coverage.shed(tracked.workflow.namespace);
      this.forget(tracked);
    }
  }

  private forget(tracked: TrackedStep): void {
    this.parts.judge.file(tracked, []);
    this.parts.store.delete(tracked);
    this.context.queue.add("step", tracked.key); // Or its timer would stay until it fell due.
    if (tracked.countdown) this.context.queue.add("workflowMessage", workflowKey(tracked.workflow));
    if (tracked.state?.moves) this.context.queue.add("followMove", tracked.key);
  }

  private canJudge({ awaitsEvents, workflow }: TrackedStep): boolean {
    return !awaitsEvents && this.parts.isWatched(workflow.namespace);
  }

  /** When the cluster's clock is set, every time that is held moves with it, so that no wait grows or shrinks. */
  private followClock(): void {
    const by = this.context.client.clock.jumped - this.jumped;
    if (by === 0) return;
    this.jumped += by;
    this.parts.judge.outages.shift(by);
    // A step that has not been judged holds only the times that the cluster gave it.
    const judged = this.parts.store.all().filter(({ judgement }) => judgement);
    for (const tracked of judged) {
      Object.assign(tracked, shifted(tracked, by));
    }
    this.invalidate(judged);
  }

  private now(): number {
    return this.context.client.clock.now();
  }
}
