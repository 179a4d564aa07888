import { isRecord, type Json, record, text, texts, time } from "../json/fields.ts";
import type { Workflow } from "./workflow.ts";

/** An entry of a Workflow's node map. */
export interface Node {
  id: string;
  name: string;
  type: string;
  phase: string;
  message: string;
  finished: boolean;
  daemoned: boolean;
  /** With the id, it tells an attempt from the one that `argo retry` puts in its place. */
  startedAt: number | undefined;
  machine: string;
  exitCode: string | undefined;
  templateName: string;
  boundaryId: string;
  children: string[];
  raw: Json;
}

const FINISHED = ["Succeeded", "Failed", "Error", "Skipped", "Omitted"];

export function nodeOf({ map }: Workflow, id: string): Node | undefined {
  const raw = map.nodes && Object.hasOwn(map.nodes, id) ? map.nodes[id] : undefined;
  if (!isRecord(raw)) return undefined;
  return {
    id,
    name: text(raw.name),
    type: text(raw.type),
    phase: text(raw.phase),
    message: text(raw.message),
    finished: FINISHED.includes(text(raw.phase)),
    daemoned: raw.daemoned === true,
    startedAt: time(raw.startedAt),
    machine: text(raw.hostNodeName),
    exitCode: text(record(raw.outputs).exitCode) || undefined,
    templateName: text(record(raw.templateRef).template) || text(raw.templateName),
    boundaryId: text(raw.boundaryID),
    children: texts(raw.children),
    raw,
  };
}

/** Reading a large Workflow's nodes again for each of its steps would take minutes. */
const everyNode = new WeakMap<Workflow, readonly Node[]>();

export function allNodes(workflow: Workflow): readonly Node[] {
  return everyNode.getOrInsertComputed(workflow, ({ map }) =>
    Object.keys(map.nodes ?? {}).flatMap((id) => nodeOf(workflow, id) ?? []),
  );
}

const nodeIdsByName = new WeakMap<Workflow, ReadonlyMap<string, string>>();

/**
 * Returns the node named `nodeName`. Its id cannot be computed from the name: from Argo 4.0.12 and 4.1.4, a node gets a
 * 64-bit hash if another node already has its 32-bit hash.
 */
export function findNodeByName(workflow: Workflow, nodeName: string): Node | undefined {
  const index = nodeIdsByName.getOrInsertComputed(
    workflow,
    ({ map }) => new Map(Object.entries(map.nodes ?? {}).map(([id, raw]) => [text(record(raw).name), id])),
  );
  const id = index.get(nodeName);
  return id === undefined ? undefined : nodeOf(workflow, id);
}

/** Argo's 32-bit FNV-1a id for `nodeName`. It can belong to another node, so look nodes up with `findNodeByName`. */
export function nodeIdOf(workflowName: string, nodeName: string): string {
  return nodeName === workflowName ? workflowName : `${workflowName}-${hashName(nodeName, FNV_PRIME)}`;
}

const FNV_PRIME = 0x01000193;
/** Any other large odd multiplier gives a hash that collides independently of FNV-1a. */
const SECOND_MULTIPLIER = 0x9e3779b1;

function hashName(name: string, multiplier: number): number {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(name)) hash = Math.imul(hash ^ byte, multiplier);
  return hash >>> 0;
}

/** Returns a short 64-bit key for `nodeName`, which can be long. It distinguishes names whose 32-bit ids collide. */
export function digestNodeName(nodeName: string): string {
  return `${hashName(nodeName, FNV_PRIME)}-${hashName(nodeName, SECOND_MULTIPLIER)}`;
}

/** The Retry node of which this is an attempt. Hooks are its children too, so the name decides: `parent(n)`. */
export function retryParentOf(workflow: Workflow, node: Node): Node | undefined {
  const parentName = node.name.replace(/\(\d+\)$/, "");
  const parent = parentName === node.name ? undefined : findNodeByName(workflow, parentName);
  return parent?.type === "Retry" ? parent : undefined;
}

/** The steps and DAG nodes that enclose this one, innermost first. */
export function boundariesOf(workflow: Workflow, node: Node): Node[] {
  const found = new Map<string, Node>();
  for (let at = nodeOf(workflow, node.boundaryId); at && !found.has(at.id); at = nodeOf(workflow, at.boundaryId))
    found.set(at.id, at);
  return [...found.values()];
}

/** Whether the node of this name is inside the other. */
export function isWithin(name: string, outer: string): boolean {
  return name.startsWith(outer) && /[.([]/.test(name.charAt(outer.length));
}

/** What all attempts of a step have in common, whichever of the retries around it made them. */
export function stepNameOf(nodeName: string): string {
  return nodeName.replace(/\(\d+\)/g, "");
}

/** The members of a containerSet. Only Container nodes are followed, because `children` also links later steps. */
export function containerNodesOf(workflow: Workflow, node: Node): Node[] {
  const found = new Map<string, Node>();
  const pending = [...node.children];
  for (const id of pending) {
    const child = found.has(id) ? undefined : nodeOf(workflow, id);
    if (child?.type !== "Container" || child.boundaryId !== node.id) continue;
    found.set(id, child);
    pending.push(...child.children);
  }
  return [...found.values()];
}
