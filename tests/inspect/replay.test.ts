import { describe, expect, test } from "@jest/globals";
import { newMark } from "../../core/argo/mark.ts";
import { redact } from "../../cli/inspect/redaction.ts";
import { readRecording } from "../../sandbox/recordings.ts";
import { expectations, file, stallwatch, stepsOf } from "../cli/command-line.ts";

const path = (name: string) => `sandbox/recordings/${name}.jsonl.gz`;
const lines = (changes) => file(changes.map((change) => `${JSON.stringify(change)}\n`).join(""));
const later = (at: string, seconds: number) => new Date(Date.parse(at) + seconds * 1000).toISOString();
const policy = (deadlines: object) => ["--policy", file({ deadlines })];

test.each(expectations("recordings"))("$name is $says, also once redacted", async ({ name, at, expected }) => {
  const steps = await stepsOf("replay", `sandbox/recordings/${name}.gz`, "--at", at);
  expect(steps.at(-1)).toMatchObject(expected);

  const redacted = readRecording(name.replace(".jsonl", ""))
    .filter(({ object }) => object.kind !== "WorkflowTaskResult")
    .map((change) => ({ ...change, object: redact(change.object.kind, change.object) }));
  const decision = (step) => ({ ...step, message: undefined });
  expect((await stepsOf("replay", lines(redacted), "--at", at)).map(decision)).toEqual(steps.map(decision));
});

test.each(expectations("timelines"))("$name is $says", async ({ name, at, expected }) => {
  expect(await stepsOf("replay", `tests/fixtures/timelines/${name}`, "--at", at)).toMatchObject([expected]);
});

test.each([
  ["driver-error-repeats", "20m"],
  ["dra-prepare", "30m"],
  ["dra-template-missing", "10m"],
  ["initless-supervisor-secret", "5m"],
])("%s is failed after %s, and no later", async (name, waited) => {
  const [{ message }] = await stepsOf("replay", `tests/fixtures/timelines/${name}.jsonl`);
  expect(message).toContain(`(waited ${waited}; `);
});

test("a step is failed at its deadline, between two changes, and not a second before", async () => {
  const [{ since, deadline, message }] = await stepsOf("replay", path("image-not-found"));
  expect(Date.parse(deadline) - Date.parse(since)).toBe(180_000);
  expect(message).toContain("(waited 3m");
  expect(await stepsOf("replay", path("image-not-found"), "--at", later(deadline, -1))).toMatchObject([
    { verdict: "wait" },
  ]);
});

test("a re-created pod is one step, which keeps its clock", async () => {
  expect(await stepsOf("replay", path("pod-deleted-while-pending"))).toMatchObject([
    { since: expect.stringMatching(/T11:51:/) },
  ]);
});

test("a deadline that would have killed work is shown up", async () => {
  const { out } = await stallwatch("replay", path("mount-secret-arrives-late"), ...policy({ FailedMount: "10s" }));
  expect(out).toMatch(/would have been failed.*it would have recovered/s);
});

test("the order of lines does not matter, and recordings can be joined", async () => {
  const joined = [...readRecording("image-not-found"), ...readRecording("healthy")].sort((a, b) =>
    b.at.localeCompare(a.at),
  );
  expect((await stepsOf("replay", lines(joined))).map(({ verdict }) => verdict).sort()).toEqual(["fail", "ok"]);
});

test("a step that stallwatch failed in the recording is judged afresh under another policy", async () => {
  const changes = readRecording("pvc-missing");
  const last = structuredClone(changes.findLast(({ object }) => object.kind === "Pod"));
  const [at, { metadata }] = [later(last.at, 60), last.object];
  const mark = { cause: "VolumeClaimMissing", phase: "Failed", message: "stallwatch: x", at, podUid: metadata.uid };
  metadata.annotations["stallwatch.io/verdict"] = JSON.stringify(
    newMark({ ...mark, nodeId: "n", order: "fence-first", exitCode: "-1", endRetries: false, machineLost: false }),
  );
  metadata.labels["workflows.argoproj.io/completed"] = "true";
  const replay = ["replay", lines([...changes, { ...last, at }]), "--at", later(at, 600)];
  expect(await stepsOf(...replay, ...policy({ Unschedulable: "1h" }))).toMatchObject([
    { cause: "VolumeClaimMissing", verdict: "wait" },
  ]);
  expect(await stepsOf(...replay, ...policy({ Unschedulable: "8m" }))).toMatchObject([{ verdict: "fail" }]);
});

describe("a pod that is deleted and not replaced", () => {
  const changes = readRecording("unschedulable-cpu");
  const at = later(changes.at(-1).at, 30);
  const deletion = { ...changes.findLast(({ object }) => object.kind === "Pod"), type: "DELETED", at };
  const otherWork = (seconds: number, metadata = {}) => {
    const { object } = readRecording("healthy").find((change) => change.object.kind === "Pod");
    const [name, creationTimestamp] = [`other-${seconds}`, later(at, seconds)];
    const { namespace } = deletion.object.metadata;
    const own = { ...object.metadata, namespace, name, uid: name, creationTimestamp, ...metadata };
    return { at: creationTimestamp, type: "ADDED", object: { ...object, metadata: own } };
  };
  const twice = (metadata = {}) => [otherWork(40, metadata), otherWork(70, metadata)];
  const labels = { "workflows.argoproj.io/controller-instanceid": "other" };
  const ok = { cause: null, verdict: "ok" };

  test.each([
    ["is not failed while Argo shows no life", [], ok],
    ["nor after one sign of it", [otherWork(40)], ok],
    ["nor after signs from before the watchdog would have nudged", [otherWork(2), otherWork(28)], ok],
    ["nor after signs in another namespace", twice({ namespace: "elsewhere" }), ok],
    ["nor after signs of another instance", twice({ labels }), ok],
    ["nor if the signs stop before its deadline", [...twice(), otherWork(900, { namespace: "elsewhere" })], ok],
    ["is failed once Argo is twice seen at other work", twice(), { cause: "PodDeleted", verdict: "fail" }],
  ])("%s", async (_name, rest, expected) => {
    const [step] = await stepsOf("replay", lines([...changes, deletion, ...rest]), "--at", later(at, 3600));
    expect(step).toMatchObject(expected);
  });
});

test.each(["before", "after"])(
  "a recording that begins late dates a stall by the Events listed %s the pod",
  async (order) => {
    const changes = readRecording("mount-secret-missing");
    const latest = new Map(changes.map(({ object }) => [object.metadata.uid, object]));
    const isFirst = ({ kind }) => Number((kind === "Pod") === (order === "after"));
    const listed = [...latest.values()]
      .sort((a, b) => isFirst(b) - isFirst(a))
      .map((object, index) => ({ at: later(changes.at(-1).at, 10 + index / 10), type: "ADDED", object }));
    const [[whole], [late]] = [await stepsOf("replay", lines(changes)), await stepsOf("replay", lines(listed))];
    expect(late).toMatchObject({ cause: "VolumeSourceMissing", verdict: "fail" });
    expect(Math.abs(Date.parse(late.since) - Date.parse(whole.since))).toBeLessThanOrEqual(1000);
  },
);

const line = JSON.stringify(readRecording("healthy")[0]);

test.each([
  ["a later version", line.replace("{", '{"version":2,'), "line 1: this release reads only version 1"],
  ["a cut-off line", `${line}\n${line.slice(0, 90)}`, "line 2: the JSON that begins here is cut off"],
  ["a time with no zone", line.replace(/Z"/, '"'), "a time with a zone"],
  ["a dump", '{"kind":"List","items":[]}', "stallwatch explain -f"],
  ["an empty file", "\n", "is empty"],
])("%s is refused", async (_name, content, cause) => {
  expect(await stallwatch("replay", file(content))).toMatchObject({ status: 2, err: expect.stringContaining(cause) });
});
