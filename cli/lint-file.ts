import { keys } from "../core/argo/names.ts";
import { type Document, parseDocuments } from "../core/json/documents.ts";
import { isRecord, type Json, record, text } from "../core/json/fields.ts";
import { SyntaxProblem } from "../core/json/syntax-problem.ts";
import { pitfallsOf } from "../core/policy/lint-pitfalls.ts";
import { formatPath } from "../core/policy/lint-places.ts";
import { lintManifest, type Problem } from "../core/policy/lint.ts";
import { parsePolicyFile, PolicyError, type PolicyProblem, readPolicy } from "../core/policy/policy-file.ts";
import type { Rules } from "../core/policy/rules.ts";
import { nearest } from "../core/policy/spelling.ts";
import { chartValuesIn, holdsPolicy, POLICY_KEYS } from "./chart-values.ts";
import type { InputFile } from "./folders.ts";
import { type FileObject, readObjects } from "./object-files.ts";
import { nameOf } from "./text-file.ts";

export interface FileFinding extends Problem {
  file: string;
  line: number;
}

const advice = "lint reads manifests, policy files and the chart's values, in YAML or JSON";

/** Throws an InputError for a file that cannot be read. */
export async function lintFile(file: InputFile, rules: Rules): Promise<FileFinding[]> {
  const findings: FileFinding[] = [];
  await readObjects(file, { advice, offIsFalse: true, isAlsoWanted: holdsPolicy }, (found) => {
    if (found.isDeleted) return;
    for (const finding of lintObject(found, rules)) findings.push({ file: nameOf(file.path), ...finding });
  });
  return findings.sort((a, b) => a.line - b.line);
}

function lintObject({ object, document, path }: FileObject, rules: Rules): Omit<FileFinding, "file">[] {
  const lineOf = (inner: readonly PropertyKey[]): number => document.lineOf([...path, ...inner]);
  if (text(object.kind) === "") {
    if (["apiVersion", "kind", "metadata", "spec"].some((field) => field in object))
      throw new SyntaxProblem(lineOf([]), "this manifest has no kind, so it may be cut off");
    const chart = chartValuesIn(object);
    return chart ? lintValues(chart.values, chart.path, lineOf) : lintPolicy(object, lineOf);
  }
  const embedded = record(object.data)["policy.yaml"];
  if (
    typeof embedded === "string" &&
    record(record(object.metadata).labels)["app.kubernetes.io/name"] === "stallwatch"
  ) {
    // The chart's ConfigMap. Only a block scalar has lines of its own.
    const isBlock = /policy\.yaml"?: *\|/.test(document.source);
    return policyFindings(() => incurable(parsePolicyFile(embedded), ...parseDocuments(embedded))).map((finding) => ({
      ...finding,
      line: lineOf(["data", "policy.yaml"]) + (isBlock ? finding.line : 0),
    }));
  }
  return [...lintManifest(object, rules), ...pitfallsOf(object, rules)].map(({ path: inner, severity, message }) => ({
    line: lineOf(inner),
    severity,
    message: `${formatPath(inner)}: ${message}`,
  }));
}

function lintPolicy(value: unknown, lineOf: Document["lineOf"]): (PolicyProblem & Problem)[] {
  return policyFindings(() => incurable(readPolicy({ value, lineOf }), { value, lineOf }));
}

/** The policy, and what was meant to be in it. Helm checks the other values against the chart's schema. */
function lintValues(values: Json, path: string[], lineOf: Document["lineOf"]): (PolicyProblem & Problem)[] {
  const strays = Object.keys(values).flatMap((key): (PolicyProblem & Problem)[] => {
    const isMisspelt = key !== "policy" && nearest(key, ["policy"]) !== undefined;
    if (!isMisspelt && !POLICY_KEYS.includes(key)) return [];
    const fix = isMisspelt ? "did you mean policy?" : "move it under policy";
    const message = `${formatPath([...path, key])}: the chart has no such value; ${fix}`;
    return [{ line: lineOf([...path, key]), severity: "error", message }];
  });
  const policy = values.policy ?? {};
  const root = [...path, "policy"];
  // A problem begins with its path in the policy, unless it is with the whole.
  const joint = (message: string): string => (!isRecord(policy) ? ": " : message.startsWith("[") ? "" : ".");
  const inside = lintPolicy(policy, (inner) => lineOf([...root, ...inner])).map((finding) => ({
    ...finding,
    message: formatPath(root) + joint(finding.message) + finding.message,
  }));
  return [...strays, ...inside];
}

/** A valid file's heals get the warnings that they would as annotations. */
function incurable(rules: Rules, ...documents: Pick<Document, "value" | "lineOf">[]): (PolicyProblem & Problem)[] {
  return documents.flatMap(({ value, lineOf }) =>
    Object.entries(record(record(value).heals)).flatMap(([name, wait]) => {
      const annotations = { [`${keys.heal}.${name.trim()}`]: wait };
      return lintManifest({ kind: "Namespace", metadata: { annotations } }, rules).map(({ severity, message }) => ({
        line: lineOf(["heals", name]),
        severity,
        message: `${formatPath(["heals", name])}: ${message}`,
      }));
    }),
  );
}

function policyFindings(find: () => (PolicyProblem & Problem)[]): (PolicyProblem & Problem)[] {
  try {
    return find();
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    return error.problems.map(({ line, message }) => ({ line, severity: "error", message }));
  }
}
