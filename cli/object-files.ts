import { type Document, parseDocuments } from "../core/json/documents.ts";
import { isRecord, type Json, record, text } from "../core/json/fields.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import type { YamlOptions } from "../core/json/yaml.ts";
import type { InputFile } from "./folders.ts";
import { InputError } from "./input-error.ts";
import { printedKind } from "./printed-kind.ts";
import { MIB, nameOf, readText } from "./text-file.ts";

/** Some 7,000 stalled pods with their Events as kubectl prints them in JSON, or 12,000 in YAML. */
export const LARGEST_FILE = 256 * MIB;

/** An object in a file. A List's items count, and the List does not. */
export interface FileObject {
  object: Json;
  document: Document;
  /** From the document's root. */
  path: (string | number)[];
  /** It is the last state of an object, from a DELETED watch event. */
  isDeleted?: boolean;
}

export interface ReadOptions extends YamlOptions {
  /** What to do instead, when the file is of no use. */
  advice: string;
  /** In a file from a folder: tells the documents that are wanted though they are not Kubernetes objects. */
  isAlsoWanted?: (document: Json) => boolean;
}

/** What people have at hand that is not an object, by how it begins. */
const LOOKALIKES: [RegExp, string][] = [
  [/^Name: {2,}\S.*\r?\n(Namespace|Labels): {2,}/m, "is the output of `kubectl describe` or `argo get`"],
  [/^(NAME|NAMESPACE|LAST SEEN) {2,}[A-Z]+\b/m, "is a table that kubectl printed"],
  [/^No resources found/m, 'holds only kubectl\'s "No resources found"'],
  [/^(Error from server|error: |Unable to connect|The connection to the server)/m, "holds an error from kubectl"],
  [/\0/, "is not a text file"],
];

export function lookalike(head: string): string | undefined {
  return LOOKALIKES.find(([sign]) => sign.test(head.slice(0, 2000)))?.[1];
}

/** Watch events that say nothing of an object. */
const EMPTY_EVENTS = ["BOOKMARK", "ERROR"];

/**
 * Hands over each object of a YAML or JSON file. `onObject` may throw a SyntaxProblem of its own. A file from a folder
 * may be empty, or hold other data.
 */
export async function readObjects(
  file: InputFile,
  options: ReadOptions,
  onObject: (found: FileObject) => void,
): Promise<void> {
  takeObjects(await readText(file.path, LARGEST_FILE), file, options, onObject);
}

/** Likewise, from text that has been read. */
export function takeObjects(
  source: string,
  { path, isFromFolder }: InputFile,
  options: ReadOptions,
  onObject: (found: FileObject) => void,
): void {
  const refuse = (problem: string): InputError => new InputError(`${nameOf(path)}${problem}; ${options.advice}`);
  const mistaken = lookalike(source);
  if (mistaken) throw refuse(` ${mistaken}`);
  let isEmpty = true;
  try {
    for (const document of parseDocuments(source, options)) {
      isEmpty = false;
      if (isFromFolder && !isAboutObjects(document.value) && !options.isAlsoWanted?.(record(document.value))) continue;
      for (const found of objectsIn(document.value, document, [], "")) onObject(found);
    }
  } catch (error) {
    if (!(error instanceof SyntaxProblem)) throw error;
    const isChart = /\{\{-?\s*(\.|include |if |range |with )/.test(source);
    const hint = isChart ? "; if it is a Helm template, pipe `helm template` in" : "";
    throw refuse(`, line ${error.line}: ${error.message}${hint}`);
  }
  if (isEmpty && !isFromFolder) throw refuse(" is empty");
}

/** Whether a value is meant as Kubernetes objects, whole or not. Helm's Chart.yaml has an `apiVersion` of v1 or v2 too. */
function isAboutObjects(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(isAboutObjects);
  const { apiVersion, kind, metadata, spec, items } = record(value);
  if (items !== undefined) return apiVersion !== undefined || isAboutObjects(items);
  const hasBody = isRecord(metadata) && (isRecord(spec) || printedKind(record(value)) !== undefined);
  return hasBody || text(kind) !== "" || text(apiVersion).includes("/") || watchEventIn(record(value)) !== undefined;
}

/** Argo's server wraps each in `result`. With `at` it is a line of a recording. */
function watchEventIn(value: Json): { type: string; object: Json; path: string[] } | undefined {
  const [{ type, object }, path] = isRecord(value.result) ? [value.result, ["result"]] : [value, []];
  const isEvent = value.kind === undefined && value.at === undefined && typeof type === "string" && isRecord(object);
  return isEvent ? { type: type.trim().toUpperCase(), object, path: [...path, "object"] } : undefined;
}

/** The items of a PodList, as the API server sends one, do not repeat their kind. */
function* objectsIn(
  value: unknown,
  document: Document,
  path: FileObject["path"],
  implied: string,
): Generator<FileObject> {
  const { apiVersion, kind, metadata, items } = record(value);
  const event = watchEventIn(record(value));
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* objectsIn(item, document, [...path, index], implied);
  } else if (!isRecord(value)) {
    throw new SyntaxProblem(document.lineOf(path), "this is not a Kubernetes object");
  } else if (text(kind).endsWith("List") && items !== undefined) {
    yield* objectsIn(items ?? [], document, [...path, "items"], text(kind).slice(0, -"List".length));
  } else if (items !== undefined && (kind === undefined || "List".startsWith(text(kind)))) {
    // kubectl writes a List's kind after its items. Argo's server gives a list only its metadata.
    const isWhole = document.format === "json" || (apiVersion === undefined && metadata !== undefined);
    if (!isWhole) throw new SyntaxProblem(document.line, "the List that begins here is cut off");
    yield* objectsIn(items ?? [], document, [...path, "items"], "");
  } else if (event) {
    if (EMPTY_EVENTS.includes(event.type)) return;
    for (const found of objectsIn(event.object, document, [...path, ...event.path], ""))
      yield { isDeleted: event.type === "DELETED", ...found };
  } else {
    const known = kind === undefined ? implied || printedKind(value) : undefined;
    // Argo prints keys in order, and `startedAt` even when it is null.
    if (known === "Workflow" && !implied && document.format === "yaml" && !("startedAt" in record(value.status)))
      throw new SyntaxProblem(document.lineOf(path), "this workflow's status has no startedAt, so it is cut off");
    yield { object: known ? { ...value, kind: known } : value, document, path };
  }
}
