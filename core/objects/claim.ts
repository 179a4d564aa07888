import { type Json, record, text, time } from "../json/fields.ts";
import { shorten } from "../json/plain-text.ts";

export const CLAIM_KIND = "PersistentVolumeClaim";
const LONGEST_ERROR = 400;

/** An Event that says how the provisioning of a PersistentVolumeClaim went. */
export interface ClaimEvent {
  namespace: string;
  claim: string;
  at: number;
  /** Undefined when it has succeeded. */
  error: string | undefined;
}

/** Undefined for any other Event. */
export function trimClaimEvent(object: Json): ClaimEvent | undefined {
  const [metadata, about] = [record(object.metadata), record(object.involvedObject ?? object.regarding)];
  const namespace = text(metadata.namespace ?? about.namespace);
  const isWarning = object.type === "Warning";
  if (about.kind !== CLAIM_KIND || (about.namespace ?? namespace) !== namespace) return undefined;
  if (!isWarning && object.reason !== "ProvisioningSucceeded") return undefined;
  const times = [record(object.series).lastObservedTime, object.lastTimestamp, object.deprecatedLastTimestamp];
  return {
    namespace,
    claim: text(about.name),
    at: Math.max(...[...times, object.eventTime, metadata.creationTimestamp].map((at) => time(at) ?? 0)),
    // The copy lets go of the whole message, which a slice would keep alive.
    error: isWarning ? structuredClone(shorten(text(object.message ?? object.note), LONGEST_ERROR)) : undefined,
  };
}

export function laterOf(known: ClaimEvent | undefined, event: ClaimEvent): ClaimEvent {
  return known && known.at > event.at ? known : event;
}
