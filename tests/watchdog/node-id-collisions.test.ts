// Two steps whose 32-bit node ids collide. The later node has a 64-bit id.
import { describe, expect, test } from "@jest/globals";
import { writeChange } from "../../cli/inspect/recording.ts";
import { redact } from "../../cli/inspect/redaction.ts";
import { argoHasActedOn } from "../../core/argo/confirmation.ts";
import { nodeIdOfPod, podNameOf } from "../../core/argo/identity.ts";
import { digestNodeName, findNodeByName, nodeIdOf, nodeOf, retryParentOf } from "../../core/argo/node.ts";
import { sequelOf } from "../../core/argo/podless.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { lastMoveOf, noteKeyOf, withMove } from "../../core/decision/move-note.ts";
import { resolveNodeId } from "../../sandbox/argo/workflow.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { buildCollidingSpec, PARALLEL_COLLISION, SEQUENTIAL_COLLISION, WIDE_HASH } from "../support/collisions.ts";
import { newPod, T0 } from "../support/pods.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { MINUTE } from "../support/rig.ts";
import { cluster, phasesOf } from "../support/sick-cluster.ts";
import { steps } from "../support/steps.ts";
import { readUpstreamItems } from "../support/upstream.ts";

const policy = "deadlines: { VolumeSourceMissing: 1m, QuotaTooSmall: 1m }";
const withRetry = (template: object) => ({ ...template, retryStrategy: { limit: 1 } });
const stalled = withRetry(steps.secretVolume("absent"));
const healthy = withRetry(steps.runsFor(600));
const describeAttempts = (run) => run.attempts().map(({ id, phase }) => `${WIDE_HASH.test(id) ? 64 : 32} ${phase}`);
const [FIRST, SECOND] = PARALLEL_COLLISION.map((step) => `job[0].${step}`);

describe("the watchdog", () => {
  test.each([
    ["64-bit", healthy, stalled, ["32 Succeeded", "64 Failed", "32 Failed"]],
    ["32-bit", stalled, healthy, ["32 Failed", "32 Failed", "64 Succeeded"]],
  ])("fails and retries the step with the %s id, and not its twin", async (_width, first, second, expected) => {
    const { rig } = await cluster({ policy, sick: [] });
    const run = rig.submit("a", "job", buildCollidingSpec("parallel", first, second));
    await rig.advance(15 * MINUTE);
    expect([run.phase(), describeAttempts(run), run.stranded()]).toEqual(["Failed", expected, []]);

    const failedIds = run.failed().map(({ id }) => id);
    expect(failedIds).toHaveLength(2);
    expect(rig.logged("retry ended").map(({ nodeId }) => nodeId)).toEqual(failedIds);
    const { out } = await stallwatch("history", "-A", "-f", file(run.workflow()), "-o", "json");
    expect(out.match(/(?<="nodeId": ")[^"]+/g).sort()).toEqual(failedIds.toSorted());
  });

  test("applies no-retry to the Retry node of the 64-bit attempt, and not to its twin's", async () => {
    const { rig } = await cluster({ policy, sick: [] });
    const metadata = { annotations: { "stallwatch.io/outcome": "no-retry" } };
    const run = rig.submit("a", "job", buildCollidingSpec("parallel", healthy, { ...stalled, metadata }));
    await rig.advance(15 * MINUTE);
    expect(describeAttempts(run)).toEqual(["32 Succeeded", "64 Failed"]);
    expect(findNodeByName(readWorkflow(run.workflow()), FIRST).phase).toBe("Succeeded");
  });

  test("fails a 64-bit step with no pod, and the webhook does not block its twin", async () => {
    const { rig, allow } = await refusingCluster({ policy });
    const metadata = { annotations: { "stallwatch.io/deadline.QuotaTooSmall": "never" } };
    const run = rig.submit("a", "job", buildCollidingSpec("parallel", { ...steps.succeeds, metadata }, steps.succeeds));
    const blockedIds = new Set<string>();
    rig.store.subscribe("workflows", ({ object }) => {
      for (const { id, message } of Object.values(object.status?.nodes ?? {}))
        if (message?.includes("stallwatch is about to fail")) blockedIds.add(id);
    });
    await rig.advance(6 * MINUTE);
    expect(describeAttempts(run)).toEqual(["32 Pending", "64 Failed"]);
    expect([...blockedIds]).toEqual([run.attempts()[1].id]);
    allow(2);
    await rig.advance(2 * MINUTE);
    expect(phasesOf(run)).toEqual(["Succeeded", "Failed"]);
  });

  test("moves a pod with a 64-bit id without using an attempt", async () => {
    const { rig, kubelet, results } = await cluster({ sick: [] });
    const run = rig.submit("a", "job", buildCollidingSpec("sequential", steps.runsFor(60), steps.runsFor(20)));
    await rig.advance(MINUTE / 2);
    kubelet.break("m1", "sandbox");
    await rig.advance(10 * MINUTE);
    expect(run.attempts().map(({ displayName }) => displayName)).toEqual(SEQUENTIAL_COLLISION);
    expect([describeAttempts(run), results()]).toEqual([["32 Succeeded", "64 Succeeded"], ["started"]]);
  });
});

describe("node lookup", () => {
  /** Returns a Workflow whose nodes were created in the order of `names`. */
  function buildWorkflow(...names: string[]) {
    const nodes = {};
    for (const name of names) {
      const fields = name.endsWith(")") ? { type: "Pod", phase: "Failed", message: "failed" } : { type: "Retry" };
      nodes[resolveNodeId("job", name, nodes)] = { name, ...fields };
    }
    return readWorkflow({ metadata: { name: "job" }, status: { nodes } });
  }

  test("the simulator gives a colliding name the id that Argo does", () => {
    const { nodes } = readUpstreamItems("wide-node-id")[0].status;
    const { ["build-18423130416388901309"]: wideNode, ...otherNodes } = nodes;
    expect(resolveNodeId("build", wideNode.name, otherNodes)).toBe(wideNode.id);
    expect(resolveNodeId("build", wideNode.name, { [wideNode.id]: wideNode })).toBe(wideNode.id);
    expect(resolveNodeId("build", wideNode.name, {})).toBe("build-2733709309");
  });

  test.each([FIRST, SECOND])("an attempt of %s has its own Retry node as its parent", (name) => {
    const workflow = buildWorkflow(FIRST, SECOND, `${SECOND}(0)`, `${FIRST}(0)`);
    expect(retryParentOf(workflow, findNodeByName(workflow, `${name}(0)`)).name).toBe(name);
  });

  test.each([
    [FIRST, false],
    [SECOND, true],
  ])("a retry of %s confirms the failure of the second step: %s", (retriedName, expected) => {
    const names = [FIRST, SECOND, `${FIRST}(0)`, `${SECOND}(0)`];
    const after = buildWorkflow(...names, `${retriedName}(1)`);
    expect(argoHasActedOn(after, findNodeByName(after, `${SECOND}(0)`), false)).toBe(expected);

    const before = buildWorkflow(...names);
    const mark = { nodeId: findNodeByName(before, `${SECOND}(0)`).id, message: "failed", endRetries: false };
    const created = new Set([digestNodeName(`${retriedName}(1)`)]);
    expect(sequelOf(before, mark, newPod({}), created).kind).toBe(expected ? "stop" : "watch");
  });

  test.each([
    ["1", 242],
    ["4294967295", 242],
    ["18446744073709551615", 232],
  ])("a pod name with the hash %s keeps %i characters of its prefix", (hash, prefixLength) => {
    const name = "w".repeat(240);
    const id = `${name}-${hash}`;
    const workflow = readWorkflow({ metadata: { name }, status: { nodes: { [id]: { templateName: "template" } } } });
    const podName = podNameOf(workflow, nodeOf(workflow, id));
    expect(podName).toBe(`${`${name}-template`.slice(0, prefixLength)}-${hash}`);
    expect(nodeIdOfPod(name, podName)).toBe(id);
  });

  test("colliding steps share the move note key that 0.2.0's webhook reads, and their moves are counted apart", () => {
    const ownerReferences = [{ apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "job", uid: "u" }];
    const getKey = (name: string) =>
      noteKeyOf({ metadata: { ownerReferences, annotations: { "workflows.argoproj.io/node-name": name } } });
    expect([getKey(FIRST), getKey(SECOND)]).toEqual(Array(2).fill(`move.${nodeIdOf("u", FIRST)}`));

    const moves = ["first", "second"].map((pod) => ({ pod, podUid: pod, firstPodAt: 0, progress: "moved" }));
    const note = moves.reduce((previous, move) => withMove(previous, {}, move), undefined);
    expect(moves.map(({ pod }) => lastMoveOf(note, pod))).toMatchObject([
      { podUid: "first", count: 1 },
      { podUid: "second", count: 1 },
    ]);
  });
});

describe.each(["explain", "replay"])("%s", (command) => {
  const [workflow, pod] = readUpstreamItems("wide-node-id");
  const { ["build-18423130416388901309"]: wideNode, ...otherNodes } = workflow.status.nodes;

  function buildArguments(nodes: object): string[] {
    const objects = [{ ...workflow, status: { ...workflow.status, nodes } }, pod];
    if (command === "explain") return [command, "-f", file(objects), "--at", "2026-01-01T00:45:00Z"];
    const changes = [T0, T0 + 45 * MINUTE].flatMap((at) =>
      objects.map((object) => writeChange({ at, type: "MODIFIED", object: redact(object.kind, object) })),
    );
    return [command, file(changes.join(""))];
  }

  test("finds the node of a pod with a 64-bit hash", async () => {
    expect(await stepsOf(...buildArguments({ ...otherNodes, [wideNode.id]: wideNode }))).toMatchObject([
      { pod: pod.metadata.name, cause: "ConfigMissing", verdict: "fail" },
    ]);
  });

  test.each([
    ["other nodes", otherNodes],
    ["no nodes", {}],
  ])("does not fail a pod whose Workflow has %s", async (_description, nodes) => {
    const reports = await stepsOf(...buildArguments(nodes));
    expect(reports.filter((report) => report.pod)).toMatchObject([{ verdict: "wait" }]);
    const { out } = await stallwatch(...buildArguments(nodes));
    expect(out.replace(/\s+/g, " ")).toContain("the Workflow has no node for this pod");
  });
});
