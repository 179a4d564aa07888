import { isAgent } from "../argo/agent.ts";
import { argoLabels } from "../argo/names.ts";
import type { PodEvent } from "../objects/event.ts";
import { withAgentCrashes } from "./agent-pod.ts";
import { diagnoseBoundPod } from "./bound-pod.ts";
import { customCause } from "./classify.ts";
import { type Diagnosis, type DiagnosisContext, type Fault, isProved, stages } from "./fault.ts";
import { eventsOf, firstSeen } from "./history.ts";
import { weighRefusal } from "./proof.ts";
import { withVirtualKubelet } from "./quiet.ts";
import { schedulingFault } from "./scheduling.ts";
import type { Step } from "./step.ts";
import { POD_DELETED } from "./waits.ts";

const settled: Diagnosis = { faults: [], passed: () => true };

/** What is wrong with a step now. It says nothing of how long that may last. */
export function diagnose(step: Step, context: DiagnosisContext): Diagnosis {
  const { pod, node } = step;
  // An artifact-GC pod runs only once its workflow has ended.
  const isOver = step.over && pod.labels[argoLabels.component] !== "artifact-gc";
  if (isOver || node?.finished || pod.labels[argoLabels.completed] === "true" || pod.phase === "Succeeded")
    return settled;
  const diagnosis =
    step.gone || pod.deletedAt !== undefined ? diagnoseLoss(step, context) : diagnoseLivePod(step, context);
  const hasSteps = isAgent(pod) ? step.tasks?.length !== 0 : pod.labels[argoLabels.component] === undefined;
  if (hasSteps) return diagnosis;
  return { ...diagnosis, faults: diagnosis.faults.map((fault) => ({ ...fault, reprieve: "no-node" })) };
}

/** A pod that is going or gone has passed no stage: Argo may replace it, and the replacement inherits its clocks. */
function diagnoseLoss({ pod, gone }: Step, { now, causes }: DiagnosisContext): Diagnosis {
  const lost = (cause: string, evidence: string, began?: number): Diagnosis => ({
    faults: [{ cause: customCause(causes, "PodLost", evidence) ?? cause, stage: stages.deletion, evidence, began }],
    passed: () => false,
  });
  if (gone?.unexplained) return lost("PodDeleted", POD_DELETED);
  const graceEnds = pod.deletedAt ?? now;
  if (gone || pod.phase === "Failed") return { faults: [], passed: () => false };
  if (now < graceEnds) return { faults: [], passed: () => false, changesAt: graceEnds };
  return lost(
    "StuckTerminating",
    `the pod is past its grace period${pod.machine && ` on machine ${pod.machine}`}`,
    graceEnds,
  );
}

function diagnoseLivePod(step: Step, context: DiagnosisContext): Diagnosis {
  const { pod } = step;
  const events = eventsOf(pod, step.events);
  const isBound = pod.machine !== "" || pod.scheduled?.holds || pod.containers.some(({ state }) => state !== "unknown");
  if (pod.phase === "Failed") {
    // A pod with a reason was evicted, rejected or timed out, which every Argo notices.
    const faults = isBound && pod.reason === "" ? diagnoseBoundPod(step, events, context).faults : [];
    return {
      ...settled,
      faults: faults.filter(
        ({ stage, container = "", reprieve }) =>
          stage === stages.start(container) &&
          !reprieve &&
          pod.containers.some(({ name, state }) => name === container && state === "terminated"),
      ),
    };
  }

  let diagnosis: Diagnosis;
  if (isBound) {
    diagnosis = withVirtualKubelet(step, events, diagnoseBoundPod(step, events, context));
    if (isAgent(pod)) diagnosis = withAgentCrashes(step, diagnosis, context);
  } else {
    const { fault, changesAt, wants } = schedulingFault(step, events, context);
    diagnosis = {
      faults: [weighRefusal(fault, context.causes)],
      passed: (stage) => stage === stages.deletion,
      changesAt,
      wants,
    };
  }
  const first = diagnosis.faults.find(isProved) ?? diagnosis.faults[0];
  if (!first || first.cause === "Queued" || diagnosis.passed(stages.startup)) return diagnosis;
  return { ...diagnosis, faults: [...diagnosis.faults, ...startupFaults(step, first, events, context)] };
}

/** The clocks that run beside the others until user code starts. */
function startupFaults({ pod }: Step, first: Fault, events: PodEvent[], { recreated }: DiagnosisContext): Fault[] {
  const stage = stages.startup;
  // Time in a queue does not count, so only a sign that the pod had left it can start the clock early.
  const bound = events.find(({ reason }) => reason === "Scheduled");
  const began = bound ? firstSeen(bound) : first.began;
  const estimate = pod.scheduled?.changedAt ?? pod.acknowledgedAt;
  const notStarted = {
    cause: "NotStarted",
    stage,
    evidence: `main has not started: ${first.evidence}`,
    began,
    estimate,
  };
  if (!recreated) return [notStarted];
  return [
    { cause: "PodRecreated", stage, evidence: "the pod was deleted before it started, and Argo replaced it", began },
    notStarted,
  ];
}
