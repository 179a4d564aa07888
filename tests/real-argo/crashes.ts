// A watchdog that is killed in the middle of failing a step, and a controller that is not there.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { noteRestaging } from "../acceptance/restaging.ts";
import { W } from "../../sandbox/argo/workflow.ts";
import { eventually } from "../support/eventually.ts";
import { steps } from "../support/workflows.ts";
import { causeOf, soon } from "./run.ts";
import type { Scenarios, Scene } from "./stage.ts";
import { DEADLINES, patient, retried, S, STALLED, stalls, twice, workflow } from "./templates.ts";

/** The node is written no sooner than 2 s after the mark, so a watchdog that is killed on sight has not got that far. */
async function crashAfterMark(scene: Scene, work: object, order: string, tries = 3) {
  const run = await scene.start(workflow({ work }));
  const restart = () => scene.watchdog(run.namespace, DEADLINES, [run.namespace]);
  const first = restart();
  const isMarked = () => expect(run.pods()[0].metadata.labels[`${S}enforcing`]).toBe("true");
  await eventually(isMarked, { timeout: 300_000, interval: 100 });
  await first.stop();
  await sleep(8000);
  // On a busy machine the kill can come too late, and then the situation under test never arose.
  if (tries > 1 && (await run.nodes()).some(causeOf)) {
    noteRestaging("the watchdog was killed too late");
    return crashAfterMark(scene, work, order, tries - 1);
  }
  expect(JSON.parse(run.pods()[0].metadata.annotations[`${S}verdict`]).order).toBe(order);
  expect(await run.outline()).toEqual([expect.stringMatching(/^job\(0\) (Pending|Running)$/)]);
  return { run, restart };
}

const resumes = (work: object, order: string, ending: string) => async (scene: Scene) => {
  const { run, restart } = await crashAfterMark(scene, work, order);
  const second = restart();
  await run.ends(ending.split(" ")[0], ...twice("job", ending));
  expect(run.podStories()).toHaveLength(2);
  await second.stop();
};

/** A step whose pod is deleted once its watchdog has seen it. */
async function losePod(scene: Scene, controller, beforehand: (run) => unknown) {
  const run = await scene.start(workflow({ work: { ...patient, ...retried() } }), { controller });
  const watchdog = scene.watchdog(run.namespace, { PodDeleted: "5s" }, [run.namespace]);
  await run.node("job(0)", { message: expect.stringContaining("Unschedulable") });
  await soon(() => expect(watchdog.log()).toContain("watchdog at work"));
  await beforehand(run);
  await scene.client.delete(run.podAddress(await run.pod("job(0)")));
  return run;
}

export const crashes: Scenarios = {
  "a fenced pod's step is failed by the next watchdog": resumes({ ...stalls, ...retried() }, "fence-first", STALLED),
  "so is a Running pod's": resumes(
    { ...steps.mainCannotStart, ...retried() },
    "stop-first",
    "Failed ContainerStartFailed",
  ),
  "so is one that must end in Error": resumes(
    { ...steps.mainCannotStart, ...retried({ retryPolicy: "OnError" }) },
    "node-first",
    "Error ContainerStartFailed",
  ),

  async "it is finished even if the namespace has opted out meanwhile"(scene) {
    const { run, restart } = await crashAfterMark(scene, { ...stalls, ...retried() }, "fence-first");
    await scene.client.patch(
      { plural: "namespaces", name: run.namespace },
      { metadata: { labels: { [`${S}mode`]: null } } },
    );
    const second = restart();
    await run.reaches(`job(0) ${STALLED}`, "job(1) Pending");
    await run.keptPromises();
    await sleep(10_000);
    expect(await run.outline()).toEqual([`job(0) ${STALLED}`, "job(1) Pending"]);
    await second.stop();
  },

  async "a workflow that is terminated while its pod is fenced ends, and the pod is released"(scene) {
    const { run, restart } = await crashAfterMark(scene, { ...stalls, ...retried() }, "fence-first");
    await run.argo("terminate");
    await soon(() => expect(run.workflow().spec.shutdown).toBe("Terminate"));
    await sleep(5000);
    const second = restart();
    await soon(() => expect(run.workflow().status.phase).toBe("Failed"));
    await run.keptPromises();
    expect(run.podStories()).toHaveLength(1);
    await second.stop();
  },

  async "a pod that is deleted while Argo is down costs no attempt"(scene) {
    const controller = await scene.controller("absent");
    const run = await losePod(scene, controller, controller.freeze);
    // Past the watchdog's third look for the pod.
    await sleep(105_000);
    expect(run.workflow().metadata.annotations[`${S}nudge`]).toBeDefined();
    controller.thaw();
    await soon(() => expect(run.podStories()).toHaveLength(2));
    await sleep(5000);
    expect(await run.outline()).toEqual(["job(0) Pending"]);
    await controller.stop();
  },

  async "a deleted pod that a live Argo does not replace costs one attempt"(scene) {
    // Argo always replaces it, so the workflow is hidden from the controller, which goes on serving its neighbours.
    const assignTo = (run, id) =>
      scene.client.patch(run.address, { metadata: { labels: { [`${W}controller-instanceid`]: id } } });
    const run = await losePod(scene, undefined, (run) => assignTo(run, "nobody").then(() => sleep(3000)));
    for (let count = 0; count < 20 && (await run.outline()).includes("job(0) Pending"); count++) {
      await scene.start(workflow({ work: patient }), { namespace: run.namespace, name: `neighbour-${count}` });
      await sleep(12_000);
    }
    await run.reaches("job(0) Failed PodDeleted");
    await assignTo(run, null);
    await run.reaches("job(0) Failed PodDeleted", "job(1) Pending");
    await run.pod("job(1)");
    expect(run.podStories()).toHaveLength(2);
  },
};
