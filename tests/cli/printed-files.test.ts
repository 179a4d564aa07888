// What the argo command, Argo's server and a watch print.
import { expect, test } from "@jest/globals";
import { dump } from "js-yaml";
import { printedKind } from "../../cli/printed-kind.ts";
import { caseItems, file, stallwatch, stepsOf } from "./command-line.ts";

const yaml = (value) => dump(value, { sortKeys: true, noArrayIndent: true, noRefs: true });
const json = (value) => JSON.stringify(value, null, 2);
const at = ["--at", "2026-01-01T00:04:00Z"];
const [pod, ...events] = caseItems("tag-missing");
const list = { apiVersion: "v1", items: [pod, ...events], kind: "List", metadata: { resourceVersion: "" } };
const bare = (object) => ({ ...object, apiVersion: undefined, kind: undefined });

const stored = (name) => ({ name, namespace: "team-a", uid: name, creationTimestamp: "2026-01-01T00:00:00Z" });
const spec = { arguments: {}, podMetadata: { annotations: { "stallwatch.io/deadline.ImageNotFound": "5" } } };
const queued = (name) => ({
  metadata: stored(name),
  spec,
  status: { finishedAt: null, phase: "Pending", startedAt: null },
});
const [a, b] = [queued("a"), queued("b")];

test.each([
  ["argo get -o yaml", yaml(a), ["a"]],
  ["argo get -o json", json(a), ["a"]],
  ["argo archive get -o json", JSON.stringify(a), ["a"]],
  ["argo list -o yaml", yaml([a, b]), ["a", "b"]],
  ["argo list -o json", json([a, b]), ["a", "b"]],
  ["an empty argo list", "[]\n", []],
  ["a list from Argo's server", json({ metadata: {}, items: [a, b] }), ["a", "b"]],
  ["that list in YAML", yaml({ metadata: {}, items: [a, b] }), ["a", "b"]],
  ["a watch of Argo's server", JSON.stringify({ result: { type: "ADDED", object: a } }), ["a"]],
  ["argo get, twice with >>", yaml(a) + yaml(b), ["a", "b"]],
  ["argo get, then argo list", yaml(a) + yaml([b]), ["a", "b"]],
  ["argo list, then argo get", yaml([a]) + yaml(b), ["a", "b"]],
])("%s gives its workflows", async (_name, content, names) => {
  const expected = names.map((workflow) => ({ workflow, cause: "WorkflowQueued" }));
  expect(await stepsOf("explain", "-f", file(content), ...at)).toMatchObject(expected);
});

test.each([
  ["argo get, then kubectl", yaml(a) + yaml(list)],
  ["argo list, then kubectl", yaml([a]) + yaml(list)],
  ["kubectl, then argo get", yaml(list) + yaml(a)],
  ["kubectl, then argo list", yaml(list) + yaml([a])],
  ["items that were taken out of API lists", json([a, ...list.items].map(bare))],
])("%s gives the pod and the workflow", async (_name, content) => {
  const steps = await stepsOf("explain", "-f", file(content), ...at);
  expect(steps.map(({ cause }) => cause)).toEqual(["ImageNotFound", "WorkflowQueued"]);
});

const printed = [
  ["WorkflowTemplate", { metadata: stored("t"), spec }, "spec"],
  ["ClusterWorkflowTemplate", { metadata: { name: "t", uid: "t" }, spec }, "spec"],
  ["CronWorkflow", { metadata: stored("c"), spec: { workflowSpec: spec }, status: {} }, "spec.workflowSpec"],
  ["Workflow", a, "spec"],
];

test.each(printed)("a %s that argo printed is linted as one", async (kind, object, path) => {
  expect(printedKind(object)).toBe(kind);
  const { out, status } = await stallwatch("lint", file(yaml(object)));
  expect([status, out]).toEqual([1, expect.stringContaining(`error: ${path}.podMetadata`)]);
});

test.each([
  ["a manifest with no kind", { metadata: { generateName: "a-" }, spec }, undefined],
  ["an object that has lost only its kind", { apiVersion: "argoproj.io/v1alpha1", ...a }, undefined],
  ["a Node", { metadata: { uid: "n" }, status: { nodeInfo: {} } }, "Node"],
  ["a Namespace", { metadata: { uid: "n", labels: { "kubernetes.io/metadata.name": "a" } } }, "Namespace"],
])("%s", (_name, object, kind) => expect(printedKind(object)).toBe(kind));

const running = { ...a, metadata: { ...a.metadata, labels: { "workflows.argoproj.io/phase": "Running" } } };

test.each(["status:", "  phase:", "  startedAt:"])("argo get that ends before %j is cut off", async (end) => {
  const { status, err } = await stallwatch("explain", "-f", file(yaml(running).split(`\n${end}`)[0]));
  expect([status, err]).toEqual([2, expect.stringContaining("cut off")]);
});

const watch = (...changes) => changes.map(([type, object]) => json({ type, object })).join("\n");
const added = list.items.map((object) => ["ADDED", object]);
const successor = { ...pod, metadata: { ...pod.metadata, uid: "next" } };
const bookmark = { kind: "Pod", metadata: { resourceVersion: "9" } };

test.each([
  ["a deleted pod is not judged", [...added, ["DELETED", pod]], 0],
  ["nor is it when an older copy follows", [["DELETED", pod], ...added], 0],
  ["a pod that took its name is", [...added, ["DELETED", pod], ["ADDED", successor]], 1],
  [
    "even when the deletion comes late",
    [
      ["ADDED", successor],
      ["DELETED", pod],
    ],
    1,
  ],
  [
    "a deleted workflow waits for nothing",
    [
      ["ADDED", a],
      ["ADDED", b],
      ["DELETED", a],
    ],
    1,
  ],
  ["a bookmark is no pod", [...added, ["BOOKMARK", bookmark]], 1],
])("in a watch, %s", async (_name, changes, count) => {
  expect(await stepsOf("explain", "-f", file(watch(...changes)), ...at)).toHaveLength(count);
});

test("an Event that expired in a watch still dates the stall", async () => {
  const content = watch(["ADDED", pod], ...events.map((event) => ["DELETED", event]));
  expect(await stepsOf("explain", "-f", file(content), ...at)).toMatchObject([{ since: "2026-01-01T00:00:06Z" }]);
});

test("explain says that it left out what was deleted, and lint does not check it", async () => {
  const path = file(watch(["DELETED", a]));
  expect((await stallwatch("explain", "-f", path)).err).toContain("left out 1 object(s) that a watch event shows as");
  expect(await stallwatch("lint", path)).toMatchObject({ status: 0, out: "No problems found.\n" });
});
