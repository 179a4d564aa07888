import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import {
  boundPod,
  errors,
  event,
  exited,
  podWith,
  refused,
  repeated,
  running,
  stepOf,
  T0,
  waiting,
} from "../support/pods.ts";
import {
  failedOnce,
  mountTimeout,
  never,
  noSecret,
  promises,
  pullError,
  pulling,
  sandbox,
  setup,
} from "./situations.ts";

const crashing = (state: object) =>
  stepOf(
    boundPod({
      init: exited(),
      proxy: { ...state, kind: "restartable", restarts: 3, started: false },
      main: waiting(),
    }),
  );
const attached = (at: number) =>
  event("SuccessfulAttachVolume", 'AttachVolume.Attach succeeded for volume "pvc-0"', at);
const preparing = (at: number) => event("VolumePermissionChangeInProgress", "Setting volume ownership", at);

promises("Events", [
  ["a namesake's do not count", [[HOUR, setup(noSecret(T0, { podUid: "pod-0" }))]], ["wait", "NoProgress", 3 * HOUR]],
  [
    "another namespace's do not count",
    [[HOUR, setup(noSecret(T0, { namespace: "team-b" }))]],
    ["wait", "NoProgress", 3 * HOUR],
  ],
  [
    "one about a stage that is behind does not count",
    [[HOUR, stepOf(podWith({ main: running() }), noSecret(), refused(errors.noClaim), failedOnce)]],
    ["ok"],
  ],
  [
    "a pull outlasts its expired Event",
    [[0, stepOf(podWith({ main: waiting() }), pulling(T0))], [HOUR, stepOf(podWith({ main: waiting() }))], [2 * HOUR]],
    ["fail", "ImagePullSlow"],
  ],
  [
    "a generic time-out does not displace a missing Secret",
    [[5 * M, setup(repeated(noSecret(), T0 + M), mountTimeout("creds", T0 + 4 * M))]],
    ["fail", "VolumeSourceMissing"],
  ],
  [
    "unless it no longer lists that volume",
    [[5 * M, setup(repeated(noSecret(), T0 + M), mountTimeout("data", T0 + 4 * M))]],
    ["wait", "VolumeMountFailed", 24 * M],
  ],
  [
    "a generic time-out does not displace a lack of addresses",
    [
      [
        20 * M,
        setup(
          repeated(sandbox(errors.noAddress), T0 + M),
          repeated(sandbox("context deadline exceeded", T0 + M), T0 + 20 * M),
        ),
      ],
    ],
    ["wait", "NetworkExhausted", HOUR],
  ],
  [
    "a Secret that was missed once does not kill a step whose disk is slow to mount",
    [[0, setup(noSecret())], [10 * S, setup(noSecret(), attached(T0 + 10 * S))], [10 * M]],
    ["wait", "NoProgress", 2 * HOUR + 10 * S],
  ],
  [
    "a Secret that is still missed does",
    [[5 * M, setup(noSecret(T0, { lastAt: T0 + 4 * M }), attached(T0 + 10 * S))]],
    ["fail", "VolumeSourceMissing"],
  ],
  [
    "an attach that succeeds ends Multi-Attach and its time-outs",
    [
      [
        HOUR,
        setup(event("FailedAttachVolume", errors.multiAttach), mountTimeout("data", T0 + 2 * M), attached(T0 + 7 * M)),
      ],
    ],
    ["wait", "NoProgress", 3 * HOUR],
  ],
  [
    "a change of ownership suspends VolumeMountFailed",
    [[HOUR, setup(preparing(T0), mountTimeout("data", T0 + 2 * M))]],
    ["wait", "VolumePreparing", never],
  ],
  [
    "a change of ownership shows that the network has come up",
    [[HOUR, setup(event("NetworkNotReady", "network is not ready"), preparing(T0 + M))]],
    ["wait", "VolumePreparing", never],
  ],
  [
    "a failed refresh of a mounted Secret does not cut short a wait for addresses",
    [[10 * M, setup(sandbox(errors.noAddress, T0, { lastAt: T0 + 9 * M }), noSecret(T0 + M, { lastAt: T0 + 10 * M }))]],
    ["wait", "NetworkExhausted", HOUR],
  ],
  [
    "one with no container does not make a running init container look finished",
    [
      [
        3 * HOUR,
        stepOf(
          boundPod({ init: running(), wait: waiting(), main: waiting() }),
          event("Pulled", 'Container image "argoexec:v4" already present'),
        ),
      ],
    ],
    ["wait", "InitRunning", never],
  ],
]);

promises("progress", [
  [
    "a later stage clears the clocks of the one before",
    [[0, setup(noSecret())], [4 * M, setup(noSecret(), sandbox(errors.noAgent, T0 + 4 * M))], [5 * M + S]],
    ["wait", "SandboxFailed", 19 * M],
  ],
  [
    "one container's time does not count for the next",
    [
      [0, stepOf(boundPod({ init: waiting("ErrImagePull", errors.outage), main: waiting() }))],
      [14 * M, stepOf(pullError(errors.outage))],
    ],
    ["wait", "ImagePullFailed", 29 * M],
  ],
  [
    "a restart is not progress",
    [[0, crashing(waiting("CrashLoopBackOff"))], [5 * M, crashing(running())], [6 * M, crashing(exited(1))], [10 * M]],
    ["fail", "SidecarCrashLoop"],
  ],
  [
    "but a sidecar is not failed while it runs",
    [
      [0, crashing(waiting("CrashLoopBackOff"))],
      [10 * M, crashing(running())],
    ],
    ["wait", "SidecarCrashLoop", never],
  ],
]);
