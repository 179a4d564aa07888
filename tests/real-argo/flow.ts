// What comes after a failed step, and what runs beside it.
import { expect } from "@jest/globals";
import { BUSYBOX } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import type { Scenarios, Scene } from "./stage.ts";
import {
  call,
  CARRY_ON,
  given,
  inTurn,
  note,
  retried,
  STALLED,
  stalls,
  together,
  twice,
  workflow,
} from "./templates.ts";

const missing = steps.missingImage.container;
const member = (name: string, container: object, ...dependencies: string[]) => ({ name, ...container, dependencies });

/** A later step refers to these outputs of a failed one. Argo waits for ever for one that is missing. */
const handsOn = (work: object, ending: string, expected: Record<string, [string, string]>) => async (scene: Scene) => {
  const column = (index: number) =>
    Object.fromEntries(Object.entries(expected).map(([name, pair]) => [name, pair[index]]));
  const main = inTurn(call("work", CARRY_ON), call("note", given(column(0))));
  const run = await scene.start(workflow({ main, work, note: note(...Object.keys(expected)) }));
  await run.ends("Succeeded", `work ${ending}`, "note Succeeded");
  expect(await run.inputsOf("note")).toEqual(column(1));
};

const withDefault = { name: "count", valueFrom: { path: "/tmp/count", default: "none" } };
const outputs = (...parameters: object[]) => ({ outputs: { parameters } });
const script = { script: { image: BUSYBOX, command: ["sh"], source: "echo 1" }, nodeSelector: stalls.nodeSelector };

export const flow: Scenarios = {
  async "a DAG follows depends, and omits what needed a success"(scene) {
    const tasks = [
      call("work"),
      call("note", { name: "if-failed", depends: "work.Failed" }),
      call("note", { name: "if-errored", depends: "work.Errored" }),
      call("note", { name: "if-succeeded", depends: "work.Succeeded" }),
    ];
    const run = await scene.start(
      workflow({ main: { dag: { tasks } }, work: { ...stalls, ...retried() }, note: note() }),
    );
    await run.ends("Failed", ...twice("work"), "if-failed Succeeded", "if-errored Omitted", "if-succeeded Omitted");
  },

  async "a DAG goes on past a task with continueOn, which hands on its status and exit code"(scene) {
    const values = given({ status: "{{tasks.work.status}}", code: "{{tasks.work.exitCode}}" });
    const tasks = [call("work", CARRY_ON), call("note", { dependencies: ["work"], ...values })];
    const run = await scene.start(
      workflow({ main: { dag: { tasks } }, work: { ...stalls, ...retried() }, note: note("status", "code") }),
    );
    await run.ends("Succeeded", ...twice("work"), "note Succeeded");
    expect(await run.inputsOf("note")).toEqual({ status: "Failed", code: "-1" });
  },

  "a later step sees the exit code and an output's default": handsOn({ ...stalls, ...outputs(withDefault) }, STALLED, {
    code: ["{{steps.work.exitCode}}", "-1"],
    count: ["{{steps.work.outputs.parameters.count}}", "none"],
  }),
  "a later step sees an output with a fixed value": handsOn(
    { ...stalls, ...outputs({ name: "kind", value: "fixed" }) },
    STALLED,
    {
      kind: ["{{steps.work.outputs.parameters.kind}}", "fixed"],
    },
  ),
  "a later step sees the default of a global output": handsOn(
    { ...stalls, ...outputs({ ...withDefault, globalName: "total" }) },
    STALLED,
    {
      total: ["{{workflow.outputs.parameters.total}}", "none"],
    },
  ),
  "a later step sees an empty result from a script": handsOn(script, STALLED, {
    result: ["<{{steps.work.outputs.result}}>", "<>"],
  }),
  "a later step sees the same when the executor was running": handsOn(
    { ...steps.missingImage, ...outputs(withDefault) },
    "Failed ImageNotFound",
    {
      code: ["{{steps.work.exitCode}}", "-1"],
      count: ["{{steps.work.outputs.parameters.count}}", "none"],
      result: ["<{{steps.work.outputs.result}}>", "<>"],
    },
  ),
  "a later step sees the same when main could not start": handsOn(
    { ...steps.mainCannotStart, ...outputs(withDefault) },
    "Failed ContainerStartFailed",
    {
      code: ["{{steps.work.exitCode}}", "128"],
      count: ["{{steps.work.outputs.parameters.count}}", "none"],
      result: ["<{{steps.work.outputs.result}}>", "<>"],
    },
  ),

  async "under parallelism 1, each failure frees the slot for the next step"(scene) {
    const main = together(...["a", "b", "c"].map((name) => call("work", { name })));
    const run = await scene.start(workflow({ main, work: { ...stalls, ...retried() } }, { parallelism: 1 }));
    await run.ends("Failed", ...["a", "b", "c"].flatMap((name) => twice(name)));
  },

  async "failFast starts nothing after our failure"(scene) {
    const main = {
      ...together(call("work", { name: "a" }), call("work", { name: "b" })),
      parallelism: 1,
      failFast: true,
    };
    await (await scene.start(workflow({ main, work: stalls }))).ends("Failed", `a ${STALLED}`);
  },

  async "the exit handler sees our message, and is itself failed if it stalls"(scene) {
    const bye = inTurn(call("note", given({ failures: "{{workflow.failures}}" })), call("work", { name: "report" }));
    const run = await scene.start(workflow({ work: stalls, bye, note: note("failures") }, { onExit: "bye" }));
    await run.ends("Failed", `job ${STALLED}`, "note Succeeded", `report ${STALLED}`);
    expect((await run.inputsOf("note")).failures).toContain("stallwatch: NoMatchingNode: ");
  },

  async "a hook on the step's failure runs, and a hook that stalls is failed"(scene) {
    const hooks = {
      failed: { expression: 'steps.work.status == "Failed"', template: "note" },
      exit: { template: "hook" },
    };
    const run = await scene.start(
      workflow({
        main: inTurn(call("work", { hooks })),
        work: { ...stalls, ...retried() },
        hook: stalls,
        note: note(),
      }),
    );
    await run.ends("Failed", ...twice("work"), "work.hooks.failed Succeeded", `work.onExit ${STALLED}`);
  },

  async "a resource template is failed and retried"(scene) {
    const manifest = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "made" } });
    const work = { resource: { action: "create", manifest }, nodeSelector: stalls.nodeSelector, ...retried() };
    await (await scene.start(workflow({ work }))).ends("Failed", ...twice("job"));
  },

  async "a containerSet's members fail with their pod, and a DAG goes on"(scene) {
    const containers = [member("first", missing), member("main", steps.succeeds.container, "first")];
    const tasks = [call("work", CARRY_ON), call("note", { dependencies: ["work"] })];
    const run = await scene.start(
      workflow({ main: { dag: { tasks } }, work: { containerSet: { containers }, ...retried() }, note: note() }),
    );
    const members = ["first", "first", "main", "main"].map((name) => `${name} Failed ImageNotFound`);
    await run.ends("Succeeded", ...twice("work", "Failed ImageNotFound"), ...members, "note Succeeded");
  },

  async "a containerSet with a member at work is left alone, though another cannot pull"(scene) {
    const containers = [member("main", steps.runsFor(3600).container), member("second", missing, "main")];
    const run = await scene.start(workflow({ work: { containerSet: { containers } } }));
    await run.pod("job", (pod) => expect(pod.metadata.annotations["stallwatch.io/stall"]).toContain("ImageNotFound"));
    await new Promise((resolve) => setTimeout(resolve, 15_000));
    expect(await run.outline()).toEqual(["job Pending", "main Running", "second Pending"]);
    await scene.client.delete(run.address);
  },

  async "a daemon that cannot be scheduled fails its workflow"(scene) {
    const run = await scene.start(
      workflow({ main: inTurn(call("server"), call("note")), server: { ...stalls, daemon: true }, note: note() }),
    );
    await run.ends("Failed", `server ${STALLED}`);
  },

  async "a daemon that cannot start fails its workflow"(scene) {
    const run = await scene.start(
      workflow({
        main: inTurn(call("server"), call("note")),
        server: { ...steps.mainCannotStart, daemon: true },
        note: note(),
      }),
    );
    await run.ends("Failed", "server Failed ContainerStartFailed");
  },

  async "a daemon that runs is left alone while its client stalls"(scene) {
    const server = { ...steps.runsFor(3600), daemon: true };
    const main = inTurn(call("server"), call("work", CARRY_ON));
    const run = await scene.start(workflow({ main, server, work: { ...stalls, ...retried() } }));
    await run.ends("Succeeded", "server Succeeded", ...twice("work"));
  },
};
