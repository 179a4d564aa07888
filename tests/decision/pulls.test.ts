import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import { errors, mainEvent, podWith, pullFailed, running, stepOf, T0, waiting } from "../support/pods.ts";
import {
  backingOff,
  backOff,
  failedOnce,
  noTag,
  promises,
  pullError,
  pulling,
  sidecarEvent,
  throttled,
  withSidecar,
} from "./situations.ts";
import type { Look } from "./watcher.ts";

/** A kubelet that has used up its Events, and whose fifth pull was seen to fail at 190 s. The sixth is due at 340 s. */
const fiveFailures: Look[] = [0, 25, 55, 105, 190].flatMap((at): Look[] => {
  const events = [pullFailed(errors.denied), backOff(T0, { count: 25 })];
  return [
    [Math.max(at - 1, 0) * S, stepOf(backingOff, ...events)],
    [at * S, stepOf(pullError(errors.denied), ...events)],
    [(at + 12) * S, stepOf(backingOff, ...events)],
  ];
});

const heldUp = podWith({ main: waiting("ImagePullBackOff", errors.backOff), data: running() });

promises("pulls", [
  [
    "a back-off keeps the last specific message",
    [[0, stepOf(noTag)], [M, stepOf(backingOff)], [3 * M]],
    ["fail", "ImageNotFound"],
  ],
  [
    "a later message in the status beats an old Event",
    [
      [0, stepOf(noTag, failedOnce)],
      [M, stepOf(throttled, failedOnce)],
      [2 * M, stepOf(backingOff, failedOnce)],
      [10 * M],
    ],
    ["wait", "ImageRateLimited", 31 * M],
  ],
  [
    "while a new pull is under way only ImagePullSlow may fire",
    [[10 * M, stepOf(backingOff, failedOnce, pulling(T0 + M))]],
    ["wait", "ImagePullSlow", 2 * HOUR + M],
  ],
  [
    "the clock runs on during that pull",
    [[10 * M, stepOf(backingOff, { ...failedOnce, lastAt: T0 + 10 * M }, pulling(T0 + M))]],
    ["fail", "ImageNotFound"],
  ],
  [
    "a BackOff Event ends the pull",
    [[10 * M, stepOf(backingOff, failedOnce, pulling(T0 + M), backOff(T0 + 2 * M))]],
    ["fail", "ImageNotFound"],
  ],
  [
    "a change to ErrImagePull ends the pull",
    [
      [M, stepOf(backingOff, failedOnce, pulling(T0 + M))],
      [4 * M, stepOf(noTag, failedOnce, pulling(T0 + M))],
    ],
    ["fail", "ImageNotFound"],
  ],
  [
    "a back-off in the pull's own second does not end it",
    [[10 * M, stepOf(backingOff, failedOnce, pulling(T0 + M), backOff(T0 + M))]],
    ["wait", "ImagePullSlow", 2 * HOUR + M],
  ],
  [
    "a pull that is due, and whose Event would be throttled, is taken to be under way",
    [...fiveFailures, [6 * M]],
    ["wait", "ImagePullSlow", 2 * HOUR + 335 * S],
  ],
  [
    "the step is failed as soon as that pull fails too",
    [...fiveFailures, [6 * M], [362 * S, stepOf(pullError(errors.denied), pullFailed(errors.denied))]],
    ["fail", "ImageAccessDenied"],
  ],
  [
    "a restart during that pull does not fail the step",
    [...fiveFailures, "restart", [6 * M]],
    ["wait", "ImagePullSlow", 2 * HOUR + 6 * M],
  ],
  [
    "another container's pull keeps the kubelet from trying again",
    [[10 * M, stepOf(withSidecar, failedOnce, sidecarEvent("Pulling", T0 + S))]],
    ["wait", "ImagePullSlow", 2 * HOUR + S],
  ],
  [
    "after that pull the kubelet gets a minute to try again",
    [[10 * M, stepOf(heldUp, failedOnce, sidecarEvent("Pulling", T0 + S), sidecarEvent("Pulled", T0 + 10 * M))]],
    ["wait", "NoProgress", 2 * HOUR + 10 * M],
  ],
  [
    "and no longer",
    [[11 * M, stepOf(heldUp, failedOnce, sidecarEvent("Pulling", T0 + S), sidecarEvent("Pulled", T0 + 10 * M))]],
    ["fail", "ImageNotFound"],
  ],
  [
    "a Pulled Event ends the fault, though the status is behind",
    [[10 * M, stepOf(backingOff, failedOnce, mainEvent("Pulled", "", T0 + 10 * M))]],
    ["wait", "NoProgress", 2 * HOUR + 10 * M],
  ],
]);
