import { isDeepStrictEqual } from "node:util";
import { isAgent, waitingTasks } from "../../core/argo/agent.ts";
import { nodeOfPod } from "../../core/argo/identity.ts";
import { readMark } from "../../core/argo/mark.ts";
import { keys } from "../../core/argo/names.ts";
import type { Template } from "../../core/argo/template.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { judge, type Judgement } from "../../core/decision/judge.ts";
import { judgeInSurroundings } from "../../core/decision/looking.ts";
import { isAbandoned, NO_SIGNS, SIGN_LASTS, type SignsOfArgo, withSign } from "../../core/decision/missing-pod.ts";
import { readMoved } from "../../core/decision/move-note.ts";
import type { Outages } from "../../core/decision/outages.ts";
import { clearedClocks } from "../../core/decision/recovery.ts";
import { type Step, withWorkflow } from "../../core/diagnosis/step.ts";
import { timestamp } from "../../core/json/fields.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import type { Mobility } from "../../core/objects/mobility.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { formatRoughly } from "../../core/policy/duration.ts";
import { type Policy, policyOf, withoutPolicyFile } from "../../core/policy/policy.ts";
import { defaultRules, type Rules } from "../../core/policy/rules.ts";
import { CHECK_EVERY } from "../../watchdog/missing-pods.ts";
import type { Neighbours } from "./neighbours.ts";
import { ReplayedCures } from "./replayed-cures.ts";
import { type Report, reportOf, type Setting } from "./report.ts";
import { keyOf, workflowNameOf } from "./snapshot.ts";
import type { Timers } from "./timers.ts";

/** What the steps of one replay share. */
export interface Surroundings {
  readonly rules: Rules | undefined;
  readonly timers: Timers;
  readonly outages: Outages;
  readonly neighbours: Neighbours;
  /** The steps whose diagnosis wants to know of those. */
  readonly wanting: Set<ReplayedStep>;
  /** How far the recording is known to go. */
  readonly end: number;
  outagesChanged(now: number): void;
}

/** All that a recording has shown of a step so far. */
interface Facts {
  pod: Pod;
  events: readonly PodEvent[];
  template?: Template;
  mobility?: Mobility;
  workflow?: Workflow;
  namespace?: Record<string, string>;
  goneAt?: number;
  signs?: SignsOfArgo;
}

/** The pods of one name in a recording, judged at each change and whenever a clock runs out between two. */
export class ReplayedStep {
  private judgement: Judgement | undefined;
  /** Of earlier attempts, which `argo retry` replaced under the same name. */
  private readonly closed: Report[] = [];
  private failed: { report: Report; hadStarted: boolean } | undefined;
  /** Set once stallwatch itself failed the step: what the recording shows next is its doing, and is ignored. */
  private interrupted: { at: number; step: Step; latest: Facts } | undefined;
  /** The last decision's inputs that come from the Workflow. */
  private workflowView = "";
  private reviewAt = Infinity;
  /** The outage that it has been part of. */
  private outage: string | undefined;
  private hasBegun = false;
  private cures = new ReplayedCures();
  private willTryCure = false;
  private surroundings: Step["surroundings"];

  constructor(
    private readonly replay: Surroundings,
    readonly key: string,
    public time: number,
    public facts: Facts,
  ) {}

  /** Until this is called it only gathers facts. */
  begin(): void {
    this.hasBegun = true;
    this.judgeAt(this.time);
  }

  update(at: number, news: Partial<Facts>): void {
    const now = (this.time = Math.max(at, this.time));
    const facts = { ...(this.interrupted?.latest ?? this.facts), ...news };
    const node = facts.workflow && nodeOfPod(facts.workflow, facts.pod);
    const isOurDoing = readMark(facts.pod) !== undefined || (node?.finished && node.message.startsWith("stallwatch: "));
    if (this.interrupted) {
      this.interrupted.latest = facts;
      if (!isOurDoing && !facts.goneAt && facts.pod.uid !== this.facts.pod.uid) this.closeAttempt();
      else if (Object.keys(news).length > 0) return;
    } else if (isOurDoing) {
      this.interrupted = { at: now, step: this.step(), latest: facts };
      return;
    }

    if (!this.interrupted) this.facts = facts;
    // A large Workflow changes all the time, and seldom for this step.
    const tasks = facts.workflow && isAgent(facts.pod) ? waitingTasks(facts.workflow).map(({ id }) => id) : undefined;
    const view = JSON.stringify([
      node?.phase,
      node?.startedAt,
      facts.workflow?.over,
      facts.workflow?.annotations,
      tasks,
    ]);
    const isOnlyWorkflow = Object.keys(news).join() === "workflow" && !facts.goneAt;
    if (isOnlyWorkflow && view === this.workflowView) return;
    this.workflowView = view;
    if (this.hasBegun) this.judgeAt(now);
  }

  /** Takes a sign that Argo is at work. False once the step has no more use for any. */
  sawArgo(at: number): boolean {
    const { goneAt = Infinity, signs = NO_SIGNS, workflow, pod } = this.facts;
    // The watchdog counts only what follows its first nudge.
    if (at > goneAt + CHECK_EVERY) this.update(at, { signs: withSign(signs, at) });
    return !this.failed && workflow !== undefined && !workflow.over && nodeOfPod(workflow, pod)?.finished !== true;
  }

  /** Judges it again if the answer to what it wants has changed, or if its cure may have waited for a machine. */
  lookAround(at: number): void {
    if (!isDeepStrictEqual(this.lookUp(this.judgement?.wants, at), this.surroundings) || this.awaitsCure())
      this.update(at, {});
  }

  finish(until: number): Report[] {
    if (!this.failed) this.review(until);
    this.closeAttempt();
    return this.closed;
  }

  private judgeAt(now: number): Judgement {
    this.time = now;
    const { outages, timers } = this.replay;
    const before = this.judgement?.state;
    const step = this.step();
    const { namespace, machine } = step.pod;
    const workflow = keyOf(namespace, workflowNameOf(step.pod) ?? "");
    const member = { key: this.key, namespace, workflow, machine, outage: this.outage };
    const policy = this.policy();
    const judgeWith = (surroundings: Step["surroundings"]): Judgement =>
      judge({ surroundings, ...step }, before, {
        policy,
        now,
        seenUntil: this.seenUntil(),
        holdOf: (stall) => outages.holdOf(member, stall),
        cureHoldOf: (stall) => outages.cureHoldOf(member, stall),
        move: readMoved(step.pod.annotations)?.last,
      });
    const { judgement, surroundings } = judgeInSurroundings(judgeWith, (wants) => this.lookUp(wants, now));
    this.surroundings = surroundings;
    if (this.failed && before && judgement.state.firstPodAt !== before.firstPodAt) this.closeAttempt();
    this.judgement = judgement;
    if ((judgement.wants && !this.failed) || this.awaitsCure()) this.replay.wanting.add(this);
    else this.replay.wanting.delete(this);
    if (!this.failed) this.cures.see(step.pod, judgement.state.firstPodAt);
    this.noteRecovery(step, now);
    const cleared = clearedClocks(before, judgement.state, step);
    this.outage = outages.file(member, this.failed ? [] : judgement.stalls, now, cleared).outage;
    if (outages.hasChanged) this.replay.outagesChanged(now);

    // Like a failure, a cure waits for the others of this moment.
    if (this.awaitsCure() && !this.willTryCure) {
      this.willTryCure = true;
      timers.set(now, () => {
        this.tryCure(this.judgeAt(Math.max(now, this.time)));
        this.willTryCure = false;
      });
    }

    const changes = [judgement.reviewAt, (this.facts.signs?.lastAt ?? Infinity) + SIGN_LASTS].filter((at) => at > now);
    // A step that is due is judged once more, after the others of this moment, which may make an outage with it.
    const next = this.failed ? Infinity : judgement.verdict.kind === "fail" ? now : Math.min(...changes);
    if (next !== this.reviewAt && next < Infinity) timers.set(next, () => this.reviewAt === next && this.review(next));
    this.reviewAt = next;
    return judgement;
  }

  /** Judges the step, and fails it if it is due. */
  private review(at: number): void {
    const now = (this.reviewAt = Math.max(at, this.time));
    const judgement = this.judgeAt(now);
    if (judgement.verdict.kind !== "fail") return;
    this.reviewAt = Infinity;
    this.tryCure(judgement);
    const report = reportOf(this.step(), judgement, this.setting());
    if (report.verdict !== "fail") return;
    if (now > this.seenUntil() && !this.interrupted)
      report.notes.push(`the recording ends earlier, at ${timestamp(this.seenUntil())}`);
    this.failed = { report, hadStarted: judgement.state.userCodeStarted };
    this.judgeAt(now); // It leaves the breaker's books.
  }

  private awaitsCure(): boolean {
    return this.judgement?.cure?.isDue === true && !this.failed && !this.cures.wasTriedOn(this.facts.pod);
  }

  private tryCure(judgement: Judgement): void {
    if (this.awaitsCure()) this.cures.consider(this.facts.pod, reportOf(this.step(), judgement, this.setting()));
  }

  private setting(): Setting {
    const { workflow, mobility } = this.facts;
    return { policy: this.policy(), workflow, mobility, neighbours: this.replay.neighbours };
  }

  private lookUp(wants: Judgement["wants"], now: number): Step["surroundings"] {
    return this.interrupted ? this.surroundings : this.replay.neighbours.surroundingsOf(this.facts.pod, wants, now);
  }

  private seenUntil(): number {
    return Math.min(this.time, this.replay.end, this.interrupted?.at ?? Infinity);
  }

  /** The reason to replay at all: to see whether a policy would have killed work. */
  private noteRecovery({ pod, template }: Step, now: number): void {
    const names = template?.members ? Object.keys(template.members) : ["main"];
    const hasRun = pod.containers.some(
      ({ name, state, exitCode }) => names.includes(name) && (state === "running" || exitCode === 0),
    );
    if (!this.failed || this.failed.hadStarted || !hasRun) return;
    const { report } = this.failed;
    this.failed.hadStarted = true;
    report.notes.push(`it would have recovered: in the recording it started ${formatRoughly(now - report.at)} later`);
  }

  private closeAttempt(): void {
    const report = this.failed?.report ?? (this.judgement && reportOf(this.step(), this.judgement, this.setting()));
    if (report && this.interrupted) {
      const when = timestamp(this.interrupted.at);
      report.notes.push(
        `stallwatch failed this step at ${when}, so the recording cannot show whether it would have recovered`,
      );
    }
    if (report) this.closed.push({ ...this.cures.addedTo(report), replayed: true });
    this.cures = new ReplayedCures();
    this.failed = this.interrupted = this.judgement = undefined;
  }

  private step(): Step {
    if (this.interrupted) return this.interrupted.step;
    const { pod, events, template, workflow, goneAt, signs = NO_SIGNS } = this.facts;
    const step: Step = workflow ? withWorkflow({ pod, events, template }, workflow) : { pod, events, template };
    if (!goneAt) return step;
    const unexplained = workflow !== undefined && isAbandoned(workflow, step.node, signs, this.seenUntil());
    return { ...step, gone: { unexplained } };
  }

  private policy(): Policy {
    const { pod, workflow, namespace } = this.facts;
    const { rules } = this.replay;
    const annotations = rules ? { ...pod.annotations, [keys.policy]: "" } : pod.annotations;
    const policy = policyOf(rules ?? defaultRules, {
      namespace,
      workflow: workflow?.annotations,
      workflowMetadata: workflow?.declaredAnnotations,
      pod: annotations,
    });
    return rules ? policy : withoutPolicyFile(policy);
  }
}
