import { expect, test } from "@jest/globals";
import { noteKeyOf, withMove } from "../../core/decision/move-note.ts";
import { KubeClient } from "../../kube/client.ts";
import { jsonPatch } from "../../sandbox/api/patches.ts";
import { DEFAULT_STATE } from "../../watchdog/state.ts";
import { openMutation } from "../../webhook/mutate.ts";
import { MINUTE, openRig, SECOND } from "../support/rig.ts";

const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";
const MOVED = "stallwatch.io/moved";
const avoiding = {
  weight: 100,
  preference: { matchFields: [{ key: "metadata.name", operator: "NotIn", values: ["m1"] }] },
};

function podOf(nodeName: string, spec = {}, metadata = {}) {
  const ownerReferences = [{ apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "wf", uid: "u" }];
  const annotations = { "workflows.argoproj.io/node-name": nodeName };
  const labels = { "workflows.argoproj.io/workflow": "wf" };
  return {
    kind: "Pod",
    metadata: { name: nodeName, labels, annotations, ownerReferences, ...metadata },
    spec,
    status: {},
  };
}

/** The first attempt of step `a`, in namespace `team`, has been moved off m1. */
async function afterAMove(progress = "noted") {
  const rig = openRig();
  for (const name of ["team", "other"]) rig.setMode(name, "enforce");
  const at = rig.clock.now();
  const move = {
    pod: "wf.a(0)",
    podUid: "old",
    firstPodAt: at,
    machine: "m1",
    at,
    cause: "SandboxFailed",
    stage: "sandbox",
    spent: 0,
    progress,
  };
  const note = withMove(undefined, { namespace: "team", workflow: "wf", workflowUid: "u" }, move);
  rig.setState({ [noteKeyOf(podOf("wf.a(0)"))]: JSON.stringify(note) });
  const client = new KubeClient(rig.sandbox.api.transport, rig.clock);
  const mutation = openMutation({ client, log: rig.log, rules: rig.rules, state: DEFAULT_STATE });
  void mutation.start();
  await rig.advance(SECOND);

  async function admit(object, rest = {}) {
    const body = JSON.stringify({
      request: { namespace: "team", operation: "CREATE", ...rest, object, oldObject: null },
    });
    const answer = mutation.answer(mutation.parse(body).request);
    await rig.advance(SECOND);
    const { patch = btoa("[]") } = (await answer).response;
    return jsonPatch(object, JSON.parse(atob(patch)));
  }
  return { rig, admit };
}

const required = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions: [] }] } };
const liking = (weight: number) => ({ weight, preference: { matchExpressions: [] } });

test.each([
  ["none", undefined, { nodeAffinity: { [PREFERRED]: [avoiding] } }],
  ["a pod affinity", { podAffinity: { a: 1 } }, { podAffinity: { a: 1 }, nodeAffinity: { [PREFERRED]: [avoiding] } }],
  ["a required term", { nodeAffinity: required }, { nodeAffinity: { ...required, [PREFERRED]: [avoiding] } }],
  [
    "a slight preference",
    { nodeAffinity: { [PREFERRED]: [liking(10)] } },
    { nodeAffinity: { [PREFERRED]: [liking(10), avoiding] } },
  ],
  [
    "a strong one",
    { nodeAffinity: { [PREFERRED]: [liking(100)] } },
    { nodeAffinity: { [PREFERRED]: [liking(100), avoiding, avoiding, avoiding] } },
  ],
])("a replacement keeps its own affinity (%s), and a second call adds nothing", async (_name, affinity, expected) => {
  const { admit } = await afterAMove();
  const steered = await admit(podOf("wf.a(0)", { affinity }));
  expect(steered.spec.affinity).toEqual(expected);
  expect(JSON.parse(steered.metadata.annotations[MOVED])).toMatchObject({
    avoids: ["m1"],
    last: { podUid: "old", count: 1 },
  });
  expect(await admit(steered)).toEqual(steered);
});

test.each([
  ["a later attempt is steered", "wf.a(1)", "team", 0, true],
  ["another step is not", "wf.b(0)", "team", 0, false],
  ["nor a pod in another namespace that claims the same owner", "wf.a(0)", "other", 0, false],
  ["a move that has not ended steers for hours", "wf.a(1)", "team", 121 * MINUTE, true],
  ["and not once its note has expired", "wf.a(1)", "team", 121 * MINUTE, false, "started"],
])("%s", async (_name, nodeName, namespace, wait, expected, ...[progress]) => {
  const { rig, admit } = await afterAMove(progress);
  await rig.advance(wait);
  const annotations = { "workflows.argoproj.io/node-name": nodeName, [MOVED]: "forged" };
  const { spec, metadata } = await admit(podOf(nodeName, {}, { annotations }), { namespace });
  expect([spec.affinity !== undefined, metadata.annotations[MOVED]]).toEqual([
    expected,
    expected ? '{"version":1,"avoids":["m1"]}' : undefined,
  ]);
});

test.each([
  ["a dry run is told which pod is moving", "wf.a(0)", true, "old"],
  ["or that none is", "wf.b(0)", true, "none"],
  ["a real update is left alone", "wf.a(0)", false, undefined],
])("with the probe's label, %s", async (_name, nodeName, dryRun, expected) => {
  const { admit } = await afterAMove();
  const probed = await admit(podOf(nodeName, {}, { labels: { "stallwatch.io/probe": "true" } }), {
    operation: "UPDATE",
    dryRun,
  });
  expect(probed.metadata.annotations["stallwatch.io/probe"]).toBe(expected);
});
