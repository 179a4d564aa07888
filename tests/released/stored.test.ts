// Every value that a release stored is read whole: what the reader returns is compared with all of the stored JSON.
import { describe, expect, test } from "@jest/globals";
import { lastFailureOf } from "../../cli/inspect/past-failures.ts";
import { readChange, writeChange } from "../../cli/inspect/recording.ts";
import { StallLines } from "../../cli/inspect/tune/log.ts";
import { readBars } from "../../core/argo/bar.ts";
import { readHistory } from "../../core/argo/history.ts";
import { readMark } from "../../core/argo/mark.ts";
import { keys, PREFIX } from "../../core/argo/names.ts";
import { readWorkflowMarks } from "../../core/argo/podless.ts";
import { readStopping } from "../../core/argo/sidecars.ts";
import { settlePatch } from "../../core/argo/task-set.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { readCountdown, writeCountdown } from "../../core/decision/countdown.ts";
import { noteKeyOf, readMoved, readMoveNotes } from "../../core/decision/move-note.ts";
import { readPauses } from "../../core/decision/pause.ts";
import { readWaitClocks, writeWaitClocks } from "../../core/decision/wait-clocks.ts";
import { trimPod } from "../../core/objects/pod.ts";
import { builtInCauses } from "../../core/policy/causes.ts";
import { readOverrides } from "../../core/policy/overrides.ts";
import { readStamp, writeStamp } from "../../core/policy/stamp.ts";
import { stallwatch } from "../cli/command-line.ts";
import { RELEASE_0_2_0, RELEASES } from "./release.ts";

/** Reads a stamp and writes it again, without the fields that the stored one's release did not have. */
function rewriteStamp(stored: string) {
  const stamp = readStamp(stored);
  const fields = JSON.parse(stored);
  const causes = Object.keys(fields.deadlines).map((name) => [name, { ...stamp.terms(name), heal: stamp.heal(name) }]);
  const rewritten = JSON.parse(writeStamp(causes, stamp.mode ?? "enforce", stamp.afterStart));
  expect(stamp.isLegacy).toBe(true);
  return Object.fromEntries(Object.keys(fields).map((field) => [field, rewritten[field]]));
}

function restoreWithdrawnTasks(taskSet) {
  // No task is known to have ended when the nodes are offloaded, so every task is restored.
  const workflow = readWorkflow({ status: { offloadNodeStatusVersion: "1" } });
  return { version: 1, tasks: settlePatch(taskSet, workflow, []).spec.tasks };
}

const OVERRIDE_KEY = /\/(deadline|heal|outcome)\b/;

/** By kind and annotation key. Each reader returns the value in its stored form. */
const ANNOTATION_READERS = {
  Pod: {
    [keys.policy]: (pod) => rewriteStamp(pod.metadata.annotations[keys.policy]),
    [keys.stall]: (pod) => JSON.parse(writeCountdown(readCountdown(trimPod(pod)))),
    [keys.verdict]: (pod) => readMark(trimPod(pod)),
    [keys.cure]: (pod) => readStopping(trimPod(pod)),
    [keys.moved]: (pod) => readMoved(pod.metadata.annotations),
  },
  Workflow: {
    [keys.stall]: (raw) => JSON.parse(writeWaitClocks(readWorkflow(raw), readWaitClocks(readWorkflow(raw)))),
    [keys.verdict]: (raw) => ({
      version: 1,
      workflowUid: raw.metadata.uid,
      marks: readWorkflowMarks(readWorkflow(raw)),
    }),
    [keys.history]: (raw) => readHistory(readWorkflow(raw)),
    [keys.lastFailure]: (raw) => lastFailureOf(readWorkflow(raw)),
  },
  WorkflowTaskSet: { [keys.withdrawn]: restoreWithdrawnTasks },
};

/** By the first part of a state ConfigMap's key. */
const STATE_CHECKS = {
  move: (data, key) => expect(readMoveNotes(data).get(key)).toEqual(JSON.parse(data[key])),
  bar: (data, key) => expect(readBars(data).get(key)).toEqual(JSON.parse(data[key])),
  pause(data, key) {
    const { until } = JSON.parse(data[key]);
    expect(readPauses(data)[key]).toBe(until === null ? Infinity : Date.parse(until));
  },
};

const parseLines = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

describe.each(RELEASES)("$version", ({ getPath, readText, readAllObjects }) => {
  const objects = readAllObjects();
  const annotations = objects.flatMap((object) =>
    Object.entries(object.metadata.annotations ?? {})
      .filter(([key]) => key.startsWith(PREFIX))
      .map(([key, value]) => ({ key, value, object, kind: object.kind, name: object.metadata.name })),
  );

  test.each(annotations.filter(({ key }) => !OVERRIDE_KEY.test(key)))(
    "$key on $kind $name is read whole",
    ({ key, value, object, kind }) => {
      expect(ANNOTATION_READERS[kind][key](object)).toEqual(JSON.parse(value));
    },
  );

  test.each(annotations.filter(({ key }) => OVERRIDE_KEY.test(key)))(
    "the override $key on $kind $name is valid",
    ({ key, value }) => {
      expect(readOverrides({ [key]: value }, builtInCauses).problems).toEqual([]);
    },
  );

  const stateEntries = objects
    .filter(({ kind }) => kind === "ConfigMap")
    .flatMap(({ data }) => Object.keys(data).map((key) => [key, data]));

  test.each(stateEntries)("the state key %s is read whole", (key, data) => {
    STATE_CHECKS[key.split(".")[0]](data, key);
  });

  test("every line of the recording is read whole", async () => {
    const changes = parseLines(readText("stored/recording.jsonl"));
    expect(changes.map((change, index) => JSON.parse(writeChange(readChange(change, index + 1))))).toEqual(changes);

    const { out, err } = await stallwatch("replay", getPath("stored/recording.jsonl"), "-o", "json");
    const podNames = changes.filter(({ object }) => object.kind === "Pod").map(({ object }) => object.metadata.name);
    expect([new Set(JSON.parse(out).steps.map(({ pod }) => pod)), err]).toEqual([new Set(podNames), ""]);
  });

  test("history and tune read every line of the log that is meant for them", async () => {
    const path = getPath("stored/watchdog.log");
    const lines = parseLines(readText("stored/watchdog.log"));
    const countLines = (...messages: string[]) => lines.filter(({ msg }) => messages.includes(msg)).length;

    const history = JSON.parse((await stallwatch("history", "-A", "-f", path, "-o", "json")).out);
    expect([history.actions.length, history.notes]).toEqual([countLines("step failed", "step healed"), []]);

    const stallLines = new StallLines();
    for (const line of readText("stored/watchdog.log").split("\n")) stallLines.read(line);
    expect(stallLines.stalls).toHaveLength(countLines("stall ended"));
    expect(stallLines.skipped).toEqual({ repeated: 0, damaged: 0, otherVersion: 0 });
  });
});

test("each pod that 0.2.0 moved finds its note under the stored key", () => {
  const notes = readMoveNotes(RELEASE_0_2_0.readObjects("state-config-maps").at(-1).data);
  const pods = RELEASE_0_2_0.readObjects("dump").filter(({ metadata }) => metadata.annotations?.[keys.moved]);
  expect(pods).toHaveLength(8);
  for (const pod of pods) expect(notes.get(noteKeyOf(pod)).moves).toMatchObject([{ pod: pod.metadata.name }]);
});
