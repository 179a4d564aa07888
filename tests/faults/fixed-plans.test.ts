// One plan for each fault that a random schedule may take long to meet alone. The seed still draws the times.
import { describe, expect, test } from "@jest/globals";
import type { Plan } from "./plan.ts";
import { runSchedule } from "./schedule.ts";

const SEEDS = 8;

async function keepsEveryPromise(_name: string, plan: Partial<Plan>) {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { broken } = await runSchedule(seed, { workloads: [], faults: [], ...plan });
    expect({ seed, broken }).toEqual({ seed, broken: [] });
  }
}

describe("an API outage in which a pod recovers", () => {
  const outage = { workloads: ["recovers-unreported", "missing-volume"], faults: ["an API outage"] };
  test.each([["without a Lease", outage]])("%s", keepsEveryPromise);
  test.each([["with a Lease", { ...outage, lease: true }]])("%s", keepsEveryPromise);
});

describe("one watch down while a pod moves between causes", () => {
  const workloads = ["changes-cause", "missing-volume"];
  test.each([
    ["pods", { workloads, watchDown: "pods" }],
    ["namespaces", { workloads, watchDown: "namespaces", faults: ["observe for a while"] }],
    ["the pause", { workloads, watchDown: "configmaps", faults: ["a pause"] }],
  ])("%s", keepsEveryPromise);
  test.each([["Events", { workloads, watchDown: "events" }]])("%s", keepsEveryPromise);

  test("pods, in a storm", async () => {
    const { broken } = await runSchedule(1057, {
      workloads: ["healthy", "slow-volume-after-error", "changes-cause"],
      faults: ["denied pod patches", "repeated watch events", "pods re-created", "a longer deadline"],
      lease: true,
      watchDown: "pods",
    });
    expect(broken).toEqual([]);
  });
});

describe("bare 404s", () => {
  test.each([["on any request", { workloads: ["missing-volume", "unschedulable"], faults: ["bare 404s"] }]])(
    "%s",
    keepsEveryPromise,
  );
});

describe("an error that outlasts the give-up time", () => {
  const lasting = (write: string, error: string, forGood: boolean) => [
    `${error} on ${write}`,
    { workloads: ["missing-volume", "start-error-on-error"], lastingError: { write, error, forGood } },
  ];
  test.each([
    lasting("the seal", "403", true),
    lasting("the node write", "403", true),
    lasting("the mark", "500", false),
    lasting("the pod's status", "500", false),
    lasting("every pod patch", "time-out", false),
    lasting("Events", "500", true),
  ])("%s", keepsEveryPromise);
  test.each([
    lasting("the seal", "500", true),
    lasting("the seal", "time-out", true),
    lasting("the node write", "500", true),
    lasting("the node write", "time-out", true),
    lasting("the pod's deadline", "403", false),
  ])("%s", keepsEveryPromise);
});

describe("a Date header that is off", () => {
  const workloads = ["missing-volume", "recovers"];
  test.each([
    ["on some answers", { workloads: ["missing-volume", "unschedulable", "loop"], faults: ["stray Date headers"] }],
    ["on every answer from some moment", { workloads, faults: ["a shifted Date header"], lease: true }],
  ])("%s", keepsEveryPromise);
});

describe("a kubelet's clock", () => {
  test.each([
    ["ahead", { workloads: ["slow-volume-after-error", "missing-image"], kubeletClock: "ahead" }],
    ["behind", { workloads: ["long-init", "missing-image"], kubeletClock: "behind" }],
    [
      "stepped back to the right time",
      { workloads: ["long-second-pull"], kubeletClock: "stepped back to the right time" },
    ],
    [
      "stepped back from the right time",
      { workloads: ["long-second-pull"], kubeletClock: "stepped back from the right time" },
    ],
  ])("%s", keepsEveryPromise);
});

describe("healthy steps with long silent phases", () => {
  const workloads = ["long-pull", "long-second-pull", "long-init", "slow-volume", "slow-volume-after-error"];
  test.each([
    ["with no other fault", { workloads }],
    ["with restarts", { workloads: [...workloads, "loop"], faults: ["crashes"], lease: true }],
  ])("%s", keepsEveryPromise);
});

// Each of these needs the very times that its seed draws.
test.each([
  [
    "a shifted Date header hides an interruption from a relist",
    7387,
    {
      workloads: ["slow-volume", "start-error", "changes-cause"],
      faults: ["a shifted Date header"],
      lease: false,
      watchDown: "events",
    },
  ],
  [
    "a pod changes cause just as its watch goes down",
    8657,
    {
      workloads: ["long-pull", "healthy", "changes-cause"],
      faults: [
        "writes that land and time out",
        "5xx",
        "denied pod patches",
        "repeated watch events",
        "watch resets and 410",
        "two leaders",
      ],
      lease: false,
      watchDown: "pods",
    },
  ],
  [
    "a pod's status arrives after the Event of its next pull",
    6246,
    {
      workloads: ["beside-healthy", "long-second-pull"],
      faults: ["5xx", "stale watches"],
      lease: false,
      lastingError: { write: "the seal", error: "403", forGood: true },
    },
  ],
  [
    "a leader dies while it waits for the kubelets",
    4549,
    {
      workloads: ["start-error", "no-retry", "recovers-unreported"],
      faults: [
        "crashes",
        "writes that land and time out",
        "409",
        "429",
        "denied pod patches",
        "stale watches",
        "dropped watch events",
        "repeated watch events",
        "bare 404s",
        "stray Date headers",
        "pods re-created",
        "a longer deadline",
        "Argo down",
        "an API outage",
      ],
      lease: true,
    },
  ],
  [
    "the clock gains part of a second after a jump",
    9684,
    {
      workloads: ["loop", "init-error"],
      faults: ["pods re-created", "a longer deadline", "observe for a while", "a shifted Date header"],
      lease: false,
      kubeletClock: "behind",
    },
  ],
  [
    "a wait that begins after a jump is not shortened by later answers",
    6377,
    {
      workloads: ["long-second-pull", "on-error"],
      faults: [
        "writes that land and time out",
        "409",
        "429",
        "5xx",
        "stale watches",
        "dropped watch events",
        "stray Date headers",
        "a skewed clock",
        "a longer deadline",
        "observe for a while",
        "Argo down",
        "a shifted Date header",
      ],
      lease: false,
    },
  ],
  [
    "one error from a kubelet whose clock is behind is not taken for two",
    7638,
    {
      workloads: ["healthy", "one-error-then-silence"],
      faults: ["409", "5xx", "bare 404s", "observe for a while"],
      lease: false,
      kubeletClock: "behind",
    },
  ],
  [
    "a second leader does not trust a phase that the first set without a deadline",
    8289,
    {
      workloads: ["start-error-on-error", "recovers-as-marked"],
      faults: [
        "writes that land and time out",
        "409",
        "429",
        "5xx",
        "denied pod patches",
        "stale watches",
        "bare 404s",
        "stray Date headers",
        "two leaders",
        "a skewed clock",
        "pods re-created",
        "a longer deadline",
        "Argo down",
      ],
      lease: false,
      kubeletClock: "ahead",
    },
  ],
  [
    "a new leader whose first Date header is behind still waits for the kubelets",
    143,
    {
      workloads: ["missing-volume", "sick-network", "recovers-unreported"],
      faults: [
        "crashes",
        "writes that land and time out",
        "429",
        "5xx",
        "denied pod patches",
        "stale watches",
        "dropped watch events",
        "repeated watch events",
        "bare 404s",
        "stray Date headers",
        "two leaders",
        "a skewed clock",
        "pods re-created",
        "observe for a while",
        "a pause",
        "Argo down",
        "the webhook down",
        "an API outage",
      ],
      lease: true,
    },
  ],
  [
    "an error that is repeated past the kubelet's burst still counts after the clock has gone back",
    4,
    { workloads: ["all-sick"], faults: ["a shifted Date header"] },
  ],
])("%s", async (_name, seed, plan) => expect((await runSchedule(seed, plan)).broken).toEqual([]));
