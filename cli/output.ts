import { type Command, InvalidArgumentError } from "commander";
import { stepJson } from "./inspect/report-json.ts";
import type { Report } from "./inspect/report.ts";
import { plainText } from "../core/json/plain-text.ts";
import { terminalJson } from "../core/json/terminal-json.ts";
import { withoutEquals } from "./step-flags.ts";

export interface OutputFlags {
  output?: "text" | "json";
}

export function addOutputFlag(command: Command): Command {
  return command.option("-o, --output <format>", "text (the default) or json", (written) => {
    const format = withoutEquals(written).toLowerCase();
    if (format !== "text" && format !== "json") throw new InvalidArgumentError("The formats are text and json.");
    return format;
  });
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(terminalJson(value, 2));
}

/** On standard error, so that the output stays fit for a pipe. */
export function warn(message: string): void {
  process.stderr.write(`stallwatch: ${plainText(message)}\n`);
}

/** Lines are wrapped for a terminal and left whole for grep. */
export async function printReports(reports: readonly Report[], { output }: OutputFlags): Promise<void> {
  if (output === "json") return printJson({ steps: reports.map(stepJson) });
  const { reportsText } = await import("./inspect/report-text.ts");
  print(reportsText(reports, process.stdout.columns || Infinity));
}
