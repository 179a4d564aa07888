import { JsonStream } from "./json-stream.ts";
import { lineBreaks, SyntaxProblem } from "./syntax-problem.ts";
import { lineFinder, parseYaml, type YamlOptions } from "./yaml.ts";

export interface Document {
  value: unknown;
  /** Unlike JSON, YAML that is cut off can still be valid. */
  format: "json" | "yaml";
  source: string;
  /** Where it begins. */
  line: number;
  lineOf(path: readonly PropertyKey[]): number;
}

/** Beyond this, text that begins as JSON and is not was not typed by hand, so it is not tried as YAML. */
const LARGEST_FLOW_YAML = 1024 * 1024;

/** Directives, `//` comments, and what comes along from a terminal or a bug report: prompts and code fences. */
const NOT_CONTENT = /(?<=^|\n)(?:%YAML |%TAG |\$ |```|[ \t]{0,80}\/\/ )[^\n]*/g;

/** The documents of a YAML or JSON file, without the empty ones. Throws a SyntaxProblem. */
export function* parseDocuments(file: string, options?: YamlOptions): Generator<Document> {
  // Files that were joined with `cat` have a byte order mark at each seam.
  const text = file.replaceAll("\ufeff", "").replace(/\r\n?/g, "\n").replace(NOT_CONTENT, "");
  let line = 1;
  for (const part of parts(text)) {
    for (const { value, source, format, line: first } of parsePart(part, line, options)) {
      if (value !== undefined && value !== null)
        yield { value, source, format, line: first, lineOf: lineFinder(source, first) };
    }
    line += lineBreaks(part);
  }
}

/** A mark between documents, a top-level key, or the first key of a top-level list's item. */
const TOP_LEVEL = /(?<=^|\n)(?:(?:---|\.\.\.)(?=\s|$)|((?:- )?[A-Za-z]{1,40}):)/g;

/** The top-level keys of a document so far. */
interface Outline {
  first: string;
  last: string;
  keys: Set<string>;
}

/** Splits at `---`, and where `>>` has joined two outputs of kubectl or argo. */
function* parts(text: string): Generator<string> {
  let start = 0;
  let outline: Outline | undefined;
  for (const { 0: mark, 1: key, index } of text.matchAll(TOP_LEVEL)) {
    if (key === undefined || (outline && beginsOutput(key, outline))) {
      yield text.slice(start, index);
      start = key === undefined ? index + mark.length : index;
      outline = undefined;
    }
    if (key === undefined) continue;
    outline ??= { first: key, last: key, keys: new Set() };
    outline.keys.add((outline.last = key));
  }
  yield text.slice(start);
}

/** kubectl begins with `apiVersion`, `argo get` with `metadata`, and `argo list` with an item. */
function beginsOutput(key: string, { first, last, keys }: Outline): boolean {
  const followsList = first === "- metadata" || first === "- apiVersion";
  switch (key) {
    case "apiVersion":
      return keys.has(key) || followsList || (first === "metadata" && last === "status" && !keys.has("kind"));
    case "metadata":
      return followsList || (keys.has(key) && (keys.has("spec") || keys.has("items")));
    case "- apiVersion":
    case "- metadata":
      return last === "metadata" || last === "status";
    default:
      return false;
  }
}

function parsePart(source: string, line: number, options?: YamlOptions): Omit<Document, "lineOf">[] {
  const asYaml = (): Omit<Document, "lineOf">[] => [
    { value: parseYaml(source, line, options), format: "yaml", source, line },
  ];
  const opening = /^[ \t]*([^\s#])/m.exec(source)?.[1];
  if (opening === undefined) return [];
  if (opening !== "{" && opening !== "[") return asYaml();
  try {
    const stream = new JsonStream(line);
    const values = [...stream.push(source)];
    stream.end();
    return values.map((value) => ({ ...value, format: "json" }));
  } catch (jsonProblem) {
    if (source.length > LARGEST_FLOW_YAML) throw jsonProblem;
    try {
      return asYaml();
    } catch (yamlProblem) {
      throw /^[\s[{]*("|$)/.test(source) || !(yamlProblem instanceof SyntaxProblem) ? jsonProblem : yamlProblem;
    }
  }
}
