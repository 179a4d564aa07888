import type { Cause } from "../policy/cause.ts";

/** What a step waits for, where that has a name. Its text is not yet safe to print. */
export interface Missing {
  kind: string;
  name: string;
  /** For a Secret or a ConfigMap that exists and lacks it. */
  key?: string;
}

export interface Shortage {
  cause: Pick<Cause, "name"> & { family?: string };
  evidence: string;
  subject?: string | undefined;
  image?: string | undefined;
}

/** How the kubelet and the scheduler name what they lack. The first that fits wins. */
const SIGNS: [kind: string, sign: RegExp][] = [
  ["SecretProviderClass", /SecretProviderClass\S{0,60} \\?"(?<name>[^"\\]{1,253})\\?" not found/i],
  ["Secret", /\bsecrets? \\?"(?<name>[^"\\]{1,253})\\?" not found/],
  ["ConfigMap", /\bconfigmaps? \\?"(?<name>[^"\\]{1,253})\\?" not found/],
  ["Secret", /couldn't find key (?<key>\S{1,253}) in Secret [^\s/]{1,63}\/(?<name>[\w.-]{1,253})/],
  ["ConfigMap", /couldn't find key (?<key>\S{1,253}) in ConfigMap [^\s/]{1,63}\/(?<name>[\w.-]{1,253})/],
  // For a key that is missing from a volume's source, the kubelet names only the volume.
  ["Volume", /volume "(?<name>[^"]{1,253})" ?: (?:\w+ )?references non-existent \w+ key: (?<key>[\w.-]{1,253})/],
  ["HostPath", /hostPath type check failed: (?<name>\S{1,300}) is not/],
  ["PersistentVolumeClaim", /persistentvolumeclaims? "(?<name>[^"]{1,253})"/],
  ["PersistentVolumeClaim", /could not find v1\.PersistentVolumeClaim "(?:[^"/]{1,63}\/)?(?<name>[^"]{1,253})"/],
  ["ResourceClaimTemplate", /resourceclaimtemplates?\S{0,30} "(?<name>[^"]{1,253})" not found/],
  ["DeviceClass", /(?:device|resource) class (?<name>\S{1,253}) does not exist/],
];

/** Other causes' errors may quote a name that is not the step's to mend, such as a driver's own Secret. */
const NAMED_IN_EVIDENCE = ["ConfigMissing", "VolumeSourceMissing", "VolumeClaimMissing", "DeviceClaimMissing"];
const NAMED_BY_SUBJECT = new Map([
  ["WaitingForLock", "Lock"],
  ["QuotaFull", "ResourceQuota"],
  ["QuotaTooSmall", "ResourceQuota"],
]);

/** `claims` are the pod's. The scheduler does not say which of several has no volume. */
export function missingOf(
  { cause, evidence, subject, image }: Shortage,
  claims: readonly string[] = [],
): Missing | undefined {
  const named = (kind: string | undefined, name: string | undefined): Missing | undefined =>
    kind && name ? { kind, name } : undefined;
  if (cause.family === "ErrImagePull" || cause.name === "ImagePullSlow") return named("Image", image);
  if (cause.name === "VolumeClaimUnbound")
    return claims.length === 1 ? named("PersistentVolumeClaim", claims[0]) : undefined;
  if (!NAMED_IN_EVIDENCE.includes(cause.name)) return named(NAMED_BY_SUBJECT.get(cause.name), subject);
  for (const [kind, sign] of SIGNS) {
    const { name, key } = sign.exec(evidence)?.groups ?? {};
    if (name) return { kind, name, key };
  }
  return undefined;
}
