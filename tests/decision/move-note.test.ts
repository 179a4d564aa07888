import { describe, expect, test } from "@jest/globals";
import { followUp } from "../../core/decision/follow-up.ts";
import { noteKeyOf, readMoveNotes, roomFor, sickMachines, withMove } from "../../core/decision/move-note.ts";
import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import { exited, podWith, running, settingUpPod, T0, waiting } from "../support/pods.ts";

const move = (rest = {}) => ({
  pod: "build",
  podUid: "pod-0",
  firstPodAt: T0,
  machine: "m1",
  at: T0,
  cause: "SandboxFailed",
  stage: "sandbox",
  spent: 3 * M,
  progress: "moved",
  ...rest,
});
const note = (namespace: string, rest = {}) =>
  withMove(undefined, { namespace, workflow: "wf", workflowUid: "u" }, move(rest));

test("every attempt of a step has one note, and each item of a loop its own", () => {
  const ownerReferences = [{ apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "wf", uid: "u" }];
  const keyOf = (name) =>
    noteKeyOf({ metadata: { ownerReferences, annotations: { "workflows.argoproj.io/node-name": name } } });
  expect(keyOf("wf(0).a(0:x)(0)")).toBe(keyOf("wf(1).a(0:x)(2)"));
  expect(keyOf("wf(0).a(0:x)(0)")).not.toBe(keyOf("wf(0).a(1:y)(0)"));
  expect(keyOf("wf")).toMatch(/^move\.[\w.-]+$/);
});

test("only notes that this release understands are read", () => {
  const data = {
    pause: "{}",
    "move.a": JSON.stringify(note("a")),
    "move.b": "{",
    "move.c": JSON.stringify({ ...note("a"), version: 2 }),
  };
  expect([...readMoveNotes(data).keys()]).toEqual(["move.a"]);
});

describe("a ConfigMap that one namespace has filled", () => {
  function filled(followed: number) {
    const notes = new Map();
    for (let [index, left] = [0, 384 * 1024]; ; index++) {
      const one = note("busy", { at: T0 + index, progress: index < followed ? "moved" : "failed" });
      left -= JSON.stringify(one).length + "move.0000".length;
      if (left < 0) return notes;
      notes.set(`move.${String(index).padStart(4, "0")}`, one);
    }
  }

  test.each([
    ["has no room for that namespace while its moves are fresh", "busy", 0, M, undefined],
    ["then drops its oldest", "busy", 0, 3 * M, ["move.0000"]],
    ["of those that are no longer followed", "busy", 2, 3 * M, ["move.0002"]],
    ["and none if all are", "busy", Infinity, HOUR, undefined],
    ["has room for another at once", "calm", Infinity, M, ["move.0000"]],
  ])("%s", (_name, namespace, followed, after, expected) => {
    expect(roomFor(filled(followed), "move.next", note(namespace, { at: T0 + after }), T0 + after)).toEqual(expected);
  });
});

test("a machine is sick for an hour once three steps have left it", () => {
  const notes = [note("a"), note("a"), note("b"), note("a", { progress: "noted" }), note("a", { machine: "m2" })];
  expect([...sickMachines(notes, T0 + HOUR)]).toEqual([["m1", 3]]);
  expect([...sickMachines(notes, T0 + HOUR + 1)]).toEqual([]);
});

const [working, done] = [
  podWith({ main: running() }, { phase: "Running" }),
  podWith({ wait: exited(), main: exited() }, { phase: "Succeeded" }),
];
const [sealed, reopened] = [
  { progress: "started", taskResult: "sealed" },
  { progress: "started", taskResult: { reopened: T0 } },
];

test.each([
  [
    "a noted pod that is still there is given time",
    { progress: "noted", podUid: "pod-1" },
    settingUpPod(),
    M,
    { kind: "wait" },
  ],
  ["and then the move is taken back", { progress: "noted", podUid: "pod-1" }, settingUpPod(), 90 * S, { kind: "undo" }],
  ["a noted pod that has gone was moved", { progress: "noted" }, undefined, S, { kind: "moved" }],
  ["a replacement that has not started is waited for", {}, podWith({ main: waiting() }), HOUR, { kind: "wait" }],
  ["one whose main runs has started", {}, working, M, { kind: "ended", result: "started" }],
  ["one that does not come is overdue", {}, undefined, 10 * M, { kind: "overdue" }],
  ["the old wait's seal is taken back while the new one runs", sealed, working, M, { kind: "note-reopening" }],
  ["once that has been noted", { ...sealed, taskResult: "reopening" }, working, M, { kind: "reopen" }],
  [
    "but not as the pod is ending",
    { ...sealed, taskResult: "reopening" },
    podWith({ main: exited() }, { phase: "Running" }),
    M,
    { kind: "wait" },
  ],
  ["and not once that has ended", sealed, done, M, { kind: "seal" }],
  ["a reopened result is watched", reopened, working, M, { kind: "wait" }],
  ["sealed when wait ends", reopened, done, M, { kind: "seal" }],
  ["or when the pod goes", reopened, undefined, M, { kind: "seal" }],
  ["and left to a wait that is surely running", reopened, working, 5 * M, { kind: "leave" }],
])("%s", (_name, fields, pod, after, expected) => {
  expect(followUp(move(fields), undefined, pod, T0 + after)).toMatchObject(expected);
});
