import type { Resource } from "../objects/resources.ts";

const ARGO_PREFIX = "workflows.argoproj.io/";

export const argoLabels = {
  workflow: `${ARGO_PREFIX}workflow`,
  /** Argo sees only pods where this is "false". */
  completed: `${ARGO_PREFIX}completed`,
  instanceId: `${ARGO_PREFIX}controller-instanceid`,
  /** On agent and artifact-GC pods, which belong to no node. */
  component: `${ARGO_PREFIX}component`,
  /** On a Workflow: the CronWorkflow that made it. */
  cron: `${ARGO_PREFIX}cron-workflow`,
  onExit: `${ARGO_PREFIX}on-exit`,
  outputsReported: `${ARGO_PREFIX}report-outputs-completed`,
} as const;

export const argoAnnotations = {
  nodeId: `${ARGO_PREFIX}node-id`,
  nodeName: `${ARGO_PREFIX}node-name`,
  /** These two are on Argo's Events. The time is in nanoseconds. */
  nodeType: `${ARGO_PREFIX}node-type`,
  nodeStartTime: `${ARGO_PREFIX}node-start-time`,
  podNameFormat: `${ARGO_PREFIX}pod-name-format`,
} as const;

export const STATUS_FINALIZER = `${ARGO_PREFIX}status`;

const apiVersion = "argoproj.io/v1alpha1";
export const workflows: Resource = { apiVersion, plural: "workflows" };
export const cronWorkflows: Resource = { apiVersion, plural: "cronworkflows" };
export const taskSets: Resource = { apiVersion, plural: "workflowtasksets" };
export const taskResults: Resource = { apiVersion, plural: "workflowtaskresults" };

/** Every label and annotation of ours. All of them are public interface. */
export const PREFIX = "stallwatch.io/";

export const keys = {
  /** A Namespace label; as an annotation it can only soften. */
  mode: `${PREFIX}mode`,
  deadline: `${PREFIX}deadline`,
  heal: `${PREFIX}heal`,
  outcome: `${PREFIX}outcome`,
  afterStart: `${PREFIX}after-start`,
  /** On a pod: the policy when it was admitted. */
  policy: `${PREFIX}policy`,
  /** On a pod: its clocks. On a Workflow: those of its steps that have no pod. */
  stall: `${PREFIX}stall`,
  /** A pod label, present while an enforcement is unfinished. */
  enforcing: `${PREFIX}enforcing`,
  /** On a pod: the decision to fail its step. On a Workflow: those for steps with no pod, until Argo has acted. */
  verdict: `${PREFIX}verdict`,
  /** On a pod: the decision to stop its sidecars, with the images that they had. */
  cure: `${PREFIX}cure`,
  /** On a WorkflowTaskSet: the tasks of the steps that are being failed. */
  withdrawn: `${PREFIX}withdrawn`,
  /** On a pod: the moves that its step has had. */
  moved: `${PREFIX}moved`,
  /** A pod label that only a dry run carries, and the annotation with which the webhook answers it. */
  probe: `${PREFIX}probe`,
  /** On a Workflow: the step that was failed last. */
  lastFailure: `${PREFIX}last-failure`,
  /** On a Workflow: the remedies that its steps have had. */
  history: `${PREFIX}history`,
  /** Workflow labels: a step of it has been failed, or healed. */
  failed: `${PREFIX}failed`,
  healed: `${PREFIX}healed`,
  /** A Workflow label, present while its `status.message` is ours. */
  stalled: `${PREFIX}stalled`,
  /** Changed only to make Argo look at a Workflow again, or to give a pod a new resourceVersion. */
  nudge: `${PREFIX}nudge`,
  /** On the state ConfigMap: the outages and pauses that are holding steps. */
  holds: `${PREFIX}holds`,
} as const;

/** The only labels and annotations worth holding in memory. */
export function isOursOrArgos(key: string): boolean {
  return key.startsWith(PREFIX) || key.startsWith(ARGO_PREFIX);
}
