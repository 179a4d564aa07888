import * as z from "zod";
import { type Json, parseJson, record, stringMap } from "../json/fields.ts";
import type { Mark } from "./mark.ts";
import { keys } from "./names.ts";
import { isNearArgosLimit, type Workflow } from "./workflow.ts";

const VERSION = 1;
/** About 20 KiB. A failure that is left out can still be read from its node, until `argo retry` removes that. */
const MOST_ACTIONS = 100;
/** An object's annotations must fit in 256 KiB, with our history and marks at their largest. */
const ROOM_FOR_OTHERS = 64 * 1024;

const actionSchema = z.object({
  at: z.iso.datetime(),
  remedy: z.enum(["fail", "move", "stop-sidecars"]),
  cause: z.string().max(64),
  nodeId: z.string().max(300),
  pod: z.string().max(300),
  /** How long the step had waited. */
  seconds: z.number().nonnegative().optional(),
  /** The Kubernetes node that a pod was moved off. */
  machine: z.string().max(300).optional(),
});

/** One remedy that was applied to one attempt. */
export type Action = z.infer<typeof actionSchema>;

/** `stallwatch.io/history`. */
const historySchema = z.object({
  version: z.literal(VERSION),
  /** A resubmitted workflow has a copy of the annotation, and of the labels. */
  workflowUid: z.string(),
  /** The oldest first. */
  actions: z.array(actionSchema).max(MOST_ACTIONS),
  /** How many older ones there was no room for. */
  leftOut: z.object({ failures: z.int().nonnegative(), cures: z.int().nonnegative() }),
});

export type History = z.infer<typeof historySchema>;

/** Undefined unless stallwatch has written one on this very Workflow. */
export function readHistory({ uid, annotations }: Pick<Workflow, "uid" | "annotations">): History | undefined {
  const history = historySchema.safeParse(parseJson(annotations[keys.history])).data;
  return history?.workflowUid === uid ? history : undefined;
}

export function hasFailures(workflow: Workflow): boolean {
  const history = readHistory(workflow);
  return history !== undefined && (history.leftOut.failures > 0 || history.actions.some(isFailure));
}

export function failureAction({ at, cause, seconds }: Mark, nodeId: string, pod: string): Action {
  return { at, remedy: "fail", cause, nodeId, pod, seconds };
}

/**
 * The labels and the annotation that record these actions, and drop the latest failure of each node that Argo has taken
 * back. Undefined if that changes nothing.
 */
export function historyMetadata(
  workflow: Workflow,
  actions: readonly Action[],
  takenBack: readonly string[] = [],
): { labels: Json; annotations: Json } | undefined {
  const before = readHistory(workflow);
  const byKey = new Map([...(before?.actions ?? []), ...actions].map((one) => [keyOf(one), one]));
  const undone = takenBack.flatMap(
    (id) => before?.actions.findLast((one) => isFailure(one) && one.nodeId === id) ?? [],
  );
  if (byKey.size === (before?.actions.length ?? 0) && undone.length === 0) return undefined;
  for (const one of undone) byKey.delete(keyOf(one));

  const all = [...byKey.values()];
  // The cures are kept first, since nothing else remembers them.
  const byWorth = [...all.filter(isFailure), ...all.filter((one) => !isFailure(one))];
  const dropped = new Set(byWorth.slice(0, hasRoom(workflow) ? -MOST_ACTIONS : -1));
  const droppedFailures = [...dropped].filter(isFailure).length;
  const leftOut = {
    failures: (before?.leftOut.failures ?? 0) + droppedFailures,
    cures: (before?.leftOut.cures ?? 0) + dropped.size - droppedFailures,
  };
  const history: History = {
    version: VERSION,
    workflowUid: workflow.uid,
    actions: all.filter((one) => !dropped.has(one)),
    leftOut,
  };
  // Null removes a label that was copied from the workflow of which this is a resubmission.
  const labels = {
    [keys.failed]: all.some(isFailure) || leftOut.failures > 0 ? "true" : null,
    [keys.healed]: !all.every(isFailure) || leftOut.cures > 0 ? "true" : null,
  };
  return { labels, annotations: { [keys.history]: JSON.stringify(history) } };
}

/** A history goes in the write that fails a node, and must never be why that is refused. */
function hasRoom(workflow: Workflow): boolean {
  const others = stringMap(record(workflow.raw.metadata).annotations, (key) => key !== keys.history);
  return Buffer.byteLength(JSON.stringify(others)) < ROOM_FOR_OTHERS && !isNearArgosLimit(workflow);
}

function isFailure({ remedy }: Action): boolean {
  return remedy === "fail";
}

function keyOf({ remedy, nodeId, at }: Action): string {
  return `${remedy} ${nodeId} ${at}`;
}
