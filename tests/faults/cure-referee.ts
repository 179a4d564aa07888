// Like referee.ts, it watches the cluster itself. These are the promises of the two cures.
import { isAgent } from "../../sandbox/argo/agent.ts";
import { isFinal, nodesOf, W } from "../../sandbox/argo/workflow.ts";
import { stateOf } from "../../sandbox/objects.ts";
import { addressOf } from "../../sandbox/resources.ts";
import type { Transport } from "../../sandbox/transport.ts";
import { MINUTE, type Rig, type Run } from "../support/rig.ts";
import { hasRun, isPodDeletion } from "../support/scene.ts";
import { CALM_DEADLINE, curable, OUTPUT } from "./curable.ts";
import { nodeIdOf, VERDICT } from "./referee.ts";

const MOST_MOVES = 2;
/** A restart takes up to 30 s, and a Lease 15 s more. */
const LATENESS = MINUTE;

type Deed = "moved" | "stopped";

interface Rules {
  /** Why this may not be done to any step now, if that is so. */
  bar(deed: Deed): string | undefined;
  /** No fault outlasts the storm, so a deadline that falls after it is met. */
  isPunctual: boolean;
}

interface Attempt {
  firstPodAt: number;
  /** How long it has been without a pod, and since when it is now. */
  podless: { total: number; since?: number };
  moves: number;
  isMarked: boolean;
  /** The UID of the pod whose main has run. */
  ranIn?: string;
}

const curableOf = (pod) => curable[pod.metadata.labels[`${W}workflow`]];
const isStopping = (pod) => pod.spec.containers.some(({ image }) => image.startsWith("stallwatch.invalid/"));

export function appointCureReferee({ store, clock }: Rig, { bar, isPunctual }: Rules) {
  const broken = new Set<string>();
  const attempts = new Map<string, Attempt>();
  const cures: Record<Deed, number> = { moved: 0, stopped: 0 };
  const complain = (pod, what: string) => broken.add(`${nodeIdOf(pod)}: ${what}`);
  const hasNotes = () =>
    store.list({ plural: "configmaps" }).some(({ data = {} }) => Object.keys(data).some((key) => /^move\./.test(key)));

  function judge(deed: Deed, pod) {
    const age = clock.now() - attempts.get(nodeIdOf(pod)).firstPodAt;
    const allowedAfter = curableOf(pod)?.allows[deed];
    cures[deed]++;
    if (allowedAfter === undefined) complain(pod, `${deed} though that cure does not suit it`);
    if (age < allowedAfter) complain(pod, `${deed} after ${age} ms, before its time`);
    if (bar(deed)) complain(pod, `${deed} ${bar(deed)}`);
  }

  function judgeMove(pod) {
    if (++attempts.get(nodeIdOf(pod)).moves > MOST_MOVES) complain(pod, "moved more than twice");
    if (hasRun(pod)) complain(pod, "a step that had started was moved");
    judge("moved", pod);
  }

  store.subscribe("pods", ({ before, object: pod, isGone }) => {
    if (isAgent(pod)) return;
    const { uid, creationTimestamp, annotations } = pod.metadata;
    const fresh = { firstPodAt: Date.parse(creationTimestamp), podless: { total: 0 }, moves: 0, isMarked: false };
    const attempt: Attempt = attempts.get(nodeIdOf(pod)) ?? fresh;
    attempts.set(nodeIdOf(pod), attempt);
    const { total, since = clock.now() } = attempt.podless;
    attempt.podless = { total: total + clock.now() - since, since: isGone ? clock.now() : undefined };

    if (hasRun(pod) && (attempt.ranIn ??= uid) !== uid) complain(pod, "main ran twice");
    if (before && isStopping(pod) && !isStopping(before)) {
      if (!stateOf(pod.status, "wait")?.terminated) complain(pod, "a sidecar was stopped before wait had ended");
      judge("stopped", pod);
    }
    if (!annotations[VERDICT] || attempt.isMarked) return;
    attempt.isMarked = true;
    // That no step is failed early is for referee.ts to see.
    const deadline = curableOf(pod)?.deadline;
    const late = clock.now() - attempt.firstPodAt - attempt.podless.total - deadline;
    const isBound = isPunctual && attempt.moves > 0 && deadline >= CALM_DEADLINE;
    if (isBound && late > LATENESS) complain(pod, `a move put its deadline off by ${late} ms`);
  });
  store.subscribe("workflows", ({ object }) => {
    if (cures.moved === 0) return;
    for (const { id, phase } of Object.values(nodesOf(object))) {
      const { moves = 0, isMarked = false } = attempts.get(id) ?? {};
      if (moves > 0 && !isMarked && isFinal(phase) && phase !== "Succeeded")
        broken.add(`${id}: a move cost an attempt`);
    }
  });

  return {
    cures,
    hasNotes,

    /** Put this before the server, to tell the watchdog's deletions from others'. A marked pod's is no move. */
    auditing:
      (server: Transport): Transport =>
      async (request) => {
        if (!isPodDeletion(request)) return server(request);
        const pod = store.get(addressOf(request.path.split("?")[0]));
        const response = await server(request);
        if (response.status === 200 && !pod.metadata.annotations[VERDICT]) judgeMove(pod);
        return response;
      },

    /** The promises that were broken, once the run is over and its notes have had time to expire. */
    verdict(runs: Run[]): string[] {
      if (hasNotes()) broken.add("a note never expired");
      for (const run of runs) {
        for (const pod of isFinal(run.phase()) ? run.pods() : []) {
          if (pod.metadata.finalizers?.length) complain(pod, "a finalizer was left on its pod");
          if (pod.metadata.labels["stallwatch.io/probe"]) complain(pod, "the probe's label was left on its pod");
        }
        for (const { id, phase, outputs } of curable[run.name] ? run.attempts() : []) {
          const value = outputs?.parameters?.[0].value;
          if (phase === "Succeeded" && value !== OUTPUT.valueFrom.path)
            broken.add(`${id}: its output was lost (${value})`);
        }
      }
      return [...broken];
    },
  };
}
