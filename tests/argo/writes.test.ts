import { brotliCompressSync, gzipSync, zstdCompressSync } from "node:zlib";
import { describe, expect, test } from "@jest/globals";
import { nodeOfPod } from "../../core/argo/identity.ts";
import { newMark } from "../../core/argo/mark.ts";
import { readNodeMap } from "../../core/argo/node-map.ts";
import { nodeIdOf } from "../../core/argo/node.ts";
import { podGcFate } from "../../core/argo/pod-gc.ts";
import { failNodesPatch } from "../../core/argo/workflow-writes.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { newPod, T0 } from "../support/pods.ts";

const id = (name: string) => nodeIdOf("wf", name);
const node = (name: string, type: string, rest = {}) => [
  id(name),
  { id: id(name), name, type, phase: "Pending", templateName: "work", ...rest },
];
const owner = { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", name: "wf", uid: "u" };
const ATTEMPT = "wf.a(0)";
const pod = newPod({ name: id(ATTEMPT).replace("wf", "wf-work"), owner, machine: "m1" });

const nodes = Object.fromEntries([
  node("wf.a", "Retry", { children: [id(ATTEMPT)] }),
  node(ATTEMPT, "Pod", { children: [id(`${ATTEMPT}.x`), id("wf.later")], unknownField: 7 }),
  node(`${ATTEMPT}.x`, "Container", { boundaryID: id(ATTEMPT) }),
  node("wf.later", "Pod"),
]);
const templates = [
  {
    name: "work",
    outputs: {
      parameters: [
        { name: "p", valueFrom: { default: "none" } },
        { name: "q", valueFrom: {} },
      ],
    },
  },
];
const workflowWith = (status, spec = {}) =>
  readWorkflow({
    metadata: { namespace: pod.namespace, name: "wf", uid: "u", resourceVersion: "9" },
    spec: { templates, ...spec },
    status,
  });

function patchFor(status, endRetries = false) {
  const fields = {
    cause: "C",
    phase: "Failed",
    message: "stallwatch: C",
    at: "",
    podUid: pod.uid,
    nodeId: id(ATTEMPT),
    exitCode: "-1",
  };
  const mark = newMark({ ...fields, order: "fence-first", endRetries, machineLost: false });
  return failNodesPatch(workflowWith(status), [{ mark, pod, template: undefined, refused: [] }], T0);
}

/** A zstd frame of one raw block (RFC 8878) that declares a window of 2 ** (10 + `windowExponent`) bytes. */
function buildZstdFrame(text: string, windowExponent: number) {
  const block = Buffer.alloc(3);
  block.writeUIntLE((Buffer.byteLength(text) << 3) | 1, 0, 3);
  return Buffer.concat([Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, windowExponent << 3]), block, Buffer.from(text)]);
}

test("node ids are Argo's 32-bit FNV-1a", () => {
  expect([nodeIdOf("wf", "wf"), nodeIdOf("wf", "a"), nodeIdOf("wf", "foobar")]).toEqual([
    "wf",
    `wf-${0xe40c292c}`,
    `wf-${0xbf9cf968}`,
  ]);
});

test.each([
  ["its own pod", pod, true],
  ["a pod with its hash and another template's name", { ...pod, name: pod.name.replace("work", "play") }, false],
  ["a pod of an earlier workflow of that name", { ...pod, owner: { ...owner, uid: "old" } }, false],
  ["a pod in another namespace", { ...pod, namespace: "other" }, false],
  ["a pod with the name of a node that is not a Pod", { ...pod, name: id("wf.a").replace("wf", "wf-work") }, false],
])("a node and %s", (_name, candidate, isItsPod) => {
  expect(nodeOfPod(workflowWith({ nodes }), candidate) !== undefined).toBe(isItsPod);
});

describe("failing a node", () => {
  test("finishes it and its containers, with what later steps and retries read, and touches nothing else", () => {
    const { metadata, status } = patchFor({ nodes });
    expect(metadata.resourceVersion).toBe("9");
    expect(Object.keys(status)).toEqual(["nodes"]);
    expect(Object.keys(status.nodes)).toEqual([id(ATTEMPT), id(`${ATTEMPT}.x`)]);
    expect(status.nodes[id(ATTEMPT)]).toMatchObject({
      ...{
        phase: "Failed",
        message: "stallwatch: C",
        finishedAt: "2026-01-01T00:00:00Z",
        hostNodeName: "m1",
        unknownField: 7,
      },
      outputs: { exitCode: "-1", parameters: [{ name: "p", value: "none" }] },
    });
    expect(status.nodes[id(ATTEMPT)]).not.toHaveProperty("taskResultSynced");
  });

  test("completes its task result only in the books that this Argo keeps", () => {
    const unsynced = { ...nodes, [id(ATTEMPT)]: { ...nodes[id(ATTEMPT)], taskResultSynced: false } };
    expect(patchFor({ nodes: unsynced }).status.nodes[id(ATTEMPT)].taskResultSynced).toBe(true);
    expect(
      patchFor({ nodes, taskResultsCompletionStatus: { [id(ATTEMPT)]: false } }).status.taskResultsCompletionStatus,
    ).toEqual({ [id(ATTEMPT)]: true });
  });

  test("with no-retry finishes the Retry parent too", () => {
    expect(patchFor({ nodes }, true).status.nodes[id("wf.a")]).toMatchObject({
      phase: "Failed",
      outputs: { exitCode: "-1" },
    });
  });

  test.each([
    ["gzip", gzipSync],
    ["brotli", brotliCompressSync],
    ["zstd", zstdCompressSync],
  ])("in a %s map keeps every other node, and adds no inline one", (storage, compress) => {
    const { status } = patchFor({ compressedNodes: compress(JSON.stringify(nodes)).toString("base64") });
    expect(Object.keys(status)).toEqual(["compressedNodes"]);
    const expected = { ...nodes, ...patchFor({ nodes }).status.nodes };
    expect(readNodeMap(status)).toEqual({ storage, nodes: expected, unpackedSize: JSON.stringify(expected).length });
  });
});

test.each([
  ["brotli past the limit", () => brotliCompressSync(Buffer.alloc(33 * 2 ** 20), { params: { 1: 1 } }), "32 MiB"],
  ["zstd that asks for a gigabyte", () => buildZstdFrame("{}", 20), "32 MiB"],
  ["zstd past the limit", () => zstdCompressSync(Buffer.alloc(33 * 2 ** 20)), "32 MiB"],
  ["truncated zstd", () => zstdCompressSync('{"a":{}}').subarray(0, -2), "cannot be decoded"],
  ["gzip that is cut off", () => gzipSync("{}").subarray(0, 12), "cannot be decoded"],
  ["gzip of something else", () => gzipSync("[]"), "cannot be decoded"],
])("%s is unreadable", (_name, packed, problem) => {
  expect(readNodeMap({ compressedNodes: packed().toString("base64") })).toEqual({
    storage: "unreadable",
    problem: expect.stringContaining(problem),
  });
});

test.each([
  [undefined, "Failed", "keep"],
  [{ strategy: "OnPodCompletion" }, "Running", "delete"],
  [
    { strategy: "OnPodCompletion", labelSelector: { matchExpressions: [{ key: "gc", operator: "Exists" }] } },
    "Running",
    "keep",
  ],
  [{ strategy: "OnPodSuccess" }, "Succeeded", "keep"],
  [{ strategy: "OnWorkflowCompletion" }, "Running", "undecided"],
  [{ strategy: "OnWorkflowCompletion" }, "Failed", "delete"],
  [{ strategy: "OnWorkflowSuccess" }, "Failed", "keep"],
  [{ strategy: "OnWorkflowSuccess" }, "Succeeded", "delete"],
])("podGC %j in a %s workflow: %s", (podGC, phase, fate) => {
  expect(podGcFate(workflowWith({ phase }, { podGC }), pod)).toBe(fate);
});

test("nodes that would take far more memory than their size are not parsed", () => {
  const packed = gzipSync(`{"a":[${"{},".repeat(800_000)}{}]}`);
  expect(readNodeMap({ compressedNodes: packed.toString("base64") }).problem).toContain("1.5 million values");
});
