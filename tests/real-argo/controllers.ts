// Controllers that are configured otherwise. Each has an instance id, so that is tested throughout.
import { expect } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { steps } from "../support/workflows.ts";
import { soon, storageOf } from "./run.ts";
import type { Scenarios, Scene } from "./stage.ts";
import {
  call,
  CARRY_ON,
  given,
  inTurn,
  note,
  overrides,
  retried,
  S,
  STALLED,
  stalls,
  stallsOnce,
  together,
  twice,
  workflow,
} from "./templates.ts";

const compressedWith = (algorithm: string) => async (scene: Scene) => {
  const env = { MAX_WORKFLOW_SIZE: "30000", WORKFLOW_COMPRESSION_ALGORITHM: algorithm };
  const controller = await scene.controller(algorithm, env);
  // Each node repeats its inputs.
  const inputs = { parameters: [{ name: "ballast", value: "x".repeat(9000) }] };
  const main = together(call("work", { name: "a" }), call("work", { name: "b" }));
  const run = await scene.start(workflow({ main, work: { ...stalls, ...retried(), inputs } }), { controller });
  await run.ends("Failed", ...twice("a"), ...twice("b"));
  expect(storageOf(run.workflow())).toBe(algorithm);
  expect(run.states().filter((state) => state.status?.nodes)).toEqual([]);
  await controller.stop();
};

/** Argo ends these nodes itself, from the stopped pod. Once a kubelet has that, the message may be the kubelet's. */
const offloaded =
  (work: object, cause: string, rest = {}) =>
  async (scene: Scene) => {
    const run = await scene.start(workflow({ work: { ...work, ...retried(), ...rest } }), {
      controller: await scene.offloading(),
    });
    await soon(() => expect(run.workflow().status?.phase).toBe("Failed"));
    expect(storageOf(run.workflow())).toBe("offloaded");
    const ending = (attempt) => expect.stringMatching(new RegExp(`^job\\(${attempt}\\) Failed( ${cause})?$`));
    expect(await run.outline()).toEqual([ending(0), ending(1)]);
    expect(run.pods().map(({ metadata }) => JSON.parse(metadata.annotations[`${S}verdict`]).cause)).toEqual([
      cause,
      cause,
    ]);
    await run.keptPromises();
  };

export const controllers: Scenarios = {
  "nodes compressed with gzip": compressedWith("gzip"),
  "nodes compressed with zstd (from 4.1)": compressedWith("zstd"),
  "nodes compressed with brotli (from 4.1)": compressedWith("brotli"),

  async "offloaded: an unscheduled step is failed with our message, and retried after its back-off"(scene) {
    const work = { ...stallsOnce, ...retried({ backoff: { duration: "10s" } }) };
    const run = await scene.start(workflow({ work }), { controller: await scene.offloading() });
    await run.ends("Succeeded", `job(0) ${STALLED}`, "job(1) Succeeded");
    expect(storageOf(run.workflow())).toBe("offloaded");
    const [first, second] = [await run.node("job(0)"), await run.node("job(1)")];
    expect(Date.parse(second.startedAt) - Date.parse(first.finishedAt)).toBeGreaterThanOrEqual(10_000);
  },
  "offloaded: a missing image": offloaded(steps.missingImage, "ImageNotFound"),
  "offloaded: a missing Secret volume": offloaded(steps.secretVolume("keys"), "VolumeSourceMissing"),
  "offloaded: a main container that cannot start": offloaded(steps.mainCannotStart, "ContainerStartFailed"),
  "offloaded: no-retry cannot stop the retry": offloaded(stalls, "NoMatchingNode", {
    metadata: overrides({ outcome: "no-retry" }),
  }),

  async "offloaded: a later step sees the exit code and an output's default"(scene) {
    const outputs = { parameters: [{ name: "count", valueFrom: { path: "/tmp/count", default: "none" } }] };
    const values = given({ code: "{{steps.work.exitCode}}", count: "{{steps.work.outputs.parameters.count}}" });
    const main = inTurn(call("work", CARRY_ON), call("note", values));
    const spec = workflow({ main, work: { ...stalls, outputs }, note: note("code", "count") });
    const run = await scene.start(spec, { controller: await scene.offloading() });
    await run.ends("Succeeded", `work ${STALLED}`, "note Succeeded");
    expect(await run.inputsOf("note")).toEqual({ code: "137", count: "none" });
  },

  async "offloaded: the step is Failed even under OnError, which does not retry it"(scene) {
    const work = { ...stalls, ...retried({ retryPolicy: "OnError" }) };
    await (
      await scene.start(workflow({ work }), { controller: await scene.offloading() })
    ).ends("Failed", `job(0) ${STALLED}`);
  },

  async "the status finalizer is removed, under pod names of format v1 (from 3.6)"(scene) {
    const controller = await scene.controller("finalizer", {
      ARGO_POD_STATUS_CAPTURE_FINALIZER: "true",
      POD_NAMES: "v1",
    });
    const templates = {
      main: together(call("pull"), call("place")),
      pull: steps.missingImage,
      place: { ...stalls, ...retried() },
    };
    const run = await scene.start(workflow(templates, { podGC: { strategy: "OnPodCompletion" } }), { controller });
    await run.ends("Failed", "pull Failed ImageNotFound", ...twice("place"));
    await soon(() => expect(run.pods()).toEqual([]));
    const born = run.podStories().map(([{ metadata }]) => [metadata.name, metadata.finalizers]);
    expect(born).toEqual(Array(3).fill([expect.stringMatching(/^job-\d+$/), [`${W}status`]]));
    await controller.stop();
  },

  async "podGC waits for the controller's own delay (from 3.6.5)"(scene) {
    const controller = await scene.controller("gc-delay", {}, { podGCDeleteDelayDuration: "30s" });
    const run = await scene.start(workflow({ work: stalls }, { podGC: { strategy: "OnPodCompletion" } }), {
      controller,
    });
    await run.ends("Failed", `job ${STALLED}`);
    await soon(() => expect(run.pods()).toEqual([]));
    const deleted = run.podStories()[0].find(({ metadata, isGone }) => isGone || metadata.deletionTimestamp);
    expect(deleted.seenAt - Date.parse((await run.node("job")).finishedAt)).toBeGreaterThanOrEqual(30_000);
    await controller.stop();
  },
};
