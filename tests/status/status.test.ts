// The real watchdog works on the simulated cluster, and `status` reads what it left there, over HTTPS.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { statusNotes, statusTable } from "../../cli/inspect/status-view.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { answer, MINUTE, openRig } from "../support/rig.ts";
import { loopOver, oneStep, steps } from "../support/workflows.ts";

const rig = openRig("deadlines: { ImageNotFound: 1h, VolumeSourceMissing: 1m }");
const kubeconfig = file("");
const cluster = ["--kubeconfig", kubeconfig];
const words = (out) => out.split("\n").map((line) => line.split(/ {2,}/));
const labels = { "app.kubernetes.io/name": "stallwatch", "app.kubernetes.io/component": "state" };
let refuse = () => undefined;
let api, loop, watchdog;

beforeAll(async () => {
  const transport = async (request) => (refuse(request) ? answer(refuse(request)) : rig.sandbox.api.transport(request));
  api = await serveOverHttps(transport, await loopbackIdentity());
  await api.writeKubeconfig(kubeconfig);
  const modes = { team: "enforce", trial: "observe", outside: undefined, held: "enforce", calm: "enforce" };
  for (const [name, mode] of Object.entries(modes)) rig.setMode(name, mode);
  const data = { "pause.held": writePause(Infinity), "pause.team": writePause(rig.clock.now() - MINUTE) };
  rig.store.put("configmaps", { metadata: { namespace: "default", name: "stallwatch-state", labels }, data });
  watchdog = rig.startWatchdog();
  loop = rig.submit("team", "loop", loopOver(["a", "b", "c"], steps.missingImage));
  rig.submit("calm", "fine", oneStep(steps.runsFor(3600)));
  for (const namespace of ["trial", "held"]) rig.submit(namespace, "keys", oneStep(steps.secretVolume("absent")));
  rig.submit("outside", "typo", oneStep(steps.missingImage));
  await rig.advance(2 * MINUTE);
}, 180_000);

afterAll(async () => {
  watchdog.kill();
  rig.sandbox.stop();
  await api.close();
});

test("a loop is one row, with the time left by the watchdog's policy and not the default", async () => {
  const { out, err } = await stallwatch("status", "-n", "team", ...cluster);
  expect(words(out.trim())).toEqual([
    ["WORKFLOW", "POD", "STEPS", "CAUSE", "WAITED", "LEFT", "MODE", "HOLD", "CURE", "STEP", "MISSING"],
    [
      "loop",
      expect.stringMatching(/^loop-/),
      "3",
      "ImageNotFound",
      expect.stringMatching(/^[12]m/),
      expect.stringMatching(/^58m/),
      "enforce",
      "-",
      "-",
      expect.stringMatching(/^\w+\(\d:[abc]\)$/),
      `Image ${steps.missingImage.container.image}`,
    ],
  ]);
  expect(err).toBe("");
});

test("JSON lists each step, failing when its countdown says", async () => {
  const listed = await stepsOf("status", "-n", "team", ...cluster);
  expect(listed).toHaveLength(3);
  expect(listed.find(({ pod }) => pod === loop.pods()[0].metadata.name)).toMatchObject({
    failsAt: loop.countdown().deadline.replace(/\.\d+Z/, "Z"),
    estimated: false,
    step: expect.stringMatching(/^\w+\(\d:[abc]\)$/),
    missing: { kind: "Image", name: steps.missingImage.container.image, key: null },
  });
});

test("-A shows every mode, the soonest due first, and the pause that is on", async () => {
  const { out } = await stallwatch("status", "-A", ...cluster);
  expect(
    words(out)
      .slice(1, 5)
      .map((row) => [row[0], ...row.slice(6, 10)]),
  ).toEqual([
    ["trial", "overdue", "observe", "-", "-"],
    ["outside", expect.stringMatching(/^~/), "off", "-", "-"],
    ["team", expect.stringMatching(/^58m/), "enforce", "-", "-"],
    ["held", "held", "enforce", "paused", "-"],
  ]);
  expect(out.match(/^Paused.*/gm)).toEqual(["Paused in held until `stallwatch resume -n held`."]);
  expect(out).toContain("~ marks an estimate");
  expect(out).not.toContain("\x1b");
});

test("a healthy namespace says so, and nothing of another's pause", async () => {
  expect((await stallwatch("status", "-n", "calm", ...cluster)).out).toBe("No stalled steps in namespace calm.\n");
});

test("someone who may read only pods still sees countdowns and holds", async () => {
  refuse = ({ path }) => (path.includes("/pods") ? undefined : 403);
  const { out, err } = await stallwatch("status", "-n", "held", ...cluster).finally(() => (refuse = () => undefined));
  expect(words(out)[1].slice(5)).toEqual(["held", "unknown", "paused", "-", "keys", "Secret absent"]);
  expect(err).toContain("you may not read ConfigMaps");
});

test("steps have the same names for someone who may not read Workflows", async () => {
  const names = async () => (await stepsOf("status", "-n", "team", ...cluster)).map(({ step }) => step).sort();
  const expected = await names();
  refuse = ({ path }) => (path.includes("/workflows") ? 403 : undefined);
  expect(await names().finally(() => (refuse = () => undefined))).toEqual(expected);
});

test("someone who may not read pods is told so", async () => {
  refuse = () => 403;
  const { status, err } = await stallwatch("status", ...cluster).finally(() => (refuse = () => undefined));
  expect([status, err]).toEqual([2, expect.stringContaining("refused by the cluster")]);
});

test("--watch outlives an API error and prints only what has changed", async () => {
  const child = spawn(process.execPath, ["dist/stallwatch.js", "status", "--watch", "-n", "team", ...cluster]);
  const exit = once(child, "exit");
  let [out, err] = ["", ""];
  child.stdout.on("data", (chunk) => (out += chunk));
  child.stderr.on("data", (chunk) => (err += chunk));
  try {
    await eventually(() => expect(out).toContain("ImageNotFound"));
    refuse = ({ path }) => (path.includes("/pods") ? 400 : undefined);
    await eventually(() => expect(err).toContain("trying again"));
    // With the watchdog gone, the countdowns stay on pods that have recovered.
    watchdog.kill();
    rig.sandbox.kubelet.pushImage(steps.missingImage.container.image);
    await rig.advance(6 * MINUTE);
    refuse = () => undefined;
    await eventually(() => expect(out).toContain("No stalled steps"));
    expect(out.match(/ImageNotFound/g)).toHaveLength(1);
  } finally {
    child.kill();
    await exit;
  }
}, 180_000);

const step = {
  namespace: "a",
  workflow: "w",
  pod: "p",
  cause: "ImageNotFound",
  since: 0,
  failsAt: MINUTE,
  mode: "enforce",
};

test("a terminal gets colour, and no escape of the cluster's", () => {
  const status = { at: MINUTE, pauses: [], steps: [{ ...step, cause: "\x1b[2Jx" }] };
  const [, row] = statusTable(status, { namespace: "a", colour: true }).split("\n");
  expect(row.split("\x1b").map((part) => part.slice(0, 3))).toEqual(["", "[31", "[39"]);
});

test("steps that lack different things do not share a row", () => {
  const lacking = (key) => ({ ...step, step: "x".repeat(500), missing: { kind: "Secret", name: "db\x1b", key } });
  const status = { at: 0, pauses: [], steps: [lacking("user"), lacking("user"), lacking("host")] };
  const [, ...rows] = words(statusTable(status, { namespace: "a", colour: false }));
  expect(rows.map((row) => [row.at(-2).length, row[2], row.at(-1)])).toEqual([
    [40, "2", "key user of Secret db"],
    [40, "1", "key host of Secret db"],
  ]);
});

test("steps with different deadlines do not share a row", () => {
  const status = {
    at: 0,
    pauses: [],
    steps: [step, { ...step, failsAt: 60 * MINUTE }, { ...step, failsAt: Infinity }],
  };
  expect(words(statusTable(status, { namespace: "a", colour: false })).map((row) => row[5])).toEqual([
    "LEFT",
    "1m",
    "1h",
    "never",
  ]);
});

test.each([
  ["an enforced step long overdue casts doubt on the watchdog", {}, 1],
  ["an observed one does not", { mode: "observe" }, 0],
  ["nor does one that cannot be failed", { hold: "exempt" }, 0],
])("%s", (_name, change, count) => {
  expect(statusNotes({ at: 10 * MINUTE, pauses: [], missingPods: [], steps: [{ ...step, ...change }] })).toHaveLength(
    count,
  );
});
