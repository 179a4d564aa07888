import { describe, expect, test } from "@jest/globals";
import type { PodEvent } from "../../core/objects/event.ts";
import type { Pod } from "../../core/objects/pod.ts";
import {
  errors,
  event,
  mainEvent,
  podWith,
  pullFailed,
  settingUpPod,
  stepOf,
  T0,
  unscheduledPod,
  waiting,
} from "../support/pods.ts";
import { type Look, policyWith, summary, watch } from "./watcher.ts";

type Row = [name: string, looks: Look[], expected: unknown[], deadlines?: Record<string, string>];

export function promises(title: string, rows: Row[]) {
  describe(title, () => {
    test.each(rows.map(([name, ...rest]) => [name, rest] as const))("%s", (_name, [looks, expected, deadlines]) => {
      expect(summary(watch(looks, policyWith(deadlines)))).toEqual(expected);
    });
  });
}

export const never = Infinity;
export const pullError = (message: string, fields: Partial<Pod> = {}) =>
  podWith({ main: waiting("ErrImagePull", message) }, fields);
export const noTag = pullError(errors.notFound);
export const throttled = pullError(errors.rateLimited);
export const backingOff = podWith({ main: waiting("ImagePullBackOff", errors.backOff) });
export const pulling = (at: number, fields: Partial<PodEvent> = {}) =>
  mainEvent("Pulling", "Pulling image", at, fields);
export const backOff = (at: number, fields: Partial<PodEvent> = {}) => mainEvent("BackOff", errors.backOff, at, fields);
export const noSecret = (at = T0, fields: Partial<PodEvent> = {}) =>
  event("FailedMount", errors.noVolumeSecret, at, fields);
export const mountTimeout = (volumes: string, at: number) =>
  event(
    "FailedMount",
    `Unable to attach or mount volumes: unmounted volumes=[${volumes}]: timed out waiting for the condition`,
    at,
  );
export const sandbox = (message: string, at = T0, fields: Partial<PodEvent> = {}) =>
  event("FailedCreatePodSandBox", message, at, fields);
export const setup = (...events: PodEvent[]) => stepOf(settingUpPod(), ...events);
export const noMatch = (...events: PodEvent[]) => stepOf(unscheduledPod(errors.noMatch), ...events);
export const scaleUp = (at: number) => event("TriggeredScaleUp", "pod triggered scale-up: [{gpu 0->1 (max: 2)}]", at);
export const noScaleUp = (why: string, at: number) =>
  event("NotTriggerScaleUp", `pod didn't trigger scale-up: 1 ${why}`, at);

export const failedOnce = pullFailed(errors.notFound);
export const withSidecar = podWith({ main: waiting(), data: waiting() });
export const sidecarEvent = (reason: string, at: number) => event(reason, "", at, { container: "data" });
