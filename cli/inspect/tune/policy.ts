import { isDeepStrictEqual } from "node:util";
import { dump } from "js-yaml";
import { parseDocuments } from "../../../core/json/documents.ts";
import { type Json, record } from "../../../core/json/fields.ts";
import { SyntaxProblem } from "../../../core/json/syntax-problem.ts";
import { lineFinder, parseYaml } from "../../../core/json/yaml.ts";
import { formatDuration } from "../../../core/policy/duration.ts";
import type { Rules } from "../../../core/policy/rules.ts";
import { parseName } from "../../../core/policy/words.ts";
import type { Tuning } from "./tune.ts";

const [OPENING, CLOSING] = ["# From stallwatch tune:", "# End of the analysis."];

/** The policy file with the suggested deadlines in it and all else as it was. `source` must be a valid one. */
export function tunedPolicy(source: string, rules: Rules, tunings: readonly Tuning[]): string {
  const [given] = parseDocuments(withoutAnalysis(source));
  const value = record(given?.value);
  const written = record(value.deadlines);
  const changes = tunings.flatMap(({ cause, advice: { deadline } }) => {
    if (deadline === undefined) return [];
    const spellings = Object.keys(written).filter((key) => parseName(key, rules.causes).value === cause);
    return (spellings.length > 0 ? spellings : [cause]).map((key) => [key, formatDuration(deadline)] as const);
  });
  const text = given?.source ?? "version: 1\n";
  if (changes.length === 0) return text.replace(/^\n+/, "").trimEnd();

  let wanted: Json = given ? value : { version: 1 };
  let edited = text;
  for (const [key, deadline] of changes) {
    wanted = { ...wanted, deadlines: { ...record(wanted.deadlines), [key]: deadline } };
    // No edit may fit, as when an anchored value would change its aliases too. Then the comments are the lesser loss.
    edited = edits(edited, key, deadline).find((edit) => readsAs(edit, wanted)) ?? dump(wanted);
  }
  return edited.trim();
}

/** Ways to set one deadline in the text, which keep its comments. Which one fits depends on the file's layout. */
function edits(text: string, key: string, deadline: string): string[] {
  const entry = `${key}: ${deadline}`;
  const lineOf = lineFinder(text, 0);
  const onLineOf = (path: string[], pattern: RegExp, replacement: string): string =>
    text
      .split("\n")
      .map((line, at) => (at === lineOf(path) ? line.replace(pattern, replacement) : line))
      .join("\n");
  const last = Object.keys(record(record(parseYaml(text, 1)).deadlines)).at(-1) ?? "";
  return [
    onLineOf(["deadlines", key], new RegExp(`(\\b${key}["']? *: +)[^,}#]*[^,}#\\s]`), `$1${deadline}`),
    onLineOf(["deadlines", last], /^( +).*/, `$&\n$1${entry}`),
    onLineOf(["deadlines"], /^(deadlines:)(?: +(?:\{ *\}|null|~))?( *| +#.*)$/, `$1$2\n  ${entry}`),
    onLineOf(["deadlines"], /deadlines["']? *: *\{/, `$& ${entry},`),
    `${text.replace(/^\{ *\}/m, "").trimEnd()}\ndeadlines:\n  ${entry}\n`,
  ];
}

function readsAs(text: string, wanted: Json): boolean {
  try {
    return isDeepStrictEqual(parseYaml(text, 1), wanted);
  } catch (error) {
    if (error instanceof SyntaxProblem) return false;
    throw error;
  }
}

/** The lines must be safe to print. */
export function withAnalysis(policy: string, lines: readonly string[]): string {
  return [OPENING, ...["", ...lines, ""].map((line) => `# ${line}`.trimEnd()), CLOSING, "", policy].join("\n");
}

/** Last week's analysis would otherwise pile up under this week's. */
function withoutAnalysis(source: string): string {
  const [start, end] = [source.indexOf(OPENING), source.indexOf(CLOSING)];
  const isWhole = start >= 0 && end > start && !/[\r\n][^#\r\n]/.test(source.slice(start, end));
  return isWhole ? source.slice(0, start) + source.slice(end + CLOSING.length) : source;
}
