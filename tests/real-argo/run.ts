// A handle on one submitted workflow. It reads the stage's record, so waiting costs the API server nothing.
import { isDeepStrictEqual } from "node:util";
import { brotliDecompressSync, gunzipSync, zstdDecompressSync } from "node:zlib";
import { expect } from "@jest/globals";
import { isFinal, W } from "../../sandbox/argo/workflow.ts";
import { kubeconfig, run as runProgram } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { S } from "./templates.ts";

const timeout = Number(process.env.SCENARIO_TIMEOUT ?? 300) * 1000;
export const soon = <T>(check: () => T | Promise<T>) => eventually(check, { timeout, interval: 500 });

export function storageOf({ status = {} }) {
  if (status.offloadNodeStatusVersion) return "offloaded";
  if (!status.compressedNodes) return "inline";
  return { H4sI: "gzip", KLUv: "zstd" }[status.compressedNodes.slice(0, 4)] ?? "brotli";
}

export const causeOf = ({ message = "" }) => /^stallwatch: (\w+): /.exec(message)?.[1];
const lineOf = (node) => [node.displayName, node.phase, causeOf(node)].filter(Boolean).join(" ");
const hasRun = ({ status }) =>
  status.containerStatuses?.some(
    ({ name, state }) =>
      name === "main" && (state.running || ["Completed", "Error"].includes(state.terminated?.reason)),
  );

export async function submitRun(stage, spec: object, given, instanceId?: string) {
  const { client, history } = stage;
  const labels = instanceId && { [`${W}controller-instanceid`]: instanceId };
  const object = {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Workflow",
    metadata: { name: "job", labels, ...given },
    spec,
  };
  const created = await client.create({ plural: "workflows", namespace: given.namespace }, object);
  const { name, namespace, uid } = created.metadata;

  const decoded = new WeakMap();
  function nodesIn(workflow) {
    const storage = storageOf(workflow);
    if (storage === "inline") return Object.values(workflow.status?.nodes ?? {});
    const decode = async () => {
      if (storage === "offloaded") return stage.offloadedNodes(workflow);
      const unpack = { gzip: gunzipSync, zstd: zstdDecompressSync, brotli: brotliDecompressSync }[storage];
      return JSON.parse(unpack(Buffer.from(workflow.status.compressedNodes, "base64")).toString());
    };
    if (!decoded.has(workflow)) decoded.set(workflow, decode().then(Object.values));
    return decoded.get(workflow);
  }

  /** The nodes that differ across each write of ours, which is one that changes `last-failure`. */
  async function changedByUs() {
    const lastFailure = ({ metadata }) => metadata.annotations?.[`${S}last-failure`];
    const changed = [];
    for (const [index, after] of run.states().entries()) {
      const before = run.states()[index - 1] ?? after;
      if (lastFailure(before) === lastFailure(after)) continue;
      const [old, current] = [await nodesIn(before), await nodesIn(after)];
      expect(current).toHaveLength(old.length);
      // An inherited retry is used up by repeating a child, and a merge patch drops a null.
      const plain = (node) =>
        node.type === "Retry" ? { finishedAt: null, ...node, children: [...new Set(node.children)] } : node;
      changed.push(...current.filter((node) => !old.some((one) => isDeepStrictEqual(plain(one), plain(node)))));
    }
    return changed;
  }

  const run = {
    name,
    namespace,
    address: { plural: "workflows", namespace, name },
    podAddress: (pod) => ({ plural: "pods", namespace, name: pod.metadata.name }),
    states: () => history.workflows.get(uid) ?? [created],
    workflow: () => run.states().at(-1),
    nodesIn,
    nodes: async () => nodesIn(run.workflow()),
    /** Every state of every pod that the workflow has had. */
    podStories: () => [...history.pods.values()].filter(([pod]) => pod.metadata.ownerReferences?.[0].uid === uid),
    pods: () =>
      run
        .podStories()
        .map((states) => states.at(-1))
        .filter(({ isGone }) => !isGone),
    /** `name Phase Cause` for each node that does work. Only a message of ours gives a cause. */
    outline: async () =>
      (await run.nodes())
        .filter(({ type }) => ["Pod", "HTTP", "Container", "Suspend", "Skipped"].includes(type))
        .map(lineOf)
        .sort(),
    reaches: (...lines: string[]) => soon(async () => expect(await run.outline()).toEqual(lines.sort())),
    /** Waits for the node of this display name to match. */
    node: (displayName: string, expected = {}) =>
      soon(async () => {
        const node = (await run.nodes()).find((node) => node.displayName === displayName);
        expect(node).toMatchObject(expected);
        return node;
      }),
    /** Waits for that node's pod to exist and to pass the check. */
    pod: (displayName: string, check = (pod) => void pod) =>
      soon(async () => {
        const { id } = await run.node(displayName);
        const pod = run.pods().find(({ metadata }) => metadata.annotations[`${W}node-id`] === id);
        expect(pod).toBeDefined();
        check(pod);
        return pod;
      }),
    /** The parameters that a step was given. */
    inputsOf: async (displayName: string) =>
      Object.fromEntries((await run.node(displayName)).inputs.parameters.map(({ name, value }) => [name, value])),
    argo: (...args: string[]) =>
      runProgram("argo", [...args, name, "--namespace", namespace, "--kubeconfig", kubeconfig]),

    /** The workflow ends in this phase with exactly these nodes, and the promises have been kept. */
    async ends(phase: string, ...lines: string[]) {
      await soon(() => expect(run.workflow().status?.phase).toMatch(/Succeeded|Failed|Error/));
      // Argo can finish a running pod's node first, in which case our message follows.
      const isAsExpected = async () =>
        expect([run.workflow().status.phase, await run.outline()]).toEqual([phase, lines.sort()]);
      await eventually(isAsExpected, { timeout: 30_000, interval: 500 });
      await run.keptPromises();
    },

    async keptPromises() {
      const marked = () => run.podStories().filter((states) => states.at(-1).metadata.annotations[`${S}verdict`]);
      await soon(() => {
        for (const { metadata, status, isGone } of marked().map((states) => states.at(-1))) {
          const left = [metadata.name, status.phase, metadata.labels[`${S}enforcing`], metadata.finalizers];
          if (!isGone) expect(left).toEqual([metadata.name, "Failed", undefined, undefined]);
        }
      });
      for (const states of marked()) {
        const markedAt = states.findIndex(({ metadata }) => metadata.annotations[`${S}verdict`]);
        const ranLater = !states.slice(0, markedAt + 1).some(hasRun) && states.some(hasRun);
        expect({ pod: states[0].metadata.name, ranLater }).toMatchObject({ ranLater: false });
      }
      expect(
        (await run.nodes()).filter((node) => node.type !== "Suspend" && causeOf(node) && !isFinal(node.phase)),
      ).toEqual([]);
      expect((await changedByUs()).filter((node) => !causeOf(node))).toEqual([]);
      expect(stage.logLines("watchdog", namespace).filter((line) => /"level":(50|"error")/.test(line))).toEqual([]);
    },

    /** Enough to find a fault without running it again. */
    async story() {
      const changes = new Map();
      const lines = [];
      const note = (at, subject, state) => {
        if (changes.get(subject) !== state)
          lines.push(`${new Date(at ?? 0).toISOString().slice(11, 22)} ${subject}: ${state}`);
        changes.set(subject, state);
      };
      for (const workflow of run.states()) {
        note(
          workflow.seenAt,
          "workflow",
          `${workflow.status?.phase} ${storageOf(workflow)} ${workflow.status?.message ?? ""}`,
        );
        for (const { type, displayName, phase, message = "", outputs, taskResultSynced } of await nodesIn(workflow))
          note(
            workflow.seenAt,
            `${type} ${displayName}`,
            `${phase} ${message.slice(0, 100)} ${JSON.stringify({ outputs, taskResultSynced })}`,
          );
      }
      for (const { metadata, spec, status, isGone, seenAt } of run.podStories().flat()) {
        const containers = (status.containerStatuses ?? []).map(
          ({ name, state }) => `${name}=${Object.values(state)[0]?.reason ?? "running"}`,
        );
        const facts = {
          completed: metadata.labels[`${W}completed`],
          enforcing: metadata.labels[`${S}enforcing`],
          order: JSON.parse(metadata.annotations[`${S}verdict`] ?? "{}").order,
          deadline: spec.activeDeadlineSeconds,
          deleted: metadata.deletionTimestamp,
        };
        note(
          seenAt,
          `pod ${metadata.name}/${metadata.uid.slice(0, 4)}`,
          `${isGone ? "gone" : status.phase} ${status.reason ?? ""} ${containers} ${JSON.stringify(facts)}`,
        );
      }
      const complaints = stage.logLines("argo", namespace).filter((line) => /level=(warn|error)/i.test(line));
      const logs = [...stage.logLines("watchdog", namespace).slice(-15), ...complaints.slice(-5)];
      return [`--- ${namespace}/${name}`, ...lines.sort(), ...logs.map((line) => line.slice(0, 400))].join("\n");
    },
  };
  return run;
}
