import type { Aftermath } from "../../../core/argo/aftermath.ts";
import type { Action } from "../../../core/argo/history.ts";
import { parseDuration, SECOND } from "../../../core/policy/duration.ts";

/** What came of a cure. "went-on" means that the step ran, or ended as its own code did, whether or not that succeeded. */
type CureResult = "went-on" | "moved-again" | "failed" | "undone";

/** Public interface. "pending" may yet be settled; of "unknown" what was read says nothing. */
export type Followed = Aftermath | CureResult | "unknown";

/** One remedy that was applied to one attempt, with what is known of it. */
export interface Entry {
  at: number;
  namespace: string;
  workflow: string;
  /** The logs of 0.1.0 have none. */
  workflowUid: string | undefined;
  nodeId: string;
  /** The node's name. */
  step: string | undefined;
  pod: string | undefined;
  cause: string;
  remedy: Action["remedy"];
  /** How long the step had waited. */
  seconds: number | undefined;
  /** The Kubernetes node that the pod was moved off. */
  machine: string | undefined;
  message: string | undefined;
  /** Undefined for a line of the log, until a Workflow or a later line says. */
  followed: Followed | undefined;
  /** `argo retry` has run the workflow again since. */
  isRerun: boolean;
}

/** The wait that a failure's message gives, which is all that 0.1.0 recorded of it. */
export function secondsIn(message: string): number | undefined {
  const { value } = parseDuration([...message.matchAll(/ \(waited (\w{1,20}); /g)].at(-1)?.[1] ?? "");
  return value === undefined || value === Infinity ? undefined : value / SECOND;
}

/** In the order of each key's first item. */
export function grouped<T>(items: Iterable<T>, keyOf: (item: T) => unknown[]): T[][] {
  return [...Map.groupBy(items, (item) => JSON.stringify(keyOf(item))).values()];
}
