import { integer, type Json, record, text, time } from "../json/fields.ts";
import { trimMessage } from "./pod.ts";

/** An Event about a pod, from either Event API. */
export interface PodEvent {
  name: string;
  /** Where the Event itself lives, which a writer cannot choose freely, unlike what it says it is about. */
  namespace: string;
  podName: string;
  podUid: string;
  /** "" when it is about the whole pod. */
  container: string;
  reason: string;
  isWarning: boolean;
  message: string;
  /** The component that reported it. */
  source: string;
  count: number;
  /** By the reporter's clock. */
  firstAt: number;
  lastAt: number;
  /** By the API server's clock. */
  storedAt: number | undefined;
  /** Its resourceVersion, which orders Events within one second. */
  sequence: number | undefined;
}

/** Undefined when the Event is not about a pod in its own namespace, or has no time. */
export function trimEvent(object: Json): PodEvent | undefined {
  const metadata = record(object.metadata);
  const about = record(object.involvedObject ?? object.regarding);
  const series = record(object.series);
  const namespace = text(metadata.namespace ?? about.namespace);
  const storedAt = time(metadata.creationTimestamp);
  const lastAt = time(series.lastObservedTime) ?? time(object.lastTimestamp ?? object.deprecatedLastTimestamp);
  const firstAt =
    time(object.firstTimestamp ?? object.deprecatedFirstTimestamp) ?? time(object.eventTime) ?? storedAt ?? lastAt;
  if (about.kind !== "Pod" || (about.namespace ?? namespace) !== namespace || firstAt === undefined) return undefined;
  const count = integer(series.count) ?? integer(object.count ?? object.deprecatedCount) ?? 1;
  return {
    name: text(metadata.name),
    namespace,
    podName: text(about.name),
    podUid: text(about.uid),
    container: /\{(.*)\}$/.exec(text(about.fieldPath).slice(0, 300))?.[1] ?? "",
    reason: text(object.reason),
    isWarning: object.type !== "Normal",
    message: trimMessage(object.message ?? object.note),
    source:
      text(record(object.source ?? object.deprecatedSource).component) ||
      text(object.reportingComponent ?? object.reportingController),
    // One with two times has happened at least twice, whether or not its reporter counts.
    count: (lastAt ?? firstAt) > firstAt ? Math.max(count, 2) : count,
    firstAt,
    lastAt: Math.max(lastAt ?? firstAt, firstAt),
    storedAt,
    sequence: Number(text(metadata.resourceVersion)) || undefined,
  };
}
