// The words that scenarios are written in.
import { expect } from "@jest/globals";
import { sleep } from "../../sandbox/clock.ts";
import { type Cluster, until } from "../support/cluster.ts";
import { submit } from "../support/workflows.ts";
import { type Backend, DEADLINES, S } from "./backend.ts";
import { noteRestaging } from "./restaging.ts";

export const ONE_RETRY = { retryStrategy: { limit: 1 } };
export const seconds = (timestamp: string) => Date.parse(timestamp) / 1000;
export const by = (cause: string) => expect.stringMatching(new RegExp(`^stallwatch: ${cause}: `));
export const ourKeys = (entries = {}) => Object.keys(entries).filter((key) => key.startsWith(S));

export type Scene = ReturnType<typeof sceneOn>;
export type Scenarios = Record<string, (scene: Scene) => Promise<void>>;

export function sceneOn(cluster: Cluster, backend: Backend) {
  const scene = {
    cluster,
    argoGet: backend.argoGet,
    wait: (span: number) => sleep(cluster.clock, span * 1000),

    /** Each workflow gets a namespace of its own, where exec is refused. */
    async start(spec: object, metadata = {}, labels: object = { [`${S}mode`]: "enforce" }) {
      const namespace = await cluster.namespace("scenario", { labels });
      if (JSON.stringify(spec).includes("workingDir")) await cluster.refuseExec(namespace);
      return submit(cluster, namespace, spec, metadata);
    },

    /** The webhook rightly leaves a pod unstamped when a swamped API server is slow to give it the Workflow. */
    startStamped: (spec: object) =>
      scene.staged(async () => {
        const run = await scene.start(spec);
        return `${S}policy` in (await run.pod()).metadata.annotations ? run : undefined;
      }, "the pod was not stamped"),

    /** When the kubelet first reported the fault, in seconds. */
    faultBegan: (run, pod): Promise<number> =>
      until(cluster, async () => {
        const failures = (await run.eventsOf(pod)).filter(({ reason }) => ["Failed", "FailedMount"].includes(reason));
        expect(failures).not.toHaveLength(0);
        return Math.min(...failures.map(({ firstTimestamp }) => seconds(firstTimestamp)));
      }),

    /** The workflow ends in this phase, after exactly so many attempts, each failed for this cause and none early. */
    async expectFailures(run, cause: string, attempts: number, phase = "Failed") {
      expect(await run.end()).toBe(phase);
      // Argo can finish a running pod's node first, in which case our message follows.
      const expected = Array(attempts).fill({ phase, message: by(cause) });
      await until(cluster, async () => expect(await run.attempts()).toMatchObject(expected), 60_000);
      for (const [index, node] of (await run.attempts()).entries()) {
        const pod = await scene.expectStopped(run, index);
        const began = await scene.faultBegan(run, pod);
        const waited = /\(waited (?:(\d+)m)?(?:(\d+)s)?;/.exec(node.message);
        expect(60 * Number(waited[1] ?? 0) + Number(waited[2] ?? 0)).toBeGreaterThanOrEqual(DEADLINES[cause]);
        // Argo dates a node that it finishes by its containers, so the Event is the better witness.
        const failedAt = await scene.announced(run, pod, node.message);
        expect(failedAt - began).toBeGreaterThanOrEqual(DEADLINES[cause] - 2);
      }
      expect(await run.pods()).toHaveLength(attempts);
    },

    /** The attempt's pod is Failed, and no longer marked as being enforced. */
    expectStopped: (run, attempt: number) =>
      run.pod(attempt, (pod) => expect([pod.status.phase, ourKeys(pod.metadata.labels)]).toEqual(["Failed", []])),

    /** Waits for an Event about the object that holds this text, and gives its time in seconds. */
    announced: (run, object, text: string): Promise<number> =>
      until(
        cluster,
        async () => {
          const events = await run.eventsOf(object);
          expect(events.map(({ message }) => message)).toContainEqual(expect.stringContaining(text));
          return seconds(events.find(({ message }) => message.includes(text)).metadata.creationTimestamp);
        },
        60_000,
      ),

    /** Long after its deadline the step is still on its first attempt and its first pod, which nobody has stopped. */
    async expectLeftWaiting(run, phase = "Pending") {
      const { uid } = (await run.pod()).metadata;
      await scene.faultBegan(run, await run.pod());
      await scene.wait(Math.max(...Object.values(DEADLINES)) + 15);
      expect(await run.attempts()).toMatchObject([{ phase }]);
      const pod = await run.pod();
      expect([pod.metadata.uid, pod.spec.activeDeadlineSeconds]).toEqual([uid, undefined]);
      return pod;
    },

    /**
     * Real Argo ends a node itself if a pass falls in the second in which a pod shows as failing. Then the situation
     * under test never arose, so it is staged again. `stage` gives the run, or nothing if Argo got there first.
     */
    async staged(stage: () => Promise<object | undefined>, otherwise = "Argo ended the node by itself") {
      for (let tries = cluster.isSimulated ? 1 : 3; tries > 0; tries--) {
        const staged = await stage();
        if (staged) return staged;
        if (tries > 1) noteRestaging(otherwise);
      }
      throw new Error(`${otherwise}, each time`);
    },
  };
  return scene;
}
