import { DEEPEST, lineBreaks, SyntaxProblem, tooDeep } from "./syntax-problem.ts";

export interface JsonValue {
  value: unknown;
  source: string;
  /** Where it begins. */
  line: number;
}

const [QUOTE, BACKSLASH, NEWLINE, SPACE, BOM] = [0x22, 0x5c, 0x0a, 0x20, 0xfeff];
/** Between values, a comment or a code fence runs to the end of its line. */
const COMMENT_MARKS = "#/`";
const isOpening = (code: number): boolean => code === 0x7b || code === 0x5b;
const isClosing = (code: number): boolean => code === 0x7d || code === 0x5d;

/** Reads objects and arrays that follow one another, one a line or indented, from text that arrives in pieces. */
export class JsonStream {
  private unfinished = "";
  private depth = 0;
  private within: "string" | "escape" | "comment" | undefined;
  private startLine = 0;

  constructor(
    private line = 1,
    private readonly largestValue = Infinity,
  ) {}

  *push(chunk: string): Generator<JsonValue> {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const code = chunk.charCodeAt(at);
      if (this.within) this.skip(code);
      else if (isOpening(code)) {
        if (this.depth === 0) [start, this.startLine] = [at, this.line];
        if (++this.depth > DEEPEST) throw tooDeep(this.line);
      } else if (this.depth === 0) {
        if (COMMENT_MARKS.includes(chunk.charAt(at))) this.within = "comment";
        else if (code > SPACE && code !== BOM) throw new SyntaxProblem(this.line, "this is not JSON");
      } else if (code === QUOTE) this.within = "string";
      else if (isClosing(code) && --this.depth === 0) yield this.finish(chunk.slice(start, at + 1));
      if (code === NEWLINE) this.line++;
    }
    if (this.depth > 0) this.unfinished += chunk.slice(start);
    if (this.unfinished.length > this.largestValue)
      throw new SyntaxProblem(this.startLine, `one value is larger than ${this.largestValue / 2 ** 20} MiB`);
  }

  end(): void {
    if (this.depth > 0) throw new SyntaxProblem(this.startLine, "the JSON that begins here is cut off");
  }

  private skip(code: number): void {
    if (this.within === "comment") this.within = code === NEWLINE ? undefined : "comment";
    else if (code === NEWLINE) throw new SyntaxProblem(this.line, "a JSON string is cut off, or wrapped by a terminal");
    else if (this.within === "escape") this.within = "string";
    else if (code === BACKSLASH) this.within = "escape";
    else if (code === QUOTE) this.within = undefined;
  }

  private finish(tail: string): JsonValue {
    const source = this.unfinished + tail;
    this.unfinished = "";
    try {
      return { value: JSON.parse(source), source, line: this.startLine };
    } catch (error) {
      const [, reason = "", position = 0] =
        /^(.*?)(?: in JSON at position (\d+).*)?$/s.exec((error as Error).message) ?? [];
      const line = this.startLine + lineBreaks(source.slice(0, Number(position)));
      throw new SyntaxProblem(line, `this is not valid JSON: ${reason}`);
    }
  }
}
