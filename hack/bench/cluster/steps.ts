import { keys } from "../../../core/argo/names.ts";
import type { Store } from "../../../sandbox/api/store.ts";
import { nodeId, nodesOf, withNodes, type Workflow } from "../../../sandbox/argo/workflow.ts";
import { type KubeObject, timestamp } from "../../../sandbox/objects.ts";
import { blanksOf, FIRST_STEP, isPod, stamped, type Template, templatesOf } from "./template.ts";

/** Recordings of common stalls, and the cause that each shows. */
export const stalls = {
  "image-not-found": "ImageNotFound",
  "mount-secret-missing": "VolumeSourceMissing",
  "env-secret-missing": "ConfigMissing",
  "unschedulable-selector": "NoMatchingNode",
};

export type Recording = keyof typeof stalls | "healthy";

/** One-step workflows as real Argo made them, put in the sandbox, whose kubelet and Argo take them from there. */
export class Steps {
  private readonly templates = new Map<string, { pod: Template; workflow: Template }>();
  private serial = FIRST_STEP;

  constructor(private readonly store: Store) {}

  /** Returns the name of the pod and of its Workflow, which also gets that many nodes of steps that have finished. */
  add(recording: Recording, deadlineSeconds: number, finishedSteps = 0, namespace?: string): string {
    const { pod, workflow } = this.templatesFor(recording, deadlineSeconds);
    const blanks = blanksOf(this.serial++, timestamp(Date.now()), 0, namespace);
    this.store.put("pods", JSON.parse(pod.fill(blanks)) as KubeObject);
    this.store.put("workflows", withFinishedSteps(JSON.parse(workflow.fill(blanks)) as Workflow, finishedSteps));
    return blanks.name;
  }

  private templatesFor(recording: Recording, seconds: number): { pod: Template; workflow: Template } {
    const key = `${recording} ${seconds}`;
    if (!this.templates.has(key)) {
      const overrides = recording === "healthy" ? {} : { [`${keys.deadline}.${stalls[recording]}`]: `${seconds}s` };
      const all = templatesOf(recording, stamped(overrides));
      const workflow = all.find(({ object }) => (object as Workflow).status?.nodes)!;
      this.templates.set(key, { pod: all.find(isPod)!, workflow });
    }
    return this.templates.get(key)!;
  }
}

/** Argo compresses the nodes of a Workflow that is larger. */
const LARGEST_INLINE = 2 ** 20;

export function withFinishedSteps(workflow: Workflow, count: number): Workflow {
  if (count === 0) return workflow;
  const nodes = nodesOf(workflow);
  const model = { ...Object.values(nodes)[0]!, phase: "Succeeded", outputs: { exitCode: "0" } };
  for (let item = 0; item < count; item++) {
    const displayName = `item(${item}:${item})`;
    const name = `${workflow.metadata.name}[0].${displayName}`;
    const id = nodeId(workflow.metadata.name, name);
    nodes[id] = { ...model, id, name, displayName, finishedAt: model.startedAt };
  }
  return withNodes(workflow, nodes, LARGEST_INLINE);
}
