// Importing string-width and wrap-ansi costs start-up CPU and resident memory. Commands therefore load their views, and
// with them this module, through `import()`, so that `serve` never evaluates it.
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import { plainText } from "../../core/json/plain-text.ts";

const GAP = "  ";

/** Aligned columns, as kubectl prints them. Every cell is made safe here. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(plainText));
  const widths: number[] = [];
  for (const row of cells)
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, stringWidth(cell))));
  return cells.map((row) =>
    row
      .map((cell, column) => padToWidth(cell, widths[column] ?? 0))
      .join(`${GAP} `)
      .trimEnd(),
  );
}

/** Indented labels, each with its text wrapped beside it. The text is made safe here. */
export function fields(pairs: readonly (readonly [string, string])[], width: number): string[] {
  const margin = Math.max(...pairs.map(([label]) => stringWidth(label)), "Evidence".length) + 2 * GAP.length;
  return pairs.flatMap(([label, value]) =>
    wrapText(plainText(value), Math.max(width - margin, 30)).map(
      (line, index) => padToWidth(index === 0 ? GAP + label : "", margin) + line,
    ),
  );
}

/** Appends spaces to `text` until it occupies at least `width` terminal columns. */
export function padToWidth(text: string, width: number): string {
  return text + " ".repeat(Math.max(width - stringWidth(text), 0));
}

/**
 * Breaks `text` at spaces into lines of at most `width` terminal columns. A wider word gets a line of its own.
 * No word is split or altered, so that an image name or a URL can be copied.
 */
export function wrapText(text: string, width: number): string[] {
  // wrapAnsi normalizes its input to NFC, so it is given a placeholder of the same width for each word.
  const words: string[] = [];
  const placeholders = text.replace(/[^ ]+/g, (word) => {
    words.push(word);
    return "x".repeat(stringWidth(word) || 1);
  });
  let wordIndex = 0;
  return wrapAnsi(placeholders, width)
    .split("\n")
    .map((line) => line.replace(/x+/g, () => words[wordIndex++] ?? ""));
}
