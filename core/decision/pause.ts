import * as z from "zod";
import { parseJson, record, timestamp } from "../json/fields.ts";

/** The pause lives in a ConfigMap's data: `pause` for everywhere, `pause.<namespace>` for one namespace. */

const VERSION = 1;
const KEY = "pause";

const pauseSchema = z.object({
  version: z.literal(VERSION),
  until: z.iso.datetime({ offset: true }).nullable(),
  reason: z.string().optional(),
});

/** When each pause ends or ended, by key. Infinity lasts until it is resumed. */
export type Pauses = Record<string, number>;

export function pauseKey(namespace?: string): string {
  return namespace === undefined ? KEY : `${KEY}.${namespace}`;
}

/** Undefined for the pause of the whole cluster. */
export function pausedNamespace(key: string): string | undefined {
  return key === KEY ? undefined : key.slice(KEY.length + 1);
}

/** A pause that has ended stays written, because the grace that follows is counted from its end. */
export function writePause(until: number, reason?: string): string {
  return JSON.stringify({ version: VERSION, until: until === Infinity ? null : timestamp(until), reason });
}

/** An entry that cannot be read is a pause with no end: someone meant to pause. */
export function readPauses(data: Record<string, string>): Pauses {
  const entries = Object.entries(data).filter(([key]) => key === KEY || key.startsWith(`${KEY}.`));
  return Object.fromEntries(
    entries.map(([key, value]) => [
      key,
      Date.parse(pauseSchema.safeParse(parseJson(value)).data?.until ?? "") || Infinity,
    ]),
  );
}

/** A pause that was known and is no longer written has been deleted by hand. It ends now, and gets the same grace. */
export function withEndings(known: Pauses, written: Pauses, now: number): Pauses {
  return {
    ...Object.fromEntries(Object.entries(known).map(([key, until]) => [key, Math.min(until, now)])),
    ...written,
  };
}

/** The reason that `drain` gives for its pause. */
export const DRAIN = "stallwatch drain";

/** Those of `pauses` that `drain` has written. */
export function drainsAmong(pauses: Pauses, data: Record<string, string>): Pauses {
  return Object.fromEntries(Object.entries(pauses).filter(([key]) => record(parseJson(data[key])).reason === DRAIN));
}

/** 0 when the namespace has never been paused. */
export function pausedUntil(pauses: Pauses, namespace: string): number {
  return Math.max(pauses[pauseKey()] ?? 0, pauses[pauseKey(namespace)] ?? 0);
}
