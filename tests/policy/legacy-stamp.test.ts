// Through 0.2.0, an override of one cause also applied to certain steps of another. Pods stamped then keep that.
import { expect, test } from "@jest/globals";
import { HOUR, MINUTE } from "../../core/policy/duration.ts";
import { policyOf, stampFor } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { noScaleUp, pullError, setup } from "../decision/situations.ts";
import { watch } from "../decision/watcher.ts";
import { event, podWith, stepOf, T0, unscheduledPod, waiting } from "../support/pods.ts";

const createMisfitStep = (kind: string) => ({
  ...stepOf(unscheduledPod("0/2 nodes are available: 1 node(s) had untolerated taint(s), 1 Insufficient cpu.")),
  surroundings: { machines: { count: 2, misfit: { kind, evidence: "no Node fits" } } },
});
const tooLarge = createMisfitStep("size");
const createUnscheduledStep = (message: string, ...events) => stepOf(unscheduledPod(message), ...events);

/** Returns the cause and the deadline of `step`, whose Workflow had the `deadlines` when its pod was stamped. */
function evaluateStamped(step, deadlines: Record<string, string>, stampChanges: object) {
  const workflow = Object.fromEntries(
    Object.entries(deadlines).map(([name, value]) => [`stallwatch.io/deadline.${name}`, value]),
  );
  const stamp = { ...JSON.parse(stampFor(policyOf(defaultRules, { workflow }))), ...stampChanges };
  const pod = { "stallwatch.io/policy": JSON.stringify(stamp) };
  const { stall } = watch([[10_000, step]], policyOf(defaultRules, { workflow, workflowMetadata: {}, pod })).verdict;
  return [stall.cause.name, stall.terms.deadline];
}

test.each([
  ["RequestTooLarge", { NoCapacity: "never" }, tooLarge, Infinity, 30 * MINUTE],
  ["RequestTooLarge", { NoCapacity: "5h", Unschedulable: "1m" }, tooLarge, 5 * HOUR, MINUTE],
  ["RequestTooLarge", { NoCapacity: "never", RequestTooLarge: "1m" }, tooLarge, MINUTE, MINUTE],
  ["RequestTooLarge", { NoCapacity: "1m" }, tooLarge, 30 * MINUTE, 30 * MINUTE],
  ["NoMatchingNode", { NoCapacity: "5h" }, createMisfitStep("label"), 5 * HOUR, 30 * MINUTE],
  [
    "PodUnsupported",
    { NoCapacity: "5h" },
    createUnscheduledStep("Pod not supported on Fargate: fields not supported"),
    5 * HOUR,
    5 * MINUTE,
  ],
  [
    "DeviceClaimMissing",
    { NoCapacity: "5h" },
    createUnscheduledStep("0/2 nodes are available: device class gpu does not exist."),
    5 * HOUR,
    10 * MINUTE,
  ],
  [
    "NoCapacity",
    { RequestTooLarge: "5h", Unschedulable: "1m" },
    createUnscheduledStep(
      "0/2 nodes are available: 2 Insufficient cpu.",
      noScaleUp("Insufficient cpu, 1 max node group size reached", T0),
    ),
    5 * HOUR,
    MINUTE,
  ],
  [
    "DeviceFailed",
    { NoProgress: "5h" },
    setup(event("FailedPrepareDynamicResources", "Failed to prepare dynamic resources: no driver")),
    5 * HOUR,
    30 * MINUTE,
  ],
  ["ImagePullSlow", { NoProgress: "5h" }, setup(event("Pulling", 'Pulling image "models:1"')), 5 * HOUR, 2 * HOUR],
  [
    "VolumeSourceMissing",
    { VolumeMountFailed: "5h" },
    setup(
      event(
        "FailedMount",
        'MountVolume.SetUp failed for volume "v" : SecretProviderClass.secrets-store.csi.x-k8s.io "vault" not found',
        T0,
        { count: 3, lastAt: T0 + 10_000 },
      ),
    ),
    5 * HOUR,
    5 * MINUTE,
  ],
  [
    "InvalidImageName",
    { ImagePullFailed: "1h" },
    stepOf(pullError("short name mode is enforcing, but image name app returns ambiguous list")),
    HOUR,
    0,
  ],
  ["InvalidImageName", { ImagePullFailed: "1h" }, stepOf(podWith({ main: waiting("InvalidImageName") })), 0, 0],
])(
  "%s under %j has the expected deadline with a legacy and a current stamp (row %#)",
  (cause, deadlines, step, legacyDeadline, currentDeadline) => {
    expect(evaluateStamped(step, deadlines, { revision: undefined })).toEqual([cause, legacyDeadline]);
    expect(evaluateStamped(step, deadlines, {})).toEqual([cause, currentDeadline]);
  },
);
