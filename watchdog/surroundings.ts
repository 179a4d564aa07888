import { lifeOf, lookAt, OFTEN, questionOf, RARELY } from "../core/decision/looking.ts";
import { safeText } from "../core/decision/message.ts";
import { machinesCounted } from "../core/diagnosis/refusals.ts";
import {
  holdersIn,
  type Lookups,
  type MachineFit,
  surroundingsOf,
  type Wants,
} from "../core/diagnosis/surroundings.ts";
import { SECOND } from "../core/policy/duration.ts";
import { messageOf } from "../kube/api-error.ts";
import type { Read } from "../kube/recent-reads.ts";
import { NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import type { Machines } from "./cache/machines.ts";
import type { StepCache } from "./cache/step-cache.ts";
import type { StepJudge } from "./cache/step-judge.ts";
import type { TrackedStep } from "./cache/tracked-step.ts";
import type { VolumeReads } from "./cache/volume-reads.ts";
import { type Context, SINGLETON } from "./context.ts";

/** The oldest read from which a step is failed, or is first said to fit no machine. */
const FRESH = 25 * SECOND;

/** What a commit goes by. */
export interface FreshLook {
  question: string;
  /** By the local clock, when the oldest of its reads was begun. */
  readAt: number;
}

/** Looks up what a step's diagnosis wants to know of other objects. Its key is a step. */
export class SurroundingsReader implements Reconciler {
  readonly workers = 16;
  private warnedAt = -Infinity;

  /** Lets go of the reads that have grown too old for any step. */
  readonly expiry: Reconciler = {
    workers: 4,
    reconcile: () => {
      this.machines.forget(this.now() - RARELY);
      this.volumes.forget(this.now() - OFTEN);
      return this.machines.isEmpty && this.volumes.isEmpty ? NEVER : OFTEN;
    },
  };

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly judge: Pick<StepJudge, "policyOf">,
    private readonly machines: Machines,
    private readonly volumes: VolumeReads,
  ) {}

  /** By the cluster's clock. */
  dueAt(tracked: TrackedStep): number {
    const { judgement, look, mode } = tracked;
    return judgement && mode !== "off" ? lookAt(judgement, look, () => this.judge.policyOf(tracked)) : NEVER;
  }

  async reconcile(key: string): Promise<Requeue> {
    const { clock } = this.context.client;
    const tracked = this.steps.current(key);
    if (!tracked || this.dueAt(tracked) > clock.now()) return NEVER;
    const wants = tracked.judgement?.wants;
    try {
      await this.look(tracked, wants, undefined);
    } catch (error) {
      this.warn(error);
      // The last answer to the same question stands until the next try. No step is failed on it: the commit reads again.
      const question = questionOf(wants);
      const kept = tracked.look?.question === question ? tracked.step.surroundings : undefined;
      this.steps.noteSurroundings(tracked, kept, { question, nextAt: clock.now() + OFTEN });
    }
    return NEVER;
  }

  /** For a step that is due: renews its surroundings from reads begun since it fell due. Throws if the Nodes cannot be read. */
  async refresh(tracked: TrackedStep): Promise<FreshLook> {
    const { verdict, wants } = tracked.judgement ?? {};
    const question = questionOf(wants);
    const dueAt = verdict?.kind === "fail" ? Math.max(verdict.stall.due, verdict.stall.hold?.until ?? 0) : Infinity;
    const age = Math.min(Math.max(this.context.client.clock.now() - dueAt, 0), FRESH);
    const hasNothingToDo = question === "" && !tracked.look;
    return { question, readAt: hasNothingToDo ? Infinity : await this.look(tracked, wants, this.now() - age) };
  }

  /** Without `notBefore` it is in no hurry, and older reads will do. Returns when the oldest that matters was begun. */
  private async look(tracked: TrackedStep, wants: Wants | undefined, notBefore: number | undefined): Promise<number> {
    const { client, queue } = this.context;
    const { namespace, machine } = tracked.step.pod;
    const [canWait, now] = [notBefore === undefined, this.now()];
    const unknown = (error: unknown): undefined => void this.warn(error);
    const readHolder = async (name: string): Promise<[string, Read<number> | undefined]> => [
      name,
      await this.volumes.holderEndsAt(namespace, name, notBefore ?? now - OFTEN / 2, canWait).catch(unknown),
    ];
    queue.add("expiry", SINGLETON, OFTEN);
    const [fit, own, holders, claims] = await Promise.all([
      wants?.machines ? this.fit(tracked, notBefore) : undefined,
      wants?.ownMachine && machine ? this.machines.one(machine, notBefore ?? now - RARELY, canWait) : undefined,
      Promise.all(holdersIn(wants).map(readHolder)).then((reads) => new Map(reads)),
      // A claim's error changes the message, and never the verdict.
      wants?.claims?.length ? this.volumes.claimEvents(namespace, now - OFTEN).catch(unknown) : undefined,
    ]);
    const haveEnded = holders.size > 0 && holders.values().every((read) => read && read.answer <= client.clock.now());
    const mounted =
      haveEnded && wants?.heldClaims?.length
        ? await this.volumes.mountedClaims(namespace, notBefore ?? now - OFTEN / 2, canWait).catch(unknown)
        : undefined;
    const { isVirtual, joinedAt } = tracked.step.surroundings ?? {};
    const lookups: Lookups = {
      fit: () => fit?.answer,
      ownMachine: () => own?.answer ?? (isVirtual === undefined ? undefined : { isVirtual, createdAt: joinedAt }),
      holderEndsAt: (name) => holders.get(name)?.answer,
      isMounted: (claim) => mounted?.answer?.has(claim),
      claimEvent: (name) => claims?.answer.get(name),
    };
    const surroundings = surroundingsOf(wants, lookups, client.clock.now());
    const question = questionOf(wants);
    const nextAt = client.clock.now() + lifeOf(wants, surroundings);
    this.steps.noteSurroundings(tracked, surroundings, question === "" ? undefined : { question, nextAt });
    return Math.min(...[fit, own, mounted, ...holders.values()].map((read) => read?.at ?? Infinity));
  }

  private async fit({ step }: TrackedStep, notBefore: number | undefined): Promise<Read<MachineFit | undefined>> {
    const read = await this.machines.fit(step.pod, notBefore ?? this.now() - RARELY);
    const { misfit, count = 0 } = read.answer ?? {};
    const isBehind = count < (machinesCounted(step.pod.scheduled?.message ?? "") ?? 0);
    const isInDoubt = notBefore === undefined && misfit && (isBehind || !step.surroundings?.machines?.misfit);
    return isInDoubt ? this.machines.fit(step.pod, this.now() - FRESH) : read;
  }

  /** One failure is met by every step that shares the read. */
  private warn(error: unknown): void {
    if (this.context.stop.aborted || this.now() < this.warnedAt + OFTEN) return;
    this.warnedAt = this.now();
    this.context.log.warn({ error: safeText(messageOf(error)) }, "could not read a step's surroundings");
  }

  private now(): number {
    return this.context.client.localClock.now();
  }
}
