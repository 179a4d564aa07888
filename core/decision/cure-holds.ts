import { STATUS_FINALIZER } from "../argo/names.ts";
import { isFailingFast, isPassingHook, losesRetryNumber, runsUnderLock } from "../argo/replacement.ts";
import { lingeringSidecars, readStopping } from "../argo/sidecars.ts";
import type { Destination } from "../diagnosis/destination.ts";
import { eventsOf } from "../diagnosis/history.ts";
import { EXECUTORS, isArgos, progressOf } from "../diagnosis/progress.ts";
import type { Mobility } from "../objects/mobility.ts";
import type { Cause } from "../policy/cause.ts";
import { type Policy, termsOf } from "../policy/policy.ts";
import type { HoldRule, Situation } from "./holds.ts";

/** What a move depends on besides the step and its Workflow. Whatever is not at hand is left out. */
export interface MoveFacts {
  mobility?: Mobility;
  destination?: Destination | "forbidden";
  policy?: Policy;
  /** A claim of the pod that other pods have mounted on its machine and on no other. */
  sharedClaim?: string;
  /** `behind`: it answers, and has not yet seen the note of this move. */
  webhook?: "up" | "behind" | "down";
}

const MOST_MOVES = 2;
const [MOVE, STOP] = [["move"], ["stop-sidecars"]] as const;

const isSilence = ({ cure }: Situation): boolean => cure?.stall.cause.name === "KubeletSilent";
const destinationIn = ({ move }: Situation): Destination | undefined =>
  move?.destination === "forbidden" ? undefined : move?.destination;

/** The rows of the list in holds.ts that concern one cure. */
export const cureHolds = [
  {
    name: "MovedTwice",
    only: MOVE,
    kind: "lasting",
    reason: ({ cure }) => (cure?.moves ?? 0) >= MOST_MOVES && "this attempt has been moved twice",
  },
  {
    // Argo spends an attempt on a Running node that loses its pod.
    name: "NotPending",
    only: MOVE,
    kind: "lasting",
    reason: ({ step: { pod, node }, workflow }) =>
      (pod.phase !== "Pending" || (workflow && node && node.phase !== "Pending")) && "the step is no longer Pending",
  },
  {
    name: "ContainerStarted",
    only: MOVE,
    kind: "lasting",
    reason: ({ step: { pod, events } }) => {
      const started = progressOf(pod, eventsOf(pod, events)).find(
        ({ container, ran, done }) => (ran || done) && !isArgos(container),
      );
      return started && `container ${started.container.name} has started, and would run twice`;
    },
  },
  {
    name: "AdmittedByQueue",
    only: MOVE,
    kind: "lasting",
    reason: ({ cure, move }) =>
      (cure?.wasQueued === true || move?.mobility?.queue !== undefined) &&
      `a queue or a gang scheduler admitted the pod${move?.mobility?.queue ? ` (${move.mobility.queue})` : ""}, and it would lose its place`,
  },
  {
    name: "Finalizer",
    only: MOVE,
    kind: "lasting",
    reason: ({ step }) => {
      const other = step.pod.finalizers.find((name) => name !== STATUS_FINALIZER);
      return other && `with the finalizer ${other}, deleting the pod would cost an attempt`;
    },
  },
  {
    name: "Pinned",
    only: MOVE,
    kind: "lasting",
    reason: ({ move }) => move?.mobility?.isPinned && "the pod's spec names its Kubernetes node",
  },
  {
    name: "HoldsLock",
    only: MOVE,
    kind: "lasting",
    reason: (situation) => {
      const { workflow, step } = situation;
      return (
        isSilence(situation) &&
        (workflow ? runsUnderLock(workflow, step.node, step.template) : step.template?.takesLock) &&
        "the step holds a lock, and its silent Kubernetes node may be running it"
      );
    },
  },
  {
    name: "NoReplacement",
    only: MOVE,
    kind: "lasting",
    reason: ({ workflow, step: { node } }) => {
      if (!workflow) return false;
      if (workflow.suspended) return "Argo would not replace the pod, because the workflow is suspended";
      if (isFailingFast(workflow, node)) return "Argo would not replace the pod, because of failFast";
      if (losesRetryNumber(workflow, node)) return "this version of Argo may not fill in `retries` for a new pod";
      return isPassingHook(workflow, node) && "this version of Argo may not replace the pod of a lifecycle hook";
    },
  },
  {
    name: "WouldShorten",
    only: MOVE,
    kind: "lasting",
    reason: ({ cure, move }) =>
      cure &&
      move?.policy &&
      wouldShorten(move.policy, cure.stall.cause) &&
      "the pod has a longer deadline than a new one would get",
  },
  {
    name: "NodesForbidden",
    only: MOVE,
    kind: "lasting",
    reason: ({ move }) => move?.destination === "forbidden" && "stallwatch may not list the Kubernetes nodes",
  },
  {
    name: "MachineOutOfTouch",
    only: MOVE,
    kind: "lasting",
    reason: (situation) => {
      const { isOwnInTouch = true, isOwnVirtual = false } = destinationIn(situation) ?? {};
      if (isOwnVirtual) return "the pod is with a virtual kubelet, and would lose its place";
      return (
        !isOwnInTouch && !isSilence(situation) && "its Kubernetes node has stopped reporting, and may be running it"
      );
    },
  },
  {
    name: "NoOtherMachine",
    only: MOVE,
    kind: "lasting",
    reason: (situation) =>
      destinationIn(situation)?.hasOther === false && "no other ready Kubernetes node could hold the pod",
  },
  {
    name: "SharedClaim",
    only: MOVE,
    kind: "lasting",
    reason: ({ move }) =>
      move?.sharedClaim &&
      `another pod uses the claim ${move.sharedClaim} on this Kubernetes node, and it may not attach to a second`,
  },
  {
    name: "WebhookDown",
    only: MOVE,
    kind: "blocked",
    reason: ({ move }) =>
      (move?.webhook === "down" || move?.webhook === "behind") &&
      "the webhook, which would steer the new pod, does not answer or has not seen the move",
  },
  {
    name: "AlreadyStopped",
    only: STOP,
    kind: "lasting",
    reason: ({ step }) => readStopping(step.pod) && "that has been tried",
  },
  {
    // It may be uploading through a sidecar.
    name: "ExecutorAtWork",
    only: STOP,
    kind: "lasting",
    reason: ({ step }) => {
      const executor = lingeringSidecars(step.pod).find(({ name }) => EXECUTORS.includes(name));
      return executor && `${executor.name} has not ended, and may be saving outputs`;
    },
  },
  {
    name: "NothingToStop",
    only: STOP,
    kind: "lasting",
    reason: ({ step }) => {
      const sidecars = lingeringSidecars(step.pod);
      const stuck = sidecars.find(({ state, isRestarted }) => state !== "running" || isRestarted);
      if (stuck) return `${stuck.name} has not started or would be restarted, so the pod would still not end`;
      return sidecars.length === 0 && "the kubelet is stopping the native sidecars itself";
    },
  },
] as const satisfies readonly HoldRule[];

/** A new pod has neither the overrides that were put on this one by hand, nor its stamp. */
function wouldShorten(policy: Policy, stalledOn: Cause): boolean {
  const { stamp } = policy;
  const fresh = { ...policy, stamp: undefined };
  return policy.rules.causes.some((cause) => {
    const [{ deadline, source }, stamped] = [termsOf(policy, cause), stamp?.terms(cause.name)];
    const isSnoozed = source === "pod" && stamped !== undefined && deadline > stamped.deadline;
    return isSnoozed || (cause === stalledOn && deadline > termsOf(fresh, cause).deadline);
  });
}
