import { LRUCache } from "lru-cache";
import { shorten } from "../json/plain-text.ts";
import { amountOf, isExtended, labelOf, type Machine, type Taint } from "../objects/machine.ts";
import {
  NAME_FIELD,
  type Placement,
  readPlacement,
  type Requirement,
  requirementsOf,
  type Toleration,
  WHOLE_NUMBER,
} from "../objects/placement.ts";
import type { Pod } from "../objects/pod.ts";
import { formatQuantity } from "../objects/quantity.ts";
import { HOUR, MINUTE } from "../policy/duration.ts";
import { nearest } from "../policy/spelling.ts";
import { PASSING_TAINT } from "./refusals.ts";
import type { MachineFit } from "./surroundings.ts";

type Misfit = NonNullable<MachineFit["misfit"]>;
type Request = Placement["requests"][number];
type Asker = Pick<Pod, "placement" | "createdAt">;
type NewSince = [unsettled: number, starting: number];

/** A machine can be Ready for this long before its GPU driver is in, with the devices and labels that follow from it. */
export const SETTLING_TIME = 15 * MINUTE;
/** One that has not come up in this long is broken, and no longer being set up. */
const LONGEST_START = 2 * HOUR;
/** The passing taints of a machine that is still being set up. */
const STARTING_TAINT = /not-?ready|readiness|unready|initiali[sz]|unregistered|start-?up|bootstrap|provisioning/i;
/** Sums of fractions are not exact. */
const ROUNDING = 1 + 1e-12;
/** Past this many keys or values no spelling is suggested: they are names of machines, and comparing them all is slow. */
const MOST_SPELLINGS = 1000;
const LONGEST_EVIDENCE = 300;
const REMEMBERED_CHARACTERS = 2 ** 20;

/** The cluster's machines at one time. It says whether any of them, ready or not, could hold a pod if it were empty. */
export class Fleet {
  private readonly fits = new LRUCache<string, MachineFit>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, key) => key.length + LONGEST_EVIDENCE,
  });
  /** When machines joined, newest first. */
  private readonly joined: { all: number[]; starting: number[] };
  private readonly starting: Set<Machine>;
  private readonly away: Set<Machine>;
  private readonly lastingTaints = new Map<readonly Taint[], Taint[]>();

  constructor(readonly machines: readonly Machine[]) {
    for (const taints of new Set(machines.map((machine) => machine.taints))) {
      const lasting = taints.filter(({ key, value }) => !PASSING_TAINT.test(`${key}: ${value}`));
      this.lastingTaints.set(taints, lasting);
    }
    const isStarting = ({ state, taints }: Machine): boolean =>
      state === "starting" || (state === "ready" && taints.some(({ key }) => STARTING_TAINT.test(key)));
    const isAway = ({ state, taints }: Machine): boolean =>
      state !== "ready" || this.lastingTaints.get(taints)?.length !== taints.length;
    this.starting = new Set(machines.filter(isStarting));
    this.away = new Set(machines.filter(isAway));
    const times = (some: readonly Machine[]): number[] =>
      some.flatMap(({ createdAt }) => createdAt ?? []).sort((a, b) => b - a);
    this.joined = { all: times(machines), starting: times([...this.starting]) };
  }

  /** Whether `fit` would answer without going through the machines. */
  remembers(pod: Asker, now: number): boolean {
    return this.fits.has(`${this.newSince(pod, now).join()} ${pod.placement}`);
  }

  fit(pod: Asker, now: number): MachineFit {
    const newSince = this.newSince(pod, now);
    const key = `${newSince.join()} ${pod.placement}`;
    const known = this.fits.get(key);
    if (known) return known;
    const [count, placement] = [this.machines.length, readPlacement(pod.placement)];
    const misfit = placement && count > 0 ? this.misfit(placement, newSince) : undefined;
    const evidence = shorten(misfit?.evidence.replaceAll("'", "") ?? "", LONGEST_EVIDENCE);
    const fit = misfit ? { count, misfit: { ...misfit, evidence } } : { count };
    this.fits.set(key, fit);
    return fit;
  }

  /** When the first machine joined that may have been added for this pod and not have settled, and the first still starting. */
  private newSince({ createdAt = 0 }: Asker, now: number): NewSince {
    const { all, starting } = this.joined;
    return [firstAfter(all, Math.max(createdAt, now - SETTLING_TIME)), firstAfter(starting, now - LONGEST_START)];
  }

  private misfit(placement: Placement, [unsettledSince, startingSince]: NewSince): Misfit | undefined {
    const { machines } = this;
    const { selector, terms, tolerations, requests } = placement;
    const isNew = (machine: Machine): boolean =>
      (machine.createdAt ?? 0) >= unsettledSince ||
      (this.starting.has(machine) && (machine.createdAt ?? Infinity) >= startingSince);
    const tests = new Map(requirementsOf(placement).map((one) => [one, labelTest(one, machines, isNew)]));
    const meets = (machine: Machine, all: Requirement[]): boolean => all.every((one) => tests.get(one)?.(machine));
    const selected = machines.filter(
      (machine) => meets(machine, selector) && (terms?.some((term) => meets(machine, term)) ?? true),
    );
    if (selected.length === 0) {
      const isMet = (all: Requirement[]): boolean => machines.some((machine) => meets(machine, all));
      return { kind: "mismatch", evidence: labelEvidence(placement, isMet, machines) };
    }

    const barriers = new Map<readonly Taint[], Taint | undefined>();
    const barrierOf = ({ taints }: Machine): Taint | undefined => {
      const isBarrier = (taint: Taint): boolean => !tolerations.some((one) => mayTolerate(one, taint));
      return barriers.getOrInsertComputed(taints, () => this.lastingTaints.get(taints)?.find(isBarrier));
    };
    // Any taint of a new machine may be one that its set-up removes.
    const usable = selected.filter((machine) => isNew(machine) || !barrierOf(machine));
    if (usable.length === 0)
      return { kind: "mismatch", evidence: taintEvidence(selected.flatMap((machine) => barrierOf(machine) ?? [])) };

    return sizeMisfit(requests, usable, (machine, resource) => {
      const listed = amountOf(machine, resource);
      // A virtual kubelet's size follows what is behind it.
      if (machine.isVirtual) return Infinity;
      if (listed) return listed;
      // A device that is listed with 0 may come back. Every kubelet lists so the sizes of huge page that it has none of.
      if (listed !== undefined && (listed !== 0 || !resource.startsWith("hugepages-"))) return Infinity;
      return isExtended(resource) && !isNew(machine) && !this.away.has(machine) ? 0 : Infinity;
    });
  }
}

function firstAfter(newestFirst: readonly number[], after: number): number {
  const firstOld = newestFirst.findIndex((at) => at <= after);
  return newestFirst[(firstOld < 0 ? newestFirst.length : firstOld) - 1] ?? Infinity;
}

/** The key that a label which no machine has was most likely meant to be. */
export function nearestKey(key: string, machines: readonly Machine[]): string | undefined {
  const keys = new Set<string>();
  for (const index of new Set(machines.map(({ labelIndex }) => labelIndex))) index.forEach((_, one) => keys.add(one));
  return keys.has(key) ? undefined : nearestOf(key, keys);
}

function nearestOf(wrong: string, known: Set<string>): string | undefined {
  return known.size > MOST_SPELLINGS ? undefined : nearest(wrong, [...known].sort());
}

/** A new machine may yet get a label that it lacks, if another has it, or if it has a prefix, as those of controllers do. */
function labelTest(
  { key, operator, values }: Requirement,
  machines: readonly Machine[],
  isNew: (machine: Machine) => boolean,
): (machine: Machine) => boolean {
  const [wanted, bound] = [new Set(values), Number(values[0])];
  const valueOf = (machine: Machine): string | undefined => (key === NAME_FIELD ? machine.name : labelOf(machine, key));
  const holds = (value: string | undefined): boolean => {
    if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
    if (operator === "In" || operator === "NotIn") return wanted.has(value) === (operator === "In");
    if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists";
    return WHOLE_NUMBER.test(value) && (operator === "Gt" ? Number(value) > bound : Number(value) < bound);
  };
  let mayCome: boolean | undefined;
  return (machine) => {
    const value = valueOf(machine);
    if (holds(value)) return true;
    if (value !== undefined || !isNew(machine)) return false;
    return (mayCome ??= key.includes("/") || machines.some((other) => holds(valueOf(other))));
  };
}

/** Newer operators, which compare values, are taken to match. */
export function mayTolerate({ key, operator, value, effect }: Toleration, taint: Taint): boolean {
  const isAboutIt = (effect === "" || effect === taint.effect) && (key === "" || key === taint.key);
  return isAboutIt && (operator !== "Equal" || value === taint.value);
}

function labelEvidence(
  { selector, terms = [[]] }: Placement,
  isMet: (all: Requirement[]) => boolean,
  machines: readonly Machine[],
): string {
  const [first] = terms;
  if (!first) return "the required node affinity of the pod is empty, and so matches no Kubernetes node";
  const unmetIn = (all: Requirement[]): Requirement | undefined => all.find((one) => !isMet([one]));
  const ofSelector = unmetIn(selector);
  const unmet = ofSelector ?? unmetIn(first);
  const others = !ofSelector && terms.length > 1 ? ", and no other term of the node affinity matches" : "";
  if (!unmet) return `no Kubernetes node has ${[...selector, ...first].map(describe).join(" and also ")}${others}`;
  const meant = meantBy(unmet, machines);
  return `no Kubernetes node has ${describe(unmet)}${meant ? ` (the nearest is ${meant})` : ""}${others}`;
}

function describe({ key, operator, values }: Requirement): string {
  const listed = values.slice(0, 3).join(" or ") + (values.length > 3 ? ` or ${values.length - 3} more` : "");
  if (key === NAME_FIELD) return operator === "In" ? `the name ${listed}` : `a name other than ${listed}`;
  return {
    In: `the label ${key}=${listed}`,
    NotIn: `a label ${key} other than ${listed}`,
    Exists: `the label ${key}`,
    DoesNotExist: `labels without ${key}`,
    Gt: `a label ${key} above ${listed}`,
    Lt: `a label ${key} below ${listed}`,
  }[operator];
}

function meantBy(
  { key, operator, values: [value = ""] }: Requirement,
  machines: readonly Machine[],
): string | undefined {
  if (key === NAME_FIELD) return undefined;
  const existing = new Set(machines.flatMap((machine) => labelOf(machine, key) ?? []));
  if (existing.size === 0) return nearestKey(key, machines);
  const meant = operator === "In" ? nearestOf(value, existing) : undefined;
  return meant && `${key}=${meant}`;
}

/** The control plane's taint is seldom the one that was meant to be tolerated, so it comes last. */
function taintEvidence(taints: Taint[]): string {
  const names = [...new Set(taints)].map(({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`);
  const rank = (name: string): number => Number(name.startsWith("node-role.kubernetes.io/"));
  const sorted = [...new Set(names)].sort().sort((a, b) => rank(a) - rank(b));
  const listed = sorted.slice(0, 2).join(", ") + (sorted.length > 2 ? ` and ${sorted.length - 2} more` : "");
  return `every Kubernetes node that the pod may use has a taint that it does not tolerate: ${listed}`;
}

/** It rests on a device only if it must, since that is the weaker proof. */
function sizeMisfit(
  requests: Request[],
  machines: Machine[],
  sizeOf: (machine: Machine, resource: string) => number,
): Misfit | undefined {
  const fits = (some: Request[]): boolean =>
    machines.some((machine) => some.every(([name, amount]) => amount <= sizeOf(machine, name) * ROUNDING));
  if (fits(requests)) return undefined;
  const plain = requests.filter(([name]) => !isExtended(name));
  const blamed = fits(plain) ? requests : plain;
  const asked = ([name, amount]: Request): string => `${name} ${formatQuantity(name, amount, Math.ceil)}`;

  const alone = blamed.find((one) => !fits([one]));
  const device = (alone ? [alone] : blamed).find(([name]) => isExtended(name))?.[0];
  const misfit = (evidence: string): Misfit => ({ kind: "size", evidence, ...(device && { device }) });
  if (!alone)
    return misfit(
      `the pod requests ${blamed.map(asked).join(" and ")}, and no Kubernetes node that it may use has all of that`,
    );
  const [name] = alone;
  const most = machines.reduce((largest, machine) => Math.max(largest, sizeOf(machine, name)), 0);
  return misfit(
    most === 0
      ? `the pod requests ${asked(alone)}, and no Kubernetes node that it may use has any`
      : `the pod requests ${asked(alone)}, and the largest Kubernetes node that it may use has ${formatQuantity(name, most, Math.floor)}`,
  );
}
