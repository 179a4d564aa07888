// The fields of Kubernetes objects that the sandbox reads. Stored objects are shared, so nobody changes one in place.
export type Labels = Record<string, string>;

export interface Metadata {
  name: string;
  namespace?: string;
  generateName?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: { uid?: string; [field: string]: unknown }[];
}

export interface KubeObject {
  metadata: Metadata;
  [field: string]: unknown;
}

export interface Container {
  name: string;
  image: string;
  command?: string[];
  args?: string[];
  imagePullPolicy?: string;
  restartPolicy?: string;
  workingDir?: string;
  env?: { name: string; value?: string; valueFrom?: Record<string, Reference> }[];
  envFrom?: Record<string, Reference>[];
  volumeMounts?: object[];
  resources?: { requests?: Labels };
  securityContext?: { runAsNonRoot?: boolean };
}

export interface Reference {
  name: string;
  optional?: boolean;
}

export interface Volume {
  name: string;
  secret?: { secretName: string; optional?: boolean };
  configMap?: Reference;
  csi?: { driver: string };
  hostPath?: { path: string; type?: string };
  persistentVolumeClaim?: { claimName: string };
  emptyDir?: object;
}

export interface PreferredTerm {
  weight: number;
  preference: { matchFields?: { key: string; operator: string; values?: string[] }[] };
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  volumes?: Volume[];
  nodeName?: string;
  nodeSelector?: Labels;
  affinity?: { nodeAffinity?: { preferredDuringSchedulingIgnoredDuringExecution?: PreferredTerm[] } };
  tolerations?: object[];
  schedulerName?: string;
  priorityClassName?: string;
  schedulingGates?: object[];
  runtimeClassName?: string;
  restartPolicy?: string;
  activeDeadlineSeconds?: number;
  terminationGracePeriodSeconds?: number;
}

export interface ContainerStatus {
  name: string;
  ready?: boolean;
  started?: boolean;
  state: {
    waiting?: { reason: string; message?: string };
    running?: { startedAt: string };
    terminated?: { exitCode: number; reason: string; message?: string; startedAt?: string; finishedAt?: string };
  };
}

export interface PodStatus {
  phase: string;
  reason?: string;
  message?: string;
  startTime?: string;
  conditions?: { type: string; status: string; reason?: string; message?: string }[];
  initContainerStatuses?: ContainerStatus[];
  containerStatuses?: ContainerStatus[];
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status: PodStatus;
}

export const hasEnded = ({ phase }: PodStatus): boolean => phase === "Failed" || phase === "Succeeded";

export const stateOf = (status: PodStatus, container: string): ContainerStatus["state"] | undefined =>
  status.containerStatuses?.find(({ name }) => name === container)?.state;

export const preferredTermsOf = ({ affinity }: PodSpec): PreferredTerm[] =>
  affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];

/** Kubernetes keeps most times to the second. */
export const timestamp = (time: number): string => `${new Date(time).toISOString().slice(0, 19)}Z`;

export const isSame = (a: unknown, b: unknown): boolean => {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  if (Array.isArray(a) !== Array.isArray(b)) return false;
  const [left, right] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  return Object.keys({ ...left, ...right }).every((key) => isSame(left[key], right[key]));
};
