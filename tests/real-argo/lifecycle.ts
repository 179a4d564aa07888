// What people do to a running workflow, and what Argo does with its pods afterwards.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { createSecret, steps } from "../support/workflows.ts";
import { soon } from "./run.ts";
import type { Scenarios, Scene } from "./stage.ts";
import {
  call,
  CARRY_ON,
  inTurn,
  note,
  overrides,
  patient,
  retried,
  S,
  STALLED,
  stalls,
  twice,
  workflow,
} from "./templates.ts";

const makeDue = (scene: Scene, run, pod) =>
  scene.client.patch(run.podAddress(pod), { metadata: overrides({ "deadline.NoMatchingNode": "0s" }) });

/** The failed step's pod is there until the workflow ends unless `gone` is "at once", and is kept if it is "never". */
const collects = (podGC: object, phase: string, gone: "at once" | "at the end" | "never") => async (scene: Scene) => {
  const main = inTurn(
    call("work", CARRY_ON),
    call("gate"),
    ...(phase === "Failed" ? [call("work", { name: "last" })] : []),
  );
  const run = await scene.start(workflow({ main, work: stalls, gate: { suspend: {} } }, { podGC }));
  await run.reaches(`work ${STALLED}`, "gate Running");
  if (gone !== "at once") await sleep(10_000);
  await soon(() => expect(run.pods()).toHaveLength(gone === "at once" ? 0 : 1));
  await run.argo("resume");
  const last = phase === "Failed" ? [`last ${STALLED}`] : [];
  await run.ends(phase, `work ${STALLED}`, "gate Succeeded", ...last);
  await soon(() => expect(run.pods()).toHaveLength(gone === "never" ? 1 + last.length : 0));
  expect(run.podStories()).toHaveLength(1 + last.length);
};

export const lifecycle: Scenarios = {
  async "a suspended workflow's step is failed, and retried only when it is resumed"(scene) {
    const run = await scene.start(workflow({ work: { ...patient, ...retried() } }));
    const first = await run.pod("job(0)");
    await run.argo("suspend");
    await makeDue(scene, run, first);
    await run.reaches(`job(0) ${STALLED}`);
    await sleep(10_000);
    expect(await run.outline()).toEqual([`job(0) ${STALLED}`]);
    await run.argo("resume");
    await makeDue(scene, run, await run.pod("job(1)"));
    await run.ends("Failed", ...twice("job"));
  },

  async "under argo stop, Argo ends the step and we end an exit handler that stalls"(scene) {
    const run = await scene.start(workflow({ work: { ...patient, ...retried() }, bye: stalls }, { onExit: "bye" }));
    await run.pod("job(0)");
    await run.argo("stop");
    await run.ends("Failed", "job(0) Failed", `job.onExit ${STALLED}`);
  },

  async "under argo stop, a step of the exit handler that stalls is failed, and the next one runs"(scene) {
    const bye = inTurn(call("report", CARRY_ON), call("last"));
    const run = await scene.start(workflow({ work: patient, bye, report: stalls, last: stalls }, { onExit: "bye" }));
    await run.pod("job");
    await run.argo("stop");
    await run.ends("Failed", "job Failed", `report ${STALLED}`, `last ${STALLED}`);
  },

  async "argo retry runs a step that we failed, once its Secret exists"(scene) {
    const run = await scene.start(
      workflow({ main: inTurn(call("work"), call("note")), work: steps.secretVolume("keys"), note: note() }),
    );
    await run.ends("Failed", "work Failed VolumeSourceMissing");
    await createSecret(scene, run.namespace, "keys");
    await run.argo("retry");
    await run.node("note");
    await run.ends("Succeeded", "work Succeeded", "note Succeeded");
  },

  async "after argo retry a step that stalls again gets its whole deadline and all its attempts"(scene) {
    const work = { ...stalls, ...retried(), metadata: overrides({ "deadline.NoMatchingNode": "12s" }) };
    const run = await scene.start(workflow({ main: inTurn(call("work")), work }));
    await run.ends("Failed", ...twice("work"));
    await run.argo("retry");
    await soon(() => expect(run.podStories()).toHaveLength(4));
    await run.ends("Failed", ...twice("work"));
    for (const { metadata } of run.pods()) {
      const failedAt = Date.parse(JSON.parse(metadata.annotations[`${S}verdict`]).at);
      expect(failedAt - Date.parse(metadata.creationTimestamp)).toBeGreaterThanOrEqual(12_000);
    }
  },

  "podGC OnPodCompletion deletes the pod at once": collects({ strategy: "OnPodCompletion" }, "Succeeded", "at once"),
  "podGC OnPodSuccess keeps it": collects({ strategy: "OnPodSuccess" }, "Succeeded", "never"),
  "podGC OnWorkflowCompletion deletes it at the end": collects(
    { strategy: "OnWorkflowCompletion" },
    "Failed",
    "at the end",
  ),
  "podGC OnWorkflowSuccess deletes it after a success": collects(
    { strategy: "OnWorkflowSuccess" },
    "Succeeded",
    "at the end",
  ),
  "podGC OnWorkflowSuccess keeps it after a failure": collects({ strategy: "OnWorkflowSuccess" }, "Failed", "never"),
  "podGC keeps a pod that its selector leaves out": collects(
    { strategy: "OnPodCompletion", labelSelector: { matchLabels: { collect: "yes" } } },
    "Succeeded",
    "never",
  ),

  async "podGC's delay counts from the workflow's end when it waits for that (from 3.5)"(scene) {
    const podGC = { strategy: "OnWorkflowCompletion", deleteDelayDuration: "15s" };
    const run = await scene.start(
      workflow(
        { main: inTurn(call("work", CARRY_ON), call("rest")), work: stalls, rest: { suspend: { duration: "20" } } },
        { podGC },
      ),
    );
    await run.ends("Succeeded", `work ${STALLED}`, "rest Succeeded");
    await soon(() => expect(run.pods()).toEqual([]));
    expect(run.podStories()[0].at(-1).seenAt - Date.parse(run.workflow().status.finishedAt)).toBeGreaterThanOrEqual(
      15_000,
    );
  },
};
