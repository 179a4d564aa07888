import { type Json, record, stringMap, text, time } from "../json/fields.ts";

export interface Metadata {
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  createdAt: number | undefined;
  /** Set once deletion has been asked for. For a pod it is the end of its grace period. */
  deletedAt: number | undefined;
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

/** `keepKey` picks the labels and annotations to keep. */
export function trimMetadata(object: Json, keepKey?: (key: string) => boolean): Metadata {
  const metadata = record(object.metadata);
  return {
    namespace: text(metadata.namespace),
    name: text(metadata.name),
    uid: text(metadata.uid),
    resourceVersion: text(metadata.resourceVersion),
    createdAt: time(metadata.creationTimestamp),
    deletedAt: time(metadata.deletionTimestamp),
    labels: stringMap(metadata.labels, keepKey),
    annotations: stringMap(metadata.annotations, keepKey),
  };
}

/** Whether one copy of an object is known to be older than another. Versions of one resource compare as integers. */
export function isOlder(copy: Pick<Metadata, "resourceVersion">, other: Pick<Metadata, "resourceVersion">): boolean {
  const [a, b] = [copy.resourceVersion, other.resourceVersion];
  return /^\d+$/.test(a) && /^\d+$/.test(b) && (a.length === b.length ? a < b : a.length < b.length);
}
