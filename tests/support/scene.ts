// One step in an enforcing namespace, a watchdog, and the means to come between it and the API server.
import { timestamp } from "../../sandbox/objects.ts";
import { errors, IMAGE } from "./pods.ts";
import { openRig, type Rig, SECOND } from "./rig.ts";
import { mainState, oneStep, steps } from "./steps.ts";

export const NAMESPACE = "a";
export const withOneRetry = (step: object) => ({ ...step, retryStrategy: { limit: 1 } });

export const isWatchOf = (plural: string, { path }) => path.includes(`/${plural}?`) && path.includes("watch=true");
export const isWorkflowRead = ({ method, path }) => method === "GET" && /\/workflows\/[^/?]+/.test(path);
export const isWorkflowWrite = ({ method, path }) => method === "PATCH" && /\/workflows\/[^/?]+/.test(path);
export const isNodeWrite = ({ method, body = "" }) => method === "PATCH" && /"(nodes|compressedNodes)":/.test(body);
export const isMessageWrite = (request) => !isNodeWrite(request) && request.body?.includes('"stallwatch.io/stalled"');
export const isSeal = ({ method, path }) => method !== "GET" && path.includes("/workflowtaskresults");
export const isMark = ({ body = "" }) => body.includes('"stallwatch.io/enforcing":"true"');

export const isPodDeletion = ({ method, path }) => method === "DELETE" && path.includes("/pods/");
export const isImagePatch = ({ method, body = "" }) => method === "PATCH" && body.includes('"containers":');

export const hasRun = (pod) => Boolean(mainState(pod)?.running) || mainState(pod)?.terminated?.reason === "Completed";

/** One series of `stallwatch_tracked_steps`. A namespace with no steps need not have one. */
export async function trackedSteps(watchdog, namespace: string) {
  const series = new RegExp(`^stallwatch_tracked_steps\\{namespace="${namespace}"\\} (\\d+)$`, "m");
  return Number(series.exec(await watchdog.metrics())?.[1] ?? 0);
}

/** Lets a test play the scheduler and the kubelet for a pod. `skew` is how far the kubelet's clock is out. */
export function playing(rig: Rig, pod, machine = "m") {
  const { namespace, name, uid, creationTimestamp } = pod.metadata;
  const eventNames = new Map<string, string>();
  let events = 0;

  const show = (status, spec = {}) =>
    rig.editPod(pod, (old) => ({ ...old, spec: { ...old.spec, ...spec }, status: { phase: "Pending", ...status } }));

  /** As client-go does, the same words bump one Event, which keeps its first time. `fresh` begins another. */
  function tell(
    reason,
    message,
    { container = undefined, skew = 0, source = "kubelet", fresh = false, count = 1 } = {},
  ) {
    const words = `${reason} ${message} ${container}`;
    if (fresh || !eventNames.has(words)) eventNames.set(words, `${name}.${++events}`);
    const metadata = { namespace, name: eventNames.get(words) };
    const old = rig.store.get({ plural: "events", ...metadata });
    const now = timestamp(rig.clock.now() + skew);
    rig.store.put("events", {
      metadata,
      involvedObject: { kind: "Pod", namespace, name, uid, fieldPath: container && `spec.containers{${container}}` },
      reason,
      message,
      source: { component: source },
      count: (old?.count ?? 0) + count,
      firstTimestamp: old?.firstTimestamp ?? now,
      lastTimestamp: now,
    });
  }

  /** The pod is bound, its `init` is done and its `wait` runs. */
  const showMain = (state, phase = "Pending") =>
    show(
      {
        phase,
        startTime: creationTimestamp,
        initContainerStatuses: [{ name: "init", state: { terminated: { exitCode: 0 } } }],
        containerStatuses: [
          { name: "wait", state: { running: {} } },
          { name: "main", state },
        ],
      },
      { nodeName: machine },
    );

  return {
    show,
    tell,
    showMain,
    beginPull: (skew = 0) => tell("Pulling", `Pulling image "${IMAGE}"`, { container: "main", skew }),
    failPull(error: string, { skew = 0, backsOff = false } = {}) {
      tell("Failed", `Failed to pull image "${IMAGE}": ${error}`, { container: "main", skew });
      const waiting = backsOff
        ? { reason: "ImagePullBackOff", message: errors.backOff }
        : { reason: "ErrImagePull", message: error };
      showMain({ waiting });
    },
    missSecret() {
      tell("Failed", `Error: ${errors.noSecret}`, { container: "main" });
      showMain({ waiting: { reason: "CreateContainerConfigError", message: errors.noSecret } });
    },
    /** The scheduler finds no machine. */
    refuse(message: string, { withEvent = true, fresh = false } = {}) {
      show({ conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message }] });
      if (withEvent) tell("FailedScheduling", message, { source: "default-scheduler", fresh });
    },
  };
}

/**
 * Without a `step`, the test plays the scheduler and the kubelet. With `idle`, the test starts the watchdog. Other
 * options are the watchdog's.
 */
export async function openScene({ policy = "", step = undefined, argo = {}, idle = false, ...options } = {}) {
  const rig = openRig(policy, { argo });
  let interference;
  let isMarked = false;
  let hasEverRun = false;
  rig.store.subscribe("pods", ({ object }) => {
    isMarked ||= "stallwatch.io/verdict" in (object.metadata.annotations ?? {});
    hasEverRun ||= hasRun(object);
  });
  rig.setMode(NAMESPACE, "enforce");
  await rig.advance(SECOND);
  const run = rig.submit(NAMESPACE, "job", oneStep(step ?? { ...steps.succeeds, schedulerName: "none" }));
  const through = (server) => async (request) => interference?.(request, server) ?? server(request);
  const start = (more = {}) => rig.startWatchdog({ through, ...options, ...more });
  const watchdog = idle ? undefined : start();
  await rig.advance(2 * SECOND);
  if (!step) rig.sandbox.kubelet.stop();

  /** `how(request, server)` gives the answer, or undefined to let the request through. */
  const interfere = (how) => void (interference = how);
  /** Open watches are cut, so that they meet it too. */
  function interfereWithWatches(how) {
    interfere(how);
    rig.sandbox.api.resetWatches();
  }
  return {
    rig,
    run,
    watchdog,
    start,
    ...playing(rig, run.pods()[0]),
    interfere,
    interfereWithWatches,
    cut: () => interfereWithWatches(() => Promise.reject(new Error("ECONNREFUSED"))),
    mend: () => interfere(undefined),
    /** Whether any pod has been marked, even for a moment. */
    isMarked: () => isMarked,
    /** Whether any pod's main has started. */
    hasRun: () => hasEverRun,
  };
}
