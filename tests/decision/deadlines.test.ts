import { describe, expect, test } from "@jest/globals";
import type { Step } from "../../core/diagnosis/step.ts";
import { builtInCauses, type CauseName } from "../../core/policy/causes.ts";
import { HOUR, MINUTE } from "../../core/policy/duration.ts";
import { crashingAgent } from "../support/agents.ts";
import {
  boundPod,
  errors,
  event,
  exited,
  mainEvent,
  newPod,
  podWith,
  repeated,
  running,
  settingUpPod,
  stepOf,
  T0,
  unscheduledPod,
  waiting,
} from "../support/pods.ts";
import { type Look, policyWith, summary, watch } from "./watcher.ts";

const never = Infinity;
const main = (reason: string, message: string) => stepOf(podWith({ main: waiting(reason, message) }));
const setup = (reason: string, message: string) => stepOf(settingUpPod(), event(reason, message));
const unscheduled = (message: string) => stepOf(unscheduledPod(message));
const tooSmall = event("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient cpu");
const crashing = { ...waiting("CrashLoopBackOff"), kind: "restartable", restarts: 3 } as const;

/** The deadlines are the published ones, written out again so that a slip in the table shows. */
const cases: Record<CauseName, [deadline: number, ...seen: Step[]]> = {
  InvalidImageName: [0, main("InvalidImageName", "invalid reference format")],
  ImageRateLimited: [30 * MINUTE, main("ErrImagePull", errors.rateLimited)],
  ImageNotFound: [3 * MINUTE, main("ErrImagePull", errors.notFound)],
  ImageAccessDenied: [6 * MINUTE, main("ErrImagePull", errors.denied)],
  ImagePullFailed: [15 * MINUTE, main("ErrImagePull", errors.outage)],
  ConfigMissing: [5 * MINUTE, main("CreateContainerConfigError", errors.noSecret)],
  ConfigInvalid: [MINUTE, main("CreateContainerConfigError", "container's runAsUser breaks non-root policy")],
  ConfigFailed: [10 * MINUTE, main("CreateContainerConfigError", "failed to sync secret cache")],
  ContainerCreateFailed: [10 * MINUTE, main("CreateContainerError", "context deadline exceeded")],
  InitContainerFailed: [MINUTE, stepOf(boundPod({ init: exited(1), main: waiting() }, { phase: "Failed" }))],
  ContainerStartFailed: [MINUTE, stepOf(podWith({ main: exited(128, T0, "StartError") }, { phase: "Running" }))],
  SidecarCrashLoop: [10 * MINUTE, stepOf(boundPod({ init: exited(), proxy: crashing, main: waiting() }))],
  VolumeSourceMissing: [5 * MINUTE, setup("FailedMount", errors.noVolumeSecret)],
  VolumeMountFailed: [20 * MINUTE, setup("FailedMount", errors.noDriver)],
  DeviceFailed: [30 * MINUTE, setup("FailedPrepareDynamicResources", "Failed to prepare dynamic resources: no driver")],
  DeviceClaimMissing: [
    10 * MINUTE,
    unscheduled("0/3 nodes are available: request gpu: device class gpu does not exist."),
  ],
  PodUnsupported: [5 * MINUTE, unscheduled("Pod not supported on Fargate: fields not supported: HostNetwork")],
  NetworkExhausted: [HOUR, setup("FailedCreatePodSandBox", errors.noAddress)],
  SandboxFailed: [15 * MINUTE, setup("FailedCreatePodSandBox", errors.noAgent)],
  VolumeClaimMissing: [5 * MINUTE, unscheduled(errors.noClaim)],
  VolumeClaimUnbound: [30 * MINUTE, unscheduled("pod has unbound immediate PersistentVolumeClaims")],
  RequestTooLarge: [30 * MINUTE, stepOf(unscheduledPod(errors.full), tooSmall)],
  NoMatchingNode: [30 * MINUTE, unscheduled(errors.noMatch)],
  NoCapacity: [never, unscheduled(errors.full)],
  AgentCrashLoop: [10 * MINUTE, stepOf(crashingAgent())],
  PodDeleted: [10 * MINUTE, { ...stepOf(newPod()), gone: { unexplained: true } }],
  StuckTerminating: [5 * MINUTE, stepOf(podWith({ main: running() }, { phase: "Running", deletedAt: T0 }))],
  KubeletSilent: [10 * MINUTE, stepOf(newPod({ machine: "machine-1" }))],
  ImagePullSlow: [2 * HOUR, stepOf(podWith({ main: waiting() }), mainEvent("Pulling", "Pulling image"))],
  NoProgress: [2 * HOUR, stepOf(settingUpPod())],
  VolumePreparing: [never, setup("VolumePermissionChangeInProgress", "Setting volume ownership")],
  Queued: [never, stepOf(newPod({ gates: ["kueue.x-k8s.io/admission"] }))],
  InitRunning: [never, stepOf(boundPod({ init: running(), main: waiting() }))],
  MainFinished: [never, stepOf(podWith({ main: exited() }, { phase: "Running" }))],
  ExecutorDied: [never, stepOf(podWith({ wait: exited(137), main: running() }, { phase: "Running" }))],
  PodRecreated: [never, unscheduled(errors.full), stepOf(unscheduledPod(errors.full, { uid: "pod-2" }))],
  NotStarted: [never, unscheduled(errors.full)],
};

test("every cause that shows on a pod has a case", () => {
  const onPods = builtInCauses.filter((cause) => cause["family"] !== "PodNotCreated");
  expect(Object.keys(cases).sort()).toEqual(onPods.map(({ name }) => name).sort());
});

describe.each(Object.entries(cases))("%s", (cause, [deadline, ...seen]) => {
  // An error goes on being reported. A pull is announced once.
  const later = ({ events, ...step }: Step, after: number): Step => ({
    ...step,
    events: events.map((one) => (one.reason === "Pulling" ? one : repeated(one, T0 + after))),
  });
  const at = (after: number): Look[] => [...seen.map((step): Look => [0, step]), [after, later(seen.at(-1)!, after)]];
  // A cause that never fails by default has two sides once it is given a deadline.
  const limit = deadline > 0 && deadline < never ? deadline : 7 * MINUTE;
  const policy = policyWith(limit === deadline ? {} : { [cause]: "7m" });

  test("waits until just short of its deadline", () => {
    expect(summary(watch(at(limit - 1), policy))).toEqual(["wait", cause, limit]);
  });

  test("fails at its deadline", () => {
    expect(summary(watch(at(limit), policy))).toEqual(["fail", cause]);
  });

  if (deadline === 0) {
    test("by default fails at once", () => {
      expect(summary(watch(at(0)))).toEqual(["fail", cause]);
    });
  }

  if (deadline === never) {
    test("by default still waits after a month, with its clock running", () => {
      const { verdict, stalls } = watch(at(720 * HOUR));
      expect(verdict).toMatchObject({ kind: "wait", until: never });
      expect(stalls.map((stall) => stall.cause.name)).toContain(cause);
    });
  }
});
