import pLimit from "p-limit";
import { isOursOrArgos } from "../../core/argo/names.ts";
import { firstHold, type NamedHold } from "../../core/decision/holds.ts";
import { questionOf } from "../../core/decision/looking.ts";
import { liveCopy } from "../../core/diagnosis/step.ts";
import type { Json } from "../../core/json/fields.ts";
import { type Pod, trimPod } from "../../core/objects/pod.ts";
import { events } from "../../core/objects/resources.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { ApiError, hasStatus, isGone, isRefusal, messageOf } from "../../kube/api-error.ts";
import { backoff } from "../../kube/clock.ts";
import { settlingTime } from "../../kube/reflector.ts";
import { sharedRead } from "../../kube/shared-read.ts";
import { namespaceOf, type Requeue } from "../../kube/work-queue.ts";
import type { ArgoActivity } from "../cache/argo-activity.ts";
import type { Controls } from "../cache/controls.ts";
import type { MarkedPods } from "../cache/marked-pods.ts";
import type { StepCache } from "../cache/step-cache.ts";
import type { StepJudge } from "../cache/step-judge.ts";
import type { TrackedStep } from "../cache/tracked-step.ts";
import { POD_EVENTS } from "../cache/watches.ts";
import type { WorkflowRead } from "../cache/workflow-reader.ts";
import type { Context } from "../context.ts";
import { permissionCheck } from "../permissions.ts";
import type { SurroundingsReader } from "../surroundings.ts";
import { podTarget } from "./moves.ts";
import type { Obstacle, Remedy } from "./remedy.ts";

export interface CommitParts {
  steps: StepCache;
  judge: StepJudge;
  marked: MarkedPods;
  controls: Controls;
  argo: ArgoActivity;
  surroundings: Pick<SurroundingsReader, "refresh">;
  caughtUpIn(namespace: string): number;
}

/** A step whose remedy was due and was not applied. Times are by the local clock. */
interface Tries {
  count: number;
  nextAt: number;
  /** How often the API server has refused its first write. */
  refusals: number;
  /** Since when its tries have found the API server away. */
  awaySince: number | undefined;
  /** The reason that has been reported. */
  reported: string | undefined;
}

/** Small enough that the read of the Workflow is still fresh at its last step. */
const BATCH = 50;
const STEPS_AT_ONCE = 8;
/** The oldest that a read may be when the first write is sent. */
const FRESH = { workflow: 10 * SECOND, surroundings: 30 * SECOND, others: 5 * SECOND };
/** The API server scans a namespace's Events for any selector, so past this many steps one list serves them all. */
const LIST_EVENTS_TOGETHER = 4;
const EVENT_LIST_LIFE = 4 * SECOND;
/** Argo creates a pod before it stores its node, so a first hold or two is no news. */
const QUIET_TRIES = 2;

/** Decides again, from live reads, whether a remedy that fell due is to be applied, and begins it. */
export class Commit<Begun = never> {
  private readonly tries = new WeakMap<TrackedStep, Tries>();
  private readonly missingPermissions: (namespace: string) => Promise<string[]>;
  /** Takes a namespace, a slash and a field selector. The watch may not yet have brought the Event that shows a new pull. */
  private readonly readEvents: (key: string) => Promise<{ readAt: number; life: number }>;

  constructor(
    private readonly context: Context,
    private readonly parts: CommitParts,
    private readonly remedy: Remedy<Begun>,
  ) {
    const { client } = context;
    this.missingPermissions = permissionCheck(client, remedy.permissions);
    this.readEvents = sharedRead(
      client.localClock,
      ({ life }) => life,
      async (key) => {
        const namespace = namespaceOf(key);
        const fieldSelector = key.slice(namespace.length + 1);
        await client.list({ resource: events, namespace }, (raw) => parts.steps.putEvent("LISTED", raw), {
          query: { fieldSelector },
        });
        return { readAt: this.now(), life: fieldSelector === POD_EVENTS.fieldSelector ? EVENT_LIST_LIFE : 1 };
      },
    );
  }

  /** The next batch of a workflow's due steps, and when one is to be tried if there is none now. */
  due(workflow: string): { batch: TrackedStep[]; requeue: Requeue } {
    const caughtUpIn = this.parts.caughtUpIn(namespaceOf(workflow));
    const waitOf = (tracked: TrackedStep): number =>
      Math.max((this.tries.get(tracked)?.nextAt ?? 0) - this.now(), caughtUpIn);
    const due = this.parts.steps.ofWorkflow(workflow).filter((tracked) => this.remedy.isDue(tracked));
    return {
      batch: due.filter((tracked) => waitOf(tracked) === 0).slice(0, BATCH),
      requeue: due.reduce((soonest, tracked) => Math.min(soonest, waitOf(tracked)), Infinity),
    };
  }

  /** `read` was made after these steps fell due. Returns what it has begun. */
  async commit(batch: TrackedStep[], read: WorkflowRead): Promise<Begun[]> {
    const isMany = batch.length > LIST_EVENTS_TOGETHER;
    const begun = await pLimit(STEPS_AT_ONCE).map(batch, (tracked) =>
      this.commitOne(tracked, read, isMany).catch((error: unknown) => this.noteError(tracked, error)),
    );
    return begun.filter((one) => one !== undefined);
  }

  noteError(tracked: TrackedStep, error: unknown): undefined {
    const isRace = hasStatus(error, 409) || isGone(error, tracked.step.pod);
    const isAway = hasStatus(error, 0, 500, 502, 503, 504);
    const tries = this.triesOf(tracked);
    this.tries.set(tracked, { ...tries, awaySince: isAway ? (tries.awaySince ?? this.now()) : undefined });
    return this.tryLater(
      tracked,
      isRace ? undefined : { reason: messageOf(error), isBlocked: true },
      error instanceof ApiError ? error.retryAfter : 0,
    );
  }

  private async commitOne(tracked: TrackedStep, read: WorkflowRead, isMany: boolean): Promise<Begun | undefined> {
    const { client } = this.context;
    const { steps, judge, marked, controls, argo, surroundings } = this.parts;
    const { remedy } = this;
    const { namespace, uid } = tracked.step.pod;
    const { workflow } = read;
    steps.noteWorkflow(tracked, workflow);
    if (!steps.has(tracked) || !remedy.isDue(tracked)) return undefined;
    const look = await surroundings.refresh(tracked);
    if (steps.current(tracked.key) !== tracked || !remedy.isDue(tracked)) return undefined;

    const missingPermissions = tracked.mode === "enforce" ? await this.missingPermissions(namespace) : [];
    const early = remedy.lookUp && (await this.readPod(tracked, true));
    const facts =
      workflow && typeof early === "object" ? await remedy.lookUp?.(tracked, early.raw, workflow) : undefined;
    await client.turn(namespace); // For the first write, which must not wait once it has been decided on.
    const selector = isMany ? POD_EVENTS.fieldSelector : `involvedObject.uid=${uid}`;
    const [live, listed] = await Promise.all([
      early ?? this.readPod(tracked, false),
      this.readEvents(`${namespace}/${selector}`),
      controls.live(namespace),
    ]);
    // The same answer, unless one of the others was slow.
    const { settings, readAt } = await controls.live(namespace);

    // Nothing waits between here and the first write.
    if (steps.current(tracked.key) !== tracked) return undefined;
    if (live === "changed") return this.tryLater(tracked);
    // Watches can stay open through an outage, and kubelets need a moment to report what has recovered in it.
    const { awaySince = Infinity, ...tried } = this.triesOf(tracked);
    const settling = settlingTime(this.now() - awaySince);
    if (settling > 0) {
      this.tries.set(tracked, { ...tried, awaySince: undefined });
      return this.tryLater(tracked, undefined, settling);
    }
    const step = liveCopy(tracked.step, live?.pod, workflow);
    const { judgement, policy, mode } = judge.judge(tracked, step, settings);
    const cure = remedy.name === "fail" ? undefined : judgement.cure;
    // The step has changed since its surroundings were read, and what they say may no longer be about it.
    if (questionOf(judgement.wants) !== look.question || (cure?.name ?? "fail") !== remedy.name)
      return this.tryLater(tracked);
    const now = this.now();
    const watchdog = {
      isCaughtUp: this.parts.caughtUpIn(namespace) === 0 && mode === tracked.mode,
      readsAreFresh:
        now - read.readAt <= FRESH.workflow &&
        now - look.readAt <= FRESH.surroundings &&
        now - Math.min(readAt, listed.readAt) <= FRESH.others,
      argoIsAtWork: argo.hasWorkedSince(step.pod, client.clock.now() - MINUTE),
      missingPermissions,
      hasRoom: marked.hasRoom(namespace),
    };
    const { verdict } = judgement;
    const hold = firstHold({ step, verdict, cure, move: { ...facts, policy }, mode, workflow, watchdog });
    if (!workflow || (hold && hold.name !== "Observing")) return this.tryLater(tracked, obstacleOf(hold));

    const decision = { tracked, step, workflow, judgement, rawPod: live?.raw, refusals: tried.refusals };
    if (hold) return void remedy.observe(decision);
    const begun = await remedy.begin(decision).catch((error: unknown) => {
      if (isRefusal(error)) this.tries.set(tracked, { ...this.triesOf(tracked), refusals: tried.refusals + 1 });
      throw error;
    });
    if (typeof begun !== "number") return begun;
    this.tries.set(tracked, { ...this.triesOf(tracked), nextAt: this.now() + begun });
    return undefined;
  }

  /**
   * The first write holds only at the resourceVersion that was judged, which is as good as a live read. So unless it is
   * `needed`, the pod is read only in observe mode, where nothing is written to it, or when a try has already come to nothing.
   */
  private async readPod(
    tracked: TrackedStep,
    needed: boolean,
  ): Promise<{ pod: Pod; raw: Json } | "changed" | undefined> {
    const { steps, marked } = this.parts;
    const { pod } = tracked.step;
    if (!needed && tracked.mode === "enforce" && !this.tries.has(tracked)) return undefined;
    const raw = await this.context.client.get(podTarget(pod));
    if (!raw) return "changed";
    // A mark that is already there is from a write that landed unanswered, or from another leader.
    if (marked.put("MODIFIED", raw)) steps.putPod("MODIFIED", raw);
    const live = trimPod(raw, isOursOrArgos);
    return live.uid === pod.uid ? { pod: live, raw } : "changed";
  }

  /** Leaves the step as it is for a while. A reason that lasts is reported once. */
  private tryLater(tracked: TrackedStep, obstacle?: Obstacle, retryAfter = 0): undefined {
    const { steps } = this.parts;
    const { count, reported, ...rest } = this.triesOf(tracked);
    const delay = Math.max(backoff(count + 1, obstacle ? SECOND : SECOND / 10, MINUTE), retryAfter);
    const isNews = obstacle && obstacle.reason !== reported && count >= QUIET_TRIES && steps.has(tracked);
    this.tries.set(tracked, {
      ...rest,
      count: count + 1,
      nextAt: this.now() + delay,
      reported: isNews ? obstacle.reason : reported,
    });
    if (isNews) this.remedy.report(tracked, obstacle);
    if (count < QUIET_TRIES) return undefined;
    this.context.queue.add("countdown", tracked.key);
    if (this.remedy.name !== "fail" && !tracked.isCureTried) steps.noteReported(tracked, { isCureTried: true });
    return undefined;
  }

  private triesOf(tracked: TrackedStep): Tries {
    return this.tries.get(tracked) ?? { count: 0, nextAt: 0, refusals: 0, awaySince: undefined, reported: undefined };
  }

  private now(): number {
    return this.context.client.localClock.now();
  }
}

function obstacleOf(hold: NamedHold | undefined): Obstacle | undefined {
  return hold && hold.kind !== "routine" ? { reason: hold.reason, isBlocked: hold.kind === "blocked" } : undefined;
}
