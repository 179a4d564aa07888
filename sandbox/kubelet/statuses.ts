// The endings that no recording holds, and the seam between two recordings.
import { type Container, type ContainerStatus, type PodStatus, timestamp } from "../objects.ts";

const NEVER_FOUND = {
  exitCode: 137,
  reason: "ContainerStatusUnknown",
  message: "The container could not be located when the pod was terminated",
};

/** Main exits with this code, or is killed with 143, and so are the sidecars. Argo's own containers exit cleanly. */
export function ended(status: PodStatus, mainExitCode: number, now: number): PodStatus {
  const end = (container: ContainerStatus): ContainerStatus =>
    terminated(container, container.name === "wait" ? 0 : mainExitCode, now);
  return {
    ...unready(status),
    phase: mainExitCode === 0 ? "Succeeded" : "Failed",
    initContainerStatuses: status.initContainerStatuses?.map(end),
    containerStatuses: status.containerStatuses?.map(end),
  };
}

/** Some containers exit, with these codes. The pod ends with the last of them. */
export function exited(status: PodStatus, exitCodes: Record<string, number>, now: number): PodStatus {
  const containerStatuses = (status.containerStatuses ?? []).map((one) =>
    one.name in exitCodes ? terminated(one, exitCodes[one.name]!, now) : one,
  );
  const codes = containerStatuses.map(({ state }) => state.terminated?.exitCode);
  const phase = codes.includes(undefined) ? status.phase : codes.some(Boolean) ? "Failed" : "Succeeded";
  return { ...unready(status), phase, containerStatuses };
}

/** No recording holds a pod's sidecars. They start as `wait` does. */
export function withSidecars(status: PodStatus, sidecars: Container[]): PodStatus {
  const { containerStatuses = [] } = status;
  const wait = containerStatuses.find(({ name }) => name === "wait");
  if (!wait || sidecars.length === 0) return status;
  const others = containerStatuses.filter((one) => !sidecars.some(({ name }) => name === one.name));
  const all = [...others, ...sidecars.map(({ name, image }) => ({ ...wait, name, image }))];
  return { ...status, containerStatuses: all.sort((a, b) => a.name.localeCompare(b.name)) };
}

function terminated(container: ContainerStatus, exitCode: number, now: number): ContainerStatus {
  const { running, terminated = NEVER_FOUND } = container.state;
  const reason = exitCode === 0 ? "Completed" : "Error";
  const state = { terminated: running ? { exitCode, reason, ...running, finishedAt: timestamp(now) } : terminated };
  return { ...container, state, ready: false, started: false };
}

function unready(status: PodStatus): PodStatus {
  const conditions = status.conditions?.map((one) => (one.type.includes("Ready") ? { ...one, status: "False" } : one));
  return { ...status, conditions };
}

/** What had already happened keeps its time. */
export function continued(old: PodStatus, next: PodStatus): PodStatus {
  const keep = (olds?: ContainerStatus[], nexts?: ContainerStatus[]): ContainerStatus[] | undefined =>
    nexts?.map((one) => {
      const was = olds?.find(({ name }) => name === one.name);
      return was?.state.terminated || (was?.state.running && !one.state.terminated) ? was : one;
    });
  return {
    ...next,
    startTime: old.startTime ?? next.startTime,
    conditions: next.conditions?.map(
      (one) => old.conditions?.find((was) => was.type === one.type && was.status === "True") ?? one,
    ),
    initContainerStatuses: keep(old.initContainerStatuses, next.initContainerStatuses),
    containerStatuses: keep(old.containerStatuses, next.containerStatuses),
  };
}
