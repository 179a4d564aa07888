import { expect, test } from "@jest/globals";
import { newMark } from "../../core/argo/mark.ts";
import { nodeIdOf } from "../../core/argo/node.ts";
import { policyOf, stampFor } from "../../core/policy/policy.ts";
import { parsePolicyFile } from "../../core/policy/policy-file.ts";
import { caseItems, expectations, file, stallwatch, stepsOf } from "../cli/command-line.ts";

test.each(expectations("cases"))("$name is $says", async ({ name, at, expected }) => {
  expect(await stepsOf("explain", "-f", `tests/fixtures/cases/${name}`, "--at", at)).toMatchObject([expected]);
});

const [pod, ...events] = caseItems("tag-missing");
const at = ["--at", "2026-01-01T00:04:00Z"];
const annotated = (annotations) => ({ ...pod, metadata: { ...pod.metadata, annotations } });
const explain = (...objects) => ["explain", "-f", file([...objects, ...events]), ...at];
const deadline = (value) => ({ "stallwatch.io/deadline.ImageNotFound": value });
const namespace = (metadata) => ({ kind: "Namespace", metadata: { name: "team-a", ...metadata } });
const workflow = (annotations = {}, spec = {}, node = {}) => ({
  kind: "Workflow",
  metadata: { name: "build", namespace: "team-a", uid: pod.metadata.ownerReferences[0].uid, annotations },
  spec,
  status: { nodes: { build: { name: "build", type: "Pod", phase: "Pending", templateName: "main", ...node } } },
});

test("the JSON has exactly the public fields", async () => {
  expect(await stepsOf(...explain(pod))).toEqual([
    {
      namespace: "team-a",
      pod: "build",
      workflow: "build",
      cause: "ImageNotFound",
      family: "ErrImagePull",
      since: "2026-01-01T00:00:06Z",
      deadline: "2026-01-01T00:03:06Z",
      verdict: "fail",
      message: expect.stringMatching(/^stallwatch: ImageNotFound: .*not found \(waited 3m54s; /),
      strength: "standing",
      lastSeen: "2026-01-01T00:03:54Z",
      cure: null,
      healed: [],
      movedOff: [],
    },
  ]);
});

const stamp = (policy) => ({ "stallwatch.io/policy": stampFor(policyOf(parsePolicyFile(policy), {})) });
const countdown = (hold) => ({
  "stallwatch.io/stall": JSON.stringify({
    ...{
      version: 1,
      cause: "ImageNotFound",
      deadline: null,
      hold,
      podUid: pod.metadata.uid,
      recreated: false,
      userCodeStarted: false,
      clocks: [],
    },
    ...Object.fromEntries(["since", "at", "firstPodAt"].map((key) => [key, "2026-01-01T00:00:06Z"])),
  }),
});
const failed = "stallwatch: ImageNotFound: not found (waited 3m; check the tag)";
const mark = (podUid) => ({
  "stallwatch.io/verdict": JSON.stringify(
    newMark({
      cause: "ConfigMissing",
      phase: "Error",
      message: "stallwatch: ConfigMissing: x",
      at: "2026-01-01T00:01:00Z",
      podUid,
      nodeId: "build",
      order: "fence-first",
      exitCode: "-1",
      endRetries: false,
      machineLost: false,
    }),
  ),
});

test.each([
  [
    "a Namespace supplies its layer",
    [pod, namespace({ annotations: deadline("1h") })],
    "wait",
    "1h, set by an annotation on the Namespace",
  ],
  ["a Workflow supplies its layer", [pod, workflow(deadline("never"))], "wait", "for as long as it takes"],
  [
    "a stamp stands when its policy file is not at hand",
    [annotated(stamp("deadlines: { ImageNotFound: 1m }"))],
    "fail",
    "1m, set by the policy file",
  ],
  [
    "a namespace that observes is judged as if it enforced",
    [pod, namespace({ labels: { "stallwatch.io/mode": "observe" } })],
    "fail",
    "the namespace only observes",
  ],
  [
    "a step that opted out is not failed",
    [annotated({ "stallwatch.io/mode": "off" })],
    "wait",
    "sets stallwatch.io/mode to off",
  ],
  ["a bad override is named and ignored", [annotated(deadline("5"))], "fail", "on the pod is ignored: 5 has no unit"],
  [
    "an outage holds the step",
    [annotated(countdown({ reason: "outage", until: "2026-01-01T01:00:00Z" }))],
    "wait",
    "taken for an outage",
  ],
  ["a pause holds the step", [annotated(countdown({ reason: "paused", until: null }))], "wait", "stallwatch is paused"],
  [
    "a marked pod has been failed",
    [annotated(mark(pod.metadata.uid))],
    "fail",
    "Message   stallwatch: ConfigMissing: x",
  ],
  [
    "a mark copied from another pod counts for nothing",
    [annotated({ ...mark("other"), ...deadline("1h") })],
    "wait",
    "ImageNotFound",
  ],
  [
    "a node remembers a failure after its pod is gone",
    [workflow({}, {}, { phase: "Failed", message: failed })],
    "fail",
    "failed by stallwatch",
  ],
  [
    "OnError makes the outcome Error",
    [pod, workflow({}, { retryStrategy: { retryPolicy: "OnError" } })],
    "fail",
    "ends as Error",
  ],
  [
    "a wait longer than maxDuration is pointed out",
    [pod, workflow({}, { retryStrategy: { backoff: { maxDuration: "120" } } })],
    "fail",
    "backoff.maxDuration of 2m by 1m6s",
  ],
  [
    "a workflow that is shutting down is left to Argo",
    [pod, workflow({}, { shutdown: "Terminate" })],
    "wait",
    "shutting down",
  ],
])("%s", async (_name, objects, verdict, words) => {
  expect(await stepsOf(...explain(...objects))).toMatchObject([{ verdict }]);
  expect((await stallwatch(...explain(...objects))).out).toContain(words);
});

const attempt = nodeIdOf("build", "build(0)");
const retried = (outcome, retryPolicy, template = {}, status = {}) => {
  const templates = [{ name: "main", retryStrategy: { retryPolicy }, ...template }];
  const nodes = {
    build: { name: "build", type: "Retry", phase: "Running", templateName: "main" },
    [attempt]: { name: "build(0)", type: "Pod", phase: "Pending", templateName: "main" },
  };
  return [
    { ...pod, metadata: { ...pod.metadata, name: attempt, annotations: { "stallwatch.io/outcome": outcome } } },
    { ...workflow({}, { templates }), status: { nodes, ...status } },
  ];
};
const lock = (name) => ({ synchronization: { mutexes: [{ name }] } });
const offloaded = { nodes: undefined, offloadNodeStatusVersion: "fnv:1" };

test.each([
  ["no-retry", retried("no-retry", "Always"), /as Failed .*, and is not retried \(outcome no-retry\)/],
  ["no-retry with a fixed lock", retried("no-retry", "OnFailure", lock("db")), /as Failed .* is not retried/],
  [
    "no-retry with a lock named by a parameter",
    retried("no-retry", "OnFailure", lock("{{x}}")),
    /as Error .* is not retried/,
  ],
  [
    "the same under a policy that retries both phases",
    retried("no-retry", "Always", lock("{{x}}")),
    /as Failed .* cannot be applied/,
  ],
  ["Error under OnFailure", retried("Error", "OnFailure"), /as Error .* its retryPolicy ignores Error/],
  ["Error with offloaded nodes", retried("Error", "Always", {}, offloaded), /ends as Failed/],
])("explain tells how the step will really end: %s", async (_name, objects, words) => {
  const { out } = await stallwatch("explain", "-f", file(objects), ...at);
  expect(out.replace(/\s+/g, " ")).toMatch(words);
});

test("a wait within maxDuration gets no warning", async () => {
  const { out } = await stallwatch(
    ...explain(pod, workflow({}, { retryStrategy: { backoff: { maxDuration: "4m" } } })),
  );
  expect(out).not.toContain("maxDuration");
});

test("without Events the start is estimated, and it says so", async () => {
  expect((await stallwatch("explain", "-f", file(pod), ...at)).out).toMatch(
    /estimated from the pod's conditions.*no Events/s,
  );
});

test("a pod that is not Argo's is left out", async () => {
  const { out, err } = await stallwatch(...explain({ ...pod, metadata: { name: "web" } }), "-o", "json");
  expect([JSON.parse(out), err]).toEqual([{ steps: [] }, expect.stringContaining("left out 1 pod")]);
});

test.each(["text", "json"])("escapes and credentials in cluster text stay out of %s output", async (format) => {
  const dirty = events.map((event) => ({
    ...event,
    message: event.message.replace("rpc error", "\u001b[2J\u009b\u202e https://me:hunter2@r.test"),
  }));
  const { out } = await stallwatch("explain", "-f", file([pod, ...dirty]), ...at, `-o=${format}`);
  expect(out).toContain("https://r.test");
  expect(out.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]|hunter2/u);
});

test.each([
  ["2026-01-01 01:04+0100", 0],
  ["2026-01-01T00:04:00", 2],
  ["2026-02-30T00:04:00Z", 2],
])("--at %s exits with %d", async (time, status) => {
  expect(await stallwatch("explain", "-f", file(pod), "--at", time)).toMatchObject({ status });
});

test("policy shows each deadline with its source", async () => {
  const policy = file("deadlines: { FailedScheduling: 4h }\nlimits: { ErrImagePull: { min: 30s } }");
  const { out } = await stallwatch(
    "policy",
    "--policy",
    policy,
    "-f",
    file(namespace({ annotations: deadline("1h") })),
  );
  for (const row of [
    /ImageNotFound +ErrImagePull +1h +namespace/,
    /InvalidImageName +\w+ +30s +floor/,
    /NoCapacity +\w+ +4h +policy file/,
  ])
    expect(out).toMatch(row);
});

test("policy shows each cure's wait with its layer, after-start, and a wait that comes too late", async () => {
  const annotations = {
    "stallwatch.io/heal.SandboxFailed": "1m",
    "stallwatch.io/deadline.VolumeMountFailed": "never",
    "stallwatch.io/deadline.ConfigFailed": "3m",
    "stallwatch.io/after-start": "fail",
  };
  const policy = file("heals: { KubeletSilent: 1s, NetworkExhausted: 9m }");
  const args = ["policy", "--policy", policy, "-f", file(namespace({ annotations }))];
  const { causes, afterStart } = JSON.parse((await stallwatch(...args, "-o", "json")).out);
  const heals = causes.map(({ cause, cure, heal, healSource }) => [cause, [cure, heal, healSource]]);
  expect(afterStart).toBe("fail");
  expect(Object.fromEntries(heals)).toMatchObject({
    ImageNotFound: [null, null, null],
    MainFinished: ["stop-sidecars", "5m", "default"],
    NetworkExhausted: ["move", "9m", "policy file"],
    SandboxFailed: ["move", "1m", "namespace"],
    VolumeMountFailed: ["move", "never", "namespace"],
    KubeletSilent: ["move", "15s", "floor"],
  });
  const { out } = await stallwatch(...args);
  expect(out).toMatch(/^SandboxFailed .* move +1m +namespace$/m);
  expect(out).toContain("After start: fail\nNever healed, since the deadline comes first: ConfigFailed\n");
});

test("a submitter's imitation of a move is printed as text, and breaks nothing", async () => {
  const moved = (at) => {
    const last = { podUid: "x", firstPodAt: 0, machine: "\x1b[2Jm", cause: "\x1b[2J", stage: "s", spent: 0, count: 1 };
    const value = { version: 1, avoids: ["\x1b[2Jn"], last: { ...last, at, isOpen: true } };
    return explain(annotated({ "stallwatch.io/moved": JSON.stringify(value) }));
  };
  for (const at of [0, 1e300]) {
    expect(await stepsOf(...moved(at))).toMatchObject([{ cause: "ImageNotFound", movedOff: ["[2Jn"] }]);
    expect(await stallwatch(...moved(at))).toMatchObject({ status: 0, out: expect.not.stringContaining("\x1b") });
  }
});

test("policy lists the defaults when there is no cluster", async () => {
  expect(await stallwatch("policy")).toMatchObject({
    status: 0,
    out: expect.stringMatching(/ImageNotFound .* 3m +default/),
  });
});

test.each([
  ["volume-secret-missing", "00:06:00", "standing", "00:05:48", /Strength +strong.*Last seen +\S+ \(12s ago\)/s],
  [
    "volume-secret-missing",
    "00:30:00",
    "silent",
    "00:05:48",
    /NoProgress.*not been seen again.*example-secret.*has passed/s,
  ],
  ["selinux-relabel", "00:15:00", "slow", "00:14:00", /Strength +weak.*2h, set by the built-in default for slow work/s],
])("%s at %s says that its evidence is %s", async (name, time, strength, lastSeen, text) => {
  const args = ["explain", "-f", `tests/fixtures/cases/${name}.json`, "--at", `2026-01-01T${time}Z`];
  expect(await stepsOf(...args)).toMatchObject([{ strength, lastSeen: `2026-01-01T${lastSeen}Z` }]);
  expect((await stallwatch(...args)).out.replace(/\n +(?=[a-z"])/g, " ")).toMatch(text);
});

test("an unknown Warning is quoted", async () => {
  const [silent] = caseItems("fsgroup-in-silence");
  const { name, namespace, uid } = silent.metadata;
  const involvedObject = { kind: "Pod", name, namespace, uid };
  const warning = { ...events[0], involvedObject, type: "Warning", reason: "FailedToWarm", message: "cache is cold" };
  expect(await stepsOf("explain", "-f", file([silent, warning]), ...at)).toMatchObject([
    { cause: "NoProgress", message: expect.stringContaining("FailedToWarm: cache is cold") },
  ]);
});
