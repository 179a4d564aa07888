// Watches the cluster itself, not the watchdog's view of it, and notes every broken promise.
import { isDeepStrictEqual } from "node:util";
import { barredFor } from "../../core/argo/bar.ts";
import { withoutQuestion } from "../../core/argo/podless.ts";
import { isAgent } from "../../sandbox/argo/agent.ts";
import { isFinal, nodesOf, W } from "../../sandbox/argo/workflow.ts";
import { readAll, type Transport } from "../../sandbox/transport.ts";
import { MINUTE, OURS, type Rig, type Run } from "../support/rig.ts";
import { hasRun } from "../support/scene.ts";

export const VERDICT = "stallwatch.io/verdict";
const ENFORCING = "stallwatch.io/enforcing";

export const nodeIdOf = (pod) => pod.metadata.annotations?.[`${W}node-id`];

/** After this long an enforcement may be left to Argo. */
const GIVE_UP = 3 * MINUTE;
/** A decision that was made just before a switch was thrown may still be on its way. */
export const IN_FLIGHT = 20_000;

/** `objection` says why a step of this workflow, whose first pod is this old, may not be failed now, if that is so. */
export function appointReferee(
  { store, clock }: Rig,
  objection: (workflow: string, age: number) => string | undefined,
) {
  const broken = new Set<string>();
  const firstPodAt = new Map<string, number>();
  const marked = new Map<string, number>();
  const overdue = new Set<string>();
  const reportedFailed = new Set<string>();
  const ran = new Set<string>();
  /** Failed with no pod and no help from the webhook. Argo may then create the pod, and take the failure back. */
  const unbarred = new Set<string>();

  /** For a step with no pod of its own, whose age is that of its node. */
  function noteMarks(workflow, marks) {
    for (const { nodeId, nodeStartedAt } of marks) {
      if (marked.has(nodeId)) continue;
      marked.set(nodeId, clock.now());
      const why = objection(workflow, clock.now() - Date.parse(nodeStartedAt));
      if (why) broken.add(`${nodeId}: failed ${why}`);
    }
  }
  const verdictOn = ({ metadata }) => JSON.parse(metadata.annotations?.[VERDICT] ?? "{}");

  store.subscribe("workflowtasksets", ({ before, object }) => {
    for (const id of Object.keys(object.status?.nodes ?? {}).filter((one) => !before.status?.nodes?.[one])) {
      if (ran.has(id)) broken.add(`${id}: its request was sent twice`);
      ran.add(id);
    }
  });
  store.subscribe("pods", ({ before, object: pod }) => {
    if (isAgent(pod)) return noteMarks(pod.metadata.labels[`${W}workflow`], verdictOn(pod).tasks ?? []);
    const id = nodeIdOf(pod);
    if (!firstPodAt.has(id)) firstPodAt.set(id, Date.parse(pod.metadata.creationTimestamp));
    if (hasRun(pod)) ran.add(id);
    if (!pod.metadata.annotations[VERDICT] || marked.has(id)) return;
    marked.set(id, clock.now());
    if (before && hasRun(before)) broken.add(`${id}: a step that had started was failed`);
    const why = objection(pod.metadata.labels[`${W}workflow`], clock.now() - firstPodAt.get(id));
    if (why) broken.add(`${id}: failed ${why}`);
  });
  store.subscribe("workflows", ({ before, object }) => {
    const { marks = [] } = verdictOn(object);
    for (const { nodeId } of marks)
      if (!marked.has(nodeId) && !barredFor(nodesOf(before)[nodeId].message ?? "")) unbarred.add(nodeId);
    noteMarks(object.metadata.name, marks);
    for (const { id, phase, message = "" } of Object.values(nodesOf(object))) {
      if (!isFinal(phase)) continue;
      if (OURS.test(message)) reportedFailed.add(id);
      const isLate = clock.now() - marked.get(id) >= GIVE_UP - IN_FLIGHT;
      if (isLate && !isFinal(nodesOf(before)[id]?.phase)) overdue.add(id);
    }
  });

  return {
    /** Put this last before the server, to see what each of the watchdog's writes does to a Workflow. */
    auditing:
      (server: Transport): Transport =>
      async (request) => {
        const [, namespace, name] = /namespaces\/([^/]+)\/workflows\/([^/?]+)/.exec(request.path) ?? [];
        if (request.method !== "PATCH" || !name) return server(request);
        const before = store.get({ plural: "workflows", namespace, name });
        const response = await server(request);
        const text = await readAll(response.body);
        const [old, now] = [before, response.status === 200 ? JSON.parse(text) : before].map(nodesOf);
        const withoutNulls = (node) => JSON.parse(JSON.stringify(node ?? {}, (_, value) => value ?? undefined));
        for (const id of new Set([...Object.keys(old), ...Object.keys(now)])) {
          const isOwn =
            marked.has(id) || (now[id]?.type === "Retry" && now[id].children.some((child) => marked.has(child)));
          const isAsked = isDeepStrictEqual(
            withoutNulls({ ...now[id], message: withoutQuestion(now[id]?.message ?? "") }),
            withoutNulls(old[id]),
          );
          if (!isOwn && !isAsked && !isDeepStrictEqual(withoutNulls(old[id]), withoutNulls(now[id])))
            broken.add(`${id}: another node was changed`);
        }
        return {
          ...response,
          body: (async function* () {
            yield text;
          })(),
        };
      },

    isOver: (runs: Run[]) =>
      runs.every((run) => isFinal(run.phase()) && run.pods().every(({ metadata }) => !metadata.labels[ENFORCING])),

    /** The promises that were broken, once the run is over. A fallback is right only for a node that took the give-up time. */
    verdict(expected: { run: Run; endings: string[]; fallbackEndings?: string[] }[]): string[] {
      const takenBack = expected
        .flatMap(({ run }) => run.attempts())
        .filter(({ id, phase }) => unbarred.has(id) && phase === "Succeeded");
      for (const { id } of takenBack) reportedFailed.delete(id);
      for (const id of reportedFailed) if (ran.has(id)) broken.add(`${id}: a step that was reported failed has run`);
      for (const { run, endings: usual, fallbackEndings = [] } of expected) {
        const attempts = run.attempts();
        const endings = attempts.some(({ id }) => overdue.has(id)) ? [...usual, ...fallbackEndings] : usual;
        const ending = attempts.map(({ phase }) => phase).join(" ");
        if (!isFinal(run.phase()) || !endings.includes(ending))
          broken.add(`${run.name}: ended ${run.phase()} with [${ending}], not ${endings.join(" or ")}`);
        for (const pod of run.pods()) {
          const isFinished = isFinal(attempts.find(({ id }) => id === nodeIdOf(pod))?.phase);
          if (pod.metadata.labels[`${W}completed`] === "true" && !isFinished)
            broken.add(`${nodeIdOf(pod)}: a fenced pod was left with an unfinished node`);
          if (pod.metadata.labels[ENFORCING]) broken.add(`${nodeIdOf(pod)}: an enforcement was never finished`);
          if (isFinished && !["Failed", "Succeeded"].includes(pod.status.phase))
            broken.add(`${nodeIdOf(pod)}: the pod of a finished node was left alive`);
        }
      }
      return [...broken];
    },
  };
}
