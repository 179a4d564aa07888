// Steps that would wait for ever are failed on time, once for each attempt, and Argo retries them.
import { expect } from "@jest/globals";
import { isFinal } from "../../sandbox/argo/workflow.ts";
import { kubernetesIsAtLeast } from "../support/cluster.ts";
import { missesInitFailures, toldToHold } from "../sandbox/init-failure-rule.ts";
import { until } from "../support/cluster.ts";
import { cannotPull, createSecret, loopOver, oneStep, steps } from "../support/workflows.ts";
import { NO_WEBHOOK, S } from "./backend.ts";
import { by, ONE_RETRY, type Scenarios, type Scene, seconds } from "./scene.ts";

const endedByArgo = ({ phase, message = "" }) => isFinal(phase) && !message.startsWith("stallwatch:");

/** Deletes a pod that cannot pull, as a user would, once it has been failing for so long. */
function deletedWhilePending(scene: Scene, deadlines: object, after: number) {
  const { cluster } = scene;
  return scene.staged(async () => {
    const run = await scene.start(oneStep(steps.missingImage, ONE_RETRY), { annotations: deadlines });
    const countdownOf = (pod) => JSON.parse(pod.metadata.annotations[`${S}stall`]);
    const first = await run.pod(0, (pod) => expect(countdownOf(pod).cause).toBe("ImageNotFound"));
    // The original countdown. It never starts before the fault, and later only if a busy kubelet reports late.
    const began = seconds(countdownOf(first).since);
    const delay = began - (await scene.faultBegan(run, first));
    expect(delay).toBeGreaterThan(-1);
    if (cluster.isSimulated) expect(delay).toBeLessThan(3);
    await scene.wait(began + after - cluster.clock.now() / 1000);
    const deletedAt = cluster.clock.now() / 1000;
    await cluster.client.delete(run.podAddress(first));
    return until(cluster, async () => {
      const [node] = await run.attempts();
      if (endedByArgo(node)) return undefined;
      const second = (await run.pods()).find(({ metadata }) => metadata.name === first.metadata.name);
      if (!isFinal(node.phase)) expect(second.metadata.uid).not.toBe(first.metadata.uid);
      return { run, began, deletedAt, second };
    });
  });
}

export const stalls: Scenarios = {
  async "every item of a loop on a missing image fails twice, and the workflow ends Failed"(scene) {
    const run = await scene.startStamped(loopOver(["a", "b", "c"], steps.missingImage, ONE_RETRY));
    await scene.expectFailures(run, "ImageNotFound", 6);
    const retries = (await run.nodes()).filter(({ type }) => type === "Retry");
    expect(retries.map(({ children }) => children.length)).toEqual([2, 2, 2]);
    expect((await run.pod()).metadata.annotations[`${S}policy`]).toBeDefined();
    await scene.announced(run, await run.workflow(), "ImageNotFound");
  },

  async "the same holds when the node map is compressed"(scene) {
    const run = await scene.start(loopOver(["a".repeat(7000), "b".repeat(7000)], steps.missingImage, ONE_RETRY));
    await run.pod(1);
    expect((await run.workflow()).status.nodes).toBeUndefined();
    await scene.expectFailures(run, "ImageNotFound", 4);
    expect((await run.workflow()).status.compressedNodes).toMatch(/^H4sI/);
  },

  async "a pod that the webhook never saw is failed all the same"(scene) {
    const labels = { [`${S}mode`]: "enforce", [NO_WEBHOOK]: "" };
    const run = await scene.start(oneStep(steps.missingImage, ONE_RETRY), {}, labels);
    expect((await run.pod()).metadata.annotations[`${S}policy`]).toBeUndefined();
    await scene.expectFailures(run, "ImageNotFound", 2);
  },

  async "a missing Secret volume fails twice, and Argo shows the Secret's name"(scene) {
    const run = await scene.start(oneStep(steps.secretVolume("signing-keys"), ONE_RETRY));
    await scene.expectFailures(run, "VolumeSourceMissing", 2);
    expect(await scene.argoGet(run)).toMatch(/stallwatch: VolumeSourceMissing: .*"signing-keys"/);
  },

  async "if the Secret is created after the first failure, the retry succeeds and the first pod never runs"(scene) {
    const run = await scene.start(oneStep(steps.secretVolume("signing-keys"), ONE_RETRY));
    await run.attempt(0, { phase: "Failed", message: by("VolumeSourceMissing") });
    await createSecret(scene.cluster, run.namespace, "signing-keys");
    expect(await run.end()).toBe("Succeeded");
    expect(await run.attempts()).toMatchObject([{ phase: "Failed" }, { phase: "Succeeded" }]);
    // Past the kubelet's next two tries at the mount, which come 32 and 64 s after its first.
    const began = await scene.faultBegan(run, await run.pod(0));
    await scene.wait(began + 75 - scene.cluster.clock.now() / 1000);
    const first = await scene.expectStopped(run, 0);
    // Before 1.28 a kubelet that is waiting for a mount cannot be interrupted, and goes on to the first container: Argo's own.
    const mayRun = kubernetesIsAtLeast(scene.cluster, "1.28") ? [] : ["init"];
    const started = (await run.eventsOf(first)).filter(({ reason }) => ["Created", "Started"].includes(reason));
    const { initContainerStatuses = [], containerStatuses = [] } = first.status;
    const ran = [
      ...started.map(({ involvedObject }) => /\{(.*)\}/.exec(involvedObject.fieldPath)?.[1]),
      ...[...initContainerStatuses, ...containerStatuses]
        .filter((status) => JSON.stringify(status).includes("containerID"))
        .map(({ name }) => name),
    ];
    expect(ran.filter((name) => !mayRun.includes(name))).toEqual([]);
  },

  async "a pod deleted while Pending hands its clock to the pod that replaces it"(scene) {
    const deadline = 55;
    const annotations = { [`${S}deadline.ImageNotFound`]: `${deadline}s` };
    const { run, began, deletedAt, second } = await deletedWhilePending(scene, annotations, 35);
    const gap = (await scene.faultBegan(run, second)) - deletedAt;
    const node = await run.attempt(0, { phase: "Failed", message: by("ImageNotFound") });
    // A clock begun again would be 35 s late, and one that counted the gap would be early.
    const lateness = seconds(node.finishedAt) - (began + deadline + gap);
    expect(lateness).toBeGreaterThan(scene.cluster.isSimulated ? -3 : -Math.max(3, gap / 2));
    expect(lateness).toBeLessThan(scene.cluster.isSimulated ? 5 : 25);
    await run.attempt(1, { phase: "Pending" });
  },

  async "with deadline.PodRecreated at 0s, the deletion itself costs one attempt"(scene) {
    const annotations = { [`${S}deadline.PodRecreated`]: "0s", [`${S}deadline.ImageNotFound`]: "never" };
    const { run } = await deletedWhilePending(scene, annotations, 5);
    await run.attempt(0, { phase: "Failed", message: by("PodRecreated") });
    await run.pod(1, cannotPull);
    await scene.wait(20);
    expect(await run.attempts()).toMatchObject([{ phase: "Failed" }, { phase: "Pending" }]);
  },

  async "a main container that cannot start, with exec refused, is Failed and retried once"(scene) {
    const run = await scene.start(oneStep(steps.mainCannotStart, ONE_RETRY));
    await scene.expectFailures(run, "ContainerStartFailed", 2);
  },

  async "under retryPolicy OnError it is an Error, and retried once"(scene) {
    const retryStrategy = { limit: 1, retryPolicy: "OnError" };
    const run = await scene.start(oneStep(steps.mainCannotStart, { retryStrategy }));
    await scene.expectFailures(run, "ContainerStartFailed", 2, "Error");
  },

  async "an init container that cannot start is retried once: by us where Argo misses it (3.4.5), else by Argo alone"(
    scene,
  ) {
    const start = (annotations = {}) =>
      scene.start(oneStep(steps.initCannotStart, ONE_RETRY), { ...toldToHold, annotations });
    if (missesInitFailures(scene.cluster)) {
      const run = await scene.staged(async () => {
        const run = await start();
        await run.end();
        return (await run.attempts()).some(endedByArgo) ? undefined : run;
      });
      return scene.expectFailures(run, "InitContainerFailed", 2);
    }
    // Argo can notice only once the kubelet has called the pod Failed, which a busy one is slow to do.
    const run = await start({ [`${S}deadline.InitContainerFailed`]: "1m" });
    await run.end();
    await scene.wait(65);
    expect((await run.attempts()).map(endedByArgo)).toEqual([true, true]);
    expect((await run.workflow()).metadata.annotations[`${S}last-failure`]).toBeUndefined();
  },

  async "a template's override changes that template's deadline only"(scene) {
    const patience = { annotations: { [`${S}deadline.ImageNotFound`]: "60s" } };
    const templates = [
      { name: "both", steps: [["ordinary", "patient"].map((name) => ({ name, template: name }))] },
      { name: "ordinary", ...steps.missingImage },
      { name: "patient", ...steps.missingImage, metadata: patience },
    ];
    const run = await scene.start({ entrypoint: "both", templates });
    expect(await run.end()).toBe("Failed");
    const nodes = await run.attempts();
    expect(nodes).toMatchObject([{ message: by("ImageNotFound") }, { message: by("ImageNotFound") }]);
    const waited = async (index) =>
      seconds(nodes[index].finishedAt) - (await scene.faultBegan(run, await run.pod(index)));
    expect(await waited(0)).toBeLessThan(58);
    expect(await waited(1)).toBeGreaterThanOrEqual(58);
  },

  async "a misspelt override is refused when the workflow is submitted"(scene) {
    const annotations = { [`${S}deadline.ImageNotFund`]: "1m" };
    await expect(scene.start(oneStep(steps.succeeds), { annotations })).rejects.toThrow(/denied.*ImageNotFound/);
  },
};
