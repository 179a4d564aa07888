import { isAgent } from "../argo/agent.ts";
import { isUnexplained } from "../argo/lost-pod.ts";
import type { Node } from "../argo/node.ts";
import type { Template } from "../argo/template.ts";
import { nodeOfPod } from "../argo/identity.ts";
import { templateOfNode } from "../argo/template.ts";
import type { Workflow } from "../argo/workflow.ts";
import type { PodEvent } from "../objects/event.ts";
import { isOlder } from "../objects/metadata.ts";
import type { Pod } from "../objects/pod.ts";
import type { Surroundings } from "./surroundings.ts";
import { oldestTasks, type Task } from "./tasks.ts";

/** All that is known of one attempt of a step. */
export interface Step {
  /** Its latest pod, as last seen. */
  pod: Pod;
  /** May hold Events of other pods, which are ignored. */
  events: readonly PodEvent[];
  template?: Template;
  surroundings?: Surroundings;
  /** Present when the Workflow is at hand and its nodes can be read. */
  node?: Node;
  /** The Workflow's nodes are in Argo's database, so nothing tells one attempt from the next. */
  offloaded?: boolean;
  /** The Workflow has ended or is being deleted. */
  over?: boolean;
  /** For an agent pod whose nodes are at hand: the steps that wait for it. */
  tasks?: readonly Task[];
  /** Present when the pod no longer exists. `unexplained` once the node is known to wait for it with no reason to. */
  gone?: { unexplained: boolean };
}

/** Adds what a Workflow says of the step. */
export function withWorkflow(step: Step, workflow: Workflow): Step {
  const node = nodeOfPod(workflow, step.pod);
  return {
    ...step,
    node,
    offloaded: workflow.map.storage === "offloaded",
    over: workflow.over,
    ...(isAgent(step.pod) && { tasks: workflow.map.nodes && oldestTasks(workflow, step.pod) }),
    template: templateOfNode(workflow, node, step.template),
  };
}

/** The cached step, with its live pod and all that its live Workflow says of it. */
export function liveCopy(cached: Step, live: Pod | undefined, workflow: Workflow | undefined): Step {
  const pod = live && !isOlder(live, cached.pod) ? live : cached.pod;
  if (!workflow) return { ...cached, pod, over: true };
  const step = withWorkflow({ ...cached, pod }, workflow);
  return step.gone && !(step.node && isUnexplained(workflow, step.node))
    ? { ...step, gone: { unexplained: false } }
    : step;
}

/** A short cut past the diagnosis, for the great majority of pods. */
export function isPlainlyHealthy({ phase, deletedAt, containers }: Pod): boolean {
  const allRun = containers.every(({ kind, state }) => kind !== "regular" || state === "running");
  return phase === "Succeeded" || (phase === "Running" && deletedAt === undefined && allRun);
}
