import { isSame, type Pod, timestamp } from "../objects.ts";
import { assessed } from "./assessment.ts";
import {
  HOLD_UNTIL_WAIT_ENDS,
  isFulfilled,
  type Nodes,
  resolveNodeId,
  type RetryStrategy,
  type TaskResult,
  type TaskSet,
  type Template,
  W,
  type Workflow,
  type WorkflowNode,
} from "./workflow.ts";

/** A missing pod may only be late in Argo's cache. */
const RECENTLY_STARTED = 10_000;

const retriedPhases = { OnFailure: ["Failed"], OnError: ["Error"], OnTransientError: [], Always: ["Failed", "Error"] };

type Place = Pick<WorkflowNode, "name" | "displayName" | "boundaryID" | "nodeFlag">;

/** One look at a workflow, in Argo's order: task results, pods, then the templates. It sends nothing. */
export class Pass {
  readonly nodes: Nodes;
  readonly root: WorkflowNode;
  readonly podsToCreate: { node: WorkflowNode; template: Template }[] = [];
  /** For the agent, by node. */
  readonly tasks: Record<string, Template> = {};
  /** The pods that Argo can see, by node. */
  readonly pods = new Map<string | undefined, Pod>();
  wantsAnotherLook = false;
  private readonly loaded: Nodes;

  constructor(
    private readonly workflow: Workflow,
    stored: Nodes,
    pods: Pod[],
    results: TaskResult[],
    private readonly now: number,
    taskSet?: TaskSet,
  ) {
    this.loaded = { ...stored };
    // This flag alone is no reason for Argo to write the workflow, so it counts as loaded.
    for (const { name, labels } of results.map(({ metadata }) => metadata)) {
      const node = this.loaded[name];
      if (node) this.loaded[name] = { ...node, taskResultSynced: labels?.[`${W}report-outputs-completed`] === "true" };
    }
    this.nodes = Object.fromEntries(Object.entries(this.loaded).map(([id, node]) => [id, { ...node }]));
    for (const { metadata, outputs } of results) {
      const node = this.nodes[metadata.name];
      if (node && outputs?.parameters) node.outputs = { ...node.outputs, parameters: outputs.parameters };
    }
    for (const pod of pods) {
      const { labels, annotations } = pod.metadata;
      if (labels?.[`${W}completed`] === "false") this.pods.set(annotations?.[`${W}node-id`], pod);
    }
    for (const node of Object.values(this.nodes)) if (node.type === "Pod" && !node.pooledTask) this.reconcile(node);
    for (const [id, { phase, message }] of Object.entries(taskSet?.status?.nodes ?? {}))
      if (this.nodes[id]) this.finish(this.nodes[id], phase, message);
    const { name } = workflow.metadata;
    this.root = this.execute(workflow.spec.entrypoint, { name, displayName: name });
  }

  get hasChanged(): boolean {
    return !isSame(this.nodes, this.loaded);
  }

  isNew(id: string): boolean {
    return !(id in this.loaded);
  }

  finish(node: WorkflowNode, phase: string, message?: string): WorkflowNode {
    return Object.assign(node, { phase, message, finishedAt: node.finishedAt ?? timestamp(this.now) });
  }

  private reconcile(node: WorkflowNode): void {
    const pod = this.pods.get(node.id);
    const holds = this.workflow.metadata.labels?.[HOLD_UNTIL_WAIT_ENDS] === "true";
    if (pod) return void Object.assign(node, assessed(node, pod, holds, timestamp(this.now)));
    if (node.phase === "Pending" || isFulfilled(node)) return;
    if (this.now - Date.parse(node.startedAt) <= RECENTLY_STARTED) this.wantsAnotherLook = true;
    else this.finish(node, "Error", "pod deleted").taskResultSynced = true;
  }

  private execute(templateName: string, place: Place): WorkflowNode {
    const { templates, templateDefaults, retryStrategy } = this.workflow.spec;
    const written = templates.find(({ name }) => name === templateName);
    if (!written?.container && !written?.steps && !written?.http) {
      const why = `the model of Argo cannot run the template "${templateName}"`;
      return this.finish(this.nodeAt(place, "Steps"), "Error", why);
    }
    // The defaults become part of the template, which its pod carries. The spec's own strategy does not.
    const inherited = templateDefaults?.retryStrategy;
    const template = inherited ? { ...written, retryStrategy: { ...inherited, ...written.retryStrategy } } : written;
    const strategy = template.retryStrategy ?? retryStrategy;
    return strategy ? this.retry(template, place, strategy) : this.attempt(template, place);
  }

  private attempt(template: Template, place: Place): WorkflowNode {
    const node = this.nodeAt(place, template.steps ? "Steps" : template.http ? "HTTP" : "Pod", template.name);
    if (template.http && !isFulfilled(node)) this.tasks[node.id] = template;
    const pool = template.container && (template.pool ?? this.workflow.spec.templateDefaults?.pool);
    if (pool) node.pooledTask ??= { poolName: pool.name, enqueuedAt: timestamp(this.now) };
    else if (node.type === "Pod" && node.phase === "Pending" && !this.pods.has(node.id))
      this.podsToCreate.push({ node, template });
    return template.steps && !isFulfilled(node) ? this.steps(template, node) : node;
  }

  /** The attempts are counted by the entries in `children`, so an id that is there twice counts twice. */
  private retry(template: Template, place: Place, strategy: RetryStrategy): WorkflowNode {
    const parent = this.nodeAt(place, "Retry", template.name);
    const { limit = Infinity, retryPolicy = "OnFailure" } = strategy;
    while (!isFulfilled(parent)) {
      const attempts = (parent.children ?? []).flatMap((id) => this.nodes[id] ?? []);
      const [last, count] = [attempts.at(-1), attempts.length];
      if (last && isFulfilled(last)) {
        if (!retriedPhases[retryPolicy].includes(last.phase)) return this.finish(parent, last.phase, last.message);
        if (count > Number(limit)) return this.finish(parent, last.phase, "No more retries left");
      }
      const next = { name: `${place.name}(${count})`, displayName: `${place.displayName}(${count})` };
      const { name, displayName } = last && !isFulfilled(last) ? last : next;
      const current = this.attempt(template, { ...place, name, displayName, nodeFlag: { retried: true } });
      if (!isFulfilled(adopt(parent, current))) break;
    }
    return parent;
  }

  private steps(template: Template, parent: WorkflowNode): WorkflowNode {
    const boundaryID = parent.id;
    for (const [index, steps] of template.steps!.entries()) {
      const place = { name: `${parent.name}[${index}]`, displayName: `[${index}]`, boundaryID };
      const group = adopt(parent, this.nodeAt(place, "StepGroup"));
      const members = steps.flatMap((step) =>
        (step.withItems?.map((item, at) => `${step.name}(${at}:${item})`) ?? [step.name]).map((displayName) =>
          this.execute(step.template, { name: `${group.name}.${displayName}`, displayName, boundaryID }),
        ),
      );
      group.children = members.map(({ id }) => id);
      if (!members.every(isFulfilled)) return parent;
      const failed = members.find(({ phase }) => phase !== "Succeeded");
      this.finish(group, failed ? "Failed" : "Succeeded", failed && `child '${failed.id}' failed`);
      if (failed) return this.finish(parent, "Failed", group.message);
    }
    return this.finish(parent, "Succeeded");
  }

  private nodeAt(place: Place, type: WorkflowNode["type"], templateName?: string): WorkflowNode {
    const { name } = this.workflow.metadata;
    const id = resolveNodeId(name, place.name, this.nodes);
    return (this.nodes[id] ??= {
      id,
      ...place,
      type,
      templateName,
      templateScope: `local/${name}`,
      phase: type === "Pod" || type === "HTTP" ? "Pending" : "Running",
      startedAt: timestamp(this.now),
      finishedAt: null,
      taskResultSynced: type === "Pod" ? true : undefined,
    });
  }
}

function adopt(parent: WorkflowNode, child: WorkflowNode): WorkflowNode {
  if (!parent.children?.includes(child.id)) parent.children = [...(parent.children ?? []), child.id];
  return child;
}
