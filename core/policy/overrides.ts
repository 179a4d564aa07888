import { keys, PREFIX } from "../argo/names.ts";
import type { Cause } from "./cause.ts";
import { parseDuration } from "./duration.ts";
import { didYouMean, nearest } from "./spelling.ts";
import { type AfterStart, afterStarts, type Mode, type Outcome, outcomes, parseName, parseWord } from "./words.ts";

/** What one place says. Entries are keyed by the proper name of a cause or a family. */
export interface Layer {
  deadlines: Record<string, number>;
  heals: Record<string, number>;
  /** ANY_CAUSE stands for `stallwatch.io/outcome` with no name. */
  outcomes: Record<string, Outcome>;
  mode?: Mode;
  afterStart?: AfterStart;
}

export function emptyLayer(): Layer {
  return { deadlines: {}, heals: {}, outcomes: {} };
}

export const ANY_CAUSE = "*";

export interface OverrideProblem {
  key: string;
  message: string;
}

/** Keys that stallwatch writes itself. Copies of them turn up on resubmitted workflows, and are harmless. */
const OWN_KEYS: string[] = [
  keys.policy,
  keys.stall,
  keys.verdict,
  keys.cure,
  keys.moved,
  keys.lastFailure,
  keys.history,
  keys.nudge,
];

/** Whether an annotation is meant as an override, rightly spelled or not. */
export function isOverride(key: string): boolean {
  return key.startsWith(PREFIX) && !OWN_KEYS.includes(key);
}

/** On one object. An override of every kind for every built-in cause and family takes about half. */
export const MOST_OVERRIDES = 256;
export const TOO_MANY = `there are more than ${MOST_OVERRIDES} ${PREFIX} overrides on one object, which is the limit`;
/** Finding the nearest spelling costs far more than reading a key, so only this many bad keys get one. */
export const MOST_SUGGESTIONS = 10;
/** No good key or value comes near this length. */
const LONGEST_TEXT = 128;

/** Reads annotations. A bad one is left out, so that the weaker layer applies, and reported. */
export function readOverrides(
  annotations: Record<string, string>,
  causes: readonly Cause[],
  suggestions: number = MOST_SUGGESTIONS,
): { layer: Layer; problems: OverrideProblem[] } {
  const layer = emptyLayer();
  const problems: OverrideProblem[] = [];
  const overrides = boundedOverrides(annotations);
  if (overrides.length > MOST_OVERRIDES) {
    // One of the unread keys may say `never`, so nothing may be failed.
    const message = `${TOO_MANY}; none is read, and stalls are only reported`;
    return { layer: { ...layer, mode: "observe" }, problems: [{ key: `${PREFIX}*`, message }] };
  }
  for (const [key, value] of overrides) {
    const message = addOverride(layer, key, value, causes, problems.length < suggestions);
    if (message !== undefined) problems.push({ key, message });
  }
  return { layer, problems };
}

/** A copy to hold in memory: our own keys whole, and a bounded form of the overrides that reads the same. */
export function keptAnnotations(annotations: Record<string, string>): Record<string, string> {
  const kept = keptOverrides(annotations);
  for (const key of OWN_KEYS) if (annotations[key] !== undefined) kept[key] = annotations[key];
  return kept;
}

/** Likewise, without our own keys. */
export function keptOverrides(annotations: Record<string, string>): Record<string, string> {
  return Object.fromEntries(boundedOverrides(annotations));
}

/** In the order of their keys. Past the limit only their number matters, so one too many placeholders stand for them. */
function boundedOverrides(annotations: Record<string, string>): [string, string][] {
  const written = Object.keys(annotations).filter(isOverride);
  if (written.length > MOST_OVERRIDES)
    return Array.from({ length: MOST_OVERRIDES + 1 }, (_, index) => [`${PREFIX}unread.${index}`, ""]);
  return written.sort().map((key, index) => {
    const value = annotations[key] ?? "";
    // The number keeps apart long keys that begin alike.
    const shortKey = key.length > LONGEST_TEXT ? cut(key) + String(index).padStart(3, "0") : key;
    return [shortKey, value.length > LONGEST_TEXT ? cut(value.trim()) : value];
  });
}

/** The dots keep what is left of a bad text from reading as a good one. */
function cut(source: string): string {
  const short = source.length > LONGEST_TEXT ? `${source.slice(0, LONGEST_TEXT - 8)}...` : source;
  // In V8 a slice keeps the whole of its source alive; a joined string does not.
  return short.split("").join("");
}

/** Returns what is wrong, with the key and with the value, so that both can be fixed at once. */
function addOverride(
  layer: Layer,
  key: string,
  value: string,
  causes: readonly Cause[],
  suggest: boolean,
): string | undefined {
  const [head = "", ...tail] = key.slice(PREFIX.length).split(".");
  const name = tail.length === 0 ? undefined : parseName(tail.join("."), causes, suggest);
  const all = (...problems: (string | undefined)[]): string | undefined =>
    problems.filter(Boolean).join(" Also, ") || undefined;

  const addWait = (waits: Record<string, number>, examples: string): string | undefined => {
    if (!name) return `say which cause or family, as in ${examples}`;
    const wait = parseDuration(value);
    if (name.problem !== undefined || wait.problem !== undefined) return all(name.problem, wait.problem);
    setWait(waits, name.value, wait.value);
    return undefined;
  };

  switch (PREFIX + head.toLowerCase()) {
    case keys.deadline:
      return addWait(layer.deadlines, `${keys.deadline}.ImageNotFound or ${keys.deadline}.NotStarted`);
    case keys.heal:
      return addWait(layer.heals, `${keys.heal}.SandboxFailed or ${keys.heal}.MainFinished`);
    case keys.afterStart: {
      if (name) return `this is not set by cause; did you mean ${keys.afterStart}?`;
      const afterStart = parseWord(value, afterStarts);
      layer.afterStart = afterStart.value ?? layer.afterStart;
      return afterStart.problem;
    }
    case keys.outcome: {
      const outcome = parseWord(value, outcomes);
      if (name?.problem !== undefined || outcome.problem !== undefined) return all(name?.problem, outcome.problem);
      layer.outcomes[name?.value ?? ANY_CAUSE] = outcome.value;
      return undefined;
    }
    case keys.mode: {
      if (name) return `the mode is not set by cause; did you mean ${keys.mode}?`;
      if (value.trim().toLowerCase() === "enforce")
        return "an annotation can only say observe or off; enforce is a label on the Namespace";
      const mode = parseWord(value, ["observe", "off"] as const);
      layer.mode = mode.value ?? layer.mode;
      return mode.problem;
    }
    default:
      return `there is no such key; ${didYouMean(suggest ? intendedKey(key, causes) : undefined, "the keys are deadline.<Name>, heal.<Name>, outcome, outcome.<Name>, after-start and mode")}`;
  }
}

/** Where one layer names a thing twice, by alias or in another case, the longer wait wins. */
export function setWait(waits: Record<string, number>, name: string, wait: number): void {
  waits[name] = Math.max(waits[name] ?? 0, wait);
}

function intendedKey(key: string, causes: readonly Cause[]): string | undefined {
  const written = key.slice(PREFIX.length);
  if (nearest(written, ["after-start"]) && written.length > 6) return keys.afterStart;
  const [, word = written, rest = ""] = /^([a-z]+)[._-](.+)$/i.exec(written) ?? [];
  const name = parseName(rest || written, causes, false).value;
  const kind = nearest(word, ["deadline", "heal", "outcome", "mode"]) ?? (name && "deadline");
  return kind && `${PREFIX}${kind}${kind === "mode" || !(name ?? rest) ? "" : `.${name ?? rest}`}`;
}
