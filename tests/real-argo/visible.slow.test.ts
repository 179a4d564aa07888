// What someone with only Argo's CLI sees, through the chart on the real controller.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { BUSYBOX, describeOnRealArgo, kubeconfig, run as runProgram } from "../lab/lab.ts";
import { createSecret, steps } from "../support/workflows.ts";
import { liftQuota, underQuota } from "./quotas.ts";
import { soon } from "./run.ts";
import { note, play, type Scene } from "./stage.ts";
import { call, overrides, retried, S, stalls, together, twice, workflow } from "./templates.ts";
import { eventsOf, installChart } from "./two-machines.ts";

const stallwatch = (...args: string[]) =>
  runProgram(process.execPath, ["dist/stallwatch.js", ...args, "--kubeconfig", kubeconfig]);
const argo = ({ namespace }, ...args: string[]) =>
  runProgram("argo", [...args, "--namespace", namespace, "--kubeconfig", kubeconfig]);

/** It has its Secret's default of five minutes, and runs on once that is there. */
const late = { container: { ...steps.secretVariable("late").container, command: ["sleep", "3600"] } };
const within = (deadline: string, cause = "ConfigMissing") => ({
  metadata: overrides({ [`deadline.${cause}`]: deadline }),
});
const ours = ({ status }) => (status?.message?.startsWith("Stalled: ") ? status.message : "");
/** Each change to our message or its label, even in a write that also failed a node or was Argo's. */
const changes = (run) =>
  run
    .states()
    .map((state) => `${state.metadata.labels?.[`${S}stalled`] ?? ""} ${ours(state)}`.trim())
    .filter((said, index, all) => said !== (all[index - 1] ?? ""));

async function isListed(scene: Scene, run, words: RegExp) {
  const [announcement] = await soon(async () => {
    const events = await eventsOf(scene, run.namespace, "StepStalled", "Workflow");
    expect(events).not.toEqual([]);
    return events;
  });
  await soon(async () => expect(await argo(run, "list")).toMatch(words));
  const seconds = (run.states().find(ours).seenAt - Date.parse(announcement.firstTimestamp)) / 1000;
  note(`listed ${seconds} s after the announcement:\n${await argo(run, "list")}`);
  expect(seconds).toBeLessThan(30);
}

const isClean = (run) =>
  soon(async () => {
    expect(await argo(run, "list")).not.toMatch(/Stalled|stallwatch/);
    expect(Object.keys(run.workflow().metadata.labels).filter((key) => key.startsWith(S))).toEqual([]);
    expect(run.workflow().status.phase).toBe("Running");
  });

const counting = (cause: string) =>
  new RegExp(`Stalled: ${cause}\\. stallwatch will fail step job at [\\d-]+ [\\d:]+ UTC`);

describeOnRealArgo("what people see", () =>
  play(
    {
      async "argo list shows the cause and the deadline, and nothing after a recovery"(scene) {
        const run = await scene.start(workflow({ work: late }));
        await isListed(scene, run, counting("ConfigMissing"));
        expect(await run.argo("get")).toMatch(counting("ConfigMissing"));
        await createSecret(scene, run.namespace, "late");
        await isClean(run);
        expect(await eventsOf(scene, run.namespace, "StallCleared", "Workflow")).toHaveLength(1);
      },

      async "and of a step with no pod"(scene) {
        const run = await scene.start(workflow({ work: steps.runsFor(3600) }), {
          namespace: await underQuota(scene, { pods: "0" }),
        });
        await isListed(scene, run, counting("QuotaTooSmall"));
        await liftQuota(run.namespace);
        await isClean(run);
      },

      async "a pause shows until it ends"(scene) {
        const run = await scene.start(workflow({ work: late }));
        await isListed(scene, run, counting("ConfigMissing"));
        await stallwatch("pause", "-n", run.namespace, "--for", "1h");
        await soon(async () => expect(await argo(run, "list")).toContain("stallwatch is paused"));
        await stallwatch("resume", "-n", run.namespace);
        await soon(async () => expect(await argo(run, "list")).toMatch(counting("ConfigMissing")));
      },

      async "drain leaves nothing, and the watchdog does not put it back"(scene) {
        const run = await scene.start(workflow({ work: late }));
        await isListed(scene, run, counting("ConfigMissing"));
        await stallwatch("drain", "-n", run.namespace);
        expect(await argo(run, "list")).not.toContain("Stalled");
        await sleep(75_000);
        await isClean(run);
        expect(changes(run)).toHaveLength(2);
      },

      async "a healthy workflow is not written to"(scene) {
        const run = await scene.start(workflow({ work: steps.runsFor(30) }));
        await run.ends("Succeeded", "job Succeeded");
        expect(JSON.stringify(run.states().map(({ metadata, status }) => [metadata, status?.message]))).not.toMatch(
          /stallwatch/,
        );
      },

      async "an exit handler that puts workflow.failures in single quotes notifies"(scene) {
        const notify = {
          container: { image: BUSYBOX, command: ["sh", "-c", "echo '{{workflow.failures}}' >/tmp/said"] },
          outputs: { parameters: [{ name: "said", valueFrom: { path: "/tmp/said" } }] },
        };
        const cases = {
          ConfigMissing: steps.secretVariable("absent"),
          ImageNotFound: steps.missingImage,
          NoMatchingNode: stalls,
        };
        await Promise.all(
          Object.entries(cases).map(async ([cause, step]) => {
            const run = await scene.start(
              workflow({ work: { ...step, ...within("5s", cause) }, notify }, { onExit: "notify" }),
            );
            await run.ends("Failed", `job Failed ${cause}`, "job.onExit Succeeded");
            const [{ value }] = (await run.node("job.onExit")).outputs.parameters;
            expect(JSON.parse(JSON.parse(value))).toMatchObject([{ message: (await run.node("job")).message }]);
          }),
        );
      },

      async "retry expressions match the prefix, the cause, and the error's first and innermost words (from 3.5)"(
        scene,
      ) {
        const tests = ["^stallwatch: ", "ImageNotFound", "Failed to pull image", "not found", "no such words"];
        await Promise.all(
          tests.map(async (words) => {
            const strategy = retried({ expression: `lastRetry.message matches "${words}"` });
            const run = await scene.start(
              workflow({ work: { ...steps.missingImage, ...within("5s", "ImageNotFound"), ...strategy } }),
            );
            await run.ends("Failed", ...twice("job", "Failed ImageNotFound").slice(0, words === tests.at(-1) ? 1 : 2));
          }),
        );
      },

      async "each failed node has one Event, as any other would"(scene) {
        const runs = await Promise.all(
          [
            { ...stalls, ...within("5s", "NoMatchingNode") },
            { ...steps.mainCannotStart, ...within("5s", "ContainerStartFailed") },
            steps.fails,
          ].map((step) => scene.start(workflow({ work: { ...step, ...retried() } }))),
        );
        const shapes = [];
        for (const run of runs) {
          await soon(() => expect(run.workflow().status?.phase).toBe("Failed"));
          await sleep(5000);
          const events = (await eventsOf(scene, run.namespace, "WorkflowNodeFailed", "Workflow")).filter(
            ({ metadata }) => metadata.annotations[`${W}node-type`] === "Pod",
          );
          shapes.push(
            events
              .map(({ type, message, metadata }) => [
                type,
                message.split(":")[0],
                metadata.annotations[`${W}node-name`],
              ])
              .sort(),
          );
        }
        expect(shapes[2]).toHaveLength(2);
        expect(shapes).toEqual([shapes[2], shapes[2], shapes[2]]);
      },

      async "history tells what followed, from the Workflow, and a resubmission is not its original"(scene) {
        const run = await scene.start(
          workflow({ work: { ...steps.secretVariable("late"), ...within("20s"), ...retried() } }),
        );
        await run.node("job(0)", { phase: "Failed" });
        await createSecret(scene, run.namespace, "late");
        await run.ends("Succeeded", "job(0) Failed ConfigMissing", "job(1) Succeeded");
        expect(await argo(run, "list", "-l", `${S}failed`, "-o", "name")).toContain("job");
        await stallwatch("pause", "-n", run.namespace, "--for", "1h");
        await run.argo("resubmit");
        await sleep(5000);
        const printed = await stallwatch("history", "-n", run.namespace);
        note(printed);
        expect(printed.split("\n").filter((line) => line.includes("job"))).toEqual([
          expect.stringMatching(/job\(0\).*ConfigMissing.*succeeded/),
        ]);
      },
    },
    (stage) => installChart(stage, {}),
  ),
);

describeOnRealArgo("a loop of 1,000 stalled items", () =>
  play(
    Object.fromEntries(
      [1000, 100].map((parallelism) => [
        `costs at most 10 writes of the message, ${parallelism} at a time`,
        async (scene: Scene) => {
          const loop = together(call("work", { withSequence: { count: "1000" } }));
          const run = await scene.start(
            workflow({ main: loop, work: { ...stalls, ...within("30s", "NoMatchingNode") } }, { parallelism }),
          );
          for (let left = 800; run.workflow().status?.phase !== "Failed" && left > 0; left--) await sleep(1000);
          await soon(() => expect(changes(run).at(-1)).toBe(""));
          note(`${parallelism} at a time: ${JSON.stringify(changes(run), null, 1)}`);
          expect((await run.outline()).filter((line) => line.endsWith("Failed NoMatchingNode"))).toHaveLength(1000);
          expect(changes(run).length).toBeGreaterThan(0);
          expect(changes(run).length).toBeLessThanOrEqual(10);
        },
      ]),
    ),
    (stage) => installChart(stage, {}),
  ),
);
