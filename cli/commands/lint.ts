import { existsSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import type { Command } from "commander";
import { plainText, shorten } from "../../core/json/plain-text.ts";
import { filesOf, type InputFile, MANIFESTS } from "../folders.ts";
import { InputError } from "../input-error.ts";
import { type FileFinding, lintFile } from "../lint-file.ts";
import { addOutputFlag, type OutputFlags, print, printJson, warn } from "../output.ts";
import { addPolicyFlag, loadRules } from "../policy-flag.ts";
import { readsInputOnce } from "../step-source.ts";

interface LintFlags extends OutputFlags {
  policy?: string;
  strict?: boolean;
}

const LONGEST_MESSAGE = 600;

export function addLint(program: Command): void {
  const command = program
    .command("lint")
    .description(
      "Check manifests as the validating webhook would, policy files and the chart's values. Needs no cluster.",
    )
    .argument("<file...>", "YAML or JSON, or a folder of them; - is standard input")
    .option("--strict", "exit with 1 for warnings too");
  for (const add of [addPolicyFlag, addOutputFlag]) add(command);
  command.action(lint);
}

/** A file that cannot be read does not hide the findings in the others. */
async function lint(paths: string[], flags: LintFlags): Promise<void> {
  readsInputOnce([...paths, flags.policy]);
  const rules = await loadRules(flags.policy);
  const perFile: FileFinding[][] = [];
  let isWhole = true;
  const report = (error: unknown): never[] => {
    if (!(error instanceof InputError)) throw error;
    warn(error.message);
    isWhole = false;
    return [];
  };
  for (const path of paths) {
    const files = await filesOf([path], MANIFESTS).catch(report);
    const rendered = files.filter((file) => !isHelmTemplate(file));
    const left = files.length - rendered.length;
    if (left > 0) warn(`left out ${left} Helm template(s) in ${path}; to check them, pipe \`helm template\` in`);
    for (const file of rendered) perFile.push(await lintFile(file, rules).catch(report));
  }
  const findings = perFile.flat().map((one) => ({ ...one, message: shorten(plainText(one.message), LONGEST_MESSAGE) }));
  if (flags.output === "json") printJson({ findings });
  else if (findings.length > 0) print(findings.map(findingLine).join("\n"));
  else if (isWhole) print("No problems found.");
  const fails = findings.some(({ severity }) => severity === "error" || flags.strict);
  process.exitCode = !isWhole ? 2 : fails ? 1 : 0;
}

/** What is under a chart's `templates` is not YAML until Helm has rendered it. */
function isHelmTemplate({ path, isFromFolder }: InputFile): boolean {
  const folders = dirname(resolve(path)).split(sep);
  const isChartAt = (depth: number): boolean => existsSync(join(folders.slice(0, depth).join(sep) + sep, "Chart.yaml"));
  return isFromFolder && folders.some((name, depth) => name === "templates" && isChartAt(depth));
}

/** In the form that editors and CI systems link to. */
function findingLine({ file, line, severity, message }: FileFinding): string {
  return `${plainText(file)}:${line}: ${severity}: ${message}`;
}
