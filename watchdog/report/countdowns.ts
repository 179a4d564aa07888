import { keys } from "../../core/argo/names.ts";
import { announceAt, showsFault, stallNotice } from "../../core/decision/announcement.ts";
import { type Countdown, countdownOf, lastWritten, writeCountdown } from "../../core/decision/countdown.ts";
import { safeText } from "../../core/decision/message.ts";
import { ifGone } from "../../kube/api-error.ts";
import { namespaceOf, NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { StepCache } from "../cache/step-cache.ts";
import type { StepJudge } from "../cache/step-judge.ts";
import type { TrackedStep } from "../cache/tracked-step.ts";
import type { Context } from "../context.ts";
import { podTarget } from "../remedies/moves.ts";

/** What Events have said of a step. */
interface Said {
  notice: string | undefined;
  badOverrides?: boolean;
}

/** Keeps a step's countdown on its pod, and says so in Events when the cause or a hold changes. */
export class Countdowns implements Reconciler {
  readonly workers = 32;
  private readonly said = new WeakMap<TrackedStep, Said>();

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly judge: Pick<StepJudge, "policyOf">,
  ) {}

  isBehind(tracked: TrackedStep): boolean {
    return this.owesBadOverrides(tracked) || this.wanted(tracked) !== undefined;
  }

  async reconcile(key: string): Promise<Requeue> {
    const { client, stop } = this.context;
    const queued = this.steps.current(key);
    if (queued && this.owesBadOverrides(queued)) this.reportBadOverrides(queued);
    if (!queued || this.wanted(queued) === undefined) return NEVER;
    // The step can change while this waits for the rate limit.
    await client.turn(namespaceOf(key), true);
    const tracked = this.steps.current(key);
    const countdown = tracked && this.wanted(tracked);
    if (!tracked || countdown === undefined) return NEVER;

    const { pod } = tracked.step;
    const announce = this.announcement(tracked);
    const patch = { metadata: { uid: pod.uid, annotations: { [keys.stall]: countdown && writeCountdown(countdown) } } };
    const patched = await client
      .patch(podTarget(pod), patch, { urgent: true, signal: stop })
      .catch(ifGone(pod, 409, 422));
    const [said, written] = [this.saidOf(tracked), countdown ? lastWritten(countdown) : undefined];
    if (written && announce && said.notice !== written.notice) {
      said.notice = written.notice;
      if (patched) announce();
    }
    this.said.set(tracked, said);
    this.steps.noteReported(tracked, { countdown: written });
    return NEVER;
  }

  /** The countdown to write, null to remove it, or undefined to leave it. */
  private wanted(tracked: TrackedStep): Countdown | null | undefined {
    const { step, judgement, mode, outage, stamp, workflowLayers, countdown: current } = tracked;
    if (!judgement || mode === "off" || step.gone) return undefined;
    if (step.pod.deletedAt !== undefined && judgement.verdict.kind === "ok") return undefined;

    const isShown = this.isShown(tracked) && (workflowLayers !== undefined || current !== undefined);
    // Time that a fault has taken must be carried over a restart, even while something else is shown.
    const hasFaultTime = judgement.state.clocks.some(({ running }) => !running) || showsFault(judgement);
    const next = isShown || (current && hasFaultTime) ? countdownOf(judgement, { outage, policy: stamp }) : undefined;
    if (next === undefined) return current && null;
    const { notice, gist } = lastWritten(next);
    return (isShown && notice !== this.saidOf(tracked).notice) || gist !== current?.gist ? next : undefined;
  }

  private isShown({ judgement }: TrackedStep): boolean {
    return judgement !== undefined && announceAt(judgement) <= this.context.client.clock.now();
  }

  /** A countdown from before a restart has been announced. */
  private saidOf(tracked: TrackedStep): Said {
    return this.said.get(tracked) ?? { notice: tracked.countdown?.notice };
  }

  /** Of the step as it is now, to be made once its countdown has been written. */
  private announcement(tracked: TrackedStep): (() => void) | undefined {
    const { log, events } = this.context;
    const {
      judgement,
      mode,
      workflow,
      step: { pod },
    } = tracked;
    if (!judgement || judgement.verdict.kind === "ok" || !this.isShown(tracked)) return undefined;
    const { verdict } = judgement;
    const { cause, subject, hold, due } = verdict.stall;
    const cure = judgement.cure?.isDue ? undefined : judgement.cure;
    return () => {
      const message = stallNotice(verdict.stall, verdict.kind === "wait" ? verdict.until : due, mode, cure);
      const about = { namespace: pod.namespace, workflow: workflow.name, pod: pod.name };
      log.info(
        { ...about, cause: cause.name, subject: subject && safeText(subject), hold: hold?.reason, message },
        "step stalled",
      );
      events.record(pod, workflow, { reason: "StepStalled", topic: `${cause.name} ${hold?.reason}`, message });
    };
  }

  private owesBadOverrides(tracked: TrackedStep): boolean {
    const { hasBadOverrides, judgement, mode } = tracked;
    if (!hasBadOverrides || !judgement || mode === "off" || this.saidOf(tracked).badOverrides) return false;
    return judgement.state.recreated || showsFault(judgement) || this.isShown(tracked);
  }

  private reportBadOverrides(tracked: TrackedStep): void {
    this.said.set(tracked, { ...this.saidOf(tracked), badOverrides: true });
    const problems = this.judge
      .policyOf(tracked)
      .problems.map(({ source, key, message }) => `${key} on the ${source}: ${message}`);
    const message = `Ignored, so the weaker layer applies: ${problems.join(" | ")}`;
    this.context.events.record(tracked.step.pod, tracked.workflow, { reason: "BadOverride", topic: "", message });
  }
}
