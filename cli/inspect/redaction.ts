import { lockInMessage } from "../../core/argo/locks.ts";
import { argoAnnotations, argoLabels, keys } from "../../core/argo/names.ts";
import { readNodeMap } from "../../core/argo/node-map.ts";
import { isRecord, type Json, record, records, stringMap, text } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import { mobilityOf } from "../../core/objects/mobility.ts";
import { trimMessage } from "../../core/objects/pod.ts";
import { isOverride } from "../../core/policy/overrides.ts";

/** What to keep of a value: a scalar as it is, some fields of an object, or what a function returns. Lists pass it on. */
type Keep = true | { [field: string]: Keep } | ((value: unknown, parent: Json) => unknown);

const scalars = (...names: string[]): Record<string, Keep> => Object.fromEntries(names.map((name) => [name, true]));
const eachValue = (keep: Keep) => (map: unknown) =>
  Object.fromEntries(Object.entries(record(map)).map(([key, value]) => [key, pick(value, keep)]));
const onlyKeys = (keep: (key: string) => boolean) => (map: unknown) => pick(stringMap(map, keep), eachValue(true));
const present = (): Json => ({});

const keptLabels: string[] = [...Object.values(argoLabels), keys.mode, keys.enforcing];
const keptAnnotations: string[] = [
  argoAnnotations.nodeId,
  argoAnnotations.podNameFormat,
  keys.policy,
  keys.verdict,
  keys.moved,
  keys.cure,
];

/** Failed hooks and probes quote their commands and their output. */
const quotesUser = (words: string): boolean => /hook|Unhealthy|Probe/i.test(words);
const message: Keep = (value, { reason }) => (quotesUser(text(reason)) ? undefined : pick(value, true));
/** A container that has run chooses its own termination message. */
const exitMessage: Keep = (value, { reason }) =>
  reason === "StartError" || reason === "ContainerCannotRun" ? pick(value, true) : undefined;
/** A lock's name can be made of parameters. */
const withoutLock = (words: string): string =>
  lockInMessage(words) === undefined
    ? words.replace(/[\w-]*\/(Mutex|ConfigMap|Database)\/.*/s, "a lock")
    : "Waiting for a lock. Lock status";
/** A pool's name can contain parameters too. */
const withoutPoolName = (words: string): string => words.replace(/^pool "[^"]*"/, "the pool");
/** A finished node or workflow repeats that termination message. */
const nodeMessage: Keep = (value, { phase }) =>
  /^(stallwatch: |Backoff for )/.test(text(value)) || (phase === "Pending" && !/^\w*Hook/.test(text(value)))
    ? pick(value && withoutPoolName(withoutLock(text(value))), true)
    : undefined;
/** A loop's item is part of its node's name. */
const nodeName: Keep = (value) => plainText(text(value).replace(/\((\d+):[^)]*\)/g, "($1:)"));

const metadata: Keep = {
  ...scalars("name", "namespace", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "finalizers"),
  ownerReferences: scalars("apiVersion", "kind", "name", "uid", "controller"),
  labels: onlyKeys((key) => keptLabels.includes(key)),
  annotations: onlyKeys((key) => isOverride(key) || keptAnnotations.includes(key)),
};

/** Of other tools' keys and of the field managers, only what ties a pod to its machine, and no value. */
const podMetadata: Keep = (value) => {
  const kept = record(pick(value, metadata));
  const { queue, isPinned } = mobilityOf({ metadata: value });
  return {
    ...kept,
    annotations: queue === undefined ? kept.annotations : { ...record(kept.annotations), [plainText(queue)]: "" },
    managedFields: isPinned ? [{ fieldsV1: { "f:spec": { "f:nodeName": {} } } }] : undefined,
  };
};

const resources = { requests: eachValue(true), limits: eachValue(true) };
const container = {
  ...scalars("name", "image", "restartPolicy"),
  resources,
  restartPolicyRules: { action: true, exitCodes: scalars("operator", "values") },
} satisfies Keep;
const requirement = scalars("key", "operator", "values");
const nodeSelectorTerms = { matchExpressions: requirement, matchFields: requirement };
/** Of any other source, only its kind. */
const volumes: Keep = (list) =>
  records(list).map((volume) => ({
    ...eachValue(present)(volume),
    ...record(pick(volume, { name: true, persistentVolumeClaim: scalars("claimName") })),
  }));
const state: Keep = {
  waiting: { reason: true, message },
  running: scalars("startedAt"),
  terminated: { ...scalars("reason", "exitCode", "startedAt", "finishedAt"), message: exitMessage },
};
const containerStatus = { ...scalars("name", "image", "ready", "started", "restartCount"), state, lastState: state };

const retryStrategy: Keep = {
  ...scalars("limit", "retryPolicy"),
  expression: () => "true",
  backoff: scalars("maxDuration"),
};
/** That a template or a task handles failure, and not how. */
const handlers = { continueOn: present, hooks: present, onExit: () => "a template" } satisfies Keep;
/** A step with no pod has its overrides only here. */
const overrides: Keep = { annotations: onlyKeys(isOverride) };
const call = { ...handlers, name: true, inline: (inline) => pick(inline, template) } satisfies Keep;
const template: Keep = {
  metadata: overrides,
  ...handlers,
  dag: { tasks: { ...call, depends: true } },
  steps: call,
  ...scalars("name", "daemon", "parallelism", "failFast"),
  retryStrategy,
  synchronization: present,
  // A `pool` in templateDefaults applies to container and script templates only.
  pool: present,
  container: present,
  script: present,
  containerSet: { containers: scalars("name", "dependencies") },
};
const workflowSpec: Keep = {
  ...scalars("suspend", "shutdown", "parallelism"),
  retryStrategy,
  synchronization: present,
  podMetadata: overrides,
  workflowMetadata: overrides,
  templateDefaults: template,
  templates: template,
};
const node: Keep = {
  ...scalars("id", "type", "phase", "daemoned", "startedAt", "finishedAt", "hostNodeName", "boundaryID", "children"),
  ...scalars("templateName", "templateScope"),
  name: nodeName,
  message: nodeMessage,
  templateRef: scalars("name", "template", "clusterScope"),
  outputs: scalars("exitCode"),
  pooledTask: { enqueuedAt: true, conditions: scalars("type", "status", "lastTransitionTime") },
  synchronizationStatus: { waiting: (lock) => lock && "a lock" },
};
const locks: Keep = { holding: scalars("holder", "holders") };
const workflowStatus: Keep = {
  synchronization: { mutex: locks, semaphore: locks },
  ...scalars("phase", "startedAt", "finishedAt", "shutdown", "offloadNodeStatusVersion"),
  message: nodeMessage,
  nodes: eachValue(node),
  storedTemplates: eachValue(template),
  storedWorkflowTemplateSpec: workflowSpec,
};

/** All that a recording holds. A field that is not named here is left out, so a new one cannot leak. */
const allowed = {
  Namespace: { metadata },
  Pod: {
    metadata: podMetadata,
    spec: {
      ...scalars(
        "nodeName",
        "restartPolicy",
        "schedulerName",
        "activeDeadlineSeconds",
        "terminationGracePeriodSeconds",
      ),
      schedulingGates: scalars("name"),
      nodeSelector: eachValue(true),
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
        podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: scalars("topologyKey") },
      },
      workloadRef: present,
      schedulingGroup: present,
      tolerations: scalars("key", "operator", "value", "effect"),
      resources,
      overhead: eachValue(true),
      volumes,
      initContainers: container,
      containers: container,
    },
    status: {
      ...scalars("phase", "reason", "message", "startTime", "nominatedNodeName"),
      conditions: scalars("type", "status", "reason", "message", "lastTransitionTime"),
      initContainerStatuses: containerStatus,
      containerStatuses: containerStatus,
      resourceClaimStatuses: scalars("name"),
    },
  },
  Event: {
    ...scalars("type", "reason", "count", "firstTimestamp", "lastTimestamp", "eventTime", "reportingComponent"),
    metadata,
    message,
    involvedObject: scalars("kind", "namespace", "name", "uid", "fieldPath"),
    source: scalars("component"),
    series: scalars("count", "lastObservedTime"),
  },
  // The recorder keeps only the labels and devices that a recorded pod asks about.
  Node: {
    metadata: { ...scalars("name", "creationTimestamp"), labels: eachValue(true) },
    spec: { taints: scalars("key", "value", "effect") },
    status: {
      capacity: eachValue(true),
      allocatable: eachValue(true),
      conditions: (list) =>
        pick(
          records(list).filter(({ type }) => type === "Ready"),
          scalars("type", "status", "reason"),
        ),
    },
  },
  Workflow: {
    metadata,
    spec: workflowSpec,
    // Compressed nodes are unpacked, since they hold parameters too.
    status: (status) => pick({ ...record(status), nodes: readNodeMap(record(status)).nodes }, workflowStatus),
  },
} satisfies Record<string, Keep>;

export type RecordedKind = keyof typeof allowed;

/** The part of an object that `replay` needs, which is fit for a bug report. */
export function redact(kind: RecordedKind, object: Json): Json {
  return {
    apiVersion: kind === "Workflow" ? "argoproj.io/v1alpha1" : "v1",
    kind,
    ...record(pick(object, allowed[kind])),
  };
}

/** A pod that holds a step's volume may be anybody's, so all that is kept is its claims, and whether it has begun or ended. */
export function redactHolder(pod: Json): Json {
  const keep = {
    metadata: scalars("name", "namespace", "deletionTimestamp"),
    spec: { ...scalars("nodeName"), volumes: { persistentVolumeClaim: scalars("claimName") } },
    status: {
      ...scalars("phase"),
      conditions: scalars("type", "status"),
      initContainerStatuses: { state: { running: present, terminated: present, waiting: scalars("reason") } },
      containerStatuses: { state: { waiting: scalars("reason") } },
    },
  };
  return { apiVersion: "v1", kind: "Pod", ...record(pick(pod, keep)) };
}

function pick(value: unknown, keep: Keep, parent: Json = {}): unknown {
  if (value === undefined || value === null) return undefined;
  if (typeof keep === "function") return keep(value, parent);
  if (Array.isArray(value)) return value.map((item) => pick(item, keep));
  if (keep === true)
    return typeof value === "string" ? plainText(trimMessage(value)) : isRecord(value) ? undefined : value;
  if (!isRecord(value)) return undefined;
  return Object.fromEntries(Object.entries(keep).map(([field, inner]) => [field, pick(value[field], inner, value)]));
}
