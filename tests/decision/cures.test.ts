import { describe, expect, test } from "@jest/globals";
import { STOPPED_IMAGE } from "../../core/argo/sidecars.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { judge } from "../../core/decision/judge.ts";
import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import { policyOf } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import {
  boundPod,
  containerSet,
  errors,
  event,
  exited,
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
import { failedOnce, noTag, pullError, sandbox, setup } from "./situations.ts";
import { type Look, summary, watch } from "./watcher.ts";

const policy = (overrides = {}) =>
  policyOf(defaultRules, {
    pod: Object.fromEntries(Object.entries(overrides).map(([key, value]) => [`stallwatch.io/${key}`, value])),
  });
const noSandbox = (until: number) => setup(repeated(sandbox(errors.noAgent), T0 + until));
const outlived = (states = {}) =>
  stepOf(podWith({ wait: exited(), main: exited(), proxy: running(), ...states }, { phase: "Running" }));
const draining = stepOf({ ...outlived().pod, gracePeriod: HOUR });
const lasting = (step, until: number): Look[] => [[0, step], [until]];
const timeOut = event("FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition");

test.each<[string, Look[], object, unknown]>([
  ["a sandbox error just short of three minutes waits", [[3 * M - 1, noSandbox(3 * M - 1)]], {}, ["move", 3 * M]],
  ["at three minutes it is moved", [[3 * M, noSandbox(3 * M)]], {}, ["move", "due"]],
  ["an override sets the wait", [[M, noSandbox(M)]], { "heal.FailedCreatePodSandBox": "5m" }, ["move", 5 * M]],
  [
    "one report is no proof",
    [[20 * S, setup(sandbox(errors.noAgent))]],
    { "heal.SandboxFailed": "10s" },
    ["move", Infinity],
  ],
  ["an error that has passed is not cured", [[M, noSandbox(M)], [10 * M]], {}, undefined],
  ["a missing tag has no cure", lasting(stepOf(noTag), M), { "heal.ErrImagePull": "10s" }, undefined],
  ["a registry's 503 has", lasting(stepOf(pullError(errors.outage)), M), {}, ["move", 3 * M]],
  [
    "slow work has none",
    [[9 * M, stepOf(settingUpPod({ hasPersistentVolume: true }), repeated(timeOut, T0 + 9 * M))]],
    {},
    undefined,
  ],
  ["a deadline of never turns it off", [[4 * M, noSandbox(4 * M)]], { "deadline.SandboxFailed": "never" }, undefined],
  [
    "unless a heal is set too",
    [[4 * M, noSandbox(4 * M)]],
    { "deadline.SandboxFailed": "never", "heal.SandboxFailed": "3m" },
    ["move", "due"],
  ],
  ["a deadline that comes first leaves no cure", [[M, noSandbox(M)]], { "deadline.SandboxFailed": "3m" }, undefined],
  ["a silent kubelet's pod stays", lasting(stepOf(newPod({ machine: "m" })), 9 * M), {}, undefined],
  [
    "asked for, it still gets a moment",
    lasting(stepOf(newPod({ machine: "m" })), S),
    { "heal.PodLost": "0s" },
    ["move", 15 * S],
  ],
  ["a sidecar that outlives main gets five minutes", lasting(outlived(), M), {}, ["stop-sidecars", 5 * M]],
  ["or its pod's longer grace period", lasting(draining, M), {}, ["stop-sidecars", 61 * M]],
  ["unless a wait is set", lasting(draining, M), { "heal.MainFinished": "2m" }, ["stop-sidecars", 2 * M]],
  [
    "or until a minute before its deadline",
    lasting(draining, M),
    { "deadline.MainFinished": "9m" },
    ["stop-sidecars", 8 * M],
  ],
])("%s", (_name, looks, overrides, expected) => {
  const { cure } = watch(looks, policy(overrides));
  expect(cure && [cure.name, cure.isDue ? "due" : cure.at - T0]).toEqual(expected);
});

const pullFails = waiting("ErrImagePull", errors.outage);

test.each<[string, Look[], string | undefined]>([
  ["only Argo's containers have started", lasting(stepOf(podWith({ main: pullFails })), 4 * M), undefined],
  ["a sidecar has started", lasting(stepOf(podWith({ main: pullFails, proxy: running() })), 4 * M), "ContainerStarted"],
  [
    "an init container of the user's has run",
    lasting(
      stepOf(boundPod({ init: exited(), fetch: { ...exited(), kind: "init" }, wait: running(), main: pullFails })),
      4 * M,
    ),
    "ContainerStarted",
  ],
  [
    "a gate has held it",
    [
      [0, stepOf(newPod({ gates: ["queue"] }))],
      [4 * M, noSandbox(4 * M)],
      [8 * M, noSandbox(8 * M)],
    ],
    "AdmittedByQueue",
  ],
  [
    "the same across a restart",
    [[0, stepOf(newPod({ gates: ["queue"] }))], [4 * M, noSandbox(4 * M)], "restart", [8 * M, noSandbox(8 * M)]],
    "AdmittedByQueue",
  ],
  [
    "it has only waited for room",
    [
      [0, stepOf(unscheduledPod(errors.full))],
      [4 * M, noSandbox(4 * M)],
      [8 * M, noSandbox(8 * M)],
    ],
    undefined,
  ],
  [
    "it has another's finalizer",
    lasting(stepOf(pullError(errors.outage, { finalizers: ["example.com/x"] })), 4 * M),
    "Finalizer",
  ],
  ["main and wait have ended", lasting(outlived(), 6 * M), undefined],
  ["wait is still saving outputs", lasting(outlived({ wait: running() }), 6 * M), "ExecutorAtWork"],
  [
    "the kubelet would restart the sidecar",
    lasting(outlived({ proxy: { ...running(), isRestarted: true } }), 6 * M),
    "NothingToStop",
  ],
  [
    "the sidecar is a native one",
    lasting(outlived({ proxy: { ...running(), kind: "restartable" } }), 6 * M),
    "NothingToStop",
  ],
])("the hold on a cure when %s", (_name, looks, expected) => {
  const { verdict, cure } = watch(looks);
  const [, step] = looks.findLast((look) => look !== "restart" && look[1]);
  expect(cure.isDue).toBe(true);
  expect(firstHold({ step, verdict, cure, mode: "enforce", workflow: undefined }, "lasting")?.name).toBe(expected);
});

describe("after a move", () => {
  const moveAt = (at: number) => ({
    podUid: "pod-1",
    firstPodAt: T0,
    machine: "machine-1",
    at: T0 + at,
    cause: "SandboxFailed",
    stage: "sandbox",
    spent: at,
    count: 1,
    isOpen: true,
  });

  /** The replacement shows the same error so long after the move, and is looked at 20 s later. */
  function replaced(movedAt: number, gap: number, { remembers = true, isOurs = true } = {}) {
    const move = isOurs ? moveAt(movedAt) : undefined;
    const at = (time: number, step, state) => judge(step, state, { policy: policy(), now: T0 + time, move });
    const before = at(movedAt, noSandbox(movedAt), undefined).state;
    const gone = at(movedAt, { ...noSandbox(movedAt), gone: { unexplained: false } }, before).state;
    const pod = settingUpPod({ uid: "pod-2", createdAt: T0 + movedAt + S });
    const fresh = at(movedAt + S, stepOf(pod), remembers ? gone : undefined).state;
    const error = sandbox(errors.noAgent, T0 + movedAt + gap, { podUid: "pod-2" });
    const first = at(movedAt + gap, stepOf(pod, error), fresh).state;
    return at(movedAt + gap + 20 * S, stepOf(pod, repeated(error, error.firstAt + 20 * S)), first);
  }

  test.each([
    ["the deadline stays", replaced(3 * M, 15 * S), 15 * M],
    ["also for a watchdog that has only the note", replaced(3 * M, 15 * S, { remembers: false }), 15 * M],
    ["of a long wait for room, one minute counts", replaced(3 * M, HOUR), HOUR + 14 * M],
    ["a pod that was moved late gets a minute on its new machine", replaced(20 * M, 15 * S), 21 * M + 15 * S],
    ["so does one that somebody else deleted", replaced(20 * M, 15 * S, { isOurs: false }), 21 * M + 15 * S],
    ["somebody else's deletion stops the clock", replaced(3 * M, 15 * S, { isOurs: false }), 15 * M + 15 * S],
  ])("%s", (_name, judgement, until) => {
    expect(summary(judgement)).toEqual(["wait", "SandboxFailed", until]);
  });

  test("the new pod gets the whole wait before it is moved again, and is not PodRecreated", () => {
    const { cure, stalls } = replaced(3 * M, 15 * S);
    expect(cure).toMatchObject({ at: T0 + 6 * M + 15 * S, moves: 1 });
    expect(stalls.map(({ cause }) => cause.name)).not.toContain("PodRecreated");
  });
});

describe("a missing image once user code has started", () => {
  const badImage = waiting("ErrImagePull", errors.notFound);
  const inSet = (states) => ({ ...stepOf(podWith(states)), template: containerSet({ first: [], main: ["first"] }) });
  const FAIL = { "after-start": "fail" };

  test.each([
    ["blocks the rest of a containerSet, and is failed", inSet({ first: exited(), main: badImage }), {}, "fail"],
    ["is left while a member runs", inSet({ first: running(), main: badImage }), {}, "wait"],
    ["is left in a sidecar of a main that has ended", stepOf(podWith({ main: exited(), proxy: badImage })), {}, "wait"],
    ["is failed there when that was asked for", stepOf(podWith({ main: exited(), proxy: badImage })), FAIL, "fail"],
    ["and beside a running main", stepOf(podWith({ main: running(), proxy: badImage })), FAIL, "fail"],
    ["a fault that often clears is left even then", inSet({ first: exited(), main: pullFails }), FAIL, "wait"],
    [
      "the invalid image with which we stop a sidecar is no fault",
      outlived({ proxy: { ...waiting("InvalidImageName", "couldn't parse image name"), image: STOPPED_IMAGE } }),
      FAIL,
      "wait",
    ],
  ])("%s", (_name, step, overrides, expected) => {
    expect(watch(lasting(step, HOUR), policy(overrides)).verdict.kind).toBe(expected);
  });

  const limited = waiting("ErrImagePull", errors.rateLimited);
  test.each([
    ["none has run", { build: limited }, { build: [] }],
    ["another has ended", { clone: exited(), build: limited }, { clone: [], build: ["clone"] }],
  ])("is left while the member that may push it has yet to start, and %s", (_name, states, members) => {
    const template = containerSet({ ...members, main: ["build"] });
    const step = { ...stepOf(podWith({ ...states, main: badImage })), template };
    expect(watch(lasting(step, 20 * M)).verdict.kind).toBe("wait");
    expect(watch(lasting(step, 20 * M), policy(FAIL)).verdict.kind).toBe("fail");
  });

  test.each([
    ["that member is silent", { build: waiting("ContainerCreating") }, "NoProgress"],
    ["an earlier one was killed", { clone: exited(137), build: running() }, "ImageNotFound"],
    [
      "no member could mend it",
      { clone: exited(), build: limited, main: waiting("InvalidImageName", "bad") },
      "InvalidImageName",
    ],
  ])("is not left for ever if %s", (_name, states, cause) => {
    const template = containerSet({
      ...("clone" in states ? { clone: [], build: ["clone"] } : { build: [] }),
      main: ["build"],
    });
    const step = { ...stepOf(podWith({ main: badImage, ...states })), template };
    expect(summary(watch([[0, step], [20 * M], [48 * HOUR]]))).toEqual(["fail", cause]);
  });

  describe("that an earlier member, which ends at 8:00, may have pushed", () => {
    const pushing = inSet({ first: running(), main: badImage });
    const pushed = (...events) => ({ ...inSet({ first: exited(0, T0 + 8 * M), main: badImage }), events });
    const triedAt = (at: number) => pushed({ ...failedOnce, lastAt: T0 + at, count: 7 });

    test.each([
      ["is not failed as that ends", pushed(), 8 * M, "wait"],
      ["nor before the kubelet has tried again", triedAt(7 * M), 13 * M, "wait"],
      ["is failed once it must have", triedAt(7 * M), 14 * M, "fail"],
      ["gets its whole deadline after a further try", triedAt(9 * M), 11 * M - 1, "wait"],
      ["and no more", triedAt(9 * M), 11 * M, "fail"],
    ])("%s", (_name, step, at, expected) => {
      expect(
        watch([
          [0, pushing],
          [8 * M, pushed()],
          [at, step],
        ]).verdict.kind,
      ).toBe(expected);
    });

    const endedBy = (skew: number) => inSet({ first: exited(0, T0 + 8 * M + skew), main: badImage });
    test.each([-HOUR, -7 * M, 7 * M, HOUR])("waits as long when the kubelet's clock is off by %d ms", (skew) => {
      const looks: Look[] = [
        [0, pushing],
        [8 * M, endedBy(skew)],
      ];
      const kinds = [13 * M, 14 * M].map((at) => watch([...looks, [at]]).verdict.kind);
      expect(kinds).toEqual(["wait", "fail"]);
    });

    test("does not resume an earlier clock when the error comes back after that end", () => {
      const outage = inSet({ first: running(), main: pullFails });
      const again = { ...failedOnce, firstAt: T0 + 9 * M, lastAt: T0 + 9 * M };
      const looks: Look[] = [
        [0, pushing],
        [7 * M, outage],
        [8 * M, inSet({ first: exited(), main: pullFails })],
        [9 * M, pushed(again)],
      ];
      expect([9 * M, 11 * M].map((at) => watch([...looks, [at]]).verdict.kind)).toEqual(["wait", "fail"]);
    });

    // After a restart a pull is presumed to be under way, so these wait for a Secret.
    const noSecret = waiting("CreateContainerConfigError", errors.noSecret);
    test("keeps the time of that end over a restart", () => {
      const after = (first) => inSet({ first, main: noSecret });
      const looks: Look[] = [[0, after(running())], [8 * M, after(exited(0, T0))], "restart", [12 * M]];
      expect([13 * M, 14 * M].map((at) => watch([...looks, [at]]).verdict.kind)).toEqual(["wait", "fail"]);
    });

    test("waits anew if another member has ended while nobody watched", () => {
      const template = containerSet({ first: [], second: [], main: ["first", "second"] });
      const setOf = (second) => ({ ...stepOf(podWith({ first: exited(), second, main: noSecret })), template });
      const looks: Look[] = [[0, setOf(noSecret)], "restart", [HOUR, setOf(exited())]];
      expect([HOUR, HOUR + 6 * M].map((at) => watch([...looks, [at]]).verdict.kind)).toEqual(["wait", "fail"]);
    });

    test("is looked at again when its error lapses, if that comes before the kubelet must have tried", () => {
      const stale = { ...inSet({ first: exited(), main: waiting() }), events: [{ ...failedOnce, count: 2 }] };
      expect(watch([[4 * M, stale]]).reviewAt).toBe(T0 + 330 * S);
    });
  });
});
