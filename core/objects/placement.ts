import { isRecord, type Json, parseJson, record, records, stringMap, text } from "../json/fields.ts";
import { parseQuantity } from "./quantity.ts";

const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] as const;

export interface Requirement {
  /** A label's, or `NAME_FIELD`. */
  key: string;
  operator: (typeof OPERATORS)[number];
  values: string[];
}

export interface Toleration {
  key: string;
  operator: string;
  value: string;
  effect: string;
}

/** What a pod asks of a machine. */
export interface Placement {
  /** Its nodeSelector. All must hold. */
  selector: Requirement[];
  /** Its required node affinity, if it has any. All of one term must hold. */
  terms?: Requirement[][];
  tolerations: Toleration[];
  requests: [resource: string, amount: number][];
}

/** Stands for `matchFields`' one field. No label can have this key. */
export const NAME_FIELD = "<name>";
export const WHOLE_NUMBER = /^[+-]?\d+$/;

/** Past these nothing is concluded, so that checking a pod against every machine stays quick. */
const MOST = { characters: 8192, requirements: 64 };
const NOT_UNDERSTOOD = "";
const POD_LEVEL = /^(cpu|memory|hugepages-.*)$/;

/** A `Placement` as text that pods with the same needs share. */
export function placementOf(spec: Json): string {
  const selector = Object.entries(stringMap(spec.nodeSelector))
    .sort(byKey)
    .map(([key, value]): Requirement => ({ key, operator: "In", values: [value] }));
  const required = record(record(spec.affinity).nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution;
  // An empty term matches no machine.
  const terms = isRecord(required)
    ? records(required.nodeSelectorTerms)
        .map(termOf)
        .filter((term) => term.length > 0)
    : undefined;
  const requirements = [...selector, ...(terms ?? []).flat()];
  const requests = [...requestsOf(spec)].filter(([, amount]) => amount !== 0).sort(byKey);
  const isUnderstood = requirements.every(isValid) && requests.every(([, amount]) => Number.isFinite(amount));
  if (!isUnderstood || requirements.length > MOST.requirements) return NOT_UNDERSTOOD;

  const tolerations = records(spec.tolerations).map(({ key, operator, value, effect }) => ({
    key: text(key),
    operator: text(operator) || "Equal",
    value: scalar(value),
    effect: text(effect),
  }));
  const placement = JSON.stringify({ selector, terms, tolerations, requests } satisfies Placement);
  return placement.length > MOST.characters ? NOT_UNDERSTOOD : placement;
}

/** Takes what `placementOf` gave. Undefined if the spec was too large, or not understood. */
export function readPlacement(placement: string | undefined): Placement | undefined {
  return parseJson(placement) as Placement | undefined;
}

export function requirementsOf({ selector, terms = [] }: Placement): Requirement[] {
  return [...selector, ...terms.flat()];
}

function termOf({ matchExpressions, matchFields }: Json): Requirement[] {
  const read = (key: string, { operator, values }: Json): Requirement => ({
    key,
    operator: operator as Requirement["operator"],
    values: Array.isArray(values) ? values.map(scalar).sort() : [],
  });
  return [
    ...records(matchExpressions).map((one) => read(text(one.key), one)),
    ...records(matchFields).map((one) => read(one.key === "metadata.name" ? NAME_FIELD : "", one)),
  ];
}

function isValid({ key, operator, values }: Requirement): boolean {
  if (key === "" || !OPERATORS.includes(operator)) return false;
  if (operator === "In" || operator === "NotIn") return values.length > 0;
  if (key === NAME_FIELD) return false;
  return operator === "Gt" || operator === "Lt"
    ? values.length === 1 && WHOLE_NUMBER.test(values[0] ?? "")
    : values.length === 0;
}

/** The most that the pod needs at any one time. An init container runs beside the native sidecars that come before it. */
function requestsOf(spec: Json): Map<string, number> {
  const [running, peak] = [new Map<string, number>(), new Map<string, number>()];
  const count = ({ resources }: Json, staysUp: boolean): void => {
    const { limits, requests } = record(resources);
    // The API server copies a limit to a missing request, but a file may never have been through it.
    for (const [name, amount] of amounts({ ...record(limits), ...record(requests) })) {
      const total = (running.get(name) ?? 0) + amount;
      if (staysUp) running.set(name, total);
      peak.set(name, Math.max(peak.get(name) ?? 0, total));
    }
  };
  for (const container of records(spec.initContainers)) count(container, container.restartPolicy === "Always");
  for (const container of records(spec.containers)) count(container, true);

  const { limits, requests } = record(spec.resources);
  for (const [name, amount] of amounts(limits)) if (POD_LEVEL.test(name)) peak.getOrInsert(name, amount);
  for (const [name, amount] of amounts(requests)) if (POD_LEVEL.test(name)) peak.set(name, amount);
  for (const [name, amount] of amounts(spec.overhead)) peak.set(name, (peak.get(name) ?? 0) + amount);
  return peak;
}

function amounts(list: unknown): [string, number][] {
  return Object.entries(record(list)).map(([name, quantity]) => [name, parseQuantity(quantity)]);
}

/** A file that was typed may leave `true` or `5` unquoted. */
function scalar(value: unknown): string {
  return typeof value === "number" || typeof value === "boolean" ? String(value) : text(value);
}

function byKey([a]: [string, unknown], [b]: [string, unknown]): number {
  return a < b ? -1 : 1;
}
