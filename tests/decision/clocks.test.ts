import { expect, test } from "@jest/globals";
import { judge } from "../../core/decision/judge.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import {
  errors,
  event,
  exited,
  mainEvent,
  newPod,
  podWith,
  pullFailed,
  refused,
  running,
  stepOf,
  T0,
  unscheduledPod,
  waiting,
} from "../support/pods.ts";
import {
  backingOff,
  never,
  noMatch,
  noScaleUp,
  noSecret,
  noTag,
  promises,
  sandbox,
  scaleUp,
  setup,
  throttled,
} from "./situations.ts";
import { type Look, policyWith } from "./watcher.ts";

promises("when a clock starts", [
  [
    "at the matching Event's first time",
    [[2 * M, stepOf(noTag, pullFailed(errors.notFound, T0 + M, { lastAt: T0 + 2 * M }))]],
    ["wait", "ImageNotFound", 4 * M],
  ],
  [
    "not at the container's finish time, which is by the kubelet's clock",
    [[90 * S, stepOf(podWith({ main: exited(128, T0 + M, "StartError") }))]],
    ["wait", "ContainerStartFailed", 90 * S + M],
  ],
  ["else when first seen", [[HOUR, stepOf(noTag)]], ["wait", "ImageNotFound", HOUR + 3 * M]],
  [
    "at that Event even if it arrives after the pod's status",
    [
      [70 * S, stepOf(noTag)],
      [71 * S, stepOf(noTag, pullFailed(errors.notFound, T0 + M))],
    ],
    ["wait", "ImageNotFound", 4 * M],
  ],
  [
    "but not if the Event is from later",
    [
      [M, stepOf(noTag)],
      [2 * M, stepOf(noTag, pullFailed(errors.notFound, T0 + 2 * M))],
    ],
    ["wait", "ImageNotFound", 4 * M],
  ],
  [
    "nor if another cause was seen in between",
    [
      [70 * S, noMatch()],
      [80 * S, stepOf(unscheduledPod(errors.full))],
      [90 * S, noMatch(refused(errors.noMatch, T0 + S))],
      [91 * S],
    ],
    ["wait", "NoMatchingNode", 30 * M + 80 * S],
  ],
  [
    "nor after a restart, which never shortens a wait",
    [[70 * S, stepOf(noTag)], "restart", [71 * S, stepOf(noTag, pullFailed(errors.notFound, T0 + M))], [72 * S]],
    ["wait", "ImageNotFound", 4 * M + 10 * S],
  ],
  ["never at PodScheduled's transition", [[HOUR, noMatch()]], ["wait", "NoMatchingNode", HOUR + 30 * M]],
  [
    "not at an earlier Event of another cause",
    [[HOUR, noMatch(refused(errors.full), refused(errors.noMatch, T0 + 50 * M))]],
    ["wait", "NoMatchingNode", 80 * M],
  ],
  [
    "not at the first time of a combined Event, which may have been about another cause",
    [
      [
        50 * M,
        setup(
          sandbox(errors.noAddress),
          sandbox(`(combined from similar events): ${errors.noAgent}`, T0 + M, { lastAt: T0 + 50 * M }),
        ),
      ],
    ],
    ["wait", "SandboxFailed", 65 * M],
  ],
  [
    "not at a config error that came before a create error",
    [
      [
        4 * M,
        stepOf(
          podWith({ main: waiting("CreateContainerError", "no space") }),
          mainEvent("Failed", `Error: ${errors.noSecret}`),
          mainEvent("Failed", "Error: no space", T0 + 4 * M),
        ),
      ],
    ],
    ["wait", "ContainerCreateFailed", 14 * M],
  ],
  [
    "a reporter's clock that is ahead does not put it in the future",
    [[M, setup(noSecret(T0 + HOUR, { storedAt: T0 + M, count: 2 }))], [6 * M]],
    ["fail", "VolumeSourceMissing"],
  ],
  [
    "a reporter's clock that is behind does not put it before the Event was stored",
    [[20 * M, setup(noSecret(T0 + M, { storedAt: T0 + 20 * M, lastAt: T0 + 20 * M }))]],
    ["wait", "VolumeSourceMissing", 25 * M],
  ],
  [
    "never before the pod existed",
    [[M, setup(noSecret(T0 - HOUR, { lastAt: T0 + M }))]],
    ["wait", "VolumeSourceMissing", 5 * M],
  ],
]);

test("offline, with nothing better, the start is estimated from the pod's conditions, and marked so", () => {
  const { verdict } = judge(noMatch(), undefined, { policy: policyWith(), now: T0 + HOUR, mayEstimate: true });
  expect(verdict).toMatchObject({ kind: "fail", stall: { since: T0, estimated: true } });
});

const flapping: Look[] = [
  [0, stepOf(noTag)],
  [2 * M, stepOf(throttled)],
  [20 * M, stepOf(noTag)],
];
const gated = stepOf(newPod({ gates: ["kueue.x-k8s.io/admission"] }));
const gang = "3/3 tasks in gang unschedulable: pod group is not ready";

promises("each cause has its own clock", [
  ["flapping neither resets nor hastens it", flapping, ["wait", "ImageNotFound", 21 * M]],
  ["nor the other cause's", [...flapping, [20.5 * M, stepOf(throttled)]], ["wait", "ImageRateLimited", 32.5 * M]],
  [
    "the earliest deadline wins",
    [[0, setup(event("FailedAttachVolume", errors.multiAttach), noSecret())]],
    ["wait", "VolumeSourceMissing", 5 * M],
  ],
  [
    "time behind a gate counts for no other cause",
    [
      [0, gated],
      [5 * HOUR, noMatch()],
    ],
    ["wait", "NoMatchingNode", 5.5 * HOUR],
  ],
  [
    "not even for NotStarted",
    [
      [0, gated],
      [5 * HOUR, stepOf(unscheduledPod(errors.full))],
    ],
    ["wait", "NotStarted", 6 * HOUR],
    { NotStarted: "1h" },
  ],
  [
    "nor does a return to the queue",
    [
      [0, noMatch()],
      [10 * M, stepOf(unscheduledPod(gang))],
      [5 * HOUR, noMatch()],
    ],
    ["wait", "NoMatchingNode", 5 * HOUR + 20 * M],
  ],
]);

const atLimit = noScaleUp("max node group size reached", T0);
const firstRefusal = refused(errors.noMatch);

promises("autoscalers", [
  [
    "an attempt holds for 15 minutes",
    [[44 * M, noMatch(firstRefusal, scaleUp(T0 + 30 * M))]],
    ["wait", "NoCapacity", never],
  ],
  [
    "and NoMatchingNode counts from then, with the time that a slow machine needs",
    [[46 * M, noMatch(firstRefusal, scaleUp(T0 + 30 * M))]],
    ["wait", "NoMatchingNode", 45 * M + 2 * HOUR],
  ],
  [
    "a group at its limit stays so until the autoscaler says otherwise",
    [[55 * M, noMatch(firstRefusal, atLimit)]],
    ["wait", "NoCapacity", never],
  ],
  [
    "when its Event expires, the wait so far is not counted",
    [[0, noMatch(firstRefusal, atLimit)], [30 * M], [HOUR, noMatch(firstRefusal)]],
    ["wait", "NoMatchingNode", 90 * M],
  ],
  [
    "nor if it expired during a restart",
    [[M, noMatch(firstRefusal, atLimit)], "restart", [2 * HOUR, noMatch(firstRefusal)]],
    ["wait", "NoMatchingNode", 2.5 * HOUR],
  ],
  [
    "RequestTooLarge counts from the first such answer",
    [
      [
        30 * M,
        stepOf(
          unscheduledPod(errors.full),
          noScaleUp("Insufficient cpu", T0),
          noScaleUp("Insufficient memory", T0 + 20 * M),
        ),
      ],
    ],
    ["fail", "RequestTooLarge"],
  ],
  [
    "a pod with a machine chosen is no longer missing its claim",
    [
      [0, stepOf(unscheduledPod(errors.noClaim))],
      [2 * M, stepOf(unscheduledPod(errors.noClaim, { nominated: true }))],
      [6 * M],
    ],
    ["wait", "VolumeClaimUnbound", 32 * M],
  ],
]);

const second = (pod: Pod) => stepOf({ ...pod, uid: "pod-2", createdAt: T0 + 2 * M });
const deleted: Look[] = [
  [0, stepOf(noTag)],
  [2 * M, { ...stepOf(noTag), gone: { unexplained: false } }],
  [2 * M, second(newPod())],
];

promises("a pod that Argo re-creates", [
  [
    "inherits the clock of a cause that it shows again",
    [...deleted, [10 * M, second(noTag)]],
    ["wait", "ImageNotFound", 11 * M],
  ],
  ["starts afresh on another cause", [...deleted, [10 * M, second(throttled)]], ["wait", "ImageRateLimited", 40 * M]],
  [
    "is not failed for a cause that it does not show",
    [...deleted, [10 * M, second(podWith({ main: running() }))]],
    ["ok"],
  ],
  [
    "keeps what it inherited over a restart",
    [...deleted, "restart", [10 * M, second(noTag)]],
    ["wait", "ImageNotFound", 11 * M],
  ],
]);

promises("a restart", [
  ["resumes the countdown", [[0, stepOf(noTag)], "restart", [2 * M]], ["wait", "ImageNotFound", 3 * M]],
  [
    "remembers the cause behind a bare back-off",
    [[0, stepOf(throttled)], "restart", [20 * M, stepOf(backingOff)]],
    ["wait", "ImageRateLimited", 30 * M],
  ],
  [
    "keeps the time of a stopped clock",
    [...flapping.slice(0, 2), "restart", [20 * M, stepOf(noTag)]],
    ["wait", "ImageNotFound", 21 * M],
  ],
  [
    "does not count a gap in which the cause may have changed",
    [...flapping, "restart", [HOUR]],
    ["wait", "ImageNotFound", HOUR + M],
  ],
  [
    "does not count a gap in which an Event shows that it did",
    [[0, stepOf(noTag)], "restart", [HOUR, stepOf(noTag, pullFailed(errors.outage, T0 + 59 * M))]],
    ["wait", "ImageNotFound", HOUR + 3 * M],
  ],
  [
    "sees progress made meanwhile",
    [[0, stepOf(noTag)], "restart", [HOUR, stepOf(podWith({ main: running() }))]],
    ["ok"],
  ],
]);
