import type { Cause } from "./cause.ts";
import * as patterns from "./cause-patterns.ts";
import { duration } from "./duration.ts";

const never = Infinity;

/** A family's last row takes whatever the others do not, so its hint cannot say what is wrong. */
const READ_THE_ERROR = "fix what the error names if it is yours, or else show it to the platform team";

/** The kubelet's volume manager backs off for at most 2 minutes and 2 seconds. */
const VOLUME_RETRY = duration("150s");
/** After an error the kubelet comes back to a pod in 10 to 15 s, and never later than its resync, 60 to 90 s. */
const POD_RETRY = duration("100s");
/** For errors that one machine alone may have. A new machine's agents are usually up within this time. */
const MOVE = { name: "move", after: duration("3m") } as const;

/**
 * The one table of causes. In a family the first row that fits wins. Patterns see a message with the names of images,
 * volumes and Secrets taken out.
 */
export const builtInCauses = [
  {
    name: "InvalidImageName",
    family: "ErrImagePull",
    clearsByItself: false,
    // The kubelet will never parse it differently.
    deadline: duration("0s"),
    cannotClear: true,
    final: true,
    sign: "unparsable reference; a short name that CRI-O will not resolve without its registry",
    pattern: patterns.unparsableImage,
    hint: "fix the image name: look for a capital letter, a space or a parameter that was not filled in",
  },
  {
    name: "ImageRateLimited",
    family: "ErrImagePull",
    clearsByItself: true,
    // Quotas refill slowly, and a retry would only use up more.
    deadline: duration("30m"),
    sign: "429, the kubelet's pull QPS",
    pattern: patterns.rateLimited,
    hint: "pull with credentials or through a mirror, or start fewer steps at once",
  },
  {
    name: "ImageNotFound",
    family: "ErrImagePull",
    clearsByItself: false,
    // Not 0s: a tag that was just pushed can take minutes to reach the replica this machine pulls from.
    deadline: duration("3m"),
    // With a mirror, containerd says "not found" when the registry or its token service is down.
    outageIf: "shared-images",
    sign: "no such tag or platform, an unsupported format, ErrImageNeverPull",
    pattern: patterns.imageNotFound,
    hint: "check the image's name and tag, and that it was pushed and built for this machine's architecture",
  },
  {
    name: "ImageAccessDenied",
    family: "ErrImagePull",
    clearsByItself: false,
    // A pull secret can arrive late, and then the kubelet's back-off adds up to 5 minutes.
    deadline: duration("6m"),
    // One team's bad pull secret is its own mistake. Three teams' is the registry's.
    outageIf: "shared",
    sign: '401, 403, no credentials, "missing or private"',
    pattern: patterns.accessDenied,
    hint: "check the image's name, and that imagePullSecrets names a Secret in this namespace that may read it",
  },
  {
    name: "ImagePullFailed",
    family: "ErrImagePull",
    clearsByItself: true,
    // Three tries at the kubelet's longest back-off.
    deadline: duration("15m"),
    cure: MOVE,
    sign: "any other pull error: 5xx, DNS, TLS, disk, a back-off whose cause was never seen",
    pattern: patterns.anythingElse,
    hint: READ_THE_ERROR,
  },
  {
    name: "ConfigMissing",
    family: "CreateContainerConfigError",
    clearsByItself: false,
    // Operators that sync Secrets from elsewhere take a few minutes.
    deadline: duration("5m"),
    mendsInPlace: true,
    sign: "a Secret, ConfigMap or key for the environment is missing",
    pattern: patterns.configMissing,
    hint: "create the Secret, ConfigMap or key in the workflow's namespace, or fix its name under env or envFrom",
  },
  {
    name: "ConfigInvalid",
    family: "CreateContainerConfigError",
    clearsByItself: false,
    // The spec cannot change; the minute is for a person to see it.
    deadline: duration("1m"),
    cannotClear: true,
    sign: "runAsNonRoot and the like",
    pattern: patterns.configInvalid,
    hint: "fix the step's spec; for runAsNonRoot, set securityContext.runAsUser to a number other than 0",
  },
  {
    name: "ConfigFailed",
    family: "CreateContainerConfigError",
    clearsByItself: true,
    deadline: duration("10m"),
    cure: MOVE,
    sign: "anything else: cache sync, subPath",
    pattern: patterns.anythingElse,
    hint: READ_THE_ERROR,
  },
  {
    name: "ContainerCreateFailed",
    family: "CreateContainerError",
    clearsByItself: true,
    // An overloaded runtime times out after 2 minutes, and often succeeds a few tries later.
    deadline: duration("10m"),
    cure: MOVE,
    sign: "name reserved, runtime time-out, anything else",
    pattern: patterns.anythingElse,
    hint: READ_THE_ERROR,
  },
  {
    name: "InitContainerFailed",
    family: "StartError",
    clearsByItself: false,
    // Argo usually ends the node itself, and gets a minute to do so.
    deadline: duration("1m"),
    sign: "an init container failed for good, or could not start, and Argo has not noticed",
    hint: "check the init container's command and its logs",
  },
  {
    name: "ContainerStartFailed",
    family: "StartError",
    clearsByItself: true,
    // As above. This pod is lost, though another attempt often starts.
    deadline: duration("1m"),
    sign: "StartError, ContainerCannotRun or RunContainerError, and Argo has not ended the node",
    hint: "check the container's mounts, user and memory limit; otherwise retry on another machine",
  },
  {
    name: "SidecarCrashLoop",
    family: "StartError",
    clearsByItself: true,
    // Two restarts at the kubelet's longest back-off.
    deadline: duration("10m"),
    sign: "an init container that keeps being restarted holds up main",
    hint: "read the sidecar's logs with kubectl logs --previous",
  },
  {
    name: "AgentCrashLoop",
    family: "StartError",
    clearsByItself: true,
    deadline: duration("10m"),
    // `StartError: 0s` is meant for containers that are never started again. An agent often recovers on a restart.
    outlastsFamily: true,
    sign: "the agent pod, which runs HTTP and plugin steps, keeps crashing",
    hint: "read the agent pod's logs with kubectl logs --previous; its account must be allowed to watch workflowtasksets",
  },
  {
    name: "VolumeSourceMissing",
    family: "FailedMount",
    clearsByItself: false,
    // As ConfigMissing.
    deadline: duration("5m"),
    repeatsWithin: VOLUME_RETRY,
    mendsInPlace: true,
    sign: "a Secret, ConfigMap, key or SecretProviderClass for a volume is missing; hostPath type",
    pattern: patterns.volumeSourceMissing,
    hint: "create the Secret, ConfigMap, key or host path, or fix its name under volumes",
  },
  {
    name: "VolumeMountFailed",
    family: "FailedMount",
    clearsByItself: true,
    // A driver that is being installed or upgraded is away for many minutes.
    deadline: duration("20m"),
    cure: MOVE,
    repeatsWithin: VOLUME_RETRY,
    sign: "any other mount or attach error",
    pattern: patterns.anythingElse,
    hint: READ_THE_ERROR,
  },
  {
    name: "DeviceFailed",
    family: "FailedCreatePodSandBox",
    clearsByItself: true,
    // A new machine builds its GPU driver first, and a multi-node domain waits for its other members.
    deadline: duration("30m"),
    cure: { name: "move", after: duration("10m") },
    // The kubelet tries again only at its resync, and waits up to 45 s for the driver.
    repeatsWithin: duration("150s"),
    sign: "the kubelet cannot prepare a ResourceClaim",
    pattern: patterns.deviceFailed,
    hint: "show the error to whoever runs the driver of the ResourceClaim",
  },
  {
    name: "NetworkExhausted",
    family: "FailedCreatePodSandBox",
    clearsByItself: true,
    // Addresses come free as other steps finish, so this is a queue of sorts.
    deadline: duration("1h"),
    cure: MOVE,
    repeatsWithin: POD_RETRY,
    sign: "no free address, CNI rate limit",
    pattern: patterns.networkExhausted,
    hint: "start fewer steps at once, or ask the platform team for more addresses",
  },
  {
    name: "SandboxFailed",
    family: "FailedCreatePodSandBox",
    clearsByItself: true,
    // A new machine's network plugin can take several minutes to come up.
    deadline: duration("15m"),
    cure: MOVE,
    repeatsWithin: POD_RETRY,
    sign: "anything else",
    pattern: patterns.anythingElse,
    hint: READ_THE_ERROR,
  },
  {
    name: "PodUnsupported",
    family: "Unschedulable",
    clearsByItself: false,
    // The spec cannot change; the minutes are for a person to see it.
    deadline: duration("5m"),
    cannotClear: true,
    final: true,
    sign: "the scheduler has refused this pod for good, as Fargate's does",
    pattern: patterns.podUnsupported,
    hint: "remove what the scheduler names from the step, or run it on other machines",
  },
  {
    name: "DeviceClaimMissing",
    family: "Unschedulable",
    clearsByItself: false,
    // An operator may be about to create it.
    deadline: duration("10m"),
    sign: "no such ResourceClaimTemplate or DeviceClass",
    pattern: patterns.deviceClaimMissing,
    hint: "create the ResourceClaimTemplate or DeviceClass, or fix its name",
  },
  {
    name: "VolumeClaimMissing",
    family: "Unschedulable",
    clearsByItself: false,
    deadline: duration("5m"),
    sign: "no such claim",
    pattern: patterns.claimMissing,
    hint: "create the claim in this namespace, or fix claimName",
  },
  {
    name: "VolumeClaimUnbound",
    family: "Unschedulable",
    clearsByItself: true,
    // Network file systems take many minutes to provision.
    deadline: duration("30m"),
    sign: "a claim has no volume yet",
    pattern: patterns.claimUnbound,
    hint: "check the claim's storageClassName, size and access mode; kubectl describe pvc says what it waits for",
  },
  {
    name: "RequestTooLarge",
    family: "Unschedulable",
    clearsByItself: false,
    // Long enough for someone to add a pool.
    deadline: duration("30m"),
    sign: "no machine that it may use is big enough when empty, and no autoscaler can add one",
    hint: "lower the step's resource requests (check the units: 500m, 4Gi), or ask for bigger machines",
  },
  {
    name: "NoMatchingNode",
    family: "Unschedulable",
    clearsByItself: false,
    deadline: duration("30m"),
    sign: "selectors, node affinity, lasting taints or volume zones rule out every machine, and no autoscaler has tried in 15 minutes",
    hint: "check the step's nodeSelector, affinity and tolerations",
  },
  {
    name: "NoCapacity",
    family: "Unschedulable",
    clearsByItself: true,
    normalAtFirst: true,
    // A retry would only go to the back of the queue.
    deadline: never,
    sign: "anything else: machines are full or not ready, pod affinity or spread, a scale-up under way, a group at its limit or out of stock",
    pattern: patterns.anythingElse,
    hint: "wait for room, or lower the step's resource requests",
  },
  {
    name: "PodDeleted",
    family: "PodLost",
    clearsByItself: true,
    deadline: duration("10m"),
    sign: "the pod is gone; Argo is alive, has been nudged, and has neither replaced it nor ended the node",
    hint: "find out what deletes pods in this namespace",
  },
  {
    name: "StuckTerminating",
    family: "PodLost",
    clearsByItself: true,
    // Kubernetes has usually waited 5 minutes for the machine before it deletes the pod.
    deadline: duration("5m"),
    sign: "past its grace period",
    hint: "the machine is probably gone; a retry runs elsewhere",
  },
  {
    name: "KubeletSilent",
    family: "PodLost",
    clearsByItself: true,
    // Longer than a reboot.
    deadline: duration("10m"),
    // Every pod passes through it, so `PodLost: 0s` must not reach it. A busy kubelet takes many seconds to answer.
    floor: duration("1m"),
    // A machine that is cut off may be running the step, so a move has to be asked for.
    cure: { name: "move", after: never, floor: duration("15s") },
    sign: "bound, never acknowledged",
    hint: "the machine is not answering; retry with nodeAntiAffinity",
  },
  {
    name: "QuotaTooSmall",
    family: "PodNotCreated",
    clearsByItself: false,
    // Long enough for someone to raise the quota.
    deadline: duration("30m"),
    sign: "the pod asks for more than a quota's whole limit",
    hint: "ask for less, or have the ResourceQuota of the namespace raised",
  },
  {
    name: "QuotaFull",
    family: "PodNotCreated",
    clearsByItself: true,
    // It is a queue, and a retry would meet the same quota.
    deadline: never,
    sign: "any other refusal by a quota",
    hint: "wait for other pods to end, or have the ResourceQuota of the namespace raised",
  },
  {
    name: "AdmissionUnavailable",
    family: "PodNotCreated",
    clearsByItself: true,
    // Argo keeps trying, and a retry would meet the same webhook.
    deadline: never,
    sign: "an admission webhook that is down or throttling refuses the pod",
    hint: "show the error to the platform team; Argo keeps trying",
  },
  {
    name: "ImagePullSlow",
    clearsByItself: true,
    normalAtFirst: true,
    // Images of tens of gigabytes queue behind one another on a machine.
    deadline: duration("2h"),
    sign: "Pulling, with no Pulled and no error since",
    hint: "use a smaller image or a nearer registry",
  },
  {
    name: "NoProgress",
    clearsByItself: true,
    normalAtFirst: true,
    // It may be a slow pull whose Events were lost.
    deadline: duration("2h"),
    sign: "acknowledged, the next container not created, and no error that is proved",
    hint: "show the pod and its Events to the platform team",
  },
  {
    name: "VolumePreparing",
    clearsByItself: true,
    normalAtFirst: true,
    // A retry would start on the same files again.
    deadline: never,
    sign: "ownership change in progress; it suspends VolumeMountFailed",
    hint: "set securityContext.fsGroupChangePolicy to OnRootMismatch",
  },
  {
    name: "Queued",
    clearsByItself: true,
    normalAtFirst: true,
    deadline: never,
    sign: "scheduling gates, gang and quota queues, a scheduler that has said nothing, a volume that a live pod holds, a virtual kubelet",
    hint: "wait for the step's turn; if nothing moves, check its queue's quota and its schedulerName",
  },
  {
    name: "InitRunning",
    clearsByItself: true,
    normalAtFirst: true,
    // Loading artifacts is real work.
    deadline: never,
    sign: "an init container runs on, or a sidecar is not yet ready",
    hint: "read the init container's logs",
  },
  {
    name: "MainFinished",
    clearsByItself: true,
    normalAtFirst: true,
    // A retry repeats finished work.
    deadline: never,
    // Argo's own signals, and any ordinary grace period, have had their time by then.
    cure: { name: "stop-sidecars", after: duration("5m") },
    sign: "main has ended and the pod runs on: a sidecar, a long upload",
    hint: "make sidecars exit with main, or run them as native sidecars",
  },
  {
    name: "ExecutorDied",
    clearsByItself: true,
    normalAtFirst: true,
    // Main is still doing the work.
    deadline: never,
    sign: "`wait` has ended and main runs on",
    hint: "read the wait container's logs; if it was OOMKilled, raise its memory with podSpecPatch",
  },
  {
    name: "PodRecreated",
    clearsByItself: true,
    normalAtFirst: true,
    // Argo's replacement is free, and usually starts.
    deadline: never,
    sign: "deleted before it started, and Argo replaced it; `0s` makes each such deletion cost an attempt",
    hint: "find out what deletes or preempts pods in this namespace",
  },
  {
    name: "NotStarted",
    clearsByItself: true,
    normalAtFirst: true,
    deadline: never,
    sign: "main has not started, whatever the cause; runs beside the other clocks, and is shown only when due first",
    hint: "see the pod's Events for what it waited on",
  },
] as const satisfies readonly Cause[];

export type CauseName = (typeof builtInCauses)[number]["name"];
