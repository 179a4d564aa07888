// The real watchdog at work on the simulated cluster, and what `history` then makes of its Workflows and of its log.
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { dump } from "js-yaml";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { file, stallwatch } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { answer, MINUTE } from "../support/rig.ts";
import { withOneRetry } from "../support/scene.ts";
import { cluster } from "../support/sick-cluster.ts";
import { oneStep, steps } from "../support/steps.ts";
import { actionsOf, historyOf } from "./records.ts";

const policy = `deadlines: { ImageNotFound: 1m, ConfigMissing: 1m, SandboxFailed: 5m }
heals: { SandboxFailed: 1m, MainFinished: 1m }`;
const kubeconfig = file("");
const live = ["--kubeconfig", kubeconfig];
let rig, api, refusal;

const savedLog = () =>
  file(rig.logs.map(({ at, ...line }) => JSON.stringify({ time: new Date(at).toISOString(), ...line })).join("\n"));
const savedWorkflows = () => {
  const items = rig.store.list({ plural: "workflows" }).map((one) => ({ ...one, kind: "Workflow" }));
  return file(dump({ apiVersion: "v1", items, kind: "List" }, { skipInvalid: true }));
};
const rowsOf = async (...args) =>
  (await actionsOf(...args)).map(({ step, cause, remedy, followed }) => [step, cause, remedy, followed]);

beforeAll(async () => {
  const scene = await cluster({ policy });
  ({ rig } = scene);
  rig.setMode("b", "enforce");
  scene.submit({}, "moved");
  await rig.advance(6 * MINUTE);
  // The other steps are to meet no sick machine.
  scene.kubelet.mend("m1");
  rig.submit("a", "late", oneStep(withOneRetry(steps.secretVariable("late"))));
  await rig.advance(1.5 * MINUTE);
  rig.addSecret("a", "late");
  rig.submit("a", "fine", oneStep(steps.succeeds));
  rig.submit("a", "proxy", oneStep(steps.outlived()));
  await rig.advance(4 * MINUTE);
  rig.submit("b", "typo", oneStep(withOneRetry(steps.missingImage)));
  await rig.advance(6 * MINUTE);

  const transport = async (request) => {
    const response = refusal ? answer(refusal) : await rig.sandbox.api.transport(request);
    return { ...response, headers: { ...response.headers, date: new Date(rig.clock.now()).toUTCString() } };
  };
  api = await serveOverHttps(transport, await loopbackIdentity());
  await api.writeKubeconfig(kubeconfig);
});

afterAll(async () => {
  rig.sandbox.stop();
  await api.close();
});

const ROWS = [
  ["moved", "SandboxFailed", "move", "went-on"],
  ["late(0)", "ConfigMissing", "fail", "succeeded"],
  ["proxy", "MainFinished", "stop-sidecars", "went-on"],
  ["typo(0)", "ImageNotFound", "fail", "failed-again"],
  ["typo(1)", "ImageNotFound", "fail", "none"],
];

test("the cluster gives each remedy, its wait and what followed", async () => {
  expect(await rowsOf(...live, "-A")).toEqual(ROWS);
  const { version, actions, summary } = await historyOf(...live, "-A");
  expect(version).toBe(1);
  expect(actions.map(({ seconds }) => Math.floor(seconds / 20))).toEqual([3, 3, 3, 3, 3]);
  expect(actions[0]).toMatchObject({ namespace: "a", workflow: "moved", pod: "moved", node: "m1", rerun: false });
  expect(summary[0]).toEqual({
    cause: "ImageNotFound",
    namespace: "b",
    failed: 2,
    healed: 0,
    followed: { "failed-again": 1, none: 1 },
  });
});

test("-n and --since narrow it, by the cluster's clock", async () => {
  expect(await rowsOf(...live, "-n", "a")).toEqual(ROWS.slice(0, 3));
  expect(await rowsOf(...live, "-A", "--since", "6m")).toEqual(ROWS.slice(3));
  expect((await stallwatch("history", ...live, "-n", "a", "--since", "6m")).out).toMatch(
    /^Found no step that was failed or healed in namespace a since \S+, and 3 before\.\n$/,
  );
});

test("the log alone says the same, but for the names of healed steps", async () => {
  const named = ROWS.map(([step, cause, remedy, followed]) => [
    remedy === "fail" ? step : null,
    cause,
    remedy,
    followed,
  ]);
  expect(await rowsOf("-f", savedLog())).toEqual(named);
});

test("saved Workflows say the same, and with the log and a second copy nothing is counted twice", async () => {
  expect(await rowsOf("-f", savedWorkflows())).toEqual(ROWS);
  expect(await rowsOf("-f", savedLog(), savedWorkflows(), savedWorkflows(), savedLog())).toEqual(ROWS);
});

test("a resubmitted run, with its original's labels and annotations, adds nothing", async () => {
  const { labels, annotations } = rig.store.get({ plural: "workflows", namespace: "b", name: "typo" }).metadata;
  const copied = { labels: { "stallwatch.io/failed": labels["stallwatch.io/failed"] }, annotations };
  const run = rig.submit("b", "typo-again", oneStep(steps.succeeds), copied);
  await rig.advance(MINUTE);
  expect([run.phase(), run.workflow().metadata.labels["stallwatch.io/failed"]]).toEqual(["Succeeded", "true"]);
  expect(await rowsOf(...live, "-n", "b")).toEqual(ROWS.slice(3));
});

test("a namespace with nothing points to the logs", async () => {
  expect(await stallwatch("history", ...live, "-n", "c")).toEqual({
    status: 0,
    out: "Found no step that was failed or healed in namespace c.\n",
    err: expect.stringContaining("pass them with -f"),
  });
});

test.each([
  [403, "a request was refused by the cluster"],
  [404, "has no Argo Workflows"],
])("a %i is an error, and not an empty history", async (status, words) => {
  refusal = status;
  const result = await stallwatch("history", ...live, "-A").finally(() => (refusal = undefined));
  expect(result).toEqual({ status: 2, out: "", err: expect.stringContaining(words) });
});
