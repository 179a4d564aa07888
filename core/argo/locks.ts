import { record, records, text, texts } from "../json/fields.ts";
import type { Node } from "./node.ts";
import type { Workflow } from "./workflow.ts";

/** Mutexes and semaphores, as a Workflow's status tells of them. A lock's name is Argo's: `team-a/Mutex/deploy`. */

export interface Holder {
  namespace: string;
  workflow: string;
  /** Undefined if the whole workflow holds it, or its root node. */
  nodeId: string | undefined;
}

const WAITING = /^Waiting for (.+?) lock(?: \(.*\))?\. Lock status/;

export function lockInMessage(message: string): string | undefined {
  return WAITING.exec(message)?.[1];
}

export function lockOfNode({ finished, raw }: Node): string | undefined {
  return finished ? undefined : text(record(raw.synchronizationStatus).waiting) || undefined;
}

/** Who held a lock when this waiter last asked. It stays after the lock is won, so it does not show that anything waits. */
export function lastKnownHolders(workflow: Workflow, lock: string): Holder[] {
  return entries(workflow, "waiting").flatMap(([name, key]) => {
    const [namespace = "", holder, nodeId] = key.split("/");
    return name === lock && holder
      ? [{ namespace, workflow: holder, nodeId: nodeId === holder ? undefined : nodeId }]
      : [];
  });
}

/** Older versions of Argo give only the last part of a holder's key: a node's id, or the workflow's name. */
export function locksHeldBy(workflow: Workflow): { lock: string; holder: Holder }[] {
  const { namespace, name, over } = workflow;
  return (over ? [] : entries(workflow, "holding")).map(([lock, key]) => {
    const last = key.slice(key.lastIndexOf("/") + 1);
    return { lock, holder: { namespace, workflow: name, nodeId: last === name ? undefined : last } };
  });
}

function entries({ status }: Workflow, list: "holding" | "waiting"): [lock: string, holder: string][] {
  return (["mutex", "semaphore"] as const).flatMap((kind) =>
    records(record(record(status.synchronization)[kind])[list]).flatMap((entry) =>
      [text(entry.holder), ...texts(entry.holders)]
        .filter(Boolean)
        .map((key): [string, string] => [text(entry[kind]), key]),
    ),
  );
}
