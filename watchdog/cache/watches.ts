import { argoLabels, keys } from "../../core/argo/names.ts";
import type { Json } from "../../core/json/fields.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { events, pods } from "../../core/objects/resources.ts";
import { SECOND } from "../../core/policy/duration.ts";
import { readStamp } from "../../core/policy/stamp.ts";
import { hasStatus } from "../../kube/api-error.ts";
import { BLIP, type Change, Reflector, type ReflectorOptions, settlingTime } from "../../kube/reflector.ts";
import type { Context } from "../context.ts";
import type { ArgoActivity } from "./argo-activity.ts";
import type { LivePods } from "./live-pods.ts";
import type { MarkedPods } from "./marked-pods.ts";
import type { StepCache } from "./step-cache.ts";
import { stepKey, type TrackedStep } from "./tracked-step.ts";
import { watchFailed } from "./watch-failed.ts";

export interface Caches {
  steps: StepCache;
  marked: MarkedPods;
  argo: ArgoActivity;
  live: LivePods;
  onNewPod(pod: Pod): void;
}

export const UNFINISHED_PODS = { labelSelector: `${argoLabels.workflow},${argoLabels.completed}!=true` };
export const POD_EVENTS = { fieldSelector: "involvedObject.kind=Pod" };

/** A timer this often shows whether the process itself has been frozen. */
const HEARTBEAT = 5 * SECOND;

/** The watches on one namespace, or on the whole cluster: pods with our label, unfinished pods, and their Events. */
export class Watches {
  readonly marked: Reflector;
  private readonly pods: Reflector;
  private readonly events: Reflector;
  private unlisted = new Map<string, TrackedStep>();
  /** While a list is coming in, a pod may be there without its Events. */
  private isSynced = false;
  /** By the local clock, as is `beatAt`. */
  private settledAt = 0;
  private beatAt = 0;
  private cancelHeartbeat?: () => void;

  constructor(
    private readonly context: Context,
    readonly namespace: string | undefined,
    private readonly caches: Caches,
  ) {
    const { steps, marked } = caches;
    this.marked = new Reflector(context.client, {
      ...marked.watch(namespace),
      onObject: (change, raw) => {
        // A fenced pod leaves the other watch without showing its mark.
        if (marked.put(change, raw)) steps.putPod("MODIFIED", raw);
      },
    });
    this.pods = this.reflect("pods", {
      target: { resource: pods, namespace },
      query: UNFINISHED_PODS,
      onObject: (change, raw) => this.onPod(change, raw),
      onListStart: (brokenFor) => {
        this.beginGap(brokenFor);
        caches.live.clear(namespace);
        this.unlisted = new Map(steps.all(namespace).map((tracked) => [tracked.key, tracked]));
      },
      onListEnd: () => {
        for (const tracked of this.unlisted.values()) steps.lose(tracked);
        this.unlisted.clear();
        // Events of pods that were not yet known have been thrown away.
        this.events.relist();
      },
    });
    this.events = this.reflect("events", {
      target: { resource: events, namespace },
      query: POD_EVENTS,
      onObject: (change, raw) => steps.putEvent(change, raw),
      onListStart: (brokenFor) => this.beginGap(brokenFor),
      onListEnd: () => {
        this.isSynced = this.pods.hasListed;
        steps.invalidate(steps.all(namespace));
      },
    });
  }

  /** In the order of starting: what was begun is finished first. */
  get reflectors(): [string, Reflector][] {
    return Object.entries({ enforcements: this.marked, pods: this.pods, events: this.events });
  }

  /** Clocks advance only while this holds, so that no time is counted as watched that was not. */
  get isWhole(): boolean {
    return this.isSynced && this.pods.isUnbroken && this.events.isUnbroken && !this.wasFrozen();
  }

  /** How long until a step may be failed. After the API server has been away, kubelets need a moment to report what has recovered. */
  get caughtUpIn(): number {
    if (!this.isWhole || !this.pods.isCurrent || !this.events.isCurrent || this.context.stop.aborted) return Infinity;
    return Math.max(this.settledAt - this.now(), 0);
  }

  /**
   * Only a whole cluster that refuses us is an error: one
   * namespace must not stop the others, and anything else may pass.
   */
  async start(settlesIn: number): Promise<void> {
    this.settle(settlesIn);
    this.beatAt = this.now();
    this.beat();
    for (const [watch, reflector] of this.reflectors) {
      await reflector.start().catch((error: unknown) => {
        if (this.namespace === undefined && hasStatus(error, 401, 403)) throw error;
        watchFailed(this.context, watch, this.namespace)(error);
      });
    }
  }

  stop(): void {
    this.cancelHeartbeat?.();
    for (const [, reflector] of this.reflectors) reflector.stop();
  }

  private onPod(change: Change, raw: Json): void {
    const { steps, marked, argo } = this.caches;
    const pod = steps.putPod(change, raw);
    if (change === "ADDED") marked.noteNewPod(raw);
    if (!pod) return;
    if (change === "LISTED") this.unlisted.delete(stepKey(pod));
    if (change !== "ADDED") return;
    this.caches.onNewPod(pod);
    argo.note(pod);
    if (!readStamp(pod.annotations[keys.policy])) this.context.metrics.unstamped.inc();
  }

  private beginGap(brokenFor: number): void {
    this.isSynced = false;
    this.caches.steps.noteGap(this.namespace, this.context.client.clock.now() - brokenFor);
  }

  private settle(span: number): void {
    this.settledAt = Math.max(this.settledAt, this.now() + span);
  }

  /** What arrives after a freeze is old, and looks like news. */
  private beat(): void {
    if (this.context.stop.aborted) return;
    if (this.wasFrozen()) for (const [, reflector] of this.reflectors) reflector.relist(this.beatAt);
    this.beatAt = this.now();
    this.cancelHeartbeat = this.context.client.localClock.after(HEARTBEAT, () => this.beat());
  }

  private wasFrozen(): boolean {
    return this.now() - this.beatAt > HEARTBEAT + BLIP;
  }

  private now(): number {
    return this.context.client.localClock.now();
  }

  private reflect(watch: string, options: Omit<ReflectorOptions, "onError">): Reflector {
    const { steps } = this.caches;
    return new Reflector(this.context.client, {
      ...options,
      onError: watchFailed(this.context, watch, this.namespace),
      onRecovery: (outage) => {
        this.settle(settlingTime(outage));
        steps.invalidate(steps.all(this.namespace));
      },
    });
  }
}
