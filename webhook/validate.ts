import { isDeepStrictEqual } from "node:util";
import { type Json, record, records, text } from "../core/json/fields.ts";
import { plainText, shorten } from "../core/json/plain-text.ts";
import { pitfallsOf } from "../core/policy/lint-pitfalls.ts";
import { formatPath } from "../core/policy/lint-places.ts";
import { entriesOf, type Entry, type Finding, lintEntries } from "../core/policy/lint.ts";
import type { Rules } from "../core/policy/rules.ts";

export interface Validation {
  allowed: boolean;
  message?: string;
  warnings: string[];
}

/** Kubernetes asks for warnings of at most 120 characters, and may cut them at 256. */
const SHORT_WARNING = 120;
const LONGEST_WARNING = 256;
const LONGEST_ERROR = 500;
const MOST_SHOWN = 10;
/** In all of a manifest's templates together. It bounds the time for which one review holds up the others. */
const MOST_CHECKED = 10_000;
/** Likewise for the pitfalls: some 5,000 plain templates, or a few hundred with a retry expression. */
const MOST_WORK = 10_000;

type Remark = Pick<Finding, "path" | "key" | "message">;

/** Answers an AdmissionReview's request for a Namespace or one of Argo's four kinds. */
export function validate(request: Json, rules: Rules): Validation {
  const kind = record(request.kind).kind ?? record(request.object).kind;
  const entriesIn = (object: unknown): Entry[] => entriesOf({ ...record(object), kind }, MOST_CHECKED + 1);
  const entries = entriesIn(request.object);
  const before = request.operation === "UPDATE" ? entriesIn(request.oldObject) : [];
  if (Math.max(entries.length, before.length) > MOST_CHECKED) {
    const warning = `more than ${MOST_CHECKED} stallwatch.io/ keys, so none was checked; run \`stallwatch lint\``;
    return { allowed: true, warnings: [warning] };
  }
  const findings = lintEntries(changed(entries, before), rules);

  const mayRefuse = !(kind === "Workflow" && isFromController(request));
  const errors = findings.filter(({ severity }) => mayRefuse && severity === "error");
  const warnings = [
    ...findings.filter(({ severity }) => !mayRefuse || severity === "warning"),
    // Nobody reads what the controller is told, and it writes often.
    ...(mayRefuse ? newPitfalls(request, kind, rules) : []),
  ];
  return {
    allowed: errors.length === 0,
    ...(errors.length > 0 && { message: firstFew(errors, errorText).join("\n") }),
    warnings: firstFew(warnings, warningText),
  };
}

function newPitfalls({ operation, object, oldObject }: Json, kind: unknown, rules: Rules): Remark[] {
  const found = pitfallsOf({ ...record(object), kind }, rules, MOST_WORK);
  const isEdit = operation === "UPDATE" && found.length > 0;
  const before = isEdit ? pitfallsOf({ ...record(oldObject), kind }, rules, MOST_WORK) : [];
  return changed(found, before).map(({ path, message }) => ({ path, key: String(path.at(-1)), message }));
}

/** The entries that an update adds or edits. One that only moved, as when a template is inserted above it, is neither. */
function changed<T extends Pick<Entry, "path" | "value">>(entries: T[], before: T[]): T[] {
  const identity = ({ path, value }: T): string =>
    JSON.stringify([path.filter((part) => typeof part === "string"), value]);
  const known = new Map<string, number>();
  for (const id of before.map(identity)) known.set(id, (known.get(id) ?? 0) + 1);
  return entries.filter((entry) => {
    const left = known.get(identity(entry)) ?? 0;
    known.set(identity(entry), left - 1);
    return left <= 0;
  });
}

/**
 * The controller merges workflowDefaults and workflowMetadata into a Workflow, and a refusal would freeze it. Its
 * account can have any name, but it writes the status too, which a person editing a key does not. Nobody would see the
 * refusal of a scheduled run either.
 */
function isFromController({ operation, object, oldObject, userInfo }: Json): boolean {
  const account = /^system:serviceaccount:[^:]+:(.+)$/.exec(text(record(userInfo).username))?.[1];
  const { metadata, status } = record(object);
  if (operation !== "UPDATE") {
    const isScheduled = records(record(metadata).ownerReferences).some(({ kind }) => kind === "CronWorkflow");
    return isScheduled && account !== undefined;
  }
  if (account === "argo" || account?.includes("workflow-controller")) return true;
  return Object.keys(record(status)).length > 0 && !isDeepStrictEqual(status, record(oldObject).status);
}

function errorText({ path, message }: Remark): string {
  return shorten(plainText(`${formatPath(path)}: ${message}`), LONGEST_ERROR);
}

/** The longest form that fits: with the whole path, or with the key alone. */
function warningText({ path, key, message }: Remark): string {
  const forms = [formatPath(path), key].map((where) => plainText(`${where}: ${message}`));
  return forms.find((form) => form.length <= SHORT_WARNING) ?? shorten(forms.at(-1) ?? "", LONGEST_WARNING);
}

function firstFew(findings: Remark[], textOf: (finding: Remark) => string): string[] {
  const lines = new Set<string>();
  for (const [at, finding] of findings.entries()) {
    if (lines.size === MOST_SHOWN)
      return [...lines, `and ${findings.length - at} more, which \`stallwatch lint\` lists`];
    lines.add(textOf(finding));
  }
  return [...lines];
}
