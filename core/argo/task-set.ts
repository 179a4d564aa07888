import * as z from "zod";
import { type Json, parseJson, record, text } from "../json/fields.ts";
import { readHistory } from "./history.ts";
import { keys } from "./names.ts";
import { type Node, nodeOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/**
 * Argo hands HTTP and plugin steps to the agent as the tasks of a WorkflowTaskSet, which has the workflow's name, and reads
 * their results from its status. An agent performs every task that is there, whatever has become of its node, so a task is
 * withdrawn before its node is failed. Argo 3.4 hands a task over only once, so the same write keeps a copy to put back.
 */

const VERSION = 1;
/** In characters, of up to three bytes each. An object's annotations may take 256 KiB. */
const ROOM = 80_000;

const withdrawnSchema = z.object({ version: z.literal(VERSION), tasks: z.record(z.string(), z.unknown()) });

export function hasResult(taskSet: Json | undefined, id: string): boolean {
  return Object.hasOwn(resultsIn(taskSet), id);
}

export function hasWithdrawn(taskSet: Json | undefined): boolean {
  return Object.keys(withdrawnFrom(taskSet)).length > 0;
}

/** A task that there is no room to copy stays until its node has been failed. Undefined if there is nothing to write. */
export function withdrawPatch(taskSet: Json | undefined, nodes: readonly Node[]): Json | undefined {
  const [tasks, copies] = [tasksIn(taskSet), { ...withdrawnFrom(taskSet) }];
  const removals: Record<string, null> = {};
  let room = ROOM - JSON.stringify(copies).length;
  for (const { id } of nodes.filter((node) => Object.hasOwn(tasks, node.id))) {
    const size = Object.hasOwn(copies, id) ? 0 : JSON.stringify({ [id]: tasks[id] }).length;
    if (size > room) continue;
    room -= size;
    copies[id] = tasks[id];
    removals[id] = null;
  }
  if (Object.keys(removals).length === 0) return undefined;
  const annotations = { [keys.withdrawn]: JSON.stringify({ version: VERSION, tasks: copies }) };
  // At the resourceVersion, since a result that has come since the read shows that the agent is at work.
  const { resourceVersion } = record(taskSet?.metadata);
  return { metadata: { resourceVersion, annotations }, spec: { tasks: removals } };
}

/**
 * Ends a withdrawal: the nodes that may still be waiting get their tasks back, and those that were `failed` lose any that Argo
 * has handed over again. A new agent would repeat the tasks that are done, so with a failure those go too.
 */
export function settlePatch(
  taskSet: Json | undefined,
  workflow: Workflow | undefined,
  failed: readonly Node[],
): Json | undefined {
  const [tasks, copies] = [tasksIn(taskSet), withdrawnFrom(taskSet)];
  const changes: Json = {};
  for (const [id, task] of Object.entries(copies))
    if (mayBeWaiting(workflow, id) && !Object.hasOwn(tasks, id) && !hasResult(taskSet, id)) changes[id] = task;
  for (const id of failed.length > 0 ? Object.keys(tasks) : [])
    if (isDone(taskSet, id) || failed.some((node) => node.id === id)) changes[id] = null;
  if (Object.keys(changes).length === 0 && !hasWithdrawn(taskSet)) return undefined;
  // Likewise, or a task that has been done since the read could be put back, or one that Argo has just handed over be missed.
  const { resourceVersion } = record(taskSet?.metadata);
  return { metadata: { resourceVersion, annotations: { [keys.withdrawn]: null } }, spec: { tasks: changes } };
}

/** Offloaded nodes cannot be read. A task that is not put back for one of those could be lost for good. */
function mayBeWaiting(workflow: Workflow | undefined, id: string): boolean {
  if (!workflow || workflow.over) return false;
  if (workflow.map.nodes) return nodeOf(workflow, id)?.finished === false;
  // The history is written together with the nodes that are failed.
  return !readHistory(workflow)?.actions.some(({ remedy, nodeId }) => remedy === "fail" && nodeId === id);
}

/** The agent has done that task, and Argo has yet to read the result. */
function isDone(taskSet: Json | undefined, id: string): boolean {
  return ["Succeeded", "Failed", "Error"].includes(text(record(resultsIn(taskSet)[id]).phase));
}

function tasksIn(taskSet: Json | undefined): Json {
  return record(record(taskSet?.spec).tasks);
}

function resultsIn(taskSet: Json | undefined): Json {
  return record(record(taskSet?.status).nodes);
}

function withdrawnFrom(taskSet: Json | undefined): Json {
  const annotation = text(record(record(taskSet?.metadata).annotations)[keys.withdrawn]);
  return withdrawnSchema.safeParse(parseJson(annotation)).data?.tasks ?? {};
}
