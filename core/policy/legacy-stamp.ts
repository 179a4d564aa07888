import { ambiguousShortName, secretProviderClassMissing } from "./cause-patterns.ts";
import type { CauseName } from "./causes.ts";
import type { Stamp } from "./stamp.ts";

/**
 * A stamp promises that an upgrade does not shorten its pod's wait. Through 0.2.0, a longer override of `related` also
 * applied to `cause` if the evidence matched, although the stamp does not list that deadline under `cause`.
 */
const IMPLIED_OVERRIDES: { cause: CauseName; related: CauseName[]; evidence?: Pick<RegExp, "test"> }[] = [
  { cause: "InvalidImageName", related: ["ImagePullFailed"], evidence: ambiguousShortName },
  { cause: "VolumeSourceMissing", related: ["VolumeMountFailed"], evidence: secretProviderClassMissing },
  { cause: "DeviceFailed", related: ["NoProgress"] },
  // It applied to image volumes only, which the evidence does not identify.
  { cause: "ImagePullSlow", related: ["NoProgress"] },
  { cause: "PodUnsupported", related: ["NoCapacity"] },
  { cause: "DeviceClaimMissing", related: ["NoCapacity", "Queued"] },
  { cause: "RequestTooLarge", related: ["NoCapacity"], evidence: /\. Scheduler: / },
  { cause: "NoMatchingNode", related: ["NoCapacity"], evidence: /\. Scheduler: / },
  { cause: "NoCapacity", related: ["RequestTooLarge"], evidence: / Autoscaler: .*(has enough|Insufficient)/ },
];

/** Returns the causes whose longer overrides apply to `causeName` under `stamp`. Empty unless the stamp is a legacy one. */
export function listImpliedCauses(stamp: Stamp | undefined, causeName: string, evidence: string): string[] {
  if (!stamp?.isLegacy) return [];
  return IMPLIED_OVERRIDES.filter((row) => row.cause === causeName && (row.evidence?.test(evidence) ?? true)).flatMap(
    ({ related }) => related,
  );
}
