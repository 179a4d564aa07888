import { Client, ignoring } from "../client.ts";
import type { Clock } from "../clock.ts";
import { type KubeObject, type Pod, stateOf, timestamp } from "../objects.ts";
import type { Plural } from "../resources.ts";
import { StatusError, type Transport } from "../transport.ts";
import { handOver, isAgent, playAgent, removeFinishedTasks } from "./agent.ts";
import { LAST_WRITE, playExecutor, seal } from "./executor.ts";
import { Pass } from "./pass.ts";
import { stepPod } from "./step-pod.ts";
import {
  isFinal,
  isFulfilled,
  LATE_RESULTS,
  type Nodes,
  nodesOf,
  STATUS_FINALIZER,
  type TaskResult,
  type TaskSet,
  W,
  withNodes,
  type Workflow,
} from "./workflow.ts";

export interface ArgoOptions {
  /** From a change to the pass that it causes: Argo's DEFAULT_REQUEUE_TIME. */
  requeueDelay?: number;
  /** Above this many bytes the node map is compressed: Argo's MAX_WORKFLOW_SIZE. */
  maxWorkflowSize?: number;
  /** The nodes go to a database, and the Workflow holds only their version: Argo's ALWAYS_OFFLOAD_NODE_STATUS. */
  offloadsNodes?: boolean;
  /** Each pod has a finalizer until its node has ended: Argo's ARGO_POD_STATUS_CAPTURE_FINALIZER. */
  statusFinalizer?: boolean;
  /** An HTTP node is handed to the agent only in the pass that makes it, as before Argo 3.5.5. */
  handsOverOnce?: boolean;
  /** For `init` and `wait`. On a real kubelet it must hold a shell. */
  executorImage?: string;
}

/** Longer than the default wait before a pass. */
const RESULT_LAG = 15_000;

/** Objects by the workflow that they belong to, then by name. */
type Cache<T> = Map<string, Map<string, T>>;

/** A model of Argo's controller. It is an ordinary client of the Kubernetes API, so it runs on a real cluster too. */
export class ArgoModel {
  private readonly client: Client;
  private readonly options: Required<ArgoOptions>;
  private readonly workflows: Cache<Workflow> = new Map();
  private readonly pods: Cache<Pod> = new Map();
  private readonly results: Cache<TaskResult> = new Map();
  private readonly taskSets: Cache<TaskSet> = new Map();
  private readonly performed = new Set<string>();
  private readonly queued = new Map<string, () => void>();
  private readonly busy = new Set<string>();
  private readonly offloaded = new Map<string, Nodes>();
  private executorWrites = Promise.resolve();
  private isPaused = false;

  constructor(
    transport: Transport,
    private readonly clock: Clock,
    options: ArgoOptions = {},
  ) {
    this.client = new Client(transport);
    this.options = {
      requeueDelay: 10_000,
      maxWorkflowSize: 2 ** 20,
      offloadsNodes: false,
      statusFinalizer: false,
      handsOverOnce: false,
      executorImage: "lab.test/busybox:1",
      ...options,
    };
    this.follow("workflows", this.workflows);
    this.follow("workflowtaskresults", this.results);
    this.follow("workflowtasksets", this.taskSets, (_, { metadata }) =>
      this.asAgent(metadata.namespace, metadata.name),
    );
    this.follow("pods", this.pods, (before, pod, isGone) => {
      if (isAgent(pod)) return this.asAgent(pod.metadata.namespace, pod.metadata.labels?.[`${W}workflow`]);
      this.asExecutor(() => playExecutor(this.client, before, pod));
      // The `wait` of a pod that was deleted by force ends where no status shows it.
      if (isGone && stateOf(pod.status, "wait")?.running) {
        clock.after(LAST_WRITE, () => this.asExecutor(() => seal(this.client, pod)));
      }
    });
  }

  /** As if the controller were down. The executors in its pods carry on. */
  pause(): void {
    this.isPaused = true;
    for (const cancel of this.queued.values()) cancel();
    this.queued.clear();
  }

  resume(): void {
    this.isPaused = false;
    for (const key of this.workflows.keys()) this.enqueue(key, 0);
  }

  stop(): void {
    this.pause();
    this.client.close();
  }

  /** Wherever they are stored. */
  nodesOf(workflow: Workflow): Nodes {
    return this.offloaded.get(workflow.status?.offloadNodeStatusVersion ?? "") ?? nodesOf(workflow);
  }

  private asExecutor(write: () => Promise<void>): void {
    this.executorWrites = this.executorWrites.then(write).catch(refused);
  }

  private asAgent(namespace: string | undefined, workflow: string | undefined): void {
    const key = `${namespace}/${workflow}`;
    this.asExecutor(() =>
      playAgent(this.client, heldIn(this.pods, key).find(isAgent), heldIn(this.taskSets, key)[0], this.performed),
    );
  }

  private follow<T extends KubeObject>(
    plural: Plural,
    cache: Cache<T>,
    seen?: (old: T | undefined, now: T, isGone: boolean) => void,
  ): void {
    const isWorkflow = plural === "workflows";
    const hasItsName = isWorkflow || plural === "workflowtasksets";
    const keyOf = ({ metadata: { name, namespace, labels } }: T): string =>
      `${namespace}/${hasItsName ? name : labels?.[`${W}workflow`]}`;
    const onChange = (object: T, isGone: boolean): void => {
      const [workflow] = this.workflows.get(keyOf(object))?.values() ?? [];
      const isLate = plural === "workflowtaskresults" && workflow?.metadata.labels?.[LATE_RESULTS] === "true";
      if (isLate) this.clock.after(RESULT_LAG, () => hear(object, isGone));
      else hear(object, isGone);
    };
    const hear = (object: T, isGone: boolean): void => {
      const { name } = object.metadata;
      const key = keyOf(object);
      const group = cache.get(key) ?? new Map<string, T>();
      const before = group.get(name);
      if (isGone) group.delete(name);
      else group.set(name, object);
      if (group.size > 0) cache.set(key, group);
      else cache.delete(key);
      seen?.(before, object, isGone);
      // Argo's own watch leaves out pods that are labelled completed, so their changes do not wake it.
      const isVisible = (pod?: T): boolean => pod?.metadata.labels?.[`${W}completed`] === "false";
      if (plural === "pods" && !isVisible(before) && !isVisible(object)) return;
      this.enqueue(key, isWorkflow && !before ? 0 : this.options.requeueDelay);
    };
    const onList = (objects: T[]): void => {
      const listed = new Set(objects.map(({ metadata }) => metadata.uid));
      const held = [...cache.values()].flatMap((group) => [...group.values()]);
      for (const object of held) if (!listed.has(object.metadata.uid)) onChange(object, true);
      for (const object of objects) onChange(object, false);
    };
    const selectors = hasItsName ? {} : { labelSelector: `${W}workflow` };
    void this.client.follow(this.clock, { plural }, selectors, { onList, onChange });
  }

  private enqueue(key: string, delay = this.options.requeueDelay): void {
    if (this.isPaused || this.queued.has(key) || !this.workflows.has(key)) return;
    const cancel = this.clock.after(delay, () => {
      this.queued.delete(key);
      if (this.busy.has(key)) return this.enqueue(key);
      this.busy.add(key);
      void this.operate(key)
        .catch((error: unknown) => {
          refused(error);
          this.enqueue(key);
        })
        .finally(() => this.busy.delete(key));
    });
    this.queued.set(key, cancel);
  }

  /** A write that conflicts drops the pass. Pods that it made are found again by their names. */
  private async operate(key: string): Promise<void> {
    const held = <T>(cache: Cache<T>): T[] => heldIn(cache, key);
    const [workflow] = held(this.workflows);
    if (!workflow || isFinal(workflow.status?.phase)) return;
    const { name, namespace } = workflow.metadata;
    const pass = new Pass(
      workflow,
      this.nodesOf(workflow),
      held(this.pods),
      held(this.results),
      this.clock.now(),
      held(this.taskSets)[0],
    );

    for (const { node, template } of pass.podsToCreate) {
      const pod = stepPod(workflow, template, node, this.options);
      await this.client.create({ plural: "pods", namespace }, pod).catch((error: unknown) => {
        const { code, message } = error as StatusError;
        const isTransient = code === 429 || code === 503 || (code === 403 && message.includes("exceeded quota"));
        pass.wantsAnotherLook ||= isTransient;
        if (isTransient) node.message = message;
        else if ([400, 403, 422].includes(code)) pass.finish(node, "Error", message);
        else if (code !== 409) throw error;
      });
    }
    const agent = { exists: held(this.pods).some(isAgent), image: this.options.executorImage };
    const tasks = Object.entries(pass.tasks).filter(([id]) => !this.options.handsOverOnce || pass.isNew(id));
    if (tasks.length > 0) await handOver(this.client, workflow, Object.fromEntries(tasks), agent);
    if (pass.hasChanged || isFulfilled(pass.root)) {
      await this.client.replace({ plural: "workflows", namespace, name }, this.updated(workflow, pass));
      await removeFinishedTasks(this.client, workflow, pass.nodes);
    }
    if (pass.wantsAnotherLook) this.enqueue(key);

    for (const [id = "", { metadata }] of pass.pods) {
      const node = pass.nodes[id];
      if (!node || !isFulfilled(node)) continue;
      await this.complete(metadata).catch(ignoring(404));
    }
    for (const { metadata } of isFulfilled(pass.root) ? held(this.results) : []) {
      await this.client.delete({ plural: "workflowtaskresults", namespace, name: metadata.name }).catch(ignoring(404));
    }
  }

  /** Argo never looks at the pod again. */
  private async complete({ namespace, name }: Pod["metadata"]): Promise<void> {
    const address = { plural: "pods", namespace, name } as const;
    const live = this.options.statusFinalizer ? await this.client.get<Pod>(address) : undefined;
    const finalizers = live?.metadata.finalizers?.filter((one) => one !== STATUS_FINALIZER);
    await this.client.patch(address, { metadata: { labels: { [`${W}completed`]: "true" }, finalizers } });
  }

  private updated(workflow: Workflow, { root, nodes }: Pass): Workflow {
    const isOver = isFulfilled(root);
    const phase = isOver ? root.phase : "Running";
    const { labels, annotations } = workflow.metadata;
    const metadata = {
      ...workflow.metadata,
      labels: { ...labels, [`${W}phase`]: phase, [`${W}completed`]: String(isOver) },
      annotations: { ...annotations, [`${W}pod-name-format`]: "v2" },
    };
    const ending = isOver ? { message: root.message, finishedAt: timestamp(this.clock.now()) } : { finishedAt: null };
    const status = { ...workflow.status, phase, startedAt: root.startedAt, ...ending };
    if (!this.options.offloadsNodes)
      return withNodes({ ...workflow, metadata, status }, nodes, this.options.maxWorkflowSize);
    const offloadNodeStatusVersion = `fnv:${this.offloaded.size + 1}`;
    this.offloaded.set(offloadNodeStatusVersion, nodes);
    return { ...workflow, metadata, status: { ...status, offloadNodeStatusVersion } };
  }
}

function heldIn<T>(cache: Cache<T>, key: string): T[] {
  return [...(cache.get(key)?.values() ?? [])];
}

/** A refusal is part of life in a cluster. Anything else is a fault in the model, and must not be hidden. */
function refused(error: unknown): void {
  if (!(error instanceof StatusError)) throw error;
}
