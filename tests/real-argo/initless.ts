// Pods with no init container: `supervisor` prepares the step beside `main`, which starts at once and waits for it.
import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { labState } from "../lab/lab.ts";
import { createSecret, mainState, steps } from "../support/workflows.ts";
import type { Scenarios, Scene } from "./stage.ts";
import { overrides, retried, S, STALLED, stallsOnce, twice, workflow } from "./templates.ts";

/** `main` exits with this once it has waited 30 s for a sign of the supervisor. */
const GAVE_UP = 65;
const NO_SECRET = "Failed ConfigMissing";

let shared;

/** The lab's containerd has no image volumes, so the executor comes from a folder of the machine. */
async function startController(scene: Scene) {
  const path = join(labState, "executor");
  mkdirSync(join(path, "bin"), { recursive: true });
  copyFileSync(join(process.env.ARGO_BIN_DIR, "argoexec"), join(path, "bin", "argoexec"));
  return {
    controller: await scene.controller("initless", {}, { initlessPod: { enabled: true } }),
    podSpecPatch: JSON.stringify({ volumes: [{ name: "argoexec-bin", image: null, hostPath: { path } }] }),
  };
}

async function start(scene: Scene, work: object, metadata = {}) {
  const { controller, podSpecPatch } = await (shared ??= startController(scene));
  return scene.start(workflow({ work }, { podSpecPatch }), { controller, ...metadata });
}

/** As with an artifact repository's credentials. The first attempt wants the Secret `keys-0`, and the second `keys-1`. */
function supervisorNeedsSecret(deadline: string, step = steps.succeeds) {
  const { env } = steps.secretVariable("keys-{{retries}}").container;
  return {
    ...step,
    ...retried(),
    podSpecPatch: JSON.stringify({ containers: [{ name: "supervisor", env }] }),
    metadata: overrides({ "deadline.ConfigMissing": deadline }),
  };
}

async function startWithSecrets(scene: Scene, work: object, ...secrets: string[]) {
  const namespace = await scene.namespace();
  for (const name of secrets) await createSecret(scene, namespace, name);
  return start(scene, work, { namespace });
}

const whenMarked = (run) => run.podStories()[0].find(({ metadata }) => metadata.annotations[`${S}verdict`]);

export const initless: Scenarios = {
  async "init-less pods are failed and retried (from 4.1)"(scene) {
    const pull = await start(scene, { ...steps.missingImage, ...retried({ retryPolicy: "OnError" }) });
    const begin = await start(scene, { ...steps.mainCannotStart, ...retried() });
    const place = await start(scene, { ...stallsOnce, ...retried() });
    await pull.ends("Error", ...twice("job", "Error ImageNotFound"));
    await begin.ends("Failed", ...twice("job", "Failed ContainerStartFailed"));
    await place.ends("Succeeded", `job(0) ${STALLED}`, "job(1) Succeeded");
    expect(pull.pods()[0].spec.containers.map(({ name }) => name)).toEqual(["supervisor", "main"]);
  },

  async "init-less: a supervisor that lacks a Secret is failed and retried while main waits for it (from 4.1)"(scene) {
    const run = await startWithSecrets(scene, supervisorNeedsSecret("10s"), "keys-1");
    await run.ends("Succeeded", `job(0) ${NO_SECRET}`, "job(1) Succeeded");
    expect(mainState(whenMarked(run))).toHaveProperty("running");
    await run.node("job(0)", { message: expect.stringContaining("keys-0") });
    await run.pod("job(0)", (pod) => expect(mainState(pod)).toHaveProperty("terminated"));
  },

  async "init-less: it is failed and retried after main has given up, which Argo does not notice (from 4.1)"(scene) {
    const run = await startWithSecrets(scene, supervisorNeedsSecret("60s"), "keys-1");
    await run.ends("Succeeded", `job(0) ${NO_SECRET}`, "job(1) Succeeded");
    expect(mainState(whenMarked(run))).toMatchObject({ terminated: { exitCode: GAVE_UP } });
  },

  async "init-less: a healthy step that outlasts its deadlines and main's patience is left alone (from 4.1)"(scene) {
    const run = await startWithSecrets(scene, supervisorNeedsSecret("5s", steps.runsFor(45)), "keys-0");
    await run.ends("Succeeded", "job(0) Succeeded");
    const written = run
      .podStories()
      .flatMap((states) => states.flatMap(({ metadata }) => Object.keys(metadata.annotations)));
    expect(written.filter((key) => [`${S}stall`, `${S}verdict`].includes(key))).toEqual([]);
  },
};
