import type { Cause } from "../policy/cause.ts";
import { builtInCauses } from "../policy/causes.ts";
import type { Family } from "../policy/families.ts";

const rows: readonly Cause[] = builtInCauses;

/** The name of the first row of a family that fits a message. */
export function classify(causes: readonly Cause[], family: Family, message: string): string {
  return customCause(causes, family, message) ?? builtInCause(causes, family, message);
}

/** The policy file's causes see the whole message, so that they can name a volume or a registry. */
export function customCause(causes: readonly Cause[], family: Family, message: string): string | undefined {
  return causes.find((cause) => cause.custom && cause.family === family && cause.pattern?.test(message))?.name;
}

export function builtInCause(causes: readonly Cause[], family: Family, message: string): string {
  const error = withoutNames(message);
  const row = rows.find((cause) => cause.family === family && cause.pattern?.test(error));
  if (!row) return "NoProgress";
  if (causes.includes(row)) return row.name;
  // A custom cause has replaced `row`. The family's catch-all is used only if it never fails a step.
  return rows.findLast((cause) => cause.family === family && cause.deadline === Infinity)?.name ?? "NoProgress";
}

const BUILT_IN_NAMES: ReadonlySet<string> = new Set(rows.map(({ name }) => name));

/**
 * Returns the cause named `name`. A custom cause that replaces a built-in one is returned only if its own pattern matches
 * `evidence`, because the diagnosis also produces built-in names from a pod's state.
 */
export function findCause(causes: readonly Cause[], name: string, evidence: string): Cause | undefined {
  const cause = causes.find((candidate) => candidate.name === name);
  return cause?.custom && BUILT_IN_NAMES.has(name) && !cause.pattern?.test(evidence) ? undefined : cause;
}

/** Where runtimes and registries put a tag, a repository or a host without quoting it. */
const BARE_NAME =
  /(\[manifests|manifest for|reading manifest|denied for|lookup|from host|container registry|docker registry) [^\s,\]]+|\b(tag|repository|artifact|image) \S*[^\s:](?= not found| was deleted)/gi;

/** A whole word that has a slash, or a colon inside it. */
const PATH_OR_ADDRESS = /(?<!\S)\S*?(?:\/|\w:\w)\S*/g;

/** Leaves the error and drops what it is about: quoted names, URLs, paths, image references and digests. */
export function withoutNames(message: string): string {
  return message
    .replace(/\s{2,}|[^\S ]/g, " ")
    .trim()
    .replace(/\\?"[^"\s]*"/g, '""')
    .replace(PATH_OR_ADDRESS, (word) => `_${/[:,]$/.exec(word)?.[0] ?? ""}`)
    .replace(BARE_NAME, (_name, before?: string, kind?: string) => `${before ?? kind} _`);
}
