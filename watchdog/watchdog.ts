import type { Logger } from "pino";
import { sickMachines } from "../core/decision/move-note.ts";
import type { Pod } from "../core/objects/pod.ts";
import { SECOND } from "../core/policy/duration.ts";
import type { Rules } from "../core/policy/rules.ts";
import type { KubeClient } from "../kube/client.ts";
import { namespaceOf, NEVER, type Reconciler } from "../kube/work-queue.ts";
import { ArgoActivity } from "./cache/argo-activity.ts";
import { Controls } from "./cache/controls.ts";
import { Coverage } from "./cache/coverage.ts";
import { LivePods } from "./cache/live-pods.ts";
import { Machines } from "./cache/machines.ts";
import { type MarkedPod, MarkedPods } from "./cache/marked-pods.ts";
import { StepCache } from "./cache/step-cache.ts";
import { StepJudge } from "./cache/step-judge.ts";
import { StepStore } from "./cache/step-store.ts";
import { VolumeReads } from "./cache/volume-reads.ts";
import { Watches } from "./cache/watches.ts";
import type { WorkflowIndex } from "./cache/workflow-index.ts";
import { WorkflowReader } from "./cache/workflow-reader.ts";
import { closeContext, type Context, openContext, SINGLETON } from "./context.ts";
import { wirePodless } from "./podless.ts";
import { Relist } from "./relist.ts";
import { Commit } from "./remedies/commit.ts";
import { FailStep } from "./remedies/fail-step.ts";
import { FailTasks } from "./remedies/fail-tasks.ts";
import { FollowMove } from "./remedies/follow-move.ts";
import { Heal } from "./remedies/heal.ts";
import { MarkStep } from "./remedies/mark-step.ts";
import { MovePod } from "./remedies/move-pod.ts";
import { StopSidecars } from "./remedies/stop-sidecars.ts";
import { Countdowns } from "./report/countdowns.ts";
import { HoldsNoteWriter } from "./report/holds-note.ts";
import type { Gauges, WatchdogMetrics } from "./report/metrics.ts";
import { stallGauges } from "./report/stall-gauges.ts";
import { WorkflowMessages } from "./report/workflow-messages.ts";
import { DEFAULT_STATE, type StateLocation } from "./state.ts";
import { StepReconciler } from "./step-reconciler.ts";
import { SurroundingsReader } from "./surroundings.ts";
import { FIRST_SURVEY } from "./survey.ts";
import { FIRST_SWEEP, Sweep } from "./sweep.ts";
import { WorkflowPolicy } from "./workflow-policy.ts";

export interface WatchdogOptions {
  client: KubeClient;
  log: Logger;
  /** Read at every decision. Call `rulesChanged` after it changes. */
  rules: () => Rules;
  metrics?: WatchdogMetrics;
  /** Watch and act only in these. */
  namespaces?: readonly string[];
  state?: StateLocation;
  /** How many bytes the steps that it follows may take. */
  stepBudget?: number;
  /** False keeps countdowns out of the Workflows' `status.message`. */
  workflowMessage?: boolean;
}

const DEFAULT_STEP_BUDGET = 128 * 2 ** 20;

export async function startWatchdog(options: WatchdogOptions): Promise<Watchdog> {
  const watchdog = new Watchdog(options);
  await watchdog.start();
  return watchdog;
}

/** Wires the controller: watches fill the caches and queue keys, and the queue gives those to the reconcilers. */
export class Watchdog {
  private readonly stopping = new AbortController();
  private readonly context: Context;
  private readonly store: StepStore;
  private readonly coverage: Coverage;
  private readonly controls: Controls;
  private readonly steps: StepCache;
  private readonly failStep: FailStep;
  private readonly index: WorkflowIndex;
  /** By namespace, or under "" for the whole cluster. */
  private readonly watches = new Map<string, Watches>();

  constructor(options: WatchdogOptions) {
    const {
      client,
      log,
      rules,
      metrics,
      namespaces,
      state = DEFAULT_STATE,
      stepBudget,
      workflowMessage = true,
    } = options;
    const context = (this.context = openContext({ client, log, metrics }, this.stopping.signal));
    const watchesOf = (namespace: string): Watches | undefined => this.watches.get(namespaces ? namespace : "");
    const isWatched = (namespace: string): boolean => watchesOf(namespace)?.isWhole ?? false;
    const caughtUpIn = (namespace: string): number => watchesOf(namespace)?.caughtUpIn ?? NEVER;

    const store = (this.store = new StepStore(stepBudget ?? DEFAULT_STEP_BUDGET));
    const coverage = (this.coverage = new Coverage(context));
    const controls = (this.controls = new Controls(context, state, coverage, namespaces));
    const judge = new StepJudge(context, rules, controls, coverage);
    const live = new LivePods();
    const steps = (this.steps = new StepCache(context, { store, judge, controls, coverage, live, isWatched }));
    const [marked, argo, reader] = [new MarkedPods(context), new ArgoActivity(), new WorkflowReader(context)];
    const caches = { steps, marked, argo, live };
    const podless = wirePodless(context, {
      ...caches,
      rules,
      controls,
      coverage,
      judge,
      reader,
      isWatched,
      caughtUpIn,
      onMessage: (key) => messages.adopt(key),
    });
    const messages: WorkflowMessages = new WorkflowMessages(context, {
      ...caches,
      index: podless.index,
      controls,
      reader,
      isWatched,
      isOn: workflowMessage,
    });
    const onNewPod = (pod: Pod): void => podless.latePods.noteNewPod(pod);
    this.index = podless.index;
    for (const namespace of namespaces ?? [""])
      this.watches.set(namespace, new Watches(context, namespace || undefined, { ...caches, onNewPod }));

    const countdowns = new Countdowns(context, steps, judge);
    const [machines, volumes] = [new Machines(context), new VolumeReads(context)];
    const surroundings = new SurroundingsReader(context, steps, judge, machines, volumes);
    const parts = { steps, judge, marked, controls, argo, surroundings, caughtUpIn };
    const marking = (kind: "step" | "agent"): Commit<MarkedPod> =>
      new Commit(context, parts, new MarkStep(context, steps, marked, kind));
    const stopSidecars = new StopSidecars(context, steps);
    const cures = [new MovePod(context, steps, controls.moves, machines, volumes), stopSidecars];
    const followMove = new FollowMove(context, steps, controls.moves, reader);
    this.failStep = new FailStep(context, { cache: marked, reader, commit: marking("step") });
    const isJudged = (namespace: string): boolean =>
      (!watchesOf(namespace) || isWatched(namespace)) && steps.all(namespace).every(({ judgement }) => judgement);
    // In order of priority.
    context.queue.run({
      latePod: podless.latePods.onSight,
      latePods: podless.latePods,
      failStep: this.failStep,
      failTasks: new FailTasks(context, { cache: marked, reader, commit: marking("agent") }),
      failPodless: podless.failPodless,
      settings: once((key) => {
        const namespace = namespaceOf(key) || undefined;
        steps.invalidate(steps.all(namespace));
        for (const [workflow, { isWaiting }] of podless.index.entries(namespace))
          if (isWaiting) podless.waits.invalidate(workflow);
      }),
      outages: once(() => {
        steps.invalidate(judge.outages.takeChanged().flatMap((key) => store.get(key) ?? []));
        context.queue.add("holdsNote", SINGLETON);
      }),
      holdsNote: new HoldsNoteWriter(context, { controls, outages: judge.outages, location: state, isJudged }),
      step: new StepReconciler(context, { steps, countdowns, surroundings, caughtUpIn }),
      heal: new Heal(
        reader,
        cures.map((cure) => new Commit<never>(context, parts, cure)),
      ),
      followMove,
      followSidecars: stopSidecars.undo,
      noteExpiry: followMove.expiry,
      relist: new Relist(context, steps, coverage, store),
      workflowPolicy: new WorkflowPolicy(context, steps, reader),
      surroundings,
      expiry: surroundings.expiry,
      countdown: countdowns,
      event: context.events,
      workflowMessage: messages,
      oldMessages: messages.leftovers,
      history: { workers: 8, reconcile: (key) => context.history.write(key, reader) },
      retryLog: { workers: 4, reconcile: (key) => context.retryLog.lastLook(key, reader) },
      missingPods: podless.missingPods,
      barExpiry: controls.bars,
      waits: podless.waits,
      survey: podless.survey,
      sweep: new Sweep(context, { marked, reader, watchesOf }),
    });
  }

  /**
   * Resolves once it has listed what it can. It rejects if the cluster cannot be reached, or refuses it altogether.
   * It fails no step for `settlesIn` milliseconds.
   */
  async start(settlesIn = 0): Promise<void> {
    const { metrics, queue } = this.context;
    try {
      await this.controls.start();
      metrics.gauges = this.stopping.signal.aborted ? metrics.gauges : this.gauges;
      await Promise.all(this.watches.values().map((watches) => watches.start(settlesIn)));
    } catch (error) {
      await this.stop();
      throw error;
    }
    for (const namespace of this.watches.keys()) {
      queue.add("survey", `${namespace}/`, FIRST_SURVEY);
      queue.add("oldMessages", `${namespace}/`, FIRST_SURVEY);
      queue.add("sweep", `${namespace}/`, FIRST_SWEEP);
    }
  }

  rulesChanged(): void {
    this.context.queue.add("settings", SINGLETON);
  }

  /** Begins nothing more, and gives the writes under way a moment to end. The next start finishes the rest. */
  async stop(): Promise<void> {
    const { metrics } = this.context;
    this.stopping.abort();
    if (metrics.gauges === this.gauges) metrics.gauges = undefined;
    for (const [, reflector] of this.controls.reflectors) reflector.stop();
    for (const watches of this.watches.values()) watches.stop();
    await closeContext(this.context);
    // The next term has a whole budget of its own, and one stack trace is enough to keep this watchdog alive.
    for (const record of this.store.all()) this.store.delete(record);
  }

  private readonly gauges = (): Gauges => {
    const { client, queue } = this.context;
    const now = client.clock.now();
    const all = this.steps.all();
    const reflectors = [this.controls, ...this.watches.values()].flatMap((one) => one.reflectors);
    return {
      ...stallGauges(all, this.index, now),
      tracked: all.map(({ workflow: { namespace } }) => ({ namespace })),
      budgetUsed: this.store.bytes / this.store.budget,
      shedding: [...this.coverage.shedding],
      movedOff: [...sickMachines(this.controls.moves.all(), now)],
      enforcements: this.failStep.gauges(),
      watches: reflectors.map(([watch, { heardAt }]) => ({
        watch,
        seconds: (client.localClock.now() - heardAt) / SECOND,
      })),
      queue: queue.depths(),
    };
  };
}

/** A reconciler that needs no I/O and never asks to come back. */
function once(work: (key: string) => void): Reconciler {
  return { workers: 4, reconcile: (key) => (work(key), NEVER) };
}
