/** Each family with its aliases. They carry the names that kubectl shows. */
export const families = {
  ErrImagePull: ["ImagePullBackOff"],
  CreateContainerConfigError: [],
  CreateContainerError: [],
  StartError: [],
  FailedMount: ["FailedAttachVolume"],
  FailedCreatePodSandBox: [],
  Unschedulable: ["FailedScheduling"],
  PodLost: [],
  PodNotCreated: [],
} as const satisfies Record<string, readonly string[]>;

export type Family = keyof typeof families;

export const familyNames = Object.keys(families) as Family[];

/** The family that a name or an alias stands for, whatever its case. */
export function familyNamed(name: string): Family | undefined {
  const wanted = name.trim().toLowerCase();
  return familyNames.find((family) => [family, ...families[family]].some((known) => known.toLowerCase() === wanted));
}
