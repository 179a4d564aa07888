import { type Json, record, records, text, time } from "../json/fields.ts";
import type { ClaimEvent } from "../objects/claim.ts";
import type { Machine } from "../objects/machine.ts";
import { IDLE_REASONS } from "./progress.ts";

/** What other objects say of a step. Each part is looked up only once the diagnosis asks for it, and may stay unknown. */
export interface Surroundings {
  /** For a pod that the scheduler has refused. */
  machines?: MachineFit;
  /** The pod's machine is a virtual kubelet. */
  isVirtual?: boolean;
  /** When the pod's machine joined the cluster. */
  joinedAt?: number;
  /** Every pod that was said to hold one of its volumes has ended, is being deleted or is gone, and none has taken over. */
  holdersHaveEnded?: boolean;
  /** The latest error in provisioning one of its claims, with the claim's name. */
  claimError?: string;
}

/** Whether any of the cluster's machines, ready or not, could ever hold a pod. */
export interface MachineFit {
  /** How many machines were looked at. */
  count: number;
  /** Undefined if one could. */
  misfit?: {
    kind: "mismatch" | "size";
    /** Names the label, taint or resource. */
    evidence: string;
    /** Set if it rests on a device such as a GPU, which a machine can provide without listing it. */
    device?: string;
  };
}

/** What the diagnosis would use if it were looked up. It goes on asking for as long as the answer bears on the step. */
export interface Wants {
  /** `machines`, for the pod's `placement`. */
  machines?: boolean;
  /** `isVirtual`, for the pod's machine. */
  ownMachine?: boolean;
  /** With that, `joinedAt`. */
  ownAge?: boolean;
  /** `holdersHaveEnded`, for these pods of the step's namespace. */
  holders?: string[];
  /** Likewise, for whichever pods have mounted these claims. Kubernetes names the holders once, and never their successors. */
  heldClaims?: readonly string[];
  /** `claimError`, for these PersistentVolumeClaims. */
  claims?: string[];
}

/** With more holders than this none is looked up, and the answer stays unknown. */
export const MOST_HOLDERS = 10;

export type OwnMachine = Pick<Machine, "isVirtual" | "createdAt">;

/** The other objects that are at hand, in a pod's namespace. Each answer is undefined where it is not known. */
export interface Lookups {
  fit(): MachineFit | undefined;
  ownMachine(): OwnMachine | undefined;
  /** As `endOfHolder` gives it, and 0 for a pod that is known to be gone. */
  holderEndsAt(name: string): number | undefined;
  /** Asked only once the named holders have ended. */
  isMounted(claim: string): boolean | undefined;
  claimEvent(name: string): ClaimEvent | undefined;
}

/** From when a pod has no more use for its volumes; Infinity while it is live. */
export function endOfHolder({ metadata, status }: Json): number {
  if (["Succeeded", "Failed"].includes(text(record(status).phase))) return 0;
  return time(record(metadata).deletionTimestamp) ?? Infinity;
}

/** The claims that a pod has mounted. One that still waits for its volumes has none, so two such never hold each other. */
export function claimsMountedBy({ spec, status }: Json): string[] {
  const { phase, conditions, initContainerStatuses } = record(status);
  const hasSandbox = records(conditions).some(
    (one) => one.type === "PodReadyToStartContainers" && one.status === "True",
  );
  // Before Kubernetes 1.29 there is no such condition.
  const hasRunInit = records(initContainerStatuses).some(
    ({ state }) => record(state).running ?? record(state).terminated,
  );
  if (phase !== "Running" && !hasSandbox && !hasRunInit) return [];
  return records(record(spec).volumes).flatMap((volume) => text(record(volume.persistentVolumeClaim).claimName) || []);
}

/** Each claim that has been mounted, with the machine of each pod that has it and is not stalled, by the pod's name. */
export type ClaimUses = Map<string, Map<string, string>>;

/** What a pod adds to them. */
export interface ClaimUse {
  pod: string;
  machine: string;
  claims: string[];
  /** It has an error of its own, so it may be moved or failed too. */
  isStalled: boolean;
}

export function claimUseOf(raw: Json): ClaimUse {
  const { phase, initContainerStatuses, containerStatuses } = record(raw.status);
  const hasError = ({ state }: Json): boolean => !IDLE_REASONS.includes(text(record(record(state).waiting).reason));
  return {
    pod: text(record(raw.metadata).name),
    machine: text(record(raw.spec).nodeName),
    claims: claimsMountedBy(raw),
    isStalled: phase === "Pending" && [...records(initContainerStatuses), ...records(containerStatuses)].some(hasError),
  };
}

export function noteClaimUse(uses: ClaimUses, { pod, machine, claims, isStalled }: ClaimUse): void {
  for (const claim of claims) {
    const users = uses.get(claim) ?? new Map<string, string>();
    uses.set(claim, isStalled ? users : users.set(pod, machine));
  }
}

/** The holders that are worth looking up. */
export function holdersIn(wants: Wants | undefined): string[] {
  const holders = [...new Set(wants?.holders)];
  return holders.length > MOST_HOLDERS ? [] : holders;
}

/** Only what is wanted is answered, since nothing else is kept up to date. Undefined if there is no answer at all. */
export function surroundingsOf(wants: Wants | undefined, lookups: Lookups, now: number): Surroundings | undefined {
  if (!wants) return undefined;
  const [latest] = (wants.claims ?? [])
    .flatMap((name) => lookups.claimEvent(name) ?? [])
    .filter(({ error }) => error)
    .sort((a, b) => b.at - a.at);
  const answers: Surroundings = {
    machines: wants.machines ? lookups.fit() : undefined,
    isVirtual: wants.ownMachine ? lookups.ownMachine()?.isVirtual : undefined,
    joinedAt: wants.ownAge ? lookups.ownMachine()?.createdAt : undefined,
    holdersHaveEnded: haveEnded(wants, lookups, now),
    claimError: latest && `claim ${latest.claim}: ${latest.error}`,
  };
  const known = Object.entries(answers).filter(([, answer]) => answer !== undefined);
  return known.length > 0 ? Object.fromEntries(known) : undefined;
}

function haveEnded(wants: Wants, lookups: Lookups, now: number): boolean | undefined {
  const ends = holdersIn(wants).map((name) => lookups.holderEndsAt(name));
  if (ends.some((at) => at !== undefined && at > now)) return false;
  if (ends.length === 0 || ends.includes(undefined)) return undefined;
  const mounted = (wants.heldClaims ?? []).map((claim) => lookups.isMounted(claim));
  return mounted.includes(true) ? false : !mounted.includes(undefined) || undefined;
}
