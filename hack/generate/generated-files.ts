import { readFileSync } from "node:fs";
import { buildProgram } from "../../cli/program.ts";
import { causesTable, waitsTable } from "./causes-table.ts";
import { chartReadme } from "./chart-readme.ts";
import { policyNames, valuesSchema } from "./chart-schema.ts";
import { commandReference } from "./command-reference.ts";
import { dashboard } from "./dashboard.ts";
import { metricsTable } from "./metrics-table.ts";
import { policyJsonSchema } from "./policy-json-schema.ts";

/** Everything that `npm run generate` writes. A test fails when one of them is out of date. */
export const generatedFiles: GeneratedFile[] = [
  section("docs/causes.md", "causes", causesTable),
  section("docs/causes.md", "waits", waitsTable),
  section("docs/commands.md", "commands", () => commandReference(buildProgram())),
  section("docs/operating.md", "metrics", metricsTable),
  whole("charts/stallwatch/files/dashboard.json", () => json(dashboard())),
  whole("docs/policy.schema.json", () => json(policyJsonSchema())),
  whole("charts/stallwatch/values.schema.json", () => json(valuesSchema(policyJsonSchema()))),
  whole("charts/stallwatch/files/names.txt", policyNames),
  whole("charts/stallwatch/README.md", () => chartReadme(read("charts/stallwatch/values.yaml"))),
];

export interface GeneratedFile {
  /** From the project's root. */
  path: string;
  /** What the file should hold, given what it holds now. */
  render(current: string): string;
}

export function read(path: string): string {
  return readFileSync(path, "utf8");
}

function whole(path: string, render: () => string): GeneratedFile {
  return { path, render };
}

/** The lines between `<!-- generated: NAME -->` and `<!-- end: NAME -->`. */
function section(path: string, name: string, render: () => string): GeneratedFile {
  const [open, close] = [`<!-- generated: ${name} -->`, `<!-- end: ${name} -->`];
  return {
    path,
    render(current) {
      const [start, end] = [current.indexOf(open), current.indexOf(close)];
      if (start < 0 || end < start) throw new Error(`${path} needs the lines ${open} and ${close}`);
      return `${current.slice(0, start)}${open}\n${render().trim()}\n${current.slice(end)}`;
    },
  };
}

function json(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
