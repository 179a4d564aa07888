import { readChange, type RecordedChange } from "./inspect/recording.ts";
import { JsonStream } from "../core/json/json-stream.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import { InputError } from "./input-error.ts";
import { lookalike } from "./object-files.ts";
import { MIB, nameOf, textChunks } from "./text-file.ts";

/** The API server stores no object over 1.5 MiB. This leaves room for indentation, or for a recording made an array. */
const LARGEST_CHANGE = 32 * MIB;
/** Changes are put in order within this much of the file. */
const SORTING_WINDOW = 16 * MIB;

const advice = "`stallwatch record` makes a recording, and `stallwatch explain -f` reads what kubectl prints";

/** Hands over a recording's changes in order of time, without holding it whole. `onChange` may throw a SyntaxProblem. */
export async function readRecording(path: string, onChange: (change: RecordedChange) => void): Promise<void> {
  const stream = new JsonStream(1, LARGEST_CHANGE);
  const window: RecordedChange[] = [];
  let [head, size, count] = ["", 0, 0];
  const release = (share: number): void => {
    window.sort((a, b) => a.at - b.at);
    window.splice(0, Math.ceil(window.length * share)).forEach(onChange);
    size *= 1 - share;
  };
  try {
    for await (const chunk of textChunks(path)) {
      head ||= chunk;
      for (const { value, source, line } of stream.push(chunk)) {
        for (const item of Array.isArray(value) ? value : [value]) window.push(readChange(item, line));
        count++;
        size += source.length;
        if (size > SORTING_WINDOW) release(0.5);
      }
    }
    stream.end();
    release(1);
  } catch (error) {
    if (!(error instanceof SyntaxProblem)) throw error;
    const mistaken = count === 0 && lookalike(head);
    const problem = mistaken ? ` ${mistaken}` : `, line ${error.line}: ${error.message}`;
    const remedy = count === 0 ? advice : `to replay what comes before, keep only the first ${error.line - 1} lines`;
    throw new InputError(`${nameOf(path)}${problem}; ${remedy}`);
  }
  if (count === 0) throw new InputError(`${nameOf(path)} is empty; ${advice}`);
}
