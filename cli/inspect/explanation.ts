import { agentNameOf } from "../../core/argo/agent.ts";
import { nodeOfPod, podNameOf } from "../../core/argo/identity.ts";
import { awaitsItsPod, isUnexplained } from "../../core/argo/lost-pod.ts";
import { argoLabels, keys } from "../../core/argo/names.ts";
import { allNodes, type Node } from "../../core/argo/node.ts";
import { isPooled } from "../../core/argo/pool.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { type Countdown, stateOf, readCountdown } from "../../core/decision/countdown.ts";
import { GRACE, longest, pauseOfCure } from "../../core/decision/grace.ts";
import { judge, type Judgement } from "../../core/decision/judge.ts";
import { judgeInSurroundings } from "../../core/decision/looking.ts";
import { isAbandoned } from "../../core/decision/missing-pod.ts";
import { readMoved } from "../../core/decision/move-note.ts";
import type { Hold, Stall } from "../../core/decision/verdict.ts";
import { readWaitClocks } from "../../core/decision/wait-clocks.ts";
import { type Step, withWorkflow } from "../../core/diagnosis/step.ts";
import { type WaitContext, waitsOf } from "../../core/diagnosis/waits.ts";
import { text } from "../../core/json/fields.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { MINUTE } from "../../core/policy/duration.ts";
import { namespaceMode, type Policy, policyOf, withoutPolicyFile } from "../../core/policy/policy.ts";
import { defaultRules, type Rules } from "../../core/policy/rules.ts";
import { readStamp } from "../../core/policy/stamp.ts";
import { Children, crashOf } from "./children.ts";
import { lastFailureOf, pastFailure } from "./past-failures.ts";
import { AWAITS_POD, byWorkflow, type Report, reportOf } from "./report.ts";
import { signsOfArgo } from "./signs-of-argo.ts";
import { isSelected, keyOf, type Selection, type Snapshot, workflowNameOf } from "./snapshot.ts";
import { activityReport, describeMissingPod, judgeWaits, waitReport } from "./wait-reports.ts";

export interface Inquiry {
  /** Undefined when the policy file is not known. */
  rules: Rules | undefined;
  now: number;
  selection: Selection;
  /** When a namespace's pause ends, for a caller that has read the pauses. */
  pausedUntil?: (namespace: string) => number;
}

/** One report for each selected pod, each wait with no pod, and each step whose pod is gone. No unfinished workflow has none. */
export function explainSnapshot(snapshot: Snapshot, inquiry: Inquiry): Report[] {
  const { selection, now } = inquiry;
  const reports: Report[] = [];
  const covered = new Set<string>();
  const children = new Children(snapshot, inquiry);
  const withPods = new Set<Workflow | undefined>();
  for (const { pod, template } of snapshot.pods.values()) {
    const workflow = snapshot.workflowOf(pod);
    const node = workflow && nodeOfPod(workflow, pod);
    if (node) covered.add(keyOf(pod.namespace, node.id));
    withPods.add(workflow);
    if (!isSelected(selection, { namespace: pod.namespace, workflow: workflowNameOf(pod) ?? "", pod: pod.name }))
      continue;
    const report = explainStep(
      { pod, template, events: snapshot.eventsOf(pod.namespace, pod.name) },
      snapshot,
      inquiry,
    );
    reports.push(children.addTo(report));
  }
  const selected = [...snapshot.workflows.values()].filter(({ namespace, name }) =>
    isSelected({ ...selection, pod: undefined }, { namespace, workflow: name, pod: "" }),
  );
  for (const workflow of selected) {
    // Argo creates a workflow's first pods before it writes the status that says so.
    if (!workflow.status.phase && withPods.has(workflow)) continue;
    const waits = explainWaits(workflow, snapshot, inquiry, {
      hasPod: ({ id }) => covered.has(keyOf(workflow.namespace, id)),
      // In files, a pod that is absent may only have been left out.
      lacksAgent: snapshot.isLive && !snapshot.pods.has(keyOf(workflow.namespace, agentNameOf(workflow.name))),
    });
    for (const { namespace, node } of waits) if (node) covered.add(keyOf(namespace, node.id));
    reports.push(...waits.filter((report) => isSelected(selection, report)));
  }
  for (const lost of lostSteps(snapshot, covered)) {
    const { namespace, podName, workflow } = lost;
    if (isSelected(selection, { namespace, workflow: workflow?.name ?? "", pod: podName }))
      reports.push(...explainLost(lost, snapshot, inquiry));
  }
  if (selection.pod !== undefined) return reports;
  const grouped = byWorkflow(reports);
  const activities = selected.flatMap(
    (one) => activityReport(one, grouped.get(keyOf(one.namespace, one.name)) ?? [], now) ?? [],
  );
  return [...reports, ...activities];
}

/** Every layer that is at hand for a pod. */
export function policyOfPod(pod: Pod, snapshot: Snapshot, rules: Rules | undefined): Policy {
  const stamp = readStamp(pod.annotations[keys.policy]) ? undefined : readCountdown(pod)?.policy;
  const workflow = snapshot.workflowOf(pod);
  const policy = policyOf(rules ?? defaultRules, {
    namespace: snapshot.namespaces.get(pod.namespace)?.annotations,
    workflow: workflow?.annotations,
    workflowMetadata: workflow?.declaredAnnotations,
    pod: stamp === undefined ? pod.annotations : { ...pod.annotations, [keys.policy]: stamp },
  });
  return rules ? policy : withoutPolicyFile(policy);
}

function explainWaits(workflow: Workflow, snapshot: Snapshot, { rules, now }: Inquiry, known: WaitContext): Report[] {
  const found = snapshot.namespaces.get(workflow.namespace);
  const namespace = found && { annotations: found.annotations, mode: namespaceMode(found.labels) };
  const setting = { rules, now, namespace, clocks: readWaitClocks(workflow), mayEstimate: true };
  const waits = waitsOf(workflow, now, { causes: rules?.causes, ...known });
  return judgeWaits(workflow, waits, setting).map((judged) => waitReport(workflow, judged, setting));
}

function explainStep(bare: Step, snapshot: Snapshot, { rules, now, pausedUntil }: Inquiry): Report {
  const { pod } = bare;
  const workflow = snapshot.workflowOf(pod);
  const alone = workflow ? withWorkflow(bare, workflow) : bare;
  const policy = policyOfPod(pod, snapshot, rules);
  const countdown = readCountdown(pod);
  const namespace = snapshot.namespaces.get(pod.namespace);
  const mode = namespace && namespaceMode(namespace.labels);
  const pause = { pausedUntil: (mode ?? "enforce") === "enforce" ? (pausedUntil?.(pod.namespace) ?? 0) : 0 };
  const judgeWith = (surroundings: Step["surroundings"]): Judgement =>
    judge({ ...alone, surroundings }, countdown && stateOf(countdown), {
      policy,
      now,
      mayEstimate: true,
      holdOf: (stall) => holdIn(countdown, stall, now),
      cureHoldOf: (stall) => longest(cureHoldIn(countdown, stall, now), pauseOfCure(stall, pause)),
      move: readMoved(pod.annotations)?.last,
    });
  const { judgement, surroundings } = judgeInSurroundings(judgeWith, (wants) =>
    snapshot.neighbours.surroundingsOf(pod, wants, now),
  );
  const step = { ...alone, surroundings };
  const { neighbours, pods } = snapshot;
  const mobility = pods.get(keyOf(pod.namespace, pod.name))?.mobility;
  const report = reportOf(step, judgement, { policy, workflow, mobility, neighbours, namespaceMode: mode });

  const failure = pastFailure({ ...step, podName: pod.name, workflow }, policy.rules.causes);
  if (failure) return { ...report, verdict: "fail", outlook: undefined, failure, notes: [] };
  if (countdown && !policy.rules.causes.some(({ name }) => name === countdown.cause))
    report.notes.push(`the watchdog calls it ${countdown.cause}, a cause from a policy file; pass that with --policy`);
  const isUnread = judgement.wants?.machines && !surroundings?.machines;
  if (isUnread && countdown && report.outlook && countdown.cause !== report.outlook.stall.cause.name)
    report.notes.push(`the watchdog calls it ${countdown.cause}, and may have read the Kubernetes nodes`);
  if (report.outlook && step.events.length === 0 && pod.machine !== "" && !step.gone)
    report.notes.push("no Events were found for this pod, and some causes show only there");
  const crash =
    report.verdict === "ok" && pod.labels[argoLabels.component] !== undefined
      ? (crashOf(pod) ?? restartOf(pod, now))
      : undefined;
  if (crash)
    Object.assign(report, { isUnseen: true, notes: [...report.notes, `this pod is Argo's own, and ${crash}`] });
  if ((pod.createdAt ?? 0) > now) report.notes.push("the pod was created after the time asked about");
  return report;
}

/** Without its Events, a crash loop that is caught during a run looks like health. */
function restartOf({ containers }: Pod, now: number): string | undefined {
  const restarted = containers.find(({ restarts, startedAt = 0 }) => restarts > 1 && now < startedAt + MINUTE);
  return restarted && `its container ${restarted.name} has just been restarted, after ${restarted.restarts} exits`;
}

/** The watchdog alone knows of outages and pauses, and says so in the countdown. */
function holdIn(countdown: Countdown | undefined, { cause }: Stall, now: number): Hold | undefined {
  if (!countdown?.hold || (countdown.hold.reason === "outage" && countdown.cause !== cause.name)) return undefined;
  const until = countdown.hold.until ?? Infinity;
  return until > now ? { reason: countdown.hold.reason, until } : undefined;
}

/** A cure waits for the end of an outage however long that takes, and gets no grace after a pause. */
function cureHoldIn(countdown: Countdown | undefined, stall: Stall, now: number): Hold | undefined {
  const hold = holdIn(countdown, stall, now);
  if (hold?.reason === "paused") return pauseOfCure(stall, { pausedUntil: hold.until - GRACE });
  return hold?.reason === "outage" ? { ...hold, until: Infinity } : undefined;
}

interface LostStep {
  namespace: string;
  podName: string;
  workflow?: Workflow;
  node?: Node;
}

/** The pods that nodes, `last-failure` annotations and Events speak of, and that are not there. */
function lostSteps(snapshot: Snapshot, covered: Set<string>): LostStep[] {
  const lost = new Map<string, LostStep>();
  const add = (step: LostStep): void => {
    const key = keyOf(step.namespace, step.podName);
    if (step.podName !== "" && !snapshot.pods.has(key) && !lost.has(key)) lost.set(key, step);
  };
  for (const workflow of snapshot.workflows.values()) {
    const { namespace } = workflow;
    const last = lastFailureOf(workflow);
    for (const node of allNodes(workflow)) {
      if (node.type !== "Pod" || covered.has(keyOf(namespace, node.id))) continue;
      add({ namespace, podName: last.nodeId === node.id ? text(last.pod) : podNameOf(workflow, node), workflow, node });
    }
    add({ namespace, podName: text(last.pod), workflow });
  }
  for (const ofPod of snapshot.events.values()) {
    const event = ofPod.find(({ reason }) => reason === "StepFailed");
    if (!event) continue;
    const { namespace, podName } = event;
    const owners = [...snapshot.workflows.values()].filter(
      ({ name, map, ...rest }) => rest.namespace === namespace && !map.nodes && `${podName}-`.startsWith(`${name}-`),
    );
    add({ namespace, podName, workflow: owners.sort((a, b) => b.name.length - a.name.length)[0] });
  }
  return [...lost.values()];
}

function explainLost(lost: LostStep, snapshot: Snapshot, inquiry: Inquiry): Report[] {
  const { namespace, podName, workflow, node } = lost;
  const events = snapshot.eventsOf(namespace, podName);
  const about = { namespace, pod: podName, workflow: workflow?.name ?? "", node, at: inquiry.now };
  const failure = pastFailure({ ...lost, events }, (inquiry.rules ?? defaultRules).causes);
  // Only a look at one workflow or pod takes in the pods that have finished.
  const isSurelyGone = snapshot.isLive && (inquiry.selection.workflow ?? inquiry.selection.pod) !== undefined;
  if (failure?.cause.family === "PodNotCreated")
    return [{ ...about, hasNoPod: true, verdict: "fail", failure, notes: [] }];
  if (failure) return [{ ...about, verdict: "fail", failure, notes: isSurelyGone ? ["the pod is gone"] : [] }];
  if (!workflow || !node) return [];

  const isWaiting = !node.finished && !workflow.over;
  const isLost = snapshot.isLive && isWaiting && awaitsItsPod(node) && isUnexplained(workflow, node);
  const { now } = inquiry;
  const isProved = isLost && isAbandoned(workflow, node, signsOfArgo(snapshot, workflow, node, now), now);
  const isThis = ({ id }: Node): boolean => id === node.id;
  const [report] = isProved
    ? explainWaits(workflow, snapshot, inquiry, { hasPod: (one) => !isThis(one), isAbandoned: isThis })
    : [];
  if (report?.outlook?.stall.estimated)
    report.notes.push("only the watchdog knows when the pod went, so its clock may be further on");
  if (report) return [{ ...report, hasNoPod: false }];
  if (isLost) return [{ ...about, verdict: "ok", awaitsPod: true, notes: [AWAITS_POD] }];
  // In files, a pod that is absent may only have been left out.
  if (!(snapshot.isLive && isWaiting) && inquiry.selection.pod === undefined) return [];
  const notes = [describeMissingPod(workflow, node)];
  return [{ ...about, hasNoPod: isPooled(workflow, node), verdict: "ok", isUnseen: isWaiting, notes }];
}
