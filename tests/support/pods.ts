import type { Template } from "../../core/argo/template.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import type { Container, Pod } from "../../core/objects/pod.ts";

/** When every pod here is created. */
export const T0 = Date.parse("2026-01-01T00:00:00Z");
export const IMAGE = "registry.example.com/team/app:1.0";

export const errors = {
  notFound: `rpc error: code = NotFound desc = failed to resolve reference "${IMAGE}": ${IMAGE}: not found`,
  denied: `failed to resolve reference "${IMAGE}": unexpected status: 401 Unauthorized`,
  rateLimited: `failed to resolve reference "${IMAGE}": unexpected status: 429 Too Many Requests`,
  outage: `failed to resolve reference "${IMAGE}": unexpected status: 503 Service Unavailable`,
  backOff: `Back-off pulling image "${IMAGE}"`,
  noSecret: 'secret "db" not found',
  noVolumeSecret: 'MountVolume.SetUp failed for volume "creds" : secret "db" not found',
  multiAttach: 'Multi-Attach error for volume "pvc-0" Volume is already used by pod(s) other',
  noDriver: 'MountVolume.MountDevice failed for volume "pvc-0" : driver name disk.example.com not found in the list',
  noAddress: 'plugin type="aws-cni" failed (add): add cmd: failed to assign an IP address to container',
  noAgent: 'plugin type="aws-cni" failed (add): dial tcp 127.0.0.1:50051: connect: connection refused',
  noMatch: "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector.",
  full: "0/3 nodes are available: 3 Insufficient cpu.",
  noClaim: '0/3 nodes are available: persistentvolumeclaim "data" not found.',
};

type State = Partial<Container>;

export const waiting = (reason = "PodInitializing", message = ""): State => ({ state: "waiting", reason, message });
export const running = (startedAt = T0): State => ({ state: "running", reason: "", startedAt, started: true });
export const exited = (exitCode = 0, finishedAt = T0, reason = exitCode === 0 ? "Completed" : "Error"): State => ({
  state: "terminated",
  reason,
  exitCode,
  finishedAt,
});

function container(name: string, state: State): Container {
  return {
    name,
    image: { main: IMAGE, init: "argoexec:v4", wait: "argoexec:v4" }[name] ?? `${name}:1.0`,
    kind: name === "init" ? "init" : "regular",
    state: "unknown",
    reason: "",
    message: "",
    exitCode: undefined,
    startedAt: undefined,
    finishedAt: undefined,
    restarts: 0,
    isRestarted: false,
    started: false,
    lastExit: undefined,
    ...state,
  };
}

/** A pod that no scheduler has looked at. */
export function newPod(fields: Partial<Pod> = {}): Pod {
  return {
    namespace: "team-a",
    name: "build",
    uid: "pod-1",
    resourceVersion: "1",
    createdAt: T0,
    deletedAt: undefined,
    labels: { "workflows.argoproj.io/workflow": "build", "workflows.argoproj.io/completed": "false" },
    annotations: {},
    finalizers: [],
    owner: undefined,
    machine: "",
    gates: [],
    activeDeadlineSeconds: undefined,
    gracePeriod: 30_000,
    placement: undefined,
    mayBeVirtual: false,
    claims: [],
    hasPersistentVolume: false,
    deviceClaimsMade: [],
    phase: "Pending",
    reason: "",
    message: "",
    acknowledgedAt: undefined,
    nominated: false,
    scheduled: undefined,
    sandboxReady: undefined,
    initialized: undefined,
    containers: ["init", "wait", "main"].map((name) => container(name, {})),
    ...fields,
  };
}

export function unscheduledPod(message: string, fields: Partial<Pod> = {}, reason = "Unschedulable"): Pod {
  return newPod({ scheduled: { holds: false, reason, message, changedAt: T0 }, ...fields });
}

/** A pod that its kubelet has acknowledged, with exactly these containers, in this order. */
export function boundPod(states: Record<string, State>, fields: Partial<Pod> = {}): Pod {
  return newPod({
    machine: "machine-1",
    acknowledgedAt: T0,
    scheduled: { holds: true, reason: "", message: "", changedAt: T0 },
    containers: Object.entries(states).map(([name, state]) => container(name, state)),
    ...fields,
  });
}

/** It waits for its volumes or its sandbox. */
export function settingUpPod(fields: Partial<Pod> = {}): Pod {
  return boundPod({ init: waiting(), wait: waiting(), main: waiting() }, fields);
}

/** Argo's own containers are up. */
export function podWith(states: Record<string, State>, fields: Partial<Pod> = {}): Pod {
  return boundPod({ init: exited(), wait: running(), ...states }, fields);
}

/** A kubelet's Event about the whole pod, first seen at `at`. */
export function event(reason: string, message: string, at = T0, fields: Partial<PodEvent> = {}): PodEvent {
  return {
    name: `build.${reason}.${at}`,
    namespace: "team-a",
    podName: "build",
    podUid: "pod-1",
    container: "",
    reason,
    isWarning: true,
    message,
    source: "kubelet",
    count: (fields.lastAt ?? at) > (fields.firstAt ?? at) ? 2 : 1, // As trimEvent has it.
    firstAt: at,
    lastAt: at,
    storedAt: at,
    sequence: undefined,
    ...fields,
  };
}

/** An Event as it is after its source has repeated it every 10 s until then. */
export function repeated(first: PodEvent, lastAt: number): PodEvent {
  return { ...first, lastAt, count: 1 + Math.ceil((lastAt - first.firstAt) / 10_000) };
}

export function mainEvent(reason: string, message: string, at = T0, fields: Partial<PodEvent> = {}): PodEvent {
  return event(reason, message, at, { container: "main", ...fields });
}

export function pullFailed(error: string, at = T0, fields: Partial<PodEvent> = {}): PodEvent {
  return mainEvent("Failed", `Failed to pull image "${IMAGE}": ${error}`, at, fields);
}

export function refused(message: string, at = T0, fields: Partial<PodEvent> = {}): PodEvent {
  return event("FailedScheduling", message, at, { source: "default-scheduler", ...fields });
}

export function stepOf(pod: Pod, ...events: PodEvent[]): Step {
  return { pod, events };
}

export function containerSet(members: Record<string, string[]>): Template {
  return { retry: undefined, members, daemon: false, takesLock: false, outputDefaults: [] };
}
