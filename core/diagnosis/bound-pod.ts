import { STOPPED_IMAGE } from "../argo/sidecars.ts";
import type { PodEvent } from "../objects/event.ts";
import { MINUTE } from "../policy/duration.ts";
import { afterDependencies, afterStart } from "./after-start.ts";
import { createFault, startFault } from "./containers.ts";
import {
  type Diagnosis,
  type DiagnosisContext,
  type Fault,
  isProved,
  isPullStage,
  stages,
  strengths,
} from "./fault.ts";
import { firstSeen, isAboutSomeImage } from "./history.ts";
import { busyUntil, imageState, pullBehindError, VOLUME, volumePull } from "./image.ts";
import { EXECUTORS, hasEnded, isIdle, type Progress, progressOf, startedUserCode, userContainers } from "./progress.ts";
import { firstsOfKind, signOfWork, weigh } from "./proof.ts";
import { isAccountedFor, quietFault } from "./quiet.ts";
import { isAboutSetup, type Setup, setupFaults } from "./setup.ts";
import type { Step } from "./step.ts";

/** Far longer than a status takes to follow an Event, and well within the hour that Events last. */
const STATUS_DELAY = 10 * MINUTE;

/** Follows a pod that has a machine through the kubelet's stages, and says where it stands. */
export function diagnoseBoundPod(step: Step, events: readonly PodEvent[], context: DiagnosisContext): Diagnosis {
  const { pod } = step;
  const passed = new Set<string>([stages.scheduling, stages.deletion]);
  const diagnosis = (faults: Fault[], changesAt?: number): Diagnosis => ({
    faults,
    passed: (stage) => passed.has(stage),
    changesAt,
  });

  const hasAnswered = pod.acknowledgedAt !== undefined || pod.containers.some(({ state }) => state !== "unknown");
  if (!hasAnswered && pod.phase === "Pending" && !events.some(({ source }) => source === "kubelet")) {
    const bound = events.findLast(({ reason }) => reason === "Scheduled");
    const evidence = `machine ${pod.machine} has not acknowledged the pod`;
    return diagnosis([
      {
        cause: "KubeletSilent",
        stage: stages.kubelet,
        evidence,
        began: bound && firstSeen(bound),
        estimate: pod.scheduled?.changedAt,
      },
    ]);
  }
  passed.add(stages.kubelet);

  const all = progressOf(pod, events);
  // The kubelet turns to images, those of volumes too, once the sandbox is up.
  const hasSandbox = pod.sandboxReady?.holds || all.some(({ reached }) => reached) || events.some(isAboutSomeImage);
  const setup: Setup | undefined = hasSandbox ? undefined : setupFaults(step, events, context);
  if (setup?.volumesMounted ?? true) passed.add(stages.volumes);
  if (!setup) passed.add(stages.sandbox);

  const blocking = all.find(({ container, done }) => container.kind !== "regular" && !done);
  const shown = [...(setup?.faults ?? [])];
  for (const progress of all) {
    const isTurn = blocking ? progress === blocking : progress.container.kind === "regular";
    shown.push(...containerFaults(step, progress, isTurn, passed, context));
  }
  const faulty = new Set(shown.map(({ container }) => container ?? ""));
  const working = startedUserCode(all, step.template, faulty, context.userCodeStarted && !blocking);
  const ofVolume = working.length > 0 || blocking?.container.state === "running" ? [] : volumePull(events);
  if (ofVolume.length === 0 && events.some(isAboutSomeImage)) passed.add(stages.pull(VOLUME));

  const firsts = firstsOfKind(events);
  const { faults: errors, changesAt } = weighed([...shown, ...ofVolume], all, firsts, context);
  const faults = afterDependencies(errors, all, step.template, context);
  if (working.length > 0) {
    passed.add(stages.startup);
    const unconfirmed = faults.length === 0 ? unconfirmedStart(working, context.now) : { faults: [], changesAt };
    const later = afterStart([...faults, ...unconfirmed.faults], userContainers(all, step.template), working, context);
    const soonest = Math.min(later.changesAt ?? Infinity, unconfirmed.changesAt ?? Infinity);
    const shownLater = [...later.faults, ...lingeringFaults(step, all)];
    return { blocked: later.blocked, ...diagnosis(shownLater, soonest < Infinity ? soonest : undefined) };
  }
  if (!isAccountedFor(faults)) {
    const doubted = faults.filter((fault) => !isProved(fault));
    faults.push(quietFault(step, { all, blocking, doubted, firsts, isSilent: !setup?.hasEvidence }));
  }
  // Some faults stand from the moment that the pod was ready for their container.
  const readyAt = Math.max(
    pod.acknowledgedAt ?? 0,
    ...all.map(({ container }) => (container.kind === "init" && container.finishedAt) || 0),
  );
  const estimated = faults.map((fault) => ({ estimate: readyAt || pod.createdAt, ...fault }));
  return { wants: setup?.wants, isPutRight: setup?.isPutRight, ...diagnosis(estimated, changesAt) };
}

/** Gives each error its strength. Faults that share a clock go by the first, so the strongest errors come first. */
function weighed(
  shown: Fault[],
  all: Progress[],
  firsts: PodEvent[],
  context: DiagnosisContext,
): Pick<Diagnosis, "faults" | "changesAt"> {
  const isPulling = shown.some(({ stage }) => isPullStage(stage));
  const busy = all.filter((progress) => context.now < busyUntil(progress));
  // A status that shows what an Event told of, and still shows the error, has been written since.
  const isInStatus = ({ container: name }: PodEvent): boolean =>
    all.some(({ container }) => container.name === name && !isIdle(container));
  const results = shown.map((fault) => {
    const isBusy = isPulling || busy.some(({ container }) => container.name !== fault.container);
    const news = firsts.filter(
      (event) => !(fault.container && isAboutSetup(event)) && !(fault.seen?.inStatus && isInStatus(event)),
    );
    return weigh(fault, { isBusy, sign: signOfWork(fault, news) }, context);
  });
  const faults = results.map(({ fault }) => fault);
  // Time spent waiting for a volume's holder or its ownership change is not the time of an error that has passed.
  const awaitsVolume = faults.some(({ stage, seen }) => stage === stages.volumes && !seen);
  const named = faults.flatMap((fault) => {
    if (awaitsVolume && fault.strength === "lapsed") return [];
    const others = faults.filter(({ stage, isVague }) => stage === fault.stage && !isVague);
    if (!fault.isVague) return [fault];
    return others.some(isProved) ? [] : [{ ...fault, mayBe: others.map(({ cause }) => cause) }];
  });
  const rank = ({ strength = "standing" }: Fault): number => strengths.indexOf(strength);
  const changesAt = Math.min(...results.map((result) => result.changesAt), ...busy.map(busyUntil));
  return {
    faults: named.sort((a, b) => rank(a) - rank(b)),
    changesAt: changesAt < Infinity ? changesAt : undefined,
  };
}

/**
 * Only Events or our memory say that user code runs, as when a postStart hook hangs. Reporting that keeps the fact on
 * the pod, so that it is not taken for one that never started once those Events have expired.
 */
function unconfirmedStart(working: Progress[], now: number): Pick<Diagnosis, "faults" | "changesAt"> {
  if (working.some(({ container }) => container.state === "running" || container.state === "terminated"))
    return { faults: [] };
  const overdueAt = Math.max(0, ...working.flatMap(({ events }) => events.map(({ lastAt }) => lastAt))) + STATUS_DELAY;
  if (now < overdueAt) return { faults: [], changesAt: overdueAt };
  const evidence = "main has started, and the pod's status does not show it yet";
  return { faults: [{ cause: "NoProgress", stage: stages.running, evidence, asOf: 0 }] };
}

/** Also notes the container's stages that are behind it. */
function containerFaults(
  { pod }: Step,
  progress: Progress,
  isTurn: boolean,
  passed: Set<string>,
  context: DiagnosisContext,
): Fault[] {
  const { name, kind } = progress.container;
  const pass = (...behind: ((name: string) => string)[]): void => behind.forEach((stage) => passed.add(stage(name)));
  if (progress.created || progress.done) pass(stages.image, stages.pull, stages.create);
  if (kind === "regular" ? progress.ran : progress.done && progress.container.restarts === 0) pass(stages.start);
  if (!isTurn || progress.container.image === STOPPED_IMAGE) return [];

  const failedStart = startFault(progress, context);
  if (failedStart || progress.created) return failedStart ? [failedStart] : [];
  const failedCreate = createFault(pod, progress, context);
  const image = failedCreate
    ? { faults: [failedCreate, ...pullBehindError(progress)], pulled: true }
    : imageState(progress, context);
  if (image.pulled) pass(stages.image);
  const isPulling = image.faults.some(({ stage }) => stage === stages.pull(name));
  if ((image.pulled || image.faults.length > 0) && !isPulling) pass(stages.pull);
  return image.faults;
}

/** User code has started, and one half of the pod outlives the other. */
function lingeringFaults({ template }: Step, all: Progress[]): Fault[] {
  const users = userContainers(all, template).map(({ container }) => container);
  const alive = all
    .map(({ container }) => container)
    .filter(({ kind, state }) => kind !== "init" && state !== "terminated");
  if (userContainers(all, template).every(hasEnded)) {
    const failed = users.find(({ exitCode }) => exitCode !== 0);
    const how = failed ? ` (${failed.reason}, exit code ${failed.exitCode})` : "";
    const evidence = `main has ended${how} and the pod waits for ${alive.map(({ name }) => name).join(", ")}`;
    const reportedAt = Math.max(...users.map(({ finishedAt }) => finishedAt ?? 0)) || undefined;
    return alive.length > 0 ? [{ cause: "MainFinished", stage: stages.running, evidence, reportedAt }] : [];
  }
  const executor = all.find(
    ({ container }) => EXECUTORS.includes(container.name) && container.state === "terminated",
  )?.container;
  if (!executor) return [];
  const evidence = `${executor.name} has ended (${executor.reason}, exit code ${executor.exitCode}) and main runs on`;
  return [{ cause: "ExecutorDied", stage: stages.running, evidence, reportedAt: executor.finishedAt }];
}
