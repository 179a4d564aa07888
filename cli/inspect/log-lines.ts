import { isRecord, type Json, parseJson } from "../../core/json/fields.ts";

/** Ours are a few hundred characters. This is room for a collector's metadata, and bounds what is held. */
const LONGEST_LINE = 64 * 1024;
/** Where Docker, Loki and the cloud log stores put a container's line. */
const WRAPPER_FIELDS = ["log", "line", "message", "textPayload", "jsonPayload"];
const DEEPEST_WRAPPING = 3;
const MOST_STARTS = 8;

/** The lines of a text as it arrives, a chunk's at a time. Of one that is too long only the end is kept. */
export async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string[]> {
  let rest = "";
  for await (const chunk of chunks) {
    // A log that was copied from a web page has no-break spaces.
    const lines = (rest + chunk.replaceAll("\u00a0", " ")).split(/[\r\n]/);
    rest = (lines.pop() ?? "").slice(-LONGEST_LINE - 1);
    yield lines;
  }
  yield [rest];
}

/**
 * The log entries in a line, after any prefix and inside any wrapper; more than one where joined logs have run together.
 * `rest` is what comes before them, or the whole line if it has none.
 */
export function logEntriesIn(line: string): { entries: Json[]; rest: string } {
  const entries: Json[] = [];
  let rest = line;
  while (rest.length <= LONGEST_LINE) {
    const last = lastObjectIn(rest);
    const entry = entryIn(last?.object, 0);
    if (!last || !entry) break;
    entries.push(entry);
    rest = last.before;
  }
  return { entries, rest };
}

/** An entry is never looked into: its fields hold the cluster's text, which could be made to look like a line of ours. */
function entryIn(value: unknown, depth: number): Json | undefined {
  const object = typeof value === "string" ? lastObjectIn(value)?.object : value;
  if (!isRecord(object) || depth > DEEPEST_WRAPPING) return undefined;
  if (typeof object.msg === "string") return object;
  return WRAPPER_FIELDS.map((field) => entryIn(object[field], depth + 1)).find((entry) => entry !== undefined);
}

function lastObjectIn(line: string): { object: unknown; before: string } | undefined {
  const end = line.lastIndexOf("}") + 1;
  let tries = 0;
  for (const { index } of line.matchAll(/\{\s*"/g)) {
    const object = parseJson(line.slice(index, end));
    if (object !== undefined) return { object, before: line.slice(0, index) };
    if (++tries === MOST_STARTS) break;
  }
  return undefined;
}
