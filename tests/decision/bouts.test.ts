// Which errors share a clock, and which pulls count as slow work.
import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import {
  boundPod,
  errors,
  event,
  exited,
  pullFailed,
  repeated,
  running,
  settingUpPod,
  stepOf,
  T0,
  waiting,
} from "../support/pods.ts";
import { mountTimeout, never, promises, pullError, pulling, sandbox, setup } from "./situations.ts";

const until = (first, last: number) => repeated(first, T0 + last);
const controller = { source: "attachdetach-controller" };
const mount = (error: string, at = 0) =>
  event("FailedMount", `MountVolume.MountDevice failed for volume "pvc-0" : ${error}`, T0 + at);
const attachFailed = event(
  "FailedAttachVolume",
  'AttachVolume.Attach failed for volume "pvc-0" : quota',
  T0,
  controller,
);
const awaitsAttach = event("FailedMount", 'MountVolume.WaitForAttach failed for volume "pvc-0" : being deleted');
const attached = (at: number, volume = "pvc-0") =>
  event("SuccessfulAttachVolume", `AttachVolume.Attach succeeded for volume "${volume}"`, T0 + at, controller);
const noNetwork = event("NetworkNotReady", "network is not ready: cni plugin not initialized");
const inUse = event("FailedAttachVolume", errors.multiAttach, T0, controller);
const timeOuts = (last: number) => until(mountTimeout("data", T0 + 2 * M), last);
const nthTry = (at: number) => sandbox(`failed to set up sandbox ${at}f0e: ${errors.noAgent}`, T0 + at);

promises("two errors of one cause", [
  [
    "do not prove each other across a silence",
    [[25 * M, setup(noNetwork, sandbox(errors.noAgent, T0 + 25 * M))]],
    ["wait", "SandboxFailed", 40 * M],
  ],
  [
    "nor does the second take over the clock of the first",
    [
      [0, setup(mount("no driver"))],
      [5 * M],
      [25 * M, setup(mount("no driver"), until(mount("no disk", 25 * M), 25 * M + S))],
    ],
    ["wait", "VolumeMountFailed", 45 * M],
  ],
  [
    "nor is the second proved by the repeats of the first",
    [[20 * M, setup(until(mount("no driver"), 17 * M), mount("EOF", 19 * M))]],
    ["wait", "NoProgress", 2 * HOUR + 20 * M],
  ],
  [
    "prove each other where every try has words of its own",
    [[20 * M, setup(...[..."abcdefghijk"].map((word, tries) => mount(word, tries * 2 * M)))]],
    ["fail", "VolumeMountFailed"],
  ],
  [
    "both show how often the source tries, so a change of words keeps no error alive",
    [
      [
        20 * M,
        setup(
          { ...until(mount("no driver"), 12 * M), count: 14 },
          { ...until(mount("EOF", 14 * M), 16 * M + 2 * S), count: 2 },
        ),
      ],
    ],
    ["wait", "NoProgress", 2 * HOUR + 20 * M],
  ],
  [
    "are one fault if the second is a sandbox's time-out, which takes four minutes",
    [
      [
        22 * M,
        setup(until(sandbox(errors.noAddress), 2 * M), {
          ...until(sandbox("context deadline exceeded", T0 + 6 * M), 22 * M),
          count: 5,
        }),
      ],
    ],
    ["wait", "NetworkExhausted", HOUR],
  ],
  [
    "are one fault if the second follows at the next try",
    [[15 * M, setup(until(noNetwork, 10 * M), until(sandbox(errors.noAgent, T0 + 11 * M), 15 * M))]],
    ["fail", "SandboxFailed"],
  ],
  [
    "or if they differ only in an id, however slow the tries",
    [[16 * M, setup(...[0, 4, 8, 12, 16].map((minutes) => nthTry(minutes * M)))]],
    ["fail", "SandboxFailed"],
  ],
]);

promises("an error's clock", [
  [
    "ends when its volume is attached",
    [
      [18 * M, setup(until(attachFailed, 18 * M))],
      [19 * M, setup(until(attachFailed, 18 * M), attached(19 * M))],
      [21 * M, setup(until(attachFailed, 18 * M), attached(19 * M), until(mount("no device", 21 * M), 21 * M + S))],
    ],
    ["wait", "VolumeMountFailed", 41 * M],
  ],
  [
    "also where it was the kubelet that complained",
    [
      [18 * M, setup(until(awaitsAttach, 18 * M))],
      [19 * M, setup(until(awaitsAttach, 18 * M), attached(19 * M), until(mount("no device", 19 * M), 19 * M))],
    ],
    ["wait", "VolumeMountFailed", 39 * M],
  ],
  [
    "and not when another is",
    [
      [18 * M, setup(until(attachFailed, 18 * M))],
      [20 * M, setup(until(attachFailed, 20 * M), attached(19 * M, "pvc-1"))],
    ],
    ["fail", "VolumeMountFailed"],
  ],
  [
    "stops, once it has passed, while the step queues for a volume",
    [
      [0, setup(noNetwork, inUse)],
      [2 * M],
      [HOUR, setup({ ...noNetwork, lastAt: T0 + HOUR, count: 2 }, inUse, attached(HOUR))],
    ],
    ["wait", "SandboxFailed", HOUR + 13 * M],
  ],
  [
    "does not take over the time in that queue after a restart",
    [
      [3 * HOUR, setup(inUse, timeOuts(3 * HOUR))],
      "restart",
      [3 * HOUR + M, setup(inUse, attached(3 * HOUR + 10 * S), timeOuts(3 * HOUR + M))],
    ],
    ["wait", "VolumeMountFailed", 5 * HOUR + 10 * S],
  ],
  [
    "runs on while a throttled kubelet reports only that it replaces the sandbox",
    [[15 * M, setup(until(sandbox(errors.noAgent), 2 * M), until(event("SandboxChanged", ""), 12 * M))]],
    ["fail", "SandboxFailed"],
  ],
]);

const onDisk = (error: string) => stepOf(settingUpPod({ hasPersistentVolume: true }), until(mount(error), 20 * M));
const slow = ["wait", "VolumeMountFailed", 2 * HOUR];

promises(
  "a driver that says",
  [
    [`an operation with the given Volume ID ${"0001-rook-ceph-".repeat(6)} already exists`, slow],
    ["rpc error: code = Aborted desc = volume is locked", slow],
    ["rpc error: code = DeadlineExceeded desc = stream terminated by RST_STREAM with error code: CANCEL", slow],
    ["timed out waiting for the condition", slow],
    ["rpc error: code = Aborted desc = volume pvc-0 is not ready for workloads", ["fail", "VolumeMountFailed"]],
    ["rpc error: code = Internal desc = mount.nfs: Connection timed out", ["fail", "VolumeMountFailed"]],
    ["failed to sync secret cache: timed out waiting for the condition", ["fail", "VolumeMountFailed"]],
  ].map(([error, expected]) => [error, [[20 * M, onDisk(error)]], expected]),
);

const EOF = "unexpected EOF";
const nth = (first, count: number, lastAt: number) => ({ ...first, count, lastAt: T0 + lastAt });
const dnsTimeout = (port: number) => `read udp 10.0.0.5:${port}->10.0.0.2:53: i/o timeout`;
const quickTries = (pulls) =>
  stepOf(
    pullError(dnsTimeout(2)),
    pulls,
    ...[0, 1, 2].map((tries) => pullFailed(dnsTimeout(tries), T0 + tries * M + 20 * S)),
  );

promises("pulls that are cut off", [
  [
    "stay slow work while the next one hides how long the last took",
    [
      [20 * S, stepOf(pullError(EOF), pulling(T0), pullFailed(EOF, T0 + 20 * S))],
      [5 * M, stepOf(pullError(EOF), nth(pulling(T0), 2, M), nth(pullFailed(EOF, T0 + 20 * S), 2, 5 * M))],
      [6 * M, stepOf(pullError(EOF), nth(pulling(T0), 3, 6 * M), nth(pullFailed(EOF, T0 + 20 * S), 2, 5 * M))],
      [30 * M, stepOf(pullError(EOF), nth(pulling(T0), 3, 6 * M), nth(pullFailed(EOF, T0 + 20 * S), 9, 30 * M))],
    ],
    ["wait", "ImagePullFailed", 2 * HOUR + 5 * M],
  ],
  [
    "are slow work at a first look, if there have been too few for the back-off to explain",
    [[30 * M, stepOf(pullError(EOF), nth(pulling(T0), 3, 6 * M), nth(pullFailed(EOF, T0 + 20 * S), 6, 30 * M))]],
    ["wait", "ImagePullFailed", 2 * HOUR + 20 * S],
  ],
  [
    "and not if it does",
    [[30 * M, stepOf(pullError(EOF), nth(pulling(T0), 3, 6 * M), nth(pullFailed(EOF, T0 + 20 * S), 10, 30 * M))]],
    ["fail", "ImagePullFailed"],
  ],
  [
    "stay slow work if the first was, and the Events that would time the rest were dropped",
    [
      [
        30 * M,
        stepOf(
          pullError(dnsTimeout(3)),
          nth(pulling(T0), 2, 7 * M),
          ...[6, 13, 20].map((minutes, tries) => pullFailed(dnsTimeout(tries + 1), T0 + minutes * M)),
        ),
      ],
    ],
    ["wait", "ImagePullFailed", 2 * HOUR + 30 * M],
  ],
  [
    "are not slow work just because each try words its error anew",
    [[3 * M, quickTries(nth(pulling(T0), 3, 2 * M))]],
    ["wait", "ImagePullFailed", 15 * M + 20 * S],
  ],
  [
    "nor when the Event that announced the last one was dropped",
    [[3 * M, quickTries(nth(pulling(T0), 2, M))]],
    ["wait", "ImagePullFailed", 15 * M + 20 * S],
  ],
]);

const restarted = (state, ...events) =>
  stepOf(boundPod({ init: { ...state, isRestarted: true, restarts: 1 }, main: waiting() }), ...events);
const backOff = event("BackOff", "Back-off restarting failed container init", T0, { container: "init" });
const afterRunOf = (span: number) => restarted({ ...exited(42, T0 + HOUR), startedAt: T0 + HOUR - span }, backOff);

promises("an init container that its own rule restarts", [
  [
    "is at work while it runs",
    [
      [0, restarted(exited(42))],
      [10 * S, restarted(running())],
    ],
    ["wait", "InitRunning", never],
  ],
  [
    "is not dated by its first back-off after a long run",
    [[HOUR, afterRunOf(7 * M)]],
    ["wait", "SidecarCrashLoop", HOUR + 10 * M],
  ],
  ["but is after a short one", [[HOUR, afterRunOf(S)]], ["fail", "SidecarCrashLoop"]],
  [
    "so only the time between its runs counts",
    [
      [0, restarted(exited(42))],
      [10 * S, restarted(running())],
      [HOUR, restarted(exited(42))],
    ],
    ["wait", "SidecarCrashLoop", HOUR + 10 * M - 10 * S],
  ],
]);

promises("under a throttled kubelet, an error that has been reworded", [
  [
    "is trusted for as long as it has lasted itself, and not for the whole bout",
    [
      [13 * M, setup(until(mount("driver not found"), 10 * M), { ...until(mount("EOF", 11 * M), 13 * M), count: 2 })],
      [20 * M],
    ],
    ["wait", "NoProgress", 13 * M + 2 * HOUR],
  ],
]);
