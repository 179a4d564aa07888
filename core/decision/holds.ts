import { isAgent, isAtWork } from "../argo/agent.ts";
import type { Attempt } from "../argo/attempt.ts";
import { argoHasSeenExit } from "../argo/confirmation.ts";
import { isOwnedBy, nodeIdOfPod } from "../argo/identity.ts";
import { argoLabels } from "../argo/names.ts";
import { readStopping } from "../argo/sidecars.ts";
import { isTooLargeToWrite, type Workflow } from "../argo/workflow.ts";
import { failedToStart } from "../diagnosis/progress.ts";
import type { Step } from "../diagnosis/step.ts";
import type { CureName } from "../policy/cause.ts";
import type { Mode } from "../policy/words.ts";
import type { Cure } from "./cure.ts";
import { cureHolds, type MoveFacts } from "./cure-holds.ts";
import type { Verdict } from "./verdict.ts";

export type RemedyName = "fail" | CureName;

/** All that bears on whether a step is failed, or cured, now. */
export interface Situation {
  /** With what its Workflow says of it. */
  step: Step;
  verdict: Verdict;
  /** Present when the question is whether to try this cure, and not whether to fail the step. */
  cure?: Cure;
  move?: MoveFacts;
  mode: Mode;
  /** Undefined when it has been deleted, or is not at hand. */
  workflow: Workflow | undefined;
  /** What only the watchdog knows. A command leaves it out. */
  watchdog?: {
    /** Its watches are current, and kubelets have had time to report after any outage. */
    isCaughtUp: boolean;
    readsAreFresh: boolean;
    /** Argo has created a pod in this namespace within the last minute. */
    argoIsAtWork: boolean;
    missingPermissions: readonly string[];
    /** It has the memory to follow one more enforcement in this namespace. */
    hasRoom: boolean;
  };
}

/** The same for a step that has no pod, which can only be failed. */
export interface PodlessSituation extends Omit<Situation, "step" | "cure" | "move"> {
  attempt: Attempt;
  /** A live read has found its pod after all. */
  hasPod?: boolean;
}

type Reason = string | false | undefined;

export interface HoldRule {
  name: string;
  /** The remedies that it holds back, if not all. */
  only?: readonly RemedyName[];
  /**
   * `routine` is part of any wait. `blocked` keeps a remedy that is due from being tried, and is reported. `lasting` does
   * too, and is known beforehand, so `explain` says so.
   */
  kind: "routine" | "blocked" | "lasting";
  /** Why, if it applies to a step that has a pod. */
  reason?(situation: Situation): Reason;
  withNoPod?(situation: PodlessSituation): Reason;
}

/** For a rule that does not depend on a pod. */
function always(reason: (situation: Situation | PodlessSituation) => Reason): Pick<HoldRule, "reason" | "withNoPod"> {
  return { reason, withNoPod: reason };
}

const FAIL = ["fail"] as const;

const isOffloaded = ({ workflow }: Situation): boolean => workflow?.map.storage === "offloaded";

/** Every reason not to act on a step. The first that applies is the one that is given. */
const holds = [
  {
    name: "NotCaughtUp",
    kind: "routine",
    ...always(({ watchdog }) => watchdog?.isCaughtUp === false && "the watchdog has not caught up with the cluster"),
  },
  { name: "OptedOut", kind: "routine", ...always(({ mode }) => mode === "off" && "its mode is off") },
  { name: "NoWorkflow", kind: "routine", ...always(({ workflow }) => !workflow && "its Workflow is gone") },
  { name: "Recovered", kind: "routine", reason: ({ verdict }) => verdict.kind === "ok" && "it is not stalled" },
  { name: "PodCreated", kind: "routine", withNoPod: ({ hasPod }) => hasPod && "its pod has been created" },
  {
    name: "CureNotDue",
    kind: "routine",
    reason: ({ cure }) => cure?.isDue === false && "its cure is not due",
  },
  {
    name: "BeingHealed",
    only: FAIL,
    kind: "routine",
    reason: ({ step, verdict }) =>
      verdict.kind === "fail" &&
      verdict.stall.since + verdict.waited < Date.parse(readStopping(step.pod)?.undoAt ?? "") &&
      "its sidecars are being stopped",
  },
  {
    name: "NotDue",
    only: FAIL,
    kind: "routine",
    ...always(
      ({ verdict }) =>
        verdict.kind === "wait" &&
        `it is not due (${verdict.stall.reprieve ?? verdict.stall.hold?.reason ?? "deadline"})`,
    ),
  },
  {
    name: "NodesUnreadable",
    kind: "lasting",
    reason: ({ workflow }) => workflow?.map.storage === "unreadable" && workflow.map.problem,
  },
  {
    name: "WorkflowTooLarge",
    only: FAIL,
    kind: "lasting",
    ...always(
      ({ workflow }) => workflow && isTooLargeToWrite(workflow) && "the Workflow is too large to be written to",
    ),
  },
  {
    // Work that has ended by itself is Argo's to wrap up. With Argo down, failing it would charge for Argo's absence.
    name: "ArgoAbsent",
    only: FAIL,
    kind: "blocked",
    reason: (situation) =>
      situation.watchdog?.argoIsAtWork === false &&
      onlyAwaitsArgo(situation) &&
      "its work has ended, and nothing shows that Argo is running",
  },
  {
    name: "NotOwned",
    kind: "lasting",
    reason: ({ step, workflow }) =>
      workflow && !isOwnedBy(step.pod, workflow) && "the pod does not belong to this Workflow",
  },
  {
    // Exit handlers still run under Stop, and can still stall.
    name: "ShuttingDown",
    kind: "lasting",
    reason: ({ step, workflow }) =>
      shuttingDown(workflow, isAgent(step.pod) || step.pod.labels[argoLabels.onExit] !== undefined),
    withNoPod: ({ attempt, workflow }) => shuttingDown(workflow, attempt.node.name.includes(".onExit")),
  },
  {
    name: "Suspended",
    kind: "lasting",
    withNoPod: ({ workflow }) =>
      workflow?.suspended && "the workflow is suspended, so Argo is not trying to create the pod",
  },
  {
    // One of them may say `never`.
    name: "OverridesUnknown",
    kind: "lasting",
    withNoPod: ({ attempt }) =>
      (!attempt.overrides || attempt.lacksTemplate) &&
      "its template is not at hand, or has an override that only Argo can fill in",
  },
  {
    name: "AgentAtWork",
    only: FAIL,
    kind: "lasting",
    reason: ({ step: { pod } }) =>
      isAgent(pod) &&
      isAtWork(pod) &&
      "the agent was last seen running, and may be sending a request; if its machine is gone, delete the pod with --force",
  },
  {
    name: "OffloadedTasks",
    only: FAIL,
    kind: "lasting",
    reason: (situation) =>
      isOffloaded(situation) &&
      isAgent(situation.step.pod) &&
      "the nodes are offloaded, so the steps that wait for the agent cannot be written",
  },
  {
    name: "NoNode",
    kind: "lasting",
    reason: ({ step, workflow }) =>
      workflow?.map.storage === "offloaded"
        ? nodeIdOfPod(workflow.name, step.pod.name) === undefined && "the pod is not a step of this Workflow"
        : workflow && !step.node && !isAgent(step.pod) && "the Workflow has no node for this pod",
  },
  {
    name: "OffloadedDaemon",
    only: FAIL,
    kind: "lasting",
    reason: (situation) =>
      isOffloaded(situation) &&
      situation.step.template?.daemon &&
      "the nodes are offloaded, and some Argo versions take a daemon's stopped pod for a success",
  },
  {
    name: "OffloadedAndFailed",
    only: FAIL,
    kind: "lasting",
    reason: (situation) =>
      isOffloaded(situation) &&
      situation.step.pod.phase === "Failed" &&
      "the nodes are offloaded and the pod has already failed, so only Argo can end the step",
  },
  {
    name: "DaemonStarted",
    kind: "lasting",
    reason: ({ step }) => step.node?.daemoned && "the step is a daemon that has started",
  },
  ...cureHolds,
  {
    name: "StaleReads",
    kind: "blocked",
    ...always(
      ({ watchdog }) =>
        watchdog?.readsAreFresh === false && "the API server answers too slowly for what it says to be acted on",
    ),
  },
  { name: "Observing", kind: "routine", ...always(({ mode }) => mode === "observe" && "its mode is observe") },
  {
    // Without all of them an enforcement could be left half done.
    name: "MissingPermission",
    kind: "blocked",
    ...always(
      ({ watchdog }) =>
        Boolean(watchdog?.missingPermissions.length) &&
        `stallwatch may not ${watchdog?.missingPermissions.join(", ")} in this namespace`,
    ),
  },
  {
    name: "TooManyEnforcements",
    only: FAIL,
    kind: "blocked",
    ...always(({ watchdog }) => watchdog?.hasRoom === false && "too many of this namespace's steps are being failed"),
  },
] as const satisfies readonly HoldRule[];

export interface NamedHold {
  name: (typeof holds)[number]["name"];
  kind: HoldRule["kind"];
  reason: string;
}

/** Undefined means that the remedy is to be tried now. `ofKind` leaves out the holds of other kinds. */
export function firstHold(situation: Situation | PodlessSituation, ofKind?: HoldRule["kind"]): NamedHold | undefined {
  const remedy = ("step" in situation ? situation.cure?.name : undefined) ?? "fail";
  for (const row of holds) {
    const [{ name, kind }, rule]: [typeof row, HoldRule] = [row, row];
    const applies = (ofKind ?? kind) === kind && (rule.only?.includes(remedy) ?? true);
    const reason = applies && ("step" in situation ? rule.reason?.(situation) : rule.withNoPod?.(situation));
    if (reason) return { name, kind, reason };
  }
  return undefined;
}

function shuttingDown(workflow: Workflow | undefined, isExitHandler: boolean): Reason {
  return (
    Boolean(workflow?.shutdown) && !(workflow?.shutdown === "Stop" && isExitHandler) && "the workflow is shutting down"
  );
}

function onlyAwaitsArgo({ step: { pod, node }, verdict }: Situation): boolean {
  if (verdict.kind === "ok" || (node && argoHasSeenExit(node))) return false;
  const culprit = pod.containers.find(({ name }) => name === verdict.stall.container);
  const hasRunAndFailed = pod.phase === "Failed" && culprit !== undefined && !failedToStart(culprit);
  return verdict.stall.cause.name === "MainFinished" || hasRunAndFailed;
}
