import { integer, type Json, record, records, text, texts, time } from "../json/fields.ts";
import { type Metadata, trimMetadata } from "./metadata.ts";
import { placementOf } from "./placement.ts";

export interface Container {
  name: string;
  image: string;
  /** `restartable` is an init container with restartPolicy Always: a native sidecar. */
  kind: "init" | "restartable" | "regular";
  /** `unknown` until the kubelet has reported it. */
  state: "unknown" | "waiting" | "running" | "terminated";
  reason: string;
  message: string;
  exitCode: number | undefined;
  startedAt: number | undefined;
  finishedAt: number | undefined;
  restarts: number;
  /** The kubelet starts it again after the exit that it shows, or has done so, by its own rules or the pod's restartPolicy. */
  isRestarted: boolean;
  /** It runs and has passed its startup probe. */
  started: boolean;
  /** How the run before this one ended. */
  lastExit: { exitCode: number | undefined; reason: string; message: string; ranFor?: number } | undefined;
}

export interface Condition {
  holds: boolean;
  reason: string;
  message: string;
  changedAt: number | undefined;
}

export interface Pod extends Metadata {
  finalizers: string[];
  /** Argo's note of what `podGC` will do with it, such as `OnPodCompletion/5s`. It outlives the trimming of annotations. */
  podGc: string | undefined;
  /** The controlling owner. */
  owner: { apiVersion: string; kind: string; name: string; uid: string } | undefined;
  /** The Kubernetes node it is bound to, or "". "Node" always means Argo's here. */
  machine: string;
  gates: string[];
  /** What it asks of a machine. Kept only while the scheduler refuses it. */
  placement: string | undefined;
  /** It asks for, or tolerates, a virtual kubelet. */
  mayBeVirtual: boolean;
  /** The names of its PersistentVolumeClaims. */
  claims: readonly string[];
  /** It has a claim or a disk, which can take hours to prepare. */
  hasPersistentVolume: boolean;
  /** The names, in its spec, of the ResourceClaims that have been made for it. */
  deviceClaimsMade: readonly string[];
  activeDeadlineSeconds: number | undefined;
  /** `terminationGracePeriodSeconds`, in milliseconds. */
  gracePeriod: number;
  phase: string;
  reason: string;
  message: string;
  /** When a kubelet acknowledged it. */
  acknowledgedAt: number | undefined;
  /** The scheduler is making room for it on some machine. */
  nominated: boolean;
  scheduled: Condition | undefined;
  sandboxReady: Condition | undefined;
  initialized: Condition | undefined;
  /** In the order in which the kubelet starts them. */
  containers: Container[];
}

/** Kubernetes' own. */
const DEFAULT_GRACE_SECONDS = 30;

/** Longer messages lose their middle: the outermost error comes first and the root cause last. */
const LONGEST_MESSAGE = 8192;

/** The taints of virtual kubelets: the project's own, interLink's and Liqo's. */
export const VIRTUAL_TAINT = /virtual-(kubelet|node)/;
/** Persistent volumes that a pod can name without a claim. */
const DISKS = [
  "awsElasticBlockStore",
  "azureDisk",
  "gcePersistentDisk",
  "cinder",
  "vsphereVolume",
  "iscsi",
  "fc",
  "rbd",
];
/** Shared, since most pods have none. */
const NONE: readonly string[] = [];

export function isTerminal(pod: Pod): boolean {
  return pod.phase === "Failed" || pod.phase === "Succeeded";
}

export function trimMessage(value: unknown): string {
  const message = text(value);
  if (message.length <= LONGEST_MESSAGE) return message;
  // Joining copies the text, where a slice would keep the whole original alive.
  return [message.slice(0, LONGEST_MESSAGE / 2), message.slice(-LONGEST_MESSAGE / 2)].join(" ... ");
}

export function trimPod(object: Json, keepKey?: (key: string) => boolean): Pod {
  const [metadata, spec, status] = [record(object.metadata), record(object.spec), record(object.status)];
  const conditions = records(status.conditions);
  const scheduled = condition(conditions, "PodScheduled");
  const volumes = records(spec.volumes);
  const claims = volumes.flatMap((volume) => claimOf(volume, text(metadata.name)) ?? []);
  const deviceClaims = records(status.resourceClaimStatuses);
  return {
    ...trimMetadata(object, keepKey),
    finalizers: texts(metadata.finalizers),
    podGc: text(record(metadata.annotations)["workflows.argoproj.io/pod-gc-strategy"]).slice(0, 96) || undefined,
    owner: trimOwner(object),
    machine: text(spec.nodeName),
    gates: records(spec.schedulingGates).map((gate) => text(gate.name)),
    placement: scheduled?.reason === "Unschedulable" ? placementOf(spec) : undefined,
    mayBeVirtual:
      record(spec.nodeSelector).type === "virtual-kubelet" ||
      records(spec.tolerations).some(({ key }) => VIRTUAL_TAINT.test(text(key))),
    claims: claims.length > 0 ? claims : NONE,
    hasPersistentVolume: claims.length > 0 || volumes.some((volume) => DISKS.some((kind) => volume[kind])),
    deviceClaimsMade: deviceClaims.length > 0 ? deviceClaims.map(({ name }) => text(name)) : NONE,
    activeDeadlineSeconds: integer(spec.activeDeadlineSeconds),
    gracePeriod: (integer(spec.terminationGracePeriodSeconds) ?? DEFAULT_GRACE_SECONDS) * 1000,
    phase: text(status.phase) || "Pending",
    reason: text(status.reason),
    message: trimMessage(status.message),
    acknowledgedAt: time(status.startTime),
    nominated: text(status.nominatedNodeName) !== "",
    scheduled,
    sandboxReady: condition(conditions, "PodReadyToStartContainers"),
    initialized: condition(conditions, "Initialized"),
    containers: [
      ...containers(spec.initContainers, status.initContainerStatuses, "init", spec.restartPolicy),
      ...containers(spec.containers, status.containerStatuses, "regular", spec.restartPolicy),
    ],
  };
}

/** Kubernetes names an ephemeral volume's claim after the pod. */
function claimOf({ name, persistentVolumeClaim, ephemeral }: Json, podName: string): string | undefined {
  if (ephemeral) return `${podName}-${text(name)}`;
  return persistentVolumeClaim ? text(record(persistentVolumeClaim).claimName) : undefined;
}

export function trimOwner(object: Json): Pod["owner"] {
  const owners = records(record(object.metadata).ownerReferences);
  const owner = owners.find((reference) => reference.controller === true) ?? owners[0];
  return (
    owner && {
      apiVersion: text(owner.apiVersion),
      kind: text(owner.kind),
      name: text(owner.name),
      uid: text(owner.uid),
    }
  );
}

function condition(conditions: Json[], type: string): Condition | undefined {
  const found = conditions.find((candidate) => candidate.type === type);
  if (!found) return undefined;
  return {
    holds: found.status === "True" || found.status === true,
    reason: text(found.reason),
    message: trimMessage(found.message),
    changedAt: time(found.lastTransitionTime),
  };
}

function containers(specs: unknown, statusList: unknown, kind: "init" | "regular", podPolicy: unknown): Container[] {
  const statuses = records(statusList);
  // A dump in a bug report may have been cut down to its status.
  return records(specs ?? statuses).map((spec) => {
    const status = statuses.find((candidate) => candidate.name === spec.name) ?? {};
    const states = record(status.state);
    const state = (["terminated", "running", "waiting"] as const).find((name) => states[name]) ?? "unknown";
    const detail = record(states[state]);
    const last = records([record(status.lastState).terminated])[0];
    const restarts = integer(status.restartCount) ?? 0;
    return {
      name: text(spec.name),
      image: text(spec.image),
      kind: kind === "init" && spec.restartPolicy === "Always" ? "restartable" : kind,
      state,
      reason: text(detail.reason),
      message: trimMessage(detail.message),
      exitCode: integer(detail.exitCode),
      startedAt: time(detail.startedAt),
      finishedAt: time(detail.finishedAt),
      restarts,
      isRestarted:
        restartsAfter(spec, podPolicy, integer(detail.exitCode) ?? integer(last?.exitCode)) ||
        (restarts > 0 && state !== "terminated"),
      started: status.started === true,
      lastExit: last && {
        exitCode: integer(last.exitCode),
        reason: text(last.reason),
        message: trimMessage(last.message),
        ranFor: (time(last.finishedAt) ?? NaN) - (time(last.startedAt) ?? NaN) || undefined,
      },
    };
  });
}

/** A container's own rules come first, then its own restartPolicy, then the pod's. Argo's pods say Never. */
function restartsAfter(spec: Json, podPolicy: unknown, exitCode: number | undefined): boolean {
  const matches = ({ operator, values }: Json): boolean =>
    (Array.isArray(values) && values.includes(exitCode)) === (operator === "In");
  if (exitCode !== undefined && records(spec.restartPolicyRules).some(({ exitCodes }) => matches(record(exitCodes))))
    return true;
  const policy = spec.restartPolicy ?? podPolicy;
  return policy === "Always" || (policy === "OnFailure" && exitCode !== 0);
}
