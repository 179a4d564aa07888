import type { PodEvent } from "../objects/event.ts";
import type { Cause } from "../policy/cause.ts";
import type { AfterStart } from "../policy/words.ts";
import type { Wants } from "./surroundings.ts";

/** Why a fault is reported and not enforced. */
export type Reprieve =
  /** For now: a pull is under way, or the container runs again. */
  | "trying"
  /** Nothing proves that the error still holds. */
  | "unproven"
  /** Another container is running the user's code. */
  | "user-code"
  /** It is of a containerSet member that waits for another, which may supply what is missing. */
  | "dependency"
  /** An artifact-GC pod, or an agent pod that no step waits for: there is no node to fail. */
  | "no-node";

export interface Sightings {
  /** The Events that report the error, oldest first. */
  events: readonly PodEvent[];
  /** Those, and the Events of the errors that its source gave before it. */
  tries?: readonly PodEvent[];
  /** The pod's status shows it too. */
  inStatus?: boolean;
  /** Events that do not say what is wrong, and show that it goes on. */
  echoes?: readonly PodEvent[];
  /** Its source does not repeat it, and reports its end. */
  saidOnce?: boolean;
  /** How many Events have counted towards the kubelet's throttling. */
  sentInAll?: number;
}

/** How far an error's evidence goes, strongest first. Only the first can fail a step. */
export const strengths = [
  // It keeps being repeated, or stands in the pod's status.
  "standing",
  // It has been reported once, or the kubelet is throttled, and the next report is not yet overdue.
  "unconfirmed",
  // The kubelet has been at other work since.
  "superseded",
  // Its source would have repeated it by now.
  "lapsed",
] as const;

export type Strength = (typeof strengths)[number];

/** A state, such as an ended container, needs no more proof. */
export function isProved({ strength }: Pick<Fault, "strength">): boolean {
  return strength === undefined || strength === "standing";
}

export interface Fault {
  /** The name of a row in the cause table. */
  cause: string;
  /** Where the pod is blocked. Its clocks are cleared once it is passed. */
  stage: string;
  container?: string;
  /** The cluster's own words. Not yet safe to print. */
  evidence: string;
  /** What it would share with other steps in an outage: a registry host, a CSI driver, a CNI plugin. */
  subject?: string;
  /** What could not be pulled. For an image volume that is not the container's own image. */
  image?: string;
  /** Since when it is proved to have held without a break. */
  began?: number;
  /** When the kubelet says that it began. That clock may be wrong, so only a single look at a pod goes by it. */
  reportedAt?: number;
  /** When another cause last showed at this stage, if that was after this one first did. */
  interruptedAt?: number;
  /** A guess at its start from the pod's conditions, for those who could not watch it begin. */
  estimate?: number;
  /** Set when the evidence may be out of date. A cause remembered from later than this takes its place; 0 yields to any. */
  asOf?: number;
  reprieve?: Reprieve;
  /** It is enforced although the user's code is running in another container. */
  interrupts?: boolean;
  /** For an error: where it has been reported. A state, such as a running init container, has none. */
  seen?: Sightings;
  strength?: Strength;
  /** The time of the last Event that showed it. */
  lastSeen?: number;
  /** It looks like an error, and may be slow work. Undefined when the Events that would tell may have expired. */
  slow?: boolean;
  /** It does not say what is wrong, so it is left out while another error at its stage does. */
  isVague?: boolean;
  /** For a vague error: the causes of the others at its stage. It gets the longest of their deadlines. */
  mayBe?: readonly string[];
  /** For a silence: when it was last broken. Time before that does not count. */
  notBefore?: number;
  /** For `NoProgress`: the causes of the unconfirmed errors, whose longer overrides still protect the step. */
  relatedCauses?: readonly string[];
}

/** All of the user's code that has started has ended, and the rest cannot start. */
export interface Blocked {
  /** How many containers that is. */
  ended: number;
  since: number;
}

export interface Diagnosis {
  /** The most telling first. */
  faults: Fault[];
  /** Stages that the pod has got past. A stage that merely shows no fault is not among them. */
  passed: (stage: string) => boolean;
  /** Whether the error with this evidence has been put right, though its stage is not yet passed. */
  isPutRight?: (evidence: string) => boolean;
  /** When the same facts would give another diagnosis. */
  changesAt?: number;
  wants?: Wants;
  blocked?: Blocked;
}

export const stages = {
  /** Until there is a pod. */
  creation: "creation",
  scheduling: "scheduling",
  kubelet: "kubelet",
  volumes: "volumes",
  sandbox: "sandbox",
  /** Until user code starts. */
  startup: "startup",
  running: "running",
  deletion: "deletion",
  /** Getting a container's image, over however many pulls. */
  image: (container: string) => `image/${container}`,
  /** One pull. */
  pull: (container: string) => `pull/${container}`,
  create: (container: string) => `create/${container}`,
  start: (container: string) => `start/${container}`,
} as const;

export function isPullStage(stage: string): boolean {
  return stage.startsWith(stages.pull(""));
}

/** What the watcher has seen of a container's pulls that its Events do not say. */
export interface PullHistory {
  /** The pull announced at this time has failed. */
  ended?: number;
  /** The kubelet's next try is overdue, so it is presumed to be pulling since then. */
  presumedSince?: number;
  /** The kubelet drops most of its Events about the pod. */
  isThrottled?: boolean;
}

export interface DiagnosisContext {
  causes: readonly Cause[];
  now: number;
  /** Where a recording ends before `now`, the silence after it is no evidence. */
  seenUntil?: number;
  pulls?: Record<string, PullHistory>;
  /** Argo made this pod in place of one that was deleted before it started. */
  recreated?: boolean;
  /** It was seen to start in this pod, though the Events that showed it may have expired. */
  userCodeStarted?: boolean;
  afterStart?: AfterStart;
  /** As the last diagnosis of this pod gave it. */
  blocked?: Blocked;
  /** Nobody watched the step's past. */
  mayEstimate?: boolean;
}
