import * as z from "zod";
import { parseJson } from "../json/fields.ts";
import { GRACE } from "./grace.ts";
import type { Pauses } from "./pause.ts";

const VERSION = 1;
/** Annotations must fit in 256 KiB. Each held step's countdown says the same, once it has been written. */
const MOST_OUTAGES = 500;
const LONGEST_OUTAGE = 400;

/**
 * `stallwatch.io/holds`, on the state ConfigMap: what holds many steps at once. Their countdowns take minutes to write,
 * and this takes one request, so a restart in between loses nothing.
 */
export interface HoldsNote {
  /** Each as `namespace/cause subject`. */
  outages: string[];
  /** The pauses that have been seen. One that is deleted by hand leaves no other trace, and is owed its grace. */
  pauses: Pauses;
}

const schema = z.object({
  version: z.literal(VERSION),
  outages: z.array(z.string()),
  /** In milliseconds since 1970; null for a pause with no end. */
  pauses: z.record(z.string(), z.number().nullable()),
});

/** Null when there is nothing to remember. */
export function writeHoldsNote({ outages, pauses }: HoldsNote, now: number): string | null {
  const kept = outages.filter(({ length }) => length <= LONGEST_OUTAGE).slice(0, MOST_OUTAGES);
  const inForce = Object.entries(pauses).filter(([, until]) => now < until + GRACE);
  if (kept.length + inForce.length === 0) return null;
  return JSON.stringify({ version: VERSION, outages: kept.sort(), pauses: Object.fromEntries(inForce) });
}

export function readHoldsNote(annotation: string | undefined): HoldsNote {
  const { outages = [], pauses = {} } = schema.safeParse(parseJson(annotation)).data ?? {};
  return {
    outages,
    pauses: Object.fromEntries(Object.entries(pauses).map(([key, until]) => [key, until ?? Infinity])),
  };
}
