/**
 * The causes, families and aliases that a custom cause cannot replace. The steps of a replaced cause lose its overrides
 * and stamped deadlines, so a name is replaceable only if a valid policy file could have used it before it was built in.
 * Never add a name here.
 */
const RESERVED_NAMES: ReadonlySet<string> = new Set(
  `
  InvalidImageName ImageRateLimited ImageNotFound ImageAccessDenied ImagePullFailed ConfigMissing ConfigInvalid
  ConfigFailed ContainerCreateFailed InitContainerFailed ContainerStartFailed SidecarCrashLoop
  VolumeSourceMissing VolumeMountFailed NetworkExhausted SandboxFailed VolumeClaimMissing VolumeClaimUnbound
  RequestTooLarge NoMatchingNode NoCapacity PodDeleted StuckTerminating KubeletSilent ImagePullSlow NoProgress
  VolumePreparing Queued InitRunning MainFinished ExecutorDied PodRecreated NotStarted
  ErrImagePull ImagePullBackOff CreateContainerConfigError CreateContainerError StartError FailedMount
  FailedAttachVolume FailedCreatePodSandBox Unschedulable FailedScheduling PodLost`
    .toLowerCase()
    .match(/\w+/g),
);

export function isReservedName(name: string): boolean {
  return RESERVED_NAMES.has(name.toLowerCase());
}
