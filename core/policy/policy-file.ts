import { RE2JS } from "re2js";
import { type Document, parseDocuments } from "../json/documents.ts";
import { type Json, record, records, text } from "../json/fields.ts";
import { SyntaxProblem } from "../json/syntax-problem.ts";
import type { Cause } from "./cause.ts";
import { builtInCauses } from "./causes.ts";
import { formatDuration } from "./duration.ts";
import { formatPath } from "./lint-places.ts";
import { emptyLayer, setWait } from "./overrides.ts";
import { type PolicyDocument, policySchema } from "./policy-schema.ts";
import { limitsOf } from "./policy.ts";
import { isReservedName } from "./reserved-names.ts";
import { defaultRules, type Rules } from "./rules.ts";
import { parseName } from "./words.ts";

export interface PolicyProblem {
  line: number;
  /** It begins with the path of the offending key, where there is one. */
  message: string;
}

export class PolicyError extends Error {
  constructor(readonly problems: PolicyProblem[]) {
    super(problems.map(({ line, message }) => `line ${line}: ${message}`).join(" | "));
  }
}

/** A ConfigMap holds no more. */
export const LARGEST_POLICY = 1024 * 1024;
const MOST_PROBLEMS = 100;

type Report = (path: readonly PropertyKey[], message: string) => void;

/** Reads YAML or JSON. A file with nothing but comments gives the defaults. Throws a PolicyError with every problem. */
export function parsePolicyFile(source: string): Rules {
  const refuse = (line: number, message: string): PolicyError => new PolicyError([{ line, message }]);
  if (source.length > LARGEST_POLICY) throw refuse(1, "a policy file is at most 1 MiB");
  try {
    const [document, another] = parseDocuments(source);
    if (another) throw refuse(another.line, "a policy file holds one document");
    return document ? readPolicy(document) : defaultRules;
  } catch (error) {
    throw error instanceof SyntaxProblem ? refuse(error.line, error.message) : error;
  }
}

export function readPolicy(document: Pick<Document, "value" | "lineOf">): Rules {
  const problems: PolicyProblem[] = [];
  const report: Report = (path, message) => {
    if (problems.length === MOST_PROBLEMS) throw new PolicyError(problems);
    problems.push({
      line: document.lineOf(path),
      message: path.length > 0 ? `${formatPath(path)}: ${message}` : message,
    });
  };
  const parsed = policySchema.safeParse(document.value);
  for (const issue of parsed.error?.issues ?? []) {
    report(issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path, issue.message);
  }
  if (!parsed.data) reportNames(record(document.value), report);
  const rules = parsed.data && rulesOf(parsed.data, report);
  if (!rules || problems.length > 0) throw new PolicyError(problems.sort((a, b) => a.line - b.line));
  return rules;
}

/** A bad value does not hide a misspelled name, so that both can be fixed at once. */
function reportNames(file: Json, report: Report): void {
  const causes = [
    ...records(file.causes)
      .map(({ name }) => ({ name: text(name) }))
      .slice(0, 100),
    ...builtInCauses,
  ];
  for (const section of ["deadlines", "heals", "outcomes", "limits"]) {
    for (const key of Object.keys(record(file[section]))) {
      const { problem } = parseName(key, causes);
      if (problem !== undefined) report([section, key], problem);
    }
  }
}

function rulesOf(file: PolicyDocument, report: Report): Rules {
  const custom = customCauses(file, report);
  // A custom cause replaces the built-in cause, or family, of the same name, so a new built-in name breaks no file.
  const isFree = ({ name, family }: Cause): boolean =>
    !custom.some((own) => [name.toLowerCase(), family?.toLowerCase()].includes(own.name.toLowerCase()));
  const causes: Cause[] = [...custom, ...builtInCauses.filter(isFree)];
  function entries<T>(section: string, written: Record<string, T> | null | undefined): [string, T][] {
    return Object.entries(written ?? {}).flatMap(([key, value]) => {
      const name = parseName(key, causes);
      if (name.problem === undefined) return [[name.value, value]];
      report([section, key], name.problem);
      return [];
    });
  }

  const outcomes = Object.fromEntries(entries("outcomes", file.outcomes));
  const layer = { ...emptyLayer(), outcomes, afterStart: file.afterStart };
  for (const section of ["deadlines", "heals"] as const)
    for (const [name, wait] of entries(section, file[section])) setWait(layer[section], name, wait);
  // A cause of the file's own belongs to this layer, so it beats its family here.
  for (const { name, deadline } of custom) layer.deadlines[name] ??= deadline;
  const limits = Object.fromEntries(entries("limits", file.limits));
  const rules = { causes, layer, limits, breaker: { ...defaultRules.breaker, ...file.breaker } };

  const crossed = causes.map((cause) => ({ cause, ...limitsOf(rules, cause) })).find(({ min, max }) => min > max);
  if (crossed) {
    const { cause, min, max } = crossed;
    const key = Object.keys(file.limits ?? {}).findLast((written) =>
      [cause.name, cause.family].includes(parseName(written, causes).value),
    );
    report(["limits", key ?? ""], `for ${cause.name}, min ${formatDuration(min)} is above max ${formatDuration(max)}`);
  }
  return rules;
}

function customCauses(file: PolicyDocument, report: Report): Cause[] {
  const causes: Cause[] = [];
  for (const [index, { name, family, pattern, deadline, hint }] of (file.causes ?? []).entries()) {
    const isDuplicate = causes.some((other) => other.name.toLowerCase() === name.toLowerCase());
    const isTaken = isDuplicate || isReservedName(name) || name in Object.prototype;
    if (isTaken) report(["causes", index, "name"], `the name ${name} is taken`);
    try {
      const compiled = RE2JS.compile(pattern);
      const advice = hint ?? "ask the platform team";
      // Nothing is known of it, so it is taken to clear by itself and gets the breaker's protection.
      causes.push({
        name,
        family,
        deadline,
        pattern: compiled,
        sign: pattern,
        hint: advice,
        clearsByItself: true,
        custom: true,
      });
    } catch (error) {
      report(["causes", index, "pattern"], `this is not valid RE2: ${(error as Error).message}`);
    }
  }
  return causes;
}
