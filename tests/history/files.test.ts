import { gzipSync } from "node:zlib";
import { describe, expect, test } from "@jest/globals";
import { dump } from "js-yaml";
import { file, stallwatch } from "../cli/command-line.ts";
import { RELEASE_0_1_0 } from "../released/release.ts";
import { action, actionsOf, atMinute, failedNode, historyOf, lines, MESSAGE, node, workflow } from "./records.ts";

const { failed, retried, healed, healEnded } = lines;
const log = (...all: string[]) => file(all.join("\n"));
const followedIn = async (...paths: string[]) =>
  (await actionsOf("-f", ...paths)).map(({ followed, rerun }) => followed + (rerun ? ", rerun" : ""));

const first = failedNode("job(0)", 0);
const retry = (phase: string) => node("job", phase, 0, { type: "Retry", message: phase === "Failed" ? MESSAGE : "" });
const running = { phase: "Running" };
const move = (minute: number) => action(minute, "job(0)", "move");
const exited = { outputs: { exitCode: "1" } };

describe("a Workflow", () => {
  test.each([
    ["whose retry succeeded", workflow([first, node("job(1)", "Succeeded", 4)], [action(3)]), ["succeeded"]],
    ["whose retry failed by itself", workflow([first, node("job(1)", "Failed", 4)], [action(3)]), ["failed-again"]],
    ["whose Retry node repeats the message", workflow([retry("Failed"), first], [action(3)]), ["none"]],
    ["that is backing off", workflow([retry("Running"), first], [action(3)], running), ["pending"]],
    ["that ended while its retry ran", workflow([first, node("job(1)", "Running", 4)], [action(3)]), ["unknown"]],
    ["with no history", workflow([retry("Failed"), first, failedNode("job(1)", 4)]), ["failed-again", "none"]],
    [
      "whose history has only the later failure",
      workflow([first, failedNode("job(1)", 4)], [action(7, "job(1)")]),
      ["failed-again", "none"],
    ],
    ["whose node Argo ended in its own words", workflow([node("job(0)", "Failed", 0)], [action(3)]), ["none"]],
    ["whose controller's clock is ahead", workflow([failedNode("job(0)", 0.5)], [action(0.1)]), ["none"]],
    [
      "that `argo retry` made succeed",
      workflow([node("job(0)", "Succeeded", 10)], [action(3)], { started: 10 }),
      ["unknown, rerun"],
    ],
    [
      "that was failed again after `argo retry`",
      workflow([failedNode("job(0)", 3.5), node("job(1)", "Succeeded", 7)], [action(3), action(6.5)], { started: 3.5 }),
      ["unknown, rerun", "succeeded"],
    ],
    [
      "whose second attempt `argo retry` replaced",
      workflow([first, node("job(1)", "Succeeded", 10)], [action(3)], { started: 10 }),
      ["unknown, rerun"],
    ],
    [
      "whose attempts `argo retry` left alone",
      workflow([first, node("job(1)", "Succeeded", 4)], [action(3)], { started: 10 }),
      ["succeeded, rerun"],
    ],
    [
      "that is a resubmission with copies of the history and the nodes",
      workflow([first], [action(3)], { started: 9, metadata: { uid: "u2", creationTimestamp: atMinute(9) } }),
      [],
    ],
    ["whose moved step waits", workflow([node("job(0)", "Pending", 0)], [move(1)], running), ["pending"]],
    ["whose moved step runs", workflow([node("job(0)", "Running", 0)], [move(1)], running), ["went-on"]],
    ["whose moved step's code failed", workflow([node("job(0)", "Failed", 0, exited)], [move(1)]), ["went-on"]],
    [
      "that was stopped after a move",
      workflow([node("job(0)", "Failed", 0, exited)], [move(1)], { spec: { shutdown: "Stop" } }),
      ["unknown"],
    ],
    [
      "whose step was moved twice and then failed",
      workflow([first], [action(3), move(1), move(2)]),
      ["moved-again", "failed", "none"],
    ],
    [
      "whose moved step `argo retry` replaced",
      workflow([node("job(0)", "Succeeded", 10)], [move(1)], { started: 10 }),
      ["unknown, rerun"],
    ],
    [
      "whose sidecars are being stopped",
      workflow([node("job(0)", "Running", 0)], [action(1, "job(0)", "stop-sidecars")], running),
      ["pending"],
    ],
  ])("%s", async (_name, saved, expected) => {
    expect(await followedIn(file(saved))).toEqual(expected);
  });

  test.each([
    [{ history: { leftOut: { failures: 3, cures: 2 } } }, "had no room for 4 earlier action(s)"],
    [{ status: { offloadNodeStatusVersion: "fnv:1" } }, "its nodes are in Argo's database"],
  ])("says what it cannot tell: %j", async (options, words) => {
    const saved = workflow([first, failedNode("job(1)", 4)], [action(7, "job(1)")], options);
    expect((await historyOf("-f", file(saved))).notes).toEqual([expect.stringContaining(words)]);
  });

  const whole = workflow([first], [action(3)]);
  test.each([
    ["YAML", dump(whole)],
    ["a List", { apiVersion: "v1", items: [whole], kind: "List" }],
    ["what `argo list` prints", JSON.stringify([{ ...whole, apiVersion: undefined, kind: undefined }], null, 2)],
    ["YAML that quotes a log", dump({ ...whole, spec: { note: `a\n${failed(50)}\n` } })],
  ])("is read from %s", async (_name, content) => {
    expect(await followedIn(file(content))).toEqual(["none"]);
  });
});

describe("a log", () => {
  test.each([
    ["with no ending", [failed(3)], ["unknown"]],
    ["out of order", [retried(5, "succeeded"), failed(3)], ["succeeded"]],
    ["with a failure that two watchdogs reported", [failed(3), failed(3.5), retried(5, "none")], ["none"]],
    ["with a failure after `argo retry`", [failed(3), failed(9), retried(11, "succeeded")], ["unknown", "succeeded"]],
    [
      "of two runs with one name",
      [failed(3), failed(4, "job(0)", { workflowUid: "u2" }), retried(5, "none")],
      ["none", "unknown"],
    ],
    ["with an ending alone", [retried(5, "none")], []],
    ["with a result of a later release", [failed(3), retried(5, "constructor")], ["unknown"]],
    [
      "with a second move after the first one's end",
      [healed(1), healEnded(2, "moved-again"), healed(2.1, "m2"), healEnded(3, "started")],
      ["moved-again", "went-on"],
    ],
    [
      "with a second move before the first one's end",
      [healed(1), healed(2, "m2"), healEnded(2.1, "moved-again"), healEnded(3, "failed")],
      ["moved-again", "failed"],
    ],
    ["with a pod that vanished", [healed(1), healEnded(2, "vanished")], ["unknown"]],
    ["with a cure undone", [healed(1, "m1", "stop-sidecars"), healEnded(2, "undone", "stop-sidecars")], ["undone"]],
    ["with a message that imitates a line", [failed(3, "job(0)", { message: failed(30, "job(1)") })], ["unknown"]],
  ])("%s", async (_name, all, expected) => {
    expect(await followedIn(log(...all))).toEqual(expected);
  });

  const plain = [failed(3), retried(5, "succeeded"), healed(6)];
  const each = (change) => plain.map(change).join("\n");
  test.each([
    ["--prefix and --timestamps", each((line) => `[pod/stallwatch-watchdog-1/watchdog] ${atMinute(9)} ${line}`)],
    ["overlapping saves", [...plain, ...plain.slice(1)].join("\n")],
    ["lines that ran together", plain.join("")],
    ["Docker's wrapper", each((line) => JSON.stringify({ log: `${line}\n`, stream: "stdout" }))],
    ["a wrapper with an object's keys", each((line) => JSON.stringify({ metadata: { kind: "Pod" }, log: line }))],
    ["kubectl's remarks", `Defaulted container "watchdog"\n${plain.join("\r\n")}\nerror: unexpected EOF`],
    ["no-break spaces", each((line) => line.replaceAll(" ", "\u00a0"))],
    ["times written anew", each((line) => line.replace(/T00(:.*?)Z/, " 02$1+0200"))],
    ["numbers as text", each((line) => line.replace(/"seconds":(\d+)/, '"seconds":"$1"'))],
    ["UTF-16", Buffer.from(`\ufeff${plain.join("\r\n")}`, "utf16le")],
    ["gzip", gzipSync(plain.join("\n"))],
  ])("with %s reads the same", async (_name, content) => {
    expect(await historyOf("-f", file(content))).toEqual(await historyOf("-f", log(...plain)));
  });

  test("a line that is cut off, or an empty file among others, is noted", async () => {
    const { actions, notes } = await historyOf("-f", log(failed(3), failed(9).slice(40)), file(""));
    expect(actions).toHaveLength(1);
    expect(notes).toEqual([expect.stringContaining("skipped 1 line(s)"), expect.stringContaining("is empty")]);
  });

  test("-n and --since narrow it", async () => {
    const recent = failed(0, "job(1)", { namespace: "other", time: new Date().toISOString() });
    const path = log(failed(-1e6), recent);
    expect(await actionsOf("-f", path, "-n", "team")).toMatchObject([{ step: "job(0)" }]);
    expect(await actionsOf("-f", path, "--since", "12h")).toMatchObject([{ step: "job(1)" }]);
  });
});

describe("logs with Workflows", () => {
  test("the log tells what `argo retry` removed", async () => {
    const saved = workflow([failedNode("job(0)", 4)], [action(3), action(7)], { started: 4 });
    const path = log(failed(3.1), retried(3.5, "failed-again"), failed(7.1));
    expect(await followedIn(path, file(saved))).toEqual(["failed-again, rerun", "none"]);
  });

  test("of two copies of a Workflow the later one tells, in either order", async () => {
    const before = file(workflow([retry("Running"), first], [action(3)], running));
    const after = file(workflow([first, node("job(1)", "Succeeded", 4)], [action(3)]));
    expect([await followedIn(before, after), await followedIn(after, before)]).toEqual([["succeeded"], ["succeeded"]]);
  });

  test("what 0.1.0 logged and stored is read, and is counted once", async () => {
    const [logs, saved] = ["stored/watchdog.log", "stored/dump.json"].map(RELEASE_0_1_0.getPath);
    const rows = (followed) => [
      {
        workflow: "invalid-name",
        pod: "invalid-name-work-1153666831",
        cause: "InvalidImageName",
        seconds: 2,
        followed,
      },
      { workflow: "missing-image", pod: "missing-image", cause: "ImageNotFound", seconds: 20, followed },
    ];
    expect(await historyOf("-f", logs)).toMatchObject({ actions: rows("unknown"), notes: [] });
    expect(await actionsOf("-f", saved)).toMatchObject(rows("none"));
    expect(await actionsOf("-f", logs, saved)).toMatchObject(rows("none"));
  });
});

test("the text has a row for each remedy and a sum, and no escape from the cluster", async () => {
  const step = "job[0].train(0:\u001b[2Jx)(0)";
  const path = log(healed(1), healEnded(2, "started"), failed(3, step), retried(4, "succeeded", step), failed(9));
  expect((await stallwatch("history", "-f", path)).out.split("\n").map((row) => row.split(/ {3,}/))).toEqual([
    ["TIME", "NAMESPACE", "WORKFLOW", "STEP", "CAUSE", "REMEDY", "WAITED", "FOLLOWED"],
    ["2026-01-01T00:01:00Z", "team", "job", expect.stringMatching(/^pod\/job-work-\d+$/), "SandboxFailed"].concat([
      "move off m1",
      "1m",
      "went on",
    ]),
    ["2026-01-01T00:03:00Z", "team", "job", "train(0: [2Jx)(0)", "ImageNotFound", "fail", "3m", "retry succeeded"],
    ["2026-01-01T00:09:00Z", "team", "job", "job(0)", "ImageNotFound", "fail", "3m", "unknown"],
    [""],
    ["CAUSE", "NAMESPACE", "FAILED", "HEALED", "FOLLOWED"],
    ["ImageNotFound", "team", "2", "0", "retry succeeded: 1, unknown: 1"],
    ["SandboxFailed", "team", "0", "1", "went on: 1"],
    [""],
  ]);
});

test.each([
  ["a log of a quiet night", '{"level":"info","time":"2026-01-01T00:00:00Z","msg":"watchdog at work"}'],
  ["an empty List", "apiVersion: v1\nitems: []\nkind: List\n"],
])("%s is an empty history", async (_name, content) => {
  expect(await historyOf("-f", file(content))).toEqual({
    version: 1,
    since: null,
    actions: [],
    summary: [],
    notes: [],
  });
});

test.each([
  ["an empty file", "", "is empty"],
  ["prose", "hello", "holds neither the watchdog's logs nor Workflows"],
  ["a table", "NAME   STATUS   AGE\njob    Failed   1h\n", "is a table that kubectl printed"],
  ["kubectl's error", "Error from server (Forbidden): pods is forbidden", "holds an error from kubectl"],
  ["a log that jq has indented", JSON.stringify(JSON.parse(failed(3)), null, 2), "cut off or reformatted"],
  ["times with no zone", failed(3).replace("Z", "").replace('"level"', '"severity"'), "cut off or reformatted"],
  ["pods", { kind: "Pod", metadata: { name: "a" } }, "holds no Workflow, only Pod"],
  ["JSON that is cut off", JSON.stringify(workflow([first]), null, 2).slice(0, 300), ", line "],
  ["a List that is cut off", dump({ apiVersion: "v1", items: [workflow([first])] }), "is cut off"],
  ["a log with Workflows after it", `${failed(3)}\n${dump(workflow([first]))}`, "both logs and objects"],
])("%s is refused", async (_name, content, words) => {
  expect(await stallwatch("history", "-f", file(content))).toEqual({
    status: 2,
    out: "",
    err: expect.stringContaining(words),
  });
});

test("--since needs a unit", async () => {
  expect(await stallwatch("history", "--since", "12")).toMatchObject({
    status: 2,
    err: expect.stringContaining("12 has no unit"),
  });
});
