// Every way to give a step a retry strategy, and the four outcomes.
import { expect } from "@jest/globals";
import { apply, kubectl } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import type { Scenarios, Scene } from "./stage.ts";
import {
  call,
  CARRY_ON,
  given,
  inTurn,
  mutex,
  named,
  note,
  overrides,
  retried,
  STALLED,
  stalls,
  stallsOnce,
  together,
  twice,
  workflow,
} from "./templates.ts";

const ERRORED = "Error NoMatchingNode";
const ON_ERROR = retried({ retryPolicy: "OnError" });
const outcome = (value: string) => ({ metadata: overrides({ outcome: value }) });
const oneStep =
  (work: object, phase: string, lines: string[], rest = {}) =>
  async (scene: Scene) =>
    (await scene.start(workflow({ work }, rest))).ends(phase, ...lines);

/** The second step gets the lock only if the first gives it up. `name` is how the first one spells it. */
const sharingALock =
  (work: object, lines: string[], name = "lock") =>
  async (scene: Scene) => {
    const first = call("work", { continueOn: { failed: true, error: true } });
    const dag = { tasks: [first, call("next", { ...CARRY_ON, dependencies: ["work"] })] };
    const templates = { work: { ...work, ...mutex(scene, name) }, next: { ...stalls, ...mutex(scene, "lock") } };
    const start = (main) => scene.start(workflow({ main, ...templates }, given({ lock: "lock" })));
    for (const run of await Promise.all([inTurn(first, call("next", CARRY_ON)), { dag }].map(start)))
      await run.ends("Succeeded", ...lines, `next ${STALLED}`);
  };

export const retries: Scenarios = {
  "with no retry strategy, one attempt fails the workflow": oneStep(stalls, "Failed", [`job ${STALLED}`]),
  "a retry that can start succeeds": oneStep({ ...stallsOnce, ...retried({ limit: 3 }) }, "Succeeded", [
    `job(0) ${STALLED}`,
    "job(1) Succeeded",
  ]),
  "auto gives Error under OnError": oneStep({ ...stalls, ...ON_ERROR }, "Error", twice("job", ERRORED)),
  "auto reads the workflow's own retry strategy": oneStep(stalls, "Error", twice("job", ERRORED), ON_ERROR),
  "auto reads templateDefaults": oneStep(stalls, "Error", twice("job", ERRORED), { templateDefaults: ON_ERROR }),
  "auto merges templateDefaults under the template's own strategy": oneStep(
    { ...stalls, ...retried() },
    "Error",
    twice("job", ERRORED),
    { templateDefaults: retried({ retryPolicy: "OnError", limit: 5 }) },
  ),
  "outcome Failed is not retried under OnError": oneStep({ ...stalls, ...ON_ERROR, ...outcome("Failed") }, "Failed", [
    `job(0) ${STALLED}`,
  ]),
  "outcome Error is not retried under OnFailure": oneStep({ ...stalls, ...retried(), ...outcome("Error") }, "Error", [
    `job(0) ${ERRORED}`,
  ]),
  "no-retry ends the retries even under Always": oneStep(
    { ...stalls, ...retried({ retryPolicy: "Always" }), ...outcome("no-retry") },
    "Failed",
    [`job(0) ${STALLED}`],
  ),
  "no-retry ends the retries of a pod that is Running": oneStep(
    { ...steps.mainCannotStart, ...retried(), ...outcome("no-retry") },
    "Failed",
    ["job(0) Failed ContainerStartFailed"],
  ),
  "OnTransientError does not retry a stall": oneStep(
    { ...stalls, ...retried({ retryPolicy: "OnTransientError" }) },
    "Failed",
    [`job(0) ${STALLED}`],
  ),

  "a mutex is given up after the last attempt": sharingALock({ ...stalls, ...retried() }, twice("work")),
  "no-retry gives up a mutex, even under Always": sharingALock(
    { ...stalls, ...retried({ retryPolicy: "Always" }), ...outcome("no-retry") },
    [`work(0) ${STALLED}`],
  ),
  "no-retry gives up a mutex with a computed name, through a phase that is not retried": sharingALock(
    { ...stalls, ...retried(), ...outcome("no-retry") },
    [`work(0) ${ERRORED}`],
    "{{workflow.parameters.lock}}",
  ),

  async "a step that waits for a semaphore is left alone, and gets it when the holder is failed"(scene) {
    const namespace = await scene.namespace();
    await scene.client.create(
      { plural: "configmaps", namespace },
      { metadata: { name: "limits" }, data: { slots: "1" } },
    );
    const semaphore = { configMapKeyRef: { name: "limits", key: "slots" } };
    const synchronization = scene.argoIsAtLeast("3.6") ? { semaphores: [semaphore] } : { semaphore };
    const main = together(call("work", { name: "a" }), call("work", { name: "b" }));
    const run = await scene.start(workflow({ main, work: { ...stalls, synchronization } }), { namespace });
    await run.ends("Failed", `a ${STALLED}`, `b ${STALLED}`);
    const [first, second] = run.podStories();
    expect(second[0].seenAt).toBeGreaterThan(first.find(({ status }) => status.phase === "Failed").seenAt);
  },

  async "no-retry in a DAG runs the step's exit hook and the tasks that depend on its failure"(scene) {
    const tasks = [call("work", { hooks: { exit: { template: "note" } } }), call("note", { depends: "work.Failed" })];
    const run = await scene.start(
      workflow({ main: { dag: { tasks } }, work: { ...stalls, ...retried(), ...outcome("no-retry") }, note: note() }),
    );
    await run.ends("Succeeded", `work(0) ${STALLED}`, "work.onExit Succeeded", "note Succeeded");
  },

  async "nested retries multiply, and no-retry ends only the inner one"(scene) {
    const main = { ...inTurn(call("work")), ...retried() };
    const work = { ...stalls, ...retried() };
    const [plain, cut] = await Promise.all(
      [work, { ...work, ...outcome("no-retry") }].map((work) => scene.start(workflow({ main, work }))),
    );
    await plain.ends("Failed", ...twice("work"), ...twice("work"));
    await cut.ends("Failed", `work(0) ${STALLED}`, `work(0) ${STALLED}`);
  },

  async "a back-off counts from the moment of our failure"(scene) {
    const run = await scene.start(workflow({ work: { ...stalls, ...retried({ backoff: { duration: "15s" } }) } }));
    await run.ends("Failed", ...twice("job"));
    const [first, second] = [await run.node("job(0)"), await run.node("job(1)")];
    expect(Date.parse(second.startedAt) - Date.parse(first.finishedAt)).toBeGreaterThanOrEqual(15_000);
  },

  async "an expression on our message retries a stall and not the step's own failure (from 3.5)"(scene) {
    const strategy = retried({ limit: 3, expression: 'lastRetry.message matches "^stallwatch:"' });
    const run = await scene.start(workflow({ work: { ...stallsOnce, ...steps.fails, ...strategy } }));
    await run.ends("Failed", `job(0) ${STALLED}`, "job(1) Failed");
  },

  "an expression on our message retries a pod that is Running (from 3.5)": oneStep(
    { ...steps.mainCannotStart, ...retried({ expression: 'lastRetry.message matches "^stallwatch:"' }) },
    "Failed",
    twice("job", "Failed ContainerStartFailed"),
  ),
  async "an expression with no policy retries Error only from 3.5, so before that no-retry can use Error"(scene) {
    const work = { ...stalls, ...retried({ expression: "true" }) };
    const locked = { ...work, ...mutex(scene, "{{workflow.parameters.lock}}"), ...outcome("no-retry") };
    const [auto, errored, cut] = await Promise.all(
      [work, { ...work, ...outcome("Error") }, locked].map((work) =>
        scene.start(workflow({ work }, given({ lock: "lock" }))),
      ),
    );
    await auto.ends("Failed", ...twice("job"));
    if (scene.argoIsAtLeast("3.5.1")) {
      await errored.ends("Error", ...twice("job", ERRORED));
      await cut.ends("Failed", ...twice("job"));
    } else {
      for (const run of [errored, cut]) await run.ends("Error", `job(0) ${ERRORED}`);
    }
  },
  "an expression sees exit code -1": oneStep(
    { ...stalls, ...retried({ expression: "asInt(lastRetry.exitCode) == -1" }) },
    "Failed",
    twice("job"),
  ),

  async "templateRef and workflowTemplateRef bring their own retry policy"(scene) {
    const namespace = await scene.namespace();
    const spec = workflow({ work: { ...stalls, ...ON_ERROR }, outer: inTurn(call("work", { name: "inner" })) });
    await apply(
      { apiVersion: "argoproj.io/v1alpha1", kind: "WorkflowTemplate", metadata: { name: "library", namespace }, spec },
      { apiVersion: "argoproj.io/v1alpha1", kind: "ClusterWorkflowTemplate", metadata: { name: "library" }, spec },
    );
    await new Promise((resolve) => setTimeout(resolve, 5000)); // Argo refuses a template that its informer has not seen.
    const main = together(
      { name: "near", templateRef: { name: "library", template: "work" } },
      { name: "far", templateRef: { name: "library", template: "work", clusterScope: true } },
      { name: "nested", templateRef: { name: "library", template: "outer" } },
    );
    const byStep = await scene.start(workflow({ main }), { namespace });
    const whole = await scene.start({ workflowTemplateRef: { name: "library" } }, { namespace, name: "whole" });
    await byStep.ends("Failed", ...["near", "far", "inner"].flatMap((name) => twice(name, ERRORED)));
    await whole.ends("Error", ...twice("whole", ERRORED));
    await kubectl("delete", "clusterworkflowtemplate", "library");
  },

  async "inline templates are failed and retried, in steps and in a DAG"(scene) {
    const [task] = named({ work: { inline: { ...stalls, ...retried() } } });
    const runs = await Promise.all(
      [inTurn(task), { dag: { tasks: [task] } }].map((main) => scene.start(workflow({ main }))),
    );
    for (const run of runs) await run.ends("Failed", ...twice("work"));
  },
};
