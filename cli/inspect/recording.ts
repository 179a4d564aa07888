import { isRecord, type Json, record, text, time } from "../../core/json/fields.ts";
import { SyntaxProblem } from "../../core/json/syntax-problem.ts";
import { terminalJson } from "../../core/json/terminal-json.ts";

/** Each line carries it, so that any part of a recording is one too. A line without it is version 1. */
const VERSION = 1;

/** One line of a recording: a watch event and when it arrived. */
export interface RecordedChange {
  at: number;
  type: string;
  object: Json;
  line: number;
}

export function writeChange({ at, type, object }: Omit<RecordedChange, "line">): string {
  return `${terminalJson({ version: VERSION, at: new Date(at).toISOString(), type, object })}\n`;
}

/** Throws a SyntaxProblem. */
export function readChange(value: unknown, line: number): RecordedChange {
  const { version = VERSION, at: written, type, object } = record(value);
  if (version !== VERSION) throw new SyntaxProblem(line, `this release reads only version ${VERSION} of recordings`);
  if (!isRecord(object) || text(type) === "")
    throw new SyntaxProblem(line, 'this is not a line of a recording, which has "at", "type" and "object"');
  // A time without a zone would be read in this machine's, and the times inside the objects are in UTC.
  const at = /^\d{4}-\d\d-\d\d[T ].*(Z|[+-]\d\d:?\d\d)$/i.test(text(written).trim())
    ? time(text(written).trim())
    : undefined;
  if (at === undefined) throw new SyntaxProblem(line, '"at" should be a time with a zone, like 2026-01-01T00:04:00Z');
  return { at, type: text(type).trim().toUpperCase(), object, line };
}
