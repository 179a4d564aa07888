import type { PodEvent } from "../objects/event.ts";
import type { Container, Pod } from "../objects/pod.ts";
import type { Template } from "../argo/template.ts";
import { IMAGE_REASONS } from "./history.ts";

/** How far a container has got. A pod's status stands still during a pull, so its Events count too. */
export interface Progress {
  container: Container;
  events: PodEvent[];
  /** The kubelet has turned to it. */
  reached: boolean;
  created: boolean;
  /** Its process has run. */
  ran: boolean;
  /** An init container that no longer holds up the next. */
  done: boolean;
}

export const IDLE_REASONS = ["", "PodInitializing", "ContainerCreating"];
const START_ERRORS = ["StartError", "ContainerCannotRun", "RunContainerError"];
/** What the kubelet says as it brings a container up. */
export const LIFECYCLE_REASONS = [...IMAGE_REASONS, "Created", "Started"];
export const EXECUTORS = ["wait", "supervisor"];

/** Argo's own containers, with the drivers of its artifact plugins. Starting one of them again repeats no work of the user's. */
export function isArgos({ name }: Container): boolean {
  return EXECUTORS.includes(name) || name === "init" || /^(init-artifact|artifact-plugin)-/.test(name);
}

export function failedToStart({ reason }: Container): boolean {
  return START_ERRORS.includes(reason);
}

export function hasEnded({ container: { state, isRestarted } }: Progress): boolean {
  return state === "terminated" && !isRestarted;
}

/** Its status says nothing yet. */
export function isIdle({ state, reason }: Container): boolean {
  return state !== "running" && state !== "terminated" && IDLE_REASONS.includes(reason);
}

export function progressOf(pod: Pod, podEvents: readonly PodEvent[]): Progress[] {
  const all = pod.containers.map((container): Progress => {
    const events = podEvents.filter((event) => event.container === container.name);
    const has = (reason: string): boolean => events.some((event) => event.reason === reason);
    // The kubelet gives this reason to a container that it never created, when the pod is torn down.
    const exists =
      container.state === "running" ||
      (container.state === "terminated" && container.reason !== "ContainerStatusUnknown");
    const ran =
      (exists && !failedToStart(container)) || has("Started") || (container.restarts > 0 && !failedToStart(container));
    const created = exists || ran || has("Created");
    const done =
      container.kind === "restartable"
        ? container.started
        : container.state === "terminated" && container.exitCode === 0;
    return {
      container,
      events,
      created,
      ran,
      done,
      reached: created || LIFECYCLE_REASONS.some(has) || !IDLE_REASONS.includes(container.reason),
    };
  });
  // The kubelet keeps to the order of the spec, so an init container before one that it has reached is done.
  const frontier = all.findLastIndex(
    ({ reached, container }) => reached && container.reason !== "ContainerStatusUnknown",
  );
  return all.map((progress, index) =>
    index < frontier && progress.container.kind !== "regular" ? { ...progress, done: true } : progress,
  );
}

/** The containers that run the user's code: main, or the members of a containerSet. */
export function userContainers(all: readonly Progress[], template: Template | undefined): Progress[] {
  const regular = all.filter(({ container }) => container.kind === "regular" && !EXECUTORS.includes(container.name));
  const named = regular.filter(({ container: { name } }) =>
    template?.members ? Object.hasOwn(template.members, name) : name === "main",
  );
  return named.length > 0 ? named : regular;
}

/**
 * Those whose code has begun. A containerSet member starts at once, but its code waits for its dependencies. So does
 * that of an init-less pod's main for the supervisor, which stands in for both `init` and `wait`.
 */
export function startedUserCode(
  all: readonly Progress[],
  template: Template | undefined,
  faulty: ReadonlySet<string>,
  seenToStart = false,
): Progress[] {
  const frontier = all.findLastIndex(({ reached }) => reached);
  const hasSucceeded = (name: string): boolean =>
    all.some(({ container }) => container.name === name && container.exitCode === 0);
  const hasComplaint = ({ container, events }: Progress): boolean =>
    faulty.has(container.name) ||
    events.findLast(({ reason }) => LIFECYCLE_REASONS.includes(reason))?.reason === "Failed";
  const [wait, supervisor] = EXECUTORS.map((name) => all.find(({ container }) => container.name === name));
  if (!wait && supervisor && !supervisor.ran && hasComplaint(supervisor)) return [];
  return userContainers(all, template).filter((progress) => {
    const { name } = progress.container;
    // If the kubelet has moved on from a container with no complaint, it has started it, whatever was reported.
    const presumed = (seenToStart || all.indexOf(progress) < frontier) && !hasComplaint(progress);
    return (progress.ran || presumed) && (template?.members?.[name] ?? []).every(hasSucceeded);
  });
}
