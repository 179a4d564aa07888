import { MESSAGES } from "./inspect/history/log-entries.ts";
import type { Sources } from "./inspect/history/sources.ts";
import { linesOf, logEntriesIn } from "./inspect/log-lines.ts";
import { text } from "../core/json/fields.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import { filesOf, type FileType, type InputFile, LOGS, MANIFESTS } from "./folders.ts";
import { InputError } from "./input-error.ts";
import { LARGEST_FILE, lookalike, takeObjects } from "./object-files.ts";
import { MIB, nameOf, textChunks } from "./text-file.ts";

const advice =
  "save the logs with `kubectl logs -n stallwatch -l app.kubernetes.io/name=stallwatch --all-containers --tail=-1`, " +
  "or Workflows with `kubectl get workflows -o yaml`";

/** Logs of any size are streamed, but each line about a remedy is held. */
const MOST_LINES = 500_000;
const LOGS_OR_OBJECTS: FileType = {
  names: new RegExp(`${LOGS.names.source}|${MANIFESTS.names.source}`, "i"),
  described: "log, and no YAML or JSON file",
};
/** How much of a file is looked at to tell objects from logs. */
const HEAD = 64 * 1024;

const OBJECT_KEY = /(?:^[ \t-]*|["'])(?:apiVersion|kind|metadata)["']? *:/m;
/** As kubectl begins its YAML or its JSON. No line of a log does. */
const DUMP_START = /^(?:apiVersion: | {2,4}"apiVersion": )/m;

/** Reads logs and saved Workflows, told apart by what they hold. One file of no use is a note, and only such files an error. */
export async function readHistoryFiles(paths: readonly string[], sources: Sources): Promise<void> {
  const useless: string[] = [];
  const files = await filesOf(paths, LOGS_OR_OBJECTS);
  for (const file of files) {
    const { path } = file;
    const { head, all } = await withHead(textChunks(path));
    const problem = await (isDump(head) ? readDump : readLog)(file, all, sources);
    if (problem) useless.push(`${nameOf(path)} ${head.trim() === "" ? "is empty" : (lookalike(head) ?? problem)}`);
  }
  if (useless.length === files.length) throw new InputError(`${useless[0]}; ${advice}`);
  for (const problem of useless) sources.notes.add(problem);
}

/** A pipe can be read only once. */
async function withHead(chunks: AsyncGenerator<string>): Promise<{ head: string; all: AsyncIterable<string> }> {
  let taken = "";
  while (taken.length < HEAD) {
    const next = await chunks.next();
    if (next.done) break;
    taken += next.value;
  }
  async function* all(): AsyncGenerator<string> {
    yield taken;
    yield* chunks;
  }
  return { head: taken.slice(0, HEAD), all: all() };
}

/** A Workflow's parameters may hold a line of a log, and a collector's wrapper an object's keys. The first sign decides. */
function isDump(head: string): boolean {
  const sign = head.split(/[\r\n]/).find((line) => isLogLine(line) || OBJECT_KEY.test(line));
  return sign !== undefined && !isLogLine(sign) && (DUMP_START.test(sign) || !head.split(/[\r\n]/).some(isLogLine));
}

function isLogLine(line: string): boolean {
  return logEntriesIn(line).entries.some(({ level, time }) => level !== undefined && time !== undefined);
}

/** This and `readDump` return what is wrong with a file that gave nothing. */
async function readLog(
  { path }: InputFile,
  chunks: AsyncIterable<string>,
  sources: Sources,
): Promise<string | undefined> {
  const mentions = (line: string): boolean => MESSAGES.some((message) => line.includes(message));
  let [isLog, damaged] = [false, 0];
  for await (const lines of linesOf(chunks)) {
    for (const line of lines) {
      if (isLog && DUMP_START.test(line))
        throw new InputError(`${nameOf(path)} holds both logs and objects; give them to -f as two files`);
      isLog ||= isLogLine(line);
      if (!mentions(line)) continue;
      const { entries, rest } = logEntriesIn(line);
      if (mentions(rest)) damaged++;
      for (const entry of entries.filter(({ msg }) => MESSAGES.includes(text(msg))))
        if (sources.addLine(entry)) isLog = true;
        else damaged++;
    }
    if (sources.linesHeld > MOST_LINES)
      throw new InputError(
        `the logs hold more than ${MOST_LINES} lines about remedies, which is the limit; take a shorter period, or pass -n`,
      );
  }
  const skipped = `${damaged} line(s) that are cut off or reformatted: each must be one whole JSON object, as \`jq -c\` writes them`;
  if (!isLog) return damaged > 0 ? `has only ${skipped}` : "holds neither the watchdog's logs nor Workflows";
  if (damaged > 0) sources.notes.add(`in ${nameOf(path)}, skipped ${skipped}`);
  return undefined;
}

async function readDump(file: InputFile, chunks: AsyncIterable<string>, sources: Sources): Promise<string | undefined> {
  let source = "";
  for await (const chunk of chunks)
    if ((source += chunk).length > LARGEST_FILE)
      throw new InputError(`${nameOf(file.path)} is too large: the limit is ${LARGEST_FILE / MIB} MiB`);
  const kinds = new Set<string>();
  takeObjects(source, file, { advice }, ({ object, document }) => {
    const kind = text(object.kind);
    if (kind === "") throw new SyntaxProblem(document.line, "an object here has no kind, so it is cut off");
    kinds.add(kind);
    if (kind === "Workflow") sources.addWorkflow(object);
  });
  // A List with no items is a true answer.
  if (kinds.size === 0 || kinds.has("Workflow")) return undefined;
  return `holds no Workflow, only ${[...kinds].slice(0, 5).join(", ")}`;
}
