import { styleText } from "node:util";
import { padToWidth, wrapText } from "../../cli/inspect/terminal.ts";

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

export interface Output {
  write(text: string): unknown;
  hasColour: boolean;
  columns: number;
}

const TIME_WIDTH = 7;
const SUBJECT_WIDTH = 15;

/** Lines are only ever added, so the demo reads the same in a terminal, a pipe and a CI log. */
export class Screen {
  constructor(private readonly output: Output) {}

  line(text = "", style?: Style): void {
    for (const part of wrapText(text, this.output.columns)) this.output.write(`${this.paint(part, style)}\n`);
  }

  /** The text wraps within its own column. */
  row(lead: string, subject: string, text: string, style?: Style): void {
    const margin = TIME_WIDTH + SUBJECT_WIDTH;
    const head =
      this.paint(`${lead}  `.padStart(TIME_WIDTH), "dim") + this.paint(padToWidth(subject, SUBJECT_WIDTH), "bold");
    for (const [index, part] of wrapText(text, this.output.columns - margin).entries()) {
      this.output.write(`${index === 0 ? head : " ".repeat(margin)}${this.paint(part, style)}\n`);
    }
  }

  private paint(text: string, style?: Style): string {
    return style && this.output.hasColour ? styleText(style, text, { validateStream: false }) : text;
  }
}

/** Such as 3:05. */
export function minutesAndSeconds(span: number): string {
  const seconds = Math.max(Math.round(span / 1000), 0);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}
