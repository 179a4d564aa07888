import type { PodEvent } from "../objects/event.ts";
import type { Container } from "../objects/pod.ts";
import { MINUTE, SECOND } from "../policy/duration.ts";
import { type DiagnosisContext, type Fault, stages } from "./fault.ts";
import { compareEvents, EVENT_BURST, firstSeen, imageIn, isAboutSomeImage, onset, timesSent } from "./history.ts";
import { LIFECYCLE_REASONS, type Progress } from "./progress.ts";
import { pullCause } from "./pull-errors.ts";
import { isCutOff } from "./slow-work.ts";

/** The kubelet's longest back-off between pulls, and the sync that follows it. */
export const PULL_RETRY = 5 * MINUTE + 30 * SECOND;
/** A pod's status shows a failed pull one sync after its Event does. */
const STATUS_LAG = 30 * SECOND;

const WAITING_REASONS = [
  "ErrImagePull",
  "ImagePullBackOff",
  "InvalidImageName",
  "ErrImageNeverPull",
  "ImageInspectError",
  "RegistryUnavailable",
  "SignatureValidationFailed",
];
/** These say more than their messages do. */
const TELLING_REASONS = ["InvalidImageName", "ErrImageNeverPull"];

/** Stands for the container in the stage of an image volume's pull. No container can have this name. */
export const VOLUME = "(volume)";

export interface ImageState {
  faults: Fault[];
  pulled: boolean;
}

/** Where a container that has not been created stands with its image. */
export function imageState({ container, events }: Progress, context: DiagnosisContext): ImageState {
  const { name } = container;
  // An image volume's error shows in the status of the containers that wait for it.
  const quoted = imageIn(container);
  const image = quoted && events.some((event) => imageIn(event) === quoted) ? quoted : container.image;
  const failures = events.filter((event) => isPullError(event) || isBackOff(event));
  const lastFailure = failures.at(-1);
  const pulling = events.findLast(({ reason }) => reason === "Pulling");
  const pulled = events.findLast(({ reason }) => reason === "Pulled");
  if (pulled && [lastFailure, pulling].every((event) => !event || compareEvents(pulled, event) >= 0))
    return { faults: [], pulled: true };

  const history = context.pulls?.[name];
  const isAnnounced =
    pulling && history?.ended !== pulling.lastAt && !failures.some((failure) => ends(failure, pulling));
  const since = isAnnounced ? Math.max(pulling.lastAt, firstSeen(pulling)) : history?.presumedSince;
  const error = pullError(container, events, image, context);
  const faults: Fault[] = [];
  if (error) faults.push({ stage: stages.image(name), container: name, image, subject: registryOf(image), ...error });
  if (since !== undefined) faults.push({ container: name, ...pullUnderWay(name, image, since) });
  return { faults, pulled: false };
}

function pullUnderWay(name: string, image: string, began: number): Fault {
  const evidence = `still pulling image "${image}"`;
  return { cause: "ImagePullSlow", stage: stages.pull(name), evidence, began, subject: registryOf(image) };
}

/** The last of these Events, if it is a Pulling: nothing has ended that pull. */
function openPull(events: readonly PodEvent[]): PodEvent | undefined {
  const lifecycle = events.filter(({ reason }) => LIFECYCLE_REASONS.includes(reason));
  const pulling = lifecycle.findLast(({ reason }) => reason === "Pulling");
  return pulling && !lifecycle.some((event) => event.reason !== "Pulling" && ends(event, pulling))
    ? pulling
    : undefined;
}

/** With `imagePullPolicy: Always` each try at a container that could not be created begins with a pull. */
export function pullBehindError({ container, events }: Progress): Fault[] {
  const pulling = openPull(events);
  const pulled = timesSent(events.filter(({ reason }) => reason === "Pulled"));
  // A throttled kubelet reports only the start of a try. The count shows that others have ended unreported.
  if (!pulling || (timesSent(events) >= EVENT_BURST && pulling.count > pulled + 1)) return [];
  const { name, image } = container;
  return [{ container: name, ...pullUnderWay(name, image, Math.max(pulling.lastAt, firstSeen(pulling))) }];
}

/** The pull of an image volume that no container's status speaks of. */
export function volumePull(events: readonly PodEvent[]): Fault[] {
  const pulling = openPull(events);
  const image = pulling && isAboutSomeImage(pulling) ? imageIn(pulling) : undefined;
  if (!pulling || !image) return [];
  const began = Math.max(pulling.lastAt, firstSeen(pulling));
  return [pullUnderWay(VOLUME, image, began)];
}

/**
 * The kubelet works on one of a pod's containers at a time, so during a long pull it tries no other again. Says until
 * when the others' errors may be out of date for that reason.
 */
export function busyUntil({ events }: Progress): number {
  const [pulling, pulled] = ["Pulling", "Pulled"].map((reason) => events.findLast((event) => event.reason === reason));
  return pulling && pulled && pulled.lastAt - pulling.lastAt > MINUTE ? pulled.lastAt + MINUTE : 0;
}

/** ErrImagePull and ImagePullBackOff are one fault, named by its last specific message. */
function pullError(
  { name, reason, message }: Container,
  events: PodEvent[],
  image: string,
  { causes, now, pulls }: DiagnosisContext,
): Omit<Fault, "stage"> | undefined {
  const causeOf = (why: string, text: string): string =>
    pullCause(causes, TELLING_REASONS.includes(why) ? `${why}: ${text}` : text);
  const signs = events.filter(isPullError).map((event) => {
    const cause = causeOf(event.reason, event.message);
    const mayBeSlow = cause === "ImagePullFailed" && isCutOff(event.message);
    return { cause, slow: mayBeSlow && tookLong(event, events, pulls?.[name]?.isThrottled), event };
  });
  const latest = signs.at(-1);
  const inStatus = WAITING_REASONS.includes(reason);
  const isSpecific =
    inStatus && (TELLING_REASONS.includes(reason) || !/^(Back-off pulling image "[^"]*")?$/.test(message.trim()));
  const backOffs = events.filter(isBackOff);
  const faultOf = (cause: string, evidence: string, asOf?: number): Omit<Fault, "stage"> => {
    const own = signs.filter((sign) => sign.cause === cause);
    // Where the last pull cannot be timed, it is taken to be as slow as any that could.
    const slow = own.at(-1)?.slow ?? (own.some((sign) => sign.slow) || undefined);
    const seen = { events: own.map(({ event }) => event), echoes: backOffs, inStatus };
    return { cause, evidence, asOf, slow, seen, ...onset(signs, cause, PULL_RETRY, slow) };
  };

  if (isSpecific && !(latest && now - latest.event.lastAt < STATUS_LAG)) {
    const cause = causeOf(reason, message);
    return faultOf(cause, latest?.cause === cause ? latest.event.message : message);
  }
  if (latest) return faultOf(latest.cause, latest.event.message, isSpecific ? undefined : latest.event.lastAt);
  if (!inStatus && backOffs.length === 0) return undefined;
  return {
    cause: "ImagePullFailed",
    evidence: `Back-off pulling image "${image}"`,
    asOf: 0,
    seen: { events: backOffs.filter((event) => event.reason === backOffs.at(-1)?.reason), inStatus },
    began: backOffs.length > 0 ? Math.min(...backOffs.map(firstSeen)) : undefined,
  };
}

/**
 * Whether a pull that ended so had run for a minute. The Events time only the first pull and the last, and the last only
 * until the next begins. Otherwise the average may show it, or it is not known.
 */
function tookLong(failure: PodEvent, events: PodEvent[], isThrottled = false): boolean | undefined {
  const pulling = events.findLast(({ reason }) => reason === "Pulling");
  if (!pulling) return undefined;
  const failures = events.filter(isPullError);
  const endedFirst = failures.every(({ firstAt }) => firstAt >= failure.firstAt);
  if (endedFirst && failure.firstAt - pulling.firstAt >= MINUTE) return true;
  // Where Events are dropped, only equal counts show that these two are of one pull.
  const areOfOnePull = isThrottled ? pulling.count === failure.count : pulling.count >= timesSent(failures);
  const endedLast = failure === failures.at(-1) && ends(failure, pulling) && areOfOnePull;
  if (endedLast) return failure.lastAt - pulling.lastAt >= MINUTE;
  // An Event's count includes the repeats that were dropped, so if it is the only one it says how many pulls there were.
  const pullingTime = failure.lastAt - pulling.firstAt - backOffsBetween(failure.count);
  return (failures.length === 1 && pullingTime >= failure.count * MINUTE) || undefined;
}

/** The most that the kubelet can have waited between so many pulls. Its back-off doubles from 10 s. */
function backOffsBetween(pulls: number): number {
  const doublings = Math.min(pulls - 1, 5);
  return 10 * SECOND * (2 ** doublings - 1) + doublings * STATUS_LAG + (pulls - 1 - doublings) * PULL_RETRY;
}

export function isPullError({ reason, message }: PodEvent): boolean {
  return (
    ["InspectFailed", "ErrImageNeverPull"].includes(reason) ||
    (reason === "Failed" && /^Failed to pull image/i.test(message))
  );
}

function isBackOff({ reason, message }: PodEvent): boolean {
  return (
    (reason === "BackOff" && /pulling image/i.test(message)) ||
    (reason === "Failed" && /^Error: (ErrImagePull|ImagePullBackOff)$/.test(message))
  );
}

/** A pull often fails in the second that it began. A back-off in that second may well have come before it. */
function ends(failure: PodEvent, pulling: PodEvent): boolean {
  const order = compareEvents(failure, pulling);
  return order > 0 || (order === 0 && !/back-?off/i.test(failure.message.slice(0, 30)));
}

export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && /[.:]|^localhost$/.test(first) ? first : "docker.io";
}
