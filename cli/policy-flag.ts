import type { Command } from "commander";
import { parseDocuments } from "../core/json/documents.ts";
import { record } from "../core/json/fields.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import { LARGEST_POLICY, parsePolicyFile, PolicyError } from "../core/policy/policy-file.ts";
import { defaultRules, type Rules } from "../core/policy/rules.ts";
import { chartValuesIn } from "./chart-values.ts";
import { InputError } from "./input-error.ts";
import { nameOf, readText } from "./text-file.ts";

export function addPolicyFlag(command: Command): Command {
  return command.option("--policy <file>", "policy file to use over the built-in defaults");
}

/** The rules of a policy file, or the defaults when none is given. */
export async function loadRules(path: string | undefined): Promise<Rules> {
  return path === undefined ? defaultRules : rulesFrom(await readText(path, LARGEST_POLICY), nameOf(path));
}

export function rulesFrom(source: string, name: string): Rules {
  try {
    return parsePolicyFile(source);
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    if (isChartValues(source))
      throw new InputError(`${name} holds the chart's values; a policy file is what they have under \`policy\``);
    const [first, ...others] = error.problems;
    const more = others.length > 0 ? ` (and ${others.length} more, which \`stallwatch lint\` lists)` : "";
    throw new InputError(`${name}, line ${first?.line}: ${first?.message}${more}`);
  }
}

function isChartValues(source: string): boolean {
  try {
    const [document] = parseDocuments(source);
    return chartValuesIn(record(document?.value)) !== undefined;
  } catch (error) {
    if (error instanceof SyntaxProblem) return false;
    throw error;
  }
}
