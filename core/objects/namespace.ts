import { type Json, record, records, time } from "../json/fields.ts";
import { trimMetadata } from "./metadata.ts";

export interface Namespace {
  name: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  /** No label has changed since its time here: the last write of the field manager that owns it. */
  labelledAt: Record<string, number>;
}

export function trimNamespace(object: Json, keepKey?: (key: string) => boolean): Namespace {
  const { name, labels, annotations } = trimMetadata(object, keepKey);
  const labelledAt: Record<string, number> = {};
  for (const manager of records(record(object.metadata).managedFields)) {
    const owned = record(record(record(manager.fieldsV1)["f:metadata"])["f:labels"]);
    for (const key of Object.keys(labels)) {
      if (`f:${key}` in owned) labelledAt[key] = Math.max(labelledAt[key] ?? 0, time(manager.time) ?? 0);
    }
  }
  return { name, labels, annotations, labelledAt };
}
