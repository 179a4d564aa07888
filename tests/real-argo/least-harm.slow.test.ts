// Sidecars that outlive main, retries that would multiply, and faults after user code has started, through the installed chart.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { apply, BUSYBOX, describeOnRealArgo, kubectl } from "../lab/lab.ts";
import { createSecret, steps } from "../support/workflows.ts";
import { soon } from "./run.ts";
import { play, type Scenarios, type Scene } from "./stage.ts";
import {
  call,
  CARRY_ON,
  given,
  inTurn,
  note,
  overrides,
  retried,
  S,
  stalls,
  together,
  twice,
  workflow,
} from "./templates.ts";
import { counted, installBesideSecondMachine, isReported, logged, RUNS, startMany, timesRun } from "./two-machines.ts";

const MISSING = steps.missingImage.container.image;
const proxy = (image: string) => ({ name: "proxy", image, command: ["sleep", "3600"] });
const patched = (spec = {}) => ({ podSpecPatch: JSON.stringify({ terminationGracePeriodSeconds: 2, ...spec }) });
const BAD_SIDECAR = { sidecars: [proxy(MISSING)] };
/** As a mesh injects one. Newer executors stop those that the template lists, with no help from the controller. */
const INJECTED = patched({ containers: [proxy(BUSYBOX)] });

async function withoutExec(scene: Scene) {
  const namespace = await scene.namespace();
  await scene.refuseExec(namespace);
  return namespace;
}

const sidecars: Scenarios = {
  async "a step whose sidecar cannot be signalled ends as its main did, with its outputs and logs"(scene) {
    const specOf = (index: number) =>
      workflow({
        main: inTurn(call("work"), call("next", given({ out: "{{steps.work.outputs.parameters.out}}" }))),
        work: { ...counted(BUSYBOX, `exit ${index < RUNS ? 0 : 7}`), ...INJECTED },
        next: note("out"),
      });
    const runs = await startMany(scene, RUNS + 6, specOf, { namespace: await withoutExec(scene) });
    for (const [index, run] of runs.entries()) {
      if (index < RUNS) {
        await run.ends("Succeeded", "work Succeeded", "next Succeeded");
        expect(await run.inputsOf("next")).toEqual({ out: "real" });
      } else {
        await run.ends("Failed", "work Failed");
        await run.node("work", { message: expect.stringContaining("exit code 7"), outputs: { exitCode: "7" } });
      }
      const stopped = run.podStories()[0].find(({ metadata }) => metadata.annotations[`${S}cure`]);
      expect(stopped.status.containerStatuses.find(({ name }) => name === "wait").state).toHaveProperty("terminated");
      expect(await kubectl("logs", "-n", run.namespace, stopped.metadata.name, "-c", "main")).toContain("did the work");
      expect(timesRun(run)).toBe(1);
    }
    const ends = await logged(runs[0].namespace, "heal ended");
    expect(ends.map(({ result }) => result)).toEqual(runs.map(() => "ended"));
  },

  async "a policy that refuses the patch is reported, and the step is left"(scene) {
    const namespace = await withoutExec(scene);
    const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: `${namespace}-images` } };
    const matchConstraints = {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
      resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["pods"] }],
    };
    const expression = "object.spec.containers.all(one, one.image.startsWith('lab.test/'))";
    const validations = [{ expression, message: "images come from lab.test" }];
    const binding = { policyName: common.metadata.name, validationActions: ["Deny"] };
    await apply(
      { ...common, kind: "ValidatingAdmissionPolicy", spec: { matchConstraints, validations } },
      { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: binding },
    );
    const run = await scene.start(workflow({ work: { ...steps.succeeds, ...INJECTED } }), {
      namespace,
    });
    try {
      await isReported(scene, run, "StepNotHealed", /images come from lab\.test/);
      expect(await run.outline()).toEqual(["job Running"]);
    } finally {
      await kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", common.metadata.name);
    }
    await run.ends("Succeeded", "job Succeeded");
  },
};

const dag = (...tasks: object[]) => ({ dag: { tasks } });
/** As Kubeflow Pipelines wraps a user's container. */
const threeDags = (impl: object) => ({
  entrypoint: dag(call("root")),
  root: dag(call("train")),
  train: dag(call("impl")),
  impl,
});
const BADLY_NAMED = { container: { image: "Team/App:1", command: ["true"] } };
const attempts = (name: string, count: number, ending: string) =>
  Array.from({ length: count }, (_, index) => `${name}(${index}) ${ending}`);

const retries: Scenarios = {
  async "a default retryStrategy counts once around three DAGs"(scene) {
    const templateDefaults = { retryStrategy: { limit: "2", retryPolicy: "OnError" } };
    const run = await scene.start(workflow(threeDags(steps.missingImage), { templateDefaults }));
    await run.ends("Error", ...attempts("impl", 3, "Error ImageNotFound"));
  },

  async "it does so every time, and under a WorkflowTemplate"(scene) {
    const namespace = await scene.namespace();
    const spec = workflow(threeDags(stalls), { templateDefaults: retried() });
    await apply({
      apiVersion: "argoproj.io/v1alpha1",
      kind: "WorkflowTemplate",
      metadata: { namespace, name: "nested" },
      spec,
    });
    // Argo looks a template up in its cache.
    await sleep(3000);
    const specOf = (index: number) => (index % 2 === 0 ? spec : { workflowTemplateRef: { name: "nested" } });
    for (const run of await startMany(scene, RUNS, specOf, { namespace })) await run.ends("Failed", ...twice("impl"));
  },

  async "argo retry runs a workflow whose outer retries were used up"(scene) {
    const templates = { main: inTurn(call("inner")), inner: dag(call("work")), work: steps.secretVolume("keys") };
    const run = await scene.start(workflow(templates, { templateDefaults: retried() }));
    await run.ends("Failed", ...twice("work", "Failed VolumeSourceMissing"));
    await createSecret(scene, run.namespace, "keys");
    await run.argo("retry");
    await soon(() => expect(run.workflow().status.phase).toBe("Succeeded"));
    expect((await run.outline()).filter((line) => line.endsWith("Succeeded"))).toHaveLength(1);
  },

  async "the workflow's own retryStrategy counts once, and a step beside it is left to finish"(scene) {
    const templates = { main: together(call("work"), call("slow")), work: stalls, slow: steps.runsFor(60) };
    const run = await scene.start(workflow(templates, retried()));
    await run.ends("Failed", ...twice("work"), "slow(0) Succeeded");
  },

  async "a failure that the workflow tolerates still lets it succeed"(scene) {
    const templates = { main: inTurn(call("work", CARRY_ON), call("next")), work: stalls, next: steps.succeeds };
    const run = await scene.start(workflow(templates, retried()));
    await run.ends("Succeeded", ...twice("work"), "next(0) Succeeded");
  },

  async "a limit that is written on an outer template is honoured"(scene) {
    const templates = { main: { ...inTurn(call("inner")), ...retried() }, inner: inTurn(call("work")), work: stalls };
    const run = await scene.start(workflow(templates, { templateDefaults: retried() }));
    await run.ends("Failed", ...twice("work"), ...twice("work"));
  },

  async "a retry with no limit ends after three failures that cannot clear, and one with a limit does not"(scene) {
    const start = (retryStrategy: object) => scene.start(workflow({ work: { ...BADLY_NAMED, retryStrategy } }));
    const [endless, limited] = await Promise.all([start({}), start({ limit: 4 })]);
    await endless.ends("Failed", ...attempts("job", 3, "Failed InvalidImageName"));
    await limited.ends("Failed", ...attempts("job", 5, "Failed InvalidImageName"));
  },

  async "so does one that every level inherits, and the exit handler runs"(scene) {
    const templates = { ...threeDags(inTurn(call("work"))), work: BADLY_NAMED, bye: steps.succeeds };
    const run = await scene.start(workflow(templates, { retryStrategy: {}, onExit: "bye" }));
    await run.ends("Failed", ...attempts("work", 3, "Failed InvalidImageName"), "job.onExit(0) Succeeded");
  },
};

const member = (name: string, image: string, rest = {}) => ({ name, image, command: ["true"], ...rest });
const FAIL_AFTER_START = { metadata: overrides({ "after-start": "fail" }) };

const afterStart: Scenarios = {
  async "a later member of a containerSet with a missing image is failed and retried"(scene) {
    const containers = [member("prepare", BUSYBOX), member("main", MISSING, { dependencies: ["prepare"] })];
    const run = await scene.start(workflow({ work: { containerSet: { containers }, ...retried() } }));
    const members = ["prepare Succeeded", "main Failed ImageNotFound"];
    await run.ends("Failed", ...twice("job", "Failed ImageNotFound"), ...members, ...members);
  },

  async "a sidecar with a missing image is only reported"(scene) {
    const run = await scene.start(workflow({ work: { ...steps.succeeds, ...BAD_SIDECAR, ...retried() } }));
    await isReported(scene, run, "StepStalled", /^ImageNotFound: .*leaves the step to wait/);
    await sleep(30_000);
    expect(await run.outline()).toEqual(["job(0) Pending"]);
  },

  async "with after-start: fail it is failed and retried, whether main has ended or still runs"(scene) {
    const start = (main: object) =>
      scene.start(workflow({ work: { ...main, ...BAD_SIDECAR, ...retried(), ...FAIL_AFTER_START, ...patched() } }));
    for (const run of await Promise.all([start(steps.succeeds), start(steps.runsFor(3600))]))
      await run.ends("Failed", ...twice("job", "Failed ImageNotFound"));
  },
};

// Side by side they are more pods than one small kubelet can start in time.
describeOnRealArgo("a sidecar that outlives main", () => play(sidecars, installBesideSecondMachine));
describeOnRealArgo("the least failure that gets a workflow moving", () =>
  play({ ...retries, ...afterStart }, installBesideSecondMachine),
);
