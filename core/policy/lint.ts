import { distance } from "fastest-levenshtein";
import { keys, PREFIX } from "../argo/names.ts";
import { isRecord, type Json } from "../json/fields.ts";
import { formatDuration } from "./duration.ts";
import { type Path, type Place, placesOf } from "./lint-places.ts";
import { isOverride, type Layer, MOST_OVERRIDES, MOST_SUGGESTIONS, readOverrides, TOO_MANY } from "./overrides.ts";
import { limitsOf } from "./policy.ts";
import type { Rules } from "./rules.ts";
import { modes, parseWord } from "./words.ts";

/** A key that is ours, or was meant to be. */
export interface Entry {
  path: Path;
  key: string;
  value: unknown;
  place: Place;
  /** Undefined when it stands beside these two instead of inside one. */
  under: "annotations" | "labels" | undefined;
  onNamespace: boolean;
  /** It stands for all the keys of a map that has more than the limit. Its value is their number. */
  isExcess?: boolean;
}

export interface Problem {
  /** An error is refused. A warning is admitted, and will not do what its author expects. */
  severity: "error" | "warning";
  message: string;
}

export type Finding = Entry & Problem;

const error = (message: string): Problem => ({ severity: "error", message });
const warning = (message: string): Problem => ({ severity: "warning", message });

/** The checks that the validating webhook and `stallwatch lint` share. */
export function lintManifest(object: Json, rules: Rules): Finding[] {
  return lintEntries(entriesOf(object), rules);
}

/** Stops looking once it has `most`. */
export function entriesOf(object: Json, most = Infinity): Entry[] {
  const onNamespace = object.kind === "Namespace";
  const entries: Entry[] = [];
  for (const place of placesOf(object)) {
    for (const under of ["annotations", "labels", undefined] as const) {
      const map = under ? place.holder[under] : place.holder;
      if (!isRecord(map)) continue;
      const pathTo = (...key: string[]): Path => [...place.path, ...(under ? [under] : []), ...key];
      const written = Object.keys(map);
      const count = written.filter(isOverride).length;
      if (count > MOST_OVERRIDES) {
        entries.push({ path: pathTo(), key: `${PREFIX}*`, value: count, place, under, onNamespace, isExcess: true });
        continue;
      }
      for (const key of written) {
        if (entries.length >= most) return entries;
        if (isOverride(key) || meantKey(key) !== undefined)
          entries.push({ path: pathTo(key), key, value: map[key], place, under, onNamespace });
      }
    }
  }
  return entries;
}

export function lintEntries(entries: Entry[], rules: Rules): Finding[] {
  let errors = 0;
  return entries.flatMap((entry) => {
    const problems = problemsOf(entry, rules, MOST_SUGGESTIONS - errors);
    if (problems.some(({ severity }) => severity === "error")) errors++;
    return problems.map((problem) => Object.assign(problem, entry));
  });
}

function problemsOf(entry: Entry, rules: Rules, suggestions: number): Problem[] {
  if (entry.isExcess) return [error(TOO_MANY)];
  const { key, place, under, onNamespace } = entry;
  const meant = meantKey(key);
  // It could be someone else's key, so it is never refused.
  if (meant !== undefined) return [warning(`ignored; did you mean ${meant}?`)];
  if (onNamespace && under === "labels") return namespaceLabelProblems(entry);
  if (under === "labels") return [warning(place.misplaced ?? "it is ignored under labels; move it to annotations")];
  if (under === undefined) return [warning(place.misplaced ?? "it is ignored here; move it under annotations")];

  const problems = overrideProblems(entry, rules, suggestions);
  if (place.misplaced === undefined) return problems;
  return [...problems.filter(({ severity }) => severity === "error"), warning(place.misplaced)];
}

/** The key with our prefix, if its own is a near miss. */
function meantKey(key: string): string | undefined {
  if (key.startsWith(PREFIX)) return undefined;
  const [, domain = "", name = ""] = /^([^/]{1,30})\/(.{1,100})$/.exec(key) ?? [];
  const isNear = distance(domain.trim().toLowerCase(), PREFIX.slice(0, -1)) <= 2;
  if (isNear) return PREFIX + name;
  const rest = /^stall-?watch(?:\.[a-z]{2,4})?[./:_-]((?:deadline|heal|outcome|after-start|mode).{0,100})$/i.exec(
    key,
  )?.[1];
  return rest && PREFIX + rest;
}

function namespaceLabelProblems({ key, value }: Entry): Problem[] {
  if (key === keys.mode) {
    const problem = notText(value) ?? (isTemplated(value) ? undefined : parseWord(textOf(value), modes).problem);
    return problem === undefined ? [] : [error(problem)];
  }
  return /^(deadline|heal|outcome|after-start)/i.test(key.slice(PREFIX.length))
    ? [warning("it is ignored under labels; move it to annotations")]
    : [error(`there is no such label; did you mean ${keys.mode}?`)];
}

function overrideProblems({ key, value, place }: Entry, rules: Rules, suggestions: number): Problem[] {
  const unfilled = place.substituted ? [] : [warning("Argo does not fill in {{...}} here; move it to podMetadata")];
  if (isTemplated(key)) return unfilled;
  if (/\s/.test(key)) return [error("a key cannot contain blanks")];
  const untyped = notText(value);
  if (untyped !== undefined) return [error(untyped)];

  const read = (written: string): ReturnType<typeof readOverrides> =>
    readOverrides({ [key]: written }, rules.causes, suggestions);
  if (isTemplated(value)) {
    // The value is not known yet, but a key that is wrong with every kind of value will never be right.
    const tries = ["1s", "auto", "off", "fail"].map((sample) => read(sample).problems[0]?.message);
    const [ofKey] = tries.every((message) => message !== undefined) ? tries.sort((a, b) => a.length - b.length) : [];
    return ofKey === undefined ? unfilled : [error(ofKey)];
  }
  const { layer, problems } = read(textOf(value));
  return [...problems.map(({ message }) => error(message)), ...clamps(layer, rules), ...incurable(layer, rules)];
}

function clamps({ deadlines }: Layer, rules: Rules): Problem[] {
  for (const [name, deadline] of Object.entries(deadlines)) {
    for (const cause of rules.causes.filter((one) => one.name === name || one.family === name)) {
      const { min, max } = limitsOf(rules, cause);
      const whose = cause.name === name ? "" : ` for ${cause.name}`;
      if (deadline < min) return [warning(`the policy's floor raises it to ${formatDuration(min)}${whose}`)];
      if (deadline > max) return [warning(`the policy's ceiling lowers it to ${formatDuration(max)}${whose}`)];
    }
  }
  return [];
}

function incurable({ heals }: Layer, { causes }: Rules): Problem[] {
  const curable = causes.filter(({ cure }) => cure);
  return Object.keys(heals)
    .filter((name) => !curable.some((cause) => cause.name === name || cause.family === name))
    .map((name) =>
      warning(`ignored, since ${name} has no cure; these do: ${curable.map((one) => one.name).join(", ")}`),
    );
}

function isTemplated(value: unknown): boolean {
  return typeof value === "string" && value.includes("{{") && value.includes("}}");
}

/** A number is left to the parsers, which ask for its unit. */
function notText(value: unknown): string | undefined {
  // kubectl and argo read YAML 1.1, and argo then turns the boolean into text.
  if (value === false || value === "false") return 'YAML reads an unquoted off as false; write "off" in quotes';
  return typeof value === "object" && value !== null ? "the value must be text; put it in quotes" : undefined;
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? "");
}
