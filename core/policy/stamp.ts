import { LRUCache } from "lru-cache";
import { isRecord, type Json, parseJson, record, text } from "../json/fields.ts";
import { formatDuration, parseDuration } from "./duration.ts";
import { type AfterStart, type Mode, type Outcome, outcomes } from "./words.ts";

/** The layers, weakest first, and then the guard rails. */
export const sources = ["default", "policy file", "namespace", "workflow", "pod", "floor", "ceiling"] as const;

/** What set a deadline. */
export type Source = (typeof sources)[number];

/** A duration, and the layer that gave it. */
export interface Wait {
  value: number;
  source: Source;
}

interface StampedTerms {
  deadline: number;
  source: Source;
  outcome: Outcome;
}

/** The policy as it stood when a pod was admitted: `stallwatch.io/policy`. */
export interface Stamp {
  /** Undefined for a cause that the stamp does not know. */
  terms(cause: string): StampedTerms | undefined;
  /** Undefined for a cause that has no cure, or had none when the stamp was written. */
  heal(cause: string): Wait | undefined;
  mode: Mode | undefined;
  afterStart?: AfterStart;
  /** The stamp has no `revision`, so 0.2.0 or earlier wrote it. See legacy-stamp.ts. */
  isLegacy?: boolean;
  /** Set if a later release wrote what this one does not understand. The mode is then `observe` at most. */
  problem?: string;
}

const VERSION = 1;
/** Unlike a later `version`, a later `revision` does not stop an earlier release from reading the stamp. */
const REVISION = 2;

/** Every deadline is written out, so that not even an upgrade's new default shortens a wait. */
export function writeStamp(
  causes: [string, StampedTerms & { heal: Wait | undefined }][],
  mode: Mode,
  afterStart: AfterStart,
): string {
  const column = (pick: (terms: (typeof causes)[number][1]) => string | undefined, usual?: string): Json =>
    Object.fromEntries(causes.flatMap(([name, terms]) => (pick(terms) === usual ? [] : [[name, pick(terms)]])));
  return JSON.stringify({
    version: VERSION,
    revision: REVISION,
    mode: mode === "enforce" ? undefined : mode,
    deadlines: column(({ deadline }) => formatDuration(deadline)),
    sources: column(({ source }) => source, "default"),
    outcomes: column(({ outcome }) => outcome, "auto"),
    heals: column(({ heal }) => heal && formatDuration(heal.value)),
    healSources: column(({ heal }) => heal?.source, "default"),
    afterStart: afterStart === "fail" ? afterStart : undefined,
  });
}

/** A stamp is read at every judgement, and nearly all pods share a few. */
const recent = new LRUCache<string, Stamp>({ max: 200, maxSize: 2 ** 19, sizeCalculation: (_, key) => key.length });

/** Undefined when there is no stamp, or something that is no stamp. */
export function readStamp(annotation: string | undefined): Stamp | undefined {
  if (annotation === undefined) return undefined;
  const known = recent.get(annotation);
  const stamp = known ?? parseStamp(annotation);
  if (stamp && !known) recent.set(annotation, stamp);
  return stamp;
}

function parseStamp(annotation: string): Stamp | undefined {
  const stamp = record(parseJson(annotation));
  const { deadlines } = stamp;
  const notUnderstood = (what: string): Stamp => ({
    terms: () => undefined,
    heal: () => undefined,
    mode: stamp.mode === "off" ? "off" : "observe",
    problem: `this release does not understand its ${what}, so stalls are only reported`,
  });
  if (typeof stamp.version === "number" && stamp.version > VERSION) return notUnderstood("version");
  if (stamp.version !== VERSION || !isRecord(deadlines)) return undefined;
  if (Object.values(record(stamp.outcomes)).some((outcome) => !outcomes.some((known) => known === outcome)))
    return notUnderstood("outcomes");
  const waitIn = (waits: unknown, origins: unknown, cause: string): Wait | undefined => {
    const { value } = parseDuration(text(record(waits)[cause]));
    const source = sources.find((known) => known === record(origins)[cause]) ?? "default";
    return value === undefined ? undefined : { value, source };
  };
  const termsOf = (cause: string): StampedTerms | undefined => {
    const wait = waitIn(deadlines, stamp.sources, cause);
    const outcome = outcomes.find((known) => known === record(stamp.outcomes)[cause]) ?? "auto";
    return wait && { deadline: wait.value, source: wait.source, outcome };
  };
  const asked = new Map<string, StampedTerms | undefined>();
  return {
    mode: stamp.mode === "observe" || stamp.mode === "off" ? stamp.mode : undefined,
    afterStart: stamp.afterStart === "fail" ? "fail" : "report",
    isLegacy: stamp.revision === undefined,
    heal: (cause) => waitIn(stamp.heals, stamp.healSources, cause),
    terms: (cause) => asked.getOrInsertComputed(cause, termsOf),
  };
}
