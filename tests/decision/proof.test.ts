import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import {
  boundPod,
  errors,
  event,
  exited,
  mainEvent,
  newPod,
  podWith,
  pullFailed,
  repeated,
  running,
  settingUpPod,
  stepOf,
  T0,
  unscheduledPod,
  waiting,
} from "../support/pods.ts";
import {
  mountTimeout,
  never,
  noMatch,
  noScaleUp,
  noSecret,
  promises,
  pullError,
  pulling,
  sandbox,
  setup,
} from "./situations.ts";

const until = (first, last: number) => repeated(first, T0 + last);
const noDriver = (volume = "pvc-0", at = T0) => event("FailedMount", errors.noDriver.replace("pvc-0", volume), at);
const unknown = (at: number, fields = {}) => event("WarmingCache", "copying layers", T0 + at, fields);
const noConfig = (others = {}) => podWith({ main: waiting("CreateContainerConfigError", errors.noSecret), ...others });
const configFailed = mainEvent("Failed", `Error: ${errors.noSecret}`);
const withDisk = { hasPersistentVolume: true };

promises("an error that only Events show", [
  [
    "is not proved by one report",
    [[0, setup(noSecret())], [M]],
    ["wait", "NoProgress", 2 * HOUR],
    { FailedMount: "1m" },
  ],
  ["is by two", [[M, setup(until(noSecret(), S))]], ["fail", "VolumeSourceMissing"], { FailedMount: "1m" }],
  ["holds while a repeat may yet come", [[5 * M, setup(until(noSecret(), 151 * S))]], ["fail", "VolumeSourceMissing"]],
  [
    "has passed once that is overdue",
    [[0, setup(noSecret())], [150 * S, setup(until(noSecret(), 150 * S))], [5 * M]],
    ["wait", "NoProgress", 2 * HOUR + 150 * S],
  ],
  [
    "keeps its clock, gaps included, if it is seen again",
    [[0, setup(until(noSecret(), 0))], [4 * M], [5 * M, setup(noSecret(T0, { lastAt: T0 + 5 * M, count: 2 }))]],
    ["fail", "VolumeSourceMissing"],
  ],
  [
    "but does not hand it to another volume's",
    [[0, setup(noDriver())], [25 * M], [26 * M, setup(noDriver(), { ...noDriver("pvc-1", T0 + 26 * M), count: 2 })]],
    ["wait", "VolumeMountFailed", 46 * M],
  ],
  [
    "holds through a throttled kubelet's five minutes",
    [[15 * M, setup(until(sandbox(errors.noAgent), 10 * M))]],
    ["fail", "SandboxFailed"],
  ],
  [
    "but not on a burst that lasted only seconds",
    [[0, setup(noSecret(T0, { count: 30 }))], [5 * M]],
    ["wait", "NoProgress", 2 * HOUR],
  ],
  [
    "holds while a Warning that comes before each try takes its place",
    [[15 * M, setup(until(sandbox(errors.noAgent), 2 * M), until(event("DNSConfigForming", ""), 12 * M))]],
    ["fail", "SandboxFailed"],
  ],
  [
    "holds between tries that each take minutes",
    [[20 * M, setup({ ...noDriver(), lastAt: T0 + 16 * M, count: 5 })]],
    ["fail", "VolumeMountFailed"],
  ],
  [
    "fails nothing after a restart once its Event has expired",
    [[0, setup(until(sandbox(errors.noAddress), 0))], "restart", [50 * M, setup()], [HOUR]],
    ["wait", "NoProgress", 2 * HOUR],
  ],
]);

promises("a sign of work", [
  [
    "of a kind that we do not know suspends an error in the status",
    [[0, stepOf(noConfig(), configFailed)], [M, stepOf(noConfig(), configFailed, unknown(M))], [6 * M]],
    ["wait", "NoProgress", 2 * HOUR + M],
  ],
  [
    "until that is seen again",
    [[6 * M, stepOf(noConfig(), until(configFailed, 2 * M), until(unknown(M), 6 * M))]],
    ["fail", "ConfigMissing"],
  ],
  [
    "must be the kubelet's",
    [[6 * M, stepOf(noConfig(), configFailed, unknown(M, { source: "some-operator" }))]],
    ["fail", "ConfigMissing"],
  ],
  [
    "is not the error's own cycle",
    [[6 * M, stepOf(noConfig(), configFailed, mainEvent("Pulled", "already present", T0 + M))]],
    ["fail", "ConfigMissing"],
  ],
  [
    "is not what the status already shows",
    [[6 * M, stepOf(noConfig({ db: running() }), configFailed, event("Started", "", T0 + S, { container: "db" }))]],
    ["fail", "ConfigMissing"],
  ],
  [
    "can be a pull behind a config error",
    [[6 * M, stepOf(noConfig(), configFailed, pulling(T0 + M))]],
    ["wait", "ImagePullSlow", 2 * HOUR + M],
  ],
  [
    "unless the count shows that a throttled kubelet only goes round",
    [[6 * M, stepOf(noConfig(), until(configFailed, M), until(mainEvent("Pulled", ""), M), until(pulling(T0), 5 * M))]],
    ["fail", "ConfigMissing"],
  ],
  [
    "can be an image volume's pull",
    [
      [
        20 * M,
        setup(until(sandbox(errors.noAgent), 14 * M), event("Pulling", 'Pulling image "model:1"', T0 + 14 * M + S)),
      ],
    ],
    ["wait", "ImagePullSlow", 2 * HOUR + 14 * M + S],
  ],
]);

const timeouts = (last: number) => until(mountTimeout("data", T0), last);
const createTimeout = (fields) =>
  podWith({ main: waiting("CreateContainerError", "context deadline exceeded") }, fields);
const cutOff = (took: number) =>
  stepOf(pullError("context canceled"), pulling(T0 - took), pullFailed("context canceled"));
const inUse = event("FailedAttachVolume", errors.multiAttach, T0, { source: "attachdetach-controller" });

promises("slow work", [
  [
    "a disk's time-outs get two hours",
    [[HOUR, stepOf(settingUpPod(withDisk), timeouts(HOUR))]],
    ["wait", "VolumeMountFailed", 2 * HOUR],
  ],
  ["and no more", [[2 * HOUR, stepOf(settingUpPod(withDisk), timeouts(2 * HOUR))]], ["fail", "VolumeMountFailed"]],
  ["with no disk they get the cause's deadline", [[20 * M, setup(timeouts(20 * M))]], ["fail", "VolumeMountFailed"]],
  [
    "a deadline that somebody set applies as set",
    [[10 * M, stepOf(settingUpPod(withDisk), timeouts(10 * M))]],
    ["fail", "VolumeMountFailed"],
    { FailedMount: "10m" },
  ],
  [
    "a container's time-outs get two hours with a disk",
    [[0, stepOf(createTimeout(withDisk))]],
    ["wait", "ContainerCreateFailed", 2 * HOUR],
  ],
  [
    "and that time does not count for another error",
    [
      [0, stepOf(createTimeout(withDisk))],
      [HOUR, stepOf(podWith({ main: waiting("CreateContainerError", "no such user") }, withDisk))],
    ],
    ["wait", "ContainerCreateFailed", HOUR + 10 * M],
  ],
  ["a pull that is cut off after a minute gets two hours", [[0, cutOff(M)]], ["wait", "ImagePullFailed", 2 * HOUR]],
  ["one that is cut off sooner does not", [[0, cutOff(59 * S)]], ["wait", "ImagePullFailed", 15 * M]],
  [
    "a restart does not forget it with the Events",
    [[0, cutOff(M)], "restart", [90 * M, stepOf(pullError("context canceled"))], [91 * M]],
    ["wait", "ImagePullFailed", 2 * HOUR],
  ],
]);

const virtual = settingUpPod({ mayBeVirtual: true });

promises("a queue", [
  ["a volume that a live pod holds", [[9 * HOUR, setup(inUse, timeouts(9 * HOUR))]], ["wait", "Queued", never]],
  [
    "stays one when its Event has expired",
    [[0, setup(inUse)], "restart", [9 * HOUR, setup()]],
    ["wait", "Queued", never],
  ],
  [
    "once that pod has ended, the disk gets two hours to detach",
    [
      [0, setup(inUse)],
      [9 * HOUR, { ...setup(inUse), surroundings: { holdersHaveEnded: true } }],
    ],
    ["wait", "VolumeMountFailed", 11 * HOUR],
  ],
  ["a virtual kubelet's silence", [[9 * HOUR, stepOf(virtual)]], ["wait", "Queued", never]],
  [
    "also one that only its Node gives away",
    [[9 * HOUR, { ...stepOf(newPod({ machine: "m" })), surroundings: { isVirtual: true } }]],
    ["wait", "Queued", never],
  ],
  [
    "whatever it complains of",
    [[9 * HOUR, stepOf(settingUpPod(), event("ProviderCreateFailed", "busy", T0, { source: "aci/pod-controller" }))]],
    ["wait", "Queued", never],
  ],
  [
    "but not a real machine's, whatever the pod tolerates",
    [[0, { ...stepOf(virtual), surroundings: { isVirtual: false } }]],
    ["wait", "NoProgress", 2 * HOUR],
  ],
]);

const tainted = unscheduledPod("0/2 nodes are available: 1 node(s) had untolerated taint(s), 1 Insufficient cpu.");
const misfit = { kind: "size", evidence: "the pod requests cpu 500" } as const;
const on = (machines, ...events) => ({ ...stepOf(tainted, ...events), surroundings: { machines } });
const tooSmall = until(noScaleUp("Insufficient cpu", T0), M);

promises("the Nodes", [
  ["fail a pod that none could hold", [[0, on({ count: 2, misfit })], [30 * M]], ["fail", "RequestTooLarge"]],
  ["leave one that one could hold", [[HOUR, on({ count: 2 })]], ["wait", "NoCapacity", never]],
  [
    "whatever an autoscaler says of its own groups",
    [[HOUR, on({ count: 2 }, tooSmall)]],
    ["wait", "NoCapacity", never],
  ],
  ["prove nothing if some are missing", [[0, on({ count: 1, misfit })]], ["wait", "NoCapacity", never]],
  [
    "or once an autoscaler has tried",
    [[0, on({ count: 2, misfit }, event("TriggeredScaleUp", ""))], [9 * HOUR]],
    ["wait", "NoCapacity", never],
  ],
  [
    "unless it has since kept saying that it cannot help",
    [
      [0, on({ count: 2, misfit }, noScaleUp("in backoff after failed scale-up", T0))],
      [15 * M, on({ count: 2, misfit }, noScaleUp("in backoff after failed scale-up", T0), until(tooSmall, 15 * M))],
    ],
    ["wait", "RequestTooLarge", 45 * M],
  ],
  [
    "and prove nothing of a device that the scheduler does not miss",
    [[0, on({ count: 2, misfit: { ...misfit, device: "example.com/gpu" } })]],
    ["wait", "NoCapacity", never],
  ],
  [
    "one stray answer does not undo an autoscaler's limit",
    [
      [
        9 * HOUR,
        noMatch(
          noScaleUp("max node group size reached", T0),
          noScaleUp("node(s) didn't match Pod's node affinity/selector", T0 + M),
        ),
      ],
    ],
    ["wait", "NoCapacity", never],
  ],
]);

promises("an override of an unconfirmed error's cause", [
  [
    "protects a step whose error has passed",
    [[0, setup(noDriver())], [9 * HOUR]],
    ["wait", "NoProgress", never],
    { FailedMount: "never" },
  ],
  [
    "does not apply if NoProgress has its own",
    [[0, setup(noDriver())], [9 * HOUR]],
    ["fail", "NoProgress"],
    { FailedMount: "never", NoProgress: "3h" },
  ],
]);

const lacksSecret = waiting("CreateContainerConfigError", errors.noSecret);

promises("other shapes of pod", [
  [
    "every pod passes through KubeletSilent, so it has a floor",
    [[0, stepOf(newPod({ machine: "m" }))]],
    ["wait", "KubeletSilent", M],
    { PodLost: "0s" },
  ],
  [
    "an init-less main that waits for its supervisor has not started",
    [[0, stepOf(boundPod({ supervisor: lacksSecret, main: running() }))], [5 * M]],
    ["fail", "ConfigMissing"],
  ],
  [
    "a sidecar of that name is only a sidecar",
    [[0, stepOf(podWith({ supervisor: lacksSecret, main: running() }))], [5 * M]],
    ["wait", "ConfigMissing", never],
  ],
  [
    "an init container that its own rule restarts has not failed for good",
    [[0, stepOf(boundPod({ init: { ...exited(42), isRestarted: true }, main: waiting() }))]],
    ["wait", "SidecarCrashLoop", 10 * M],
  ],
]);
