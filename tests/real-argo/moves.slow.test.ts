// Moves, through the installed chart. Each group has the second machine in another state.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { BAD_REGISTRY, BUSYBOX, describeOnRealArgo, kubectl, run as runProgram } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import { soon } from "./run.ts";
import { play, type Scene, type Stage } from "./stage.ts";
import { call, given, inTurn, mutex, note, overrides, retried, S, together, workflow } from "./templates.ts";
import {
  counted,
  DRAWN_TO_SICK,
  eventsOf,
  HEALTHY,
  HOSTNAME,
  installBesideSecondMachine,
  lab,
  logged,
  machinesOf,
  MAY_USE_BOTH,
  OWN_PREFERENCE,
  RUNS,
  SICK,
  startMany,
  timesRun,
} from "./two-machines.ts";

/** Every other one has a retryStrategy. A later step shows the output that it was given. */
const passingOn = (work: object) => (index: number) =>
  workflow({
    main: inTurn(call("work"), call("next", given({ out: "{{steps.work.outputs.parameters.out}}" }))),
    work: { ...work, ...(index % 2 === 0 && retried()) },
    next: note("out"),
  });

async function eachRanOnceElsewhere(runs) {
  for (const [index, run] of runs.entries()) {
    await run.ends("Succeeded", `work${index % 2 === 0 ? "(0)" : ""} Succeeded`, "next Succeeded");
    const seen = { name: run.name, machines: machinesOf(run), runs: timesRun(run), given: await run.inputsOf("next") };
    expect(seen).toEqual({ name: run.name, machines: [SICK, HEALTHY], runs: 1, given: { out: "real" } });
  }
}

const waitedOf = ({ message }) => {
  const [, minutes = 0, seconds = 0] = /\(waited (?:(\d+)m)?(?:(\d+)s)?;/.exec(message);
  return 60 * Number(minutes) + Number(seconds);
};

async function besideBrokenMachine(stage: Stage) {
  await installBesideSecondMachine(stage);
  await lab.machine.break();
}

describeOnRealArgo("a machine that refuses every sandbox", () =>
  play(
    {
      async "its steps are moved, and succeed at one attempt with their outputs"(scene) {
        const runs = await startMany(scene, RUNS, passingOn({ ...counted(), ...DRAWN_TO_SICK }));
        await eachRanOnceElsewhere(runs);
        const { namespace } = runs[0];
        const { nodeAffinity } = runs[0].pods()[0].spec.affinity;
        expect(nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution).toContainEqual(OWN_PREFERENCE);
        await soon(async () => {
          expect(await eventsOf(scene, namespace, "StepHealed")).toHaveLength(RUNS);
          expect((await logged(namespace, "heal ended")).map(({ result }) => result)).toEqual(
            Array(RUNS).fill("started"),
          );
          expect(await kubectl("describe", "node", SICK)).toContain("StepsMovedOff");
        });
      },

      async "a step that holds a lock, and the items of a loop under a parallelism limit, are moved"(scene) {
        const work = { ...steps.succeeds, ...DRAWN_TO_SICK };
        const locked = await scene.start(workflow({ work: { ...work, ...mutex(scene, "lock") } }));
        const loop = together(call("work", { withItems: ["a", "b"] }));
        const limited = await scene.start(workflow({ loop, work }, { parallelism: 1 }));
        await locked.ends("Succeeded", "job Succeeded");
        await limited.ends("Succeeded", "work(0:a) Succeeded", "work(1:b) Succeeded");
      },

      async "a later attempt of a moved step prefers the other machine too"(scene) {
        const work = { ...counted(BUSYBOX, "[ {{retries}} = 1 ]"), ...DRAWN_TO_SICK, ...retried() };
        const run = await scene.start(workflow({ work }));
        await run.ends("Succeeded", "job(0) Failed", "job(1) Succeeded");
        expect(machinesOf(run)).toEqual([SICK, HEALTHY, HEALTHY]);
      },
    },
    besideBrokenMachine,
  ),
);

describeOnRealArgo("a fault that no move can cure", () =>
  play(
    {
      async "a pod that only the sick machine could hold is not moved, and is failed at its deadline"(scene) {
        const work = { ...steps.succeeds, ...MAY_USE_BOTH, metadata: overrides({ "deadline.SandboxFailed": "45s" }) };
        const pins = [
          [{ nodeSelector: { [HOSTNAME]: SICK } }, /no other ready Kubernetes node/],
          [{ podSpecPatch: JSON.stringify({ nodeName: SICK }) }, /names its Kubernetes node/],
        ] as const;
        const runs = await startMany(scene, RUNS, (index) => workflow({ work: { ...work, ...pins[index % 2][0] } }));
        for (const [index, run] of runs.entries()) {
          await run.ends("Failed", `${run.name} Failed SandboxFailed`);
          expect(machinesOf(run)).toEqual([SICK]);
          await soon(async () => {
            const events = await eventsOf(scene, run.namespace, "StepNotHealed");
            const own = events.filter(({ involvedObject }) => involvedObject.name === run.name);
            expect(own.map(({ message }) => message)).toEqual([expect.stringMatching(pins[index % 2][1])]);
          });
        }
      },

      async "a fault that every machine has is failed at its original deadline"(scene) {
        // Five steps to a driver are too few for an outage.
        const workOf = (index: number) => ({
          ...steps.succeeds,
          ...DRAWN_TO_SICK,
          volumes: [{ name: "data", csi: { driver: `absent-${Math.floor(index / 5)}.example.com` } }],
          container: { ...steps.succeeds.container, volumeMounts: [{ name: "data", mountPath: "/data" }] },
          metadata: overrides({ "deadline.VolumeMountFailed": "120s" }),
        });
        for (const run of await startMany(scene, RUNS, (index) => workflow({ work: workOf(index) }))) {
          await run.ends("Failed", `${run.name} Failed VolumeMountFailed`);
          expect(machinesOf(run)).toEqual([SICK, HEALTHY]);
          const [first] = run.podStories()[0];
          const errors = await eventsOf(scene, run.namespace, "FailedMount");
          const began = errors.find(({ involvedObject }) => involvedObject.uid === first.metadata.uid).firstTimestamp;
          const { at } = JSON.parse(run.pods()[0].metadata.annotations[`${S}verdict`]);
          // Times are cut to the second, and a busy lab adds a little.
          expect(Math.abs((Date.parse(at) - Date.parse(began)) / 1000 - 122)).toBeLessThan(4);
          expect(waitedOf(await run.node(run.name))).toBeGreaterThanOrEqual(120);
        }
      },
    },
    besideBrokenMachine,
  ),
);

/** Only the healthy machine has it, and its registry answers 503. */
const ON_HEALTHY_ONLY = `${BAD_REGISTRY}/broken/cached:1`;
const pulling = (then?: string) => passingOn({ ...counted(ON_HEALTHY_ONLY, then), ...DRAWN_TO_SICK });

describeOnRealArgo("a machine that cannot pull main's image, while wait runs", () =>
  play(
    {
      async "its steps are moved, and pass on their real outputs"(scene) {
        await eachRanOnceElsewhere(await startMany(scene, RUNS, pulling()));
      },

      async "Argo waits for the new pod's outputs again (from 3.6)"(scene) {
        const [run] = await startMany(scene, 1, pulling("sleep 45"));
        const { id } = await run.node("work(0)", { phase: "Running", hostNodeName: HEALTHY });
        const result = { plural: "workflowtaskresults", namespace: run.namespace, name: id };
        await soon(async () =>
          expect((await scene.client.get(result)).metadata.labels[`${W}report-outputs-completed`]).toBe("false"),
        );
        await eachRanOnceElsewhere([run]);
      },

      async "so are pods with Argo's status finalizer (from 3.6)"(scene) {
        const controller = await scene.controller("finalizing", { ARGO_POD_STATUS_CAPTURE_FINALIZER: "true" });
        const runs = await startMany(scene, RUNS, pulling(), { controller });
        await eachRanOnceElsewhere(runs);
        expect(runs[0].podStories()[0][0].metadata.finalizers).toEqual([`${W}status`]);
      },

      async "and those of workflows whose nodes are offloaded"(scene) {
        await eachRanOnceElsewhere(await startMany(scene, 4, pulling(), { controller: await scene.offloading() }));
      },
    },
    async (stage) => {
      await installBesideSecondMachine(stage);
      await runProgram("ctr", ["-n", "k8s.io", "images", "tag", "--force", BUSYBOX, ON_HEALTHY_ONLY]);
    },
  ),
);

async function withWebhookDown(body: () => Promise<void>) {
  const webhook = ["-n", lab.home, "deployment/stallwatch-webhook"];
  await kubectl("scale", ...webhook, "--replicas=0");
  await kubectl(
    "wait",
    "-n",
    lab.home,
    "pods",
    "-l",
    "app.kubernetes.io/component=webhook",
    "--for=delete",
    "--timeout=90s",
  );
  await body();
  await kubectl("scale", ...webhook, "--replicas=2");
}

describeOnRealArgo("a sick machine while the webhook is down", () =>
  play(
    {
      async "nothing is moved and nothing is lost, and the steps are moved once it is back"(scene) {
        let runs;
        await withWebhookDown(async () => {
          runs = await startMany(scene, RUNS, passingOn({ ...counted(), ...DRAWN_TO_SICK }));
          await soon(async () => expect(await eventsOf(scene, runs[0].namespace, "StepNotHealed")).toHaveLength(RUNS));
          await sleep(15_000);
          for (const run of runs) expect([machinesOf(run), run.pods().length]).toEqual([[SICK], 1]);
        });
        await eachRanOnceElsewhere(runs);
      },
    },
    besideBrokenMachine,
  ),
);

describeOnRealArgo("a machine whose kubelet is frozen", () =>
  play(
    {
      async "the steps that it never acknowledged are moved if that was asked for, unless they hold a lock"(
        scene: Scene,
      ) {
        const unasked = { ...counted(), ...DRAWN_TO_SICK };
        const askedAfter = (wait: string) => ({ ...unasked, metadata: overrides({ "heal.KubeletSilent": wait }) });
        const work = askedAfter("15s");
        // Half are moved while its Node is still Ready, and half afterwards.
        const specOf = (index: number) => passingOn(index < RUNS / 2 ? work : askedAfter("70s"))(index);
        const namespaces = await Promise.all([scene.namespace(), scene.namespace(), scene.namespace()]);
        // The scheduler uses the machine until it is known to be silent, which takes 50 s.
        await lab.machine.freeze();
        let moved, left;
        try {
          [moved, ...left] = await Promise.all([
            startMany(scene, RUNS, specOf, { namespace: namespaces[0] }),
            scene.start(workflow({ work: unasked }), { namespace: namespaces[1] }),
            ...[
              workflow({ work: { ...work, ...mutex(scene, "own") } }),
              workflow({ work }, mutex(scene, "workflow")),
              workflow({ outer: { ...inTurn(call("work")), ...mutex(scene, "outer") }, work }),
            ].map((spec, index) => scene.start(spec, { namespace: namespaces[2], name: `locked-${index}` })),
          ]);
          await eachRanOnceElsewhere(moved);
          for (const run of left) expect(machinesOf(run)).toEqual([SICK]);
        } finally {
          await lab.machine.thaw();
        }
        for (const run of left) await soon(() => expect(run.workflow().status.phase).toBe("Succeeded"));
        for (const run of left) expect(timesRun(run)).toBe(1);
        // A kubelet that wakes is told of each pod before it is told of its deletion.
        const twice = moved.filter((run) => timesRun(run) > 1);
        console.log(`${twice.length} of ${RUNS} moved steps also ran on the machine when it woke`);
      },
    },
    installBesideSecondMachine,
  ),
);
