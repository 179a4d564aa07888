import { expect, test } from "@jest/globals";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { firstHold } from "../../core/decision/holds.ts";
import { readHoldsNote, writeHoldsNote } from "../../core/decision/holds-note.ts";
import { withWorkflow } from "../../core/diagnosis/step.ts";
import { newPod, T0 } from "../support/pods.ts";

const owner = { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "build", uid: "u" };
const stall = { cause: { name: "ImageNotFound" } };
const offloaded = { offloadNodeStatusVersion: "fnv:1" };

/** A step that is due and that nothing holds, but for these changes. */
function holdOn({ pod = {}, node = {}, spec = {}, status = {}, watchdog = {}, template = undefined, ...rest }) {
  const workflow = readWorkflow({
    metadata: { namespace: "team-a", name: "build", uid: "u" },
    spec,
    status: { nodes: { build: { name: "build", type: "Pod", phase: "Pending", ...node } }, ...status },
  });
  const step = withWorkflow({ pod: newPod({ owner, ...pod }), events: [], template }, workflow);
  const well = { isCaughtUp: true, readsAreFresh: true, argoIsAtWork: true, missingPermissions: [], hasRoom: true };
  return firstHold({
    step,
    workflow,
    verdict: { kind: "fail", stall },
    mode: "enforce",
    watchdog: { ...well, ...watchdog },
    ...rest,
  })?.name;
}

const mainFinished = { kind: "fail", stall: { cause: { name: "MainFinished" } } };

test.each([
  [undefined, {}],
  ["NotCaughtUp", { watchdog: { isCaughtUp: false }, mode: "off" }],
  ["OptedOut", { mode: "off", workflow: undefined }],
  ["NoWorkflow", { workflow: undefined }],
  ["Recovered", { verdict: { kind: "ok" } }],
  ["NotDue", { verdict: { kind: "wait", stall } }],
  ["NodesUnreadable", { status: { nodes: {}, compressedNodes: "bm8=" } }],
  ["WorkflowTooLarge", { spec: { padding: "x".repeat(1_400_000) } }],
  ["ArgoAbsent", { verdict: mainFinished, watchdog: { argoIsAtWork: false } }],
  [undefined, { verdict: mainFinished, watchdog: { argoIsAtWork: false }, node: { outputs: { exitCode: "0" } } }],
  [undefined, { watchdog: { argoIsAtWork: false } }],
  ["NotOwned", { pod: { owner: { ...owner, uid: "other" } } }],
  ["ShuttingDown", { spec: { shutdown: "Stop" } }],
  ["ShuttingDown", { status: { shutdown: "Stop" } }],
  [undefined, { status: { shutdown: "Stop" }, pod: { labels: { "workflows.argoproj.io/on-exit": "true" } } }],
  [
    "ShuttingDown",
    {
      spec: { shutdown: "Stop" },
      status: { shutdown: "Terminate" },
      pod: { labels: { "workflows.argoproj.io/on-exit": "true" } },
    },
  ],
  [undefined, { spec: { shutdown: "Stop" }, pod: { labels: { "workflows.argoproj.io/on-exit": "true" } } }],
  ["ShuttingDown", { spec: { shutdown: "Terminate" }, pod: { labels: { "workflows.argoproj.io/on-exit": "true" } } }],
  ["NoNode", { pod: { name: "build-7" } }],
  [undefined, { status: offloaded }],
  ["NoNode", { status: offloaded, pod: { name: "other" } }],
  ["OffloadedDaemon", { status: offloaded, template: { daemon: true } }],
  ["OffloadedAndFailed", { status: offloaded, pod: { phase: "Failed" } }],
  ["DaemonStarted", { node: { daemoned: true } }],
  ["StaleReads", { watchdog: { readsAreFresh: false }, mode: "observe" }],
  ["Observing", { mode: "observe", watchdog: { missingPermissions: ["patch pods"] } }],
  ["MissingPermission", { watchdog: { missingPermissions: ["patch pods"] } }],
  ["TooManyEnforcements", { watchdog: { hasRoom: false } }],
])("the hold is %s in situation %#", (name, changes) => expect(holdOn(changes)).toBe(name));

test("the note of holds keeps outages, and pauses until their grace is over", () => {
  const pauses = { pause: Infinity, "pause.a": T0 - 299_000, "pause.b": T0 - 300_000 };
  const written = writeHoldsNote({ outages: ["a/ImagePullFailed r.test"], pauses }, T0);
  expect(written).toBe(
    `{"version":1,"outages":["a/ImagePullFailed r.test"],"pauses":{"pause":null,"pause.a":${T0 - 299_000}}}`,
  );
  expect(readHoldsNote(written).pauses).toEqual({ pause: Infinity, "pause.a": T0 - 299_000 });
  expect(writeHoldsNote({ outages: [], pauses: { pause: T0 - 300_000 } }, T0)).toBeNull();
});
