import { distance } from "fastest-levenshtein";
import { isRecord, type Json, record } from "../core/json/fields.ts";
import { policySchema } from "../core/policy/policy-schema.ts";

/** The top-level keys of the chart's values.yaml, and those that a parent chart adds. */
export const CHART_KEYS = [
  "image",
  "policy",
  "namespaces",
  "logLevel",
  "webhook",
  "watchdog",
  "tenants",
  "certificates",
  "networkPolicy",
  "monitoring",
  "pods",
  "fullnameOverride",
  "global",
  "enabled",
];

/** `version` is left out, since any file may have one. */
export const POLICY_KEYS = Object.keys(policySchema.shape).filter((key) => key !== "version");

function count(file: Json, keys: readonly string[]): number {
  return keys.filter((key) => key in file).length;
}

/** The chart's values in a document with no kind: all of it, or a parent chart's `stallwatch`. Undefined for a policy file. */
export function chartValuesIn(file: Json): { values: Json; path: string[] } | undefined {
  if (isRecord(file.stallwatch)) return { values: file.stallwatch, path: ["stallwatch"] };
  const isValues = "policy" in file || count(file, CHART_KEYS) > count(file, POLICY_KEYS);
  return isValues ? { values: file, path: [] } : undefined;
}

/** Tells a policy file, or values that hold one, from the other YAML and JSON that a folder may have. */
export function holdsPolicy(file: Json): boolean {
  const chart = chartValuesIn(file);
  const policy = chart ? record(chart.values.policy) : file;
  // One slip of the keys must not hide a file from `lint`.
  const known = Object.keys(policy).filter((key) =>
    POLICY_KEYS.some((one) => distance(key.slice(0, 100), one) <= 1),
  ).length;
  return known > 0 && 2 * known >= Object.keys(policy).filter((key) => key !== "version").length;
}
