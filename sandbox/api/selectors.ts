import type { KubeObject, Labels } from "../objects.ts";
import type { Plural } from "../resources.ts";
import { StatusError } from "../transport.ts";

export type Filter = (object: KubeObject) => boolean;

interface Requirement {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: Requirement[];
}

function isMet({ key, operator, values = [] }: Requirement, labels: Labels = {}): boolean {
  const isPresent = Object.hasOwn(labels, key);
  if (operator === "Exists" || operator === "DoesNotExist") return isPresent === (operator === "Exists");
  return (isPresent && values.includes(labels[key]!)) === (operator === "In");
}

export function selects({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}, labels?: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels?.[key] === value) &&
    matchExpressions.every((requirement) => isMet(requirement, labels))
  );
}

const LABEL_TERM = /^\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([^()]*)\))?\s*$/;

function labelRequirement(term: string): Requirement {
  const [, not, key, sign, value = "", word, list = ""] = LABEL_TERM.exec(term) ?? [];
  if (!key || (not && (sign ?? word))) throw new StatusError(400, "BadRequest", `unable to parse requirement: ${term}`);
  if (sign) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
  if (word) return { key, operator: word === "in" ? "In" : "NotIn", values: list.split(",").map((v) => v.trim()) };
  return { key, operator: not ? "DoesNotExist" : "Exists" };
}

const selectableFields: Partial<Record<Plural, string[]>> = {
  pods: ["status.phase", "spec.nodeName"],
  events: ["reason", "type", ...["kind", "uid", "name", "namespace"].map((field) => `involvedObject.${field}`)],
};

function fieldFilter(plural: Plural, term: string): Filter {
  const [, field = term, sign, value] = /^([\w.]+)(==?|!=)(.*)$/.exec(term) ?? [];
  if (!sign || !["metadata.name", "metadata.namespace", ...(selectableFields[plural] ?? [])].includes(field)) {
    throw new StatusError(400, "BadRequest", `field label not supported: ${field}`);
  }
  const [outer = "", inner] = field.split(".");
  return (object) => {
    const found = inner ? (object[outer] as Record<string, unknown> | undefined)?.[inner] : object[outer];
    return ((found ?? "") === value) === (sign !== "!=");
  };
}

/** What a list or watch request asks for. */
export function filterOf(plural: Plural, namespace: string | undefined, query: URLSearchParams): Filter {
  const terms = (name: string): string[] => (query.get(name) ?? "").split(/,(?![^()]*\))/).filter(Boolean);
  const labels = terms("labelSelector").map(labelRequirement);
  const fields = terms("fieldSelector").map((term) => fieldFilter(plural, term));
  return (object) =>
    (namespace === undefined || object.metadata.namespace === namespace) &&
    labels.every((requirement) => isMet(requirement, object.metadata.labels)) &&
    fields.every((filter) => filter(object));
}
