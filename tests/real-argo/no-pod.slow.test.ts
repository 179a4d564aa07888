// Steps with no pod of their own, failed through the chart on the real controller.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { isFinal, W } from "../../sandbox/argo/workflow.ts";
import { podsIn } from "../install/release.ts";
import { apply, describeOnRealArgo, kubectl, request } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import { judgeWorkflowWrites } from "./admission.ts";
import { liftAsFailed, liftQuota, underQuota } from "./quotas.ts";
import { soon } from "./run.ts";
import { note, play, type Scenarios, type Scene, type Stage } from "./stage.ts";
import { call, CARRY_ON, given, inTurn, mutex, overrides, retried, S, together, twice, workflow } from "./templates.ts";
import { counted, eventsOf, installChart, lab, RUNS, timesRun } from "./two-machines.ts";

const TOO_SMALL = "Failed QuotaTooSmall";
const work = { ...steps.succeeds, ...retried() };
const install = (stage: Stage) =>
  installChart(stage, { deadlines: { QuotaTooSmall: "5s", VolumeSourceMissing: "5s", AgentCrashLoop: "20s" } });
const refused = async (scene: Scene, spec: object) =>
  scene.start(spec, { namespace: await underQuota(scene, { pods: "0" }) });

const isSaid = (scene: Scene, { namespace }, words: RegExp) =>
  soon(async () =>
    expect((await eventsOf(scene, namespace, "StepStalled", "Workflow")).map(({ message }) => message)).toContainEqual(
      expect.stringMatching(words),
    ),
  );

async function raceTheQuota(scene: Scene) {
  const namespaces = await Promise.all(Array.from({ length: RUNS }, () => underQuota(scene, { pods: "0" })));
  const lifted = await liftAsFailed(scene, new Map(namespaces.map((namespace, index) => [namespace, index * 40])));
  const runs = [];
  for (const namespace of namespaces)
    runs.push(await scene.start(workflow({ work: { ...counted(), ...retried() } }), { namespace }));
  for (const run of runs) await soon(() => expect(run.workflow().status?.phase).toBe("Succeeded"));
  await sleep(5000);
  const endings = {};
  for (const run of runs) {
    const ending = `${(await run.outline()).join(", ")}; ${run.podStories().length} pods; ${overlaps(run) ? "two unfenced at once" : "one at a time"}`;
    endings[ending] = (endings[ending] ?? 0) + 1;
  }
  note(JSON.stringify(endings));
  expect(lifted.size).toBe(RUNS);
  expect(runs.filter((run) => timesRun(run) !== 1).map(({ namespace }) => namespace)).toEqual([]);
  for (const run of runs) {
    expect([["job(0) Succeeded"], [`job(0) ${TOO_SMALL}`, "job(1) Succeeded"]]).toContainEqual(await run.outline());
    const succeeded = (await run.nodes()).find(({ type, phase }) => type === "Pod" && phase === "Succeeded");
    expect(succeeded.outputs).toMatchObject({ exitCode: "0", parameters: [{ value: "real" }] });
  }
  return runs;
}

/** Whether two of its pods were ever free to run at the same moment. */
function overlaps(run) {
  const versionOf = (pod) => Number(pod?.metadata.resourceVersion ?? Infinity);
  const [first, second] = run.podStories().map((states) => ({
    from: versionOf(states[0]),
    to: versionOf(
      states.find(
        ({ metadata, status, isGone }) =>
          isGone || isFinal(status.phase) || metadata.labels[`${W}completed`] === "true",
      ),
    ),
  }));
  return second !== undefined && second.from < first.to;
}

const quotas: Scenarios = {
  async "a step that asks for more than the whole quota is failed and retried"(scene) {
    const namespace = await underQuota(scene, { "requests.cpu": "500m" });
    const limits = [{ type: "Container", defaultRequest: { cpu: "10m" } }];
    await apply({ apiVersion: "v1", kind: "LimitRange", metadata: { namespace, name: "team" }, spec: { limits } });
    const container = { ...work.container, resources: { requests: { cpu: "1" } } };
    const run = await scene.start(workflow({ work: { ...work, container } }), { namespace });
    await run.ends("Failed", ...twice("job", TOO_SMALL));
    expect((await run.node("job(0)")).message).toMatch(
      /^stallwatch: QuotaTooSmall: pods .* exceeded quota: team, requested/,
    );
    await isSaid(scene, run, /QuotaTooSmall: .* will be failed at/);
    await soon(() => expect(run.workflow().metadata.annotations[`${S}verdict`]).toBeUndefined());
  },

  async "in a loop, under OnError and inline, and a later step gets its exit code"(scene) {
    const loop = together(call("work", { withItems: [1, 2] }));
    const runs = await Promise.all([
      refused(scene, workflow({ main: loop, work })),
      refused(scene, workflow({ work: { ...work, ...retried({ retryPolicy: "OnError" }) } })),
      refused(scene, workflow({ main: inTurn({ name: "work", inline: steps.succeeds }) })),
      refused(
        scene,
        workflow({
          main: inTurn(call("work", CARRY_ON), call("next", given({ code: "{{steps.work.exitCode}}" }))),
          work: steps.succeeds,
          next: { suspend: { duration: "1" }, inputs: { parameters: [{ name: "code" }] } },
        }),
      ),
    ]);
    await runs[0].ends("Failed", ...twice("work(0:1)", TOO_SMALL), ...twice("work(1:2)", TOO_SMALL));
    await runs[1].ends("Error", ...twice("job", "Error QuotaTooSmall"));
    await runs[2].ends("Failed", `work ${TOO_SMALL}`);
    await runs[3].ends("Succeeded", `work ${TOO_SMALL}`, "next Succeeded");
    expect(await runs[3].inputsOf("next")).toEqual({ code: "-1" });
  },

  async "an override on the template applies, though no pod carries it"(scene) {
    const run = await refused(
      scene,
      workflow({ work: { ...work, metadata: overrides({ "deadline.PodNotCreated": "never" }) } }),
    );
    await isSaid(scene, run, /QuotaTooSmall: .* leaves the step to wait/);
    await sleep(30_000);
    await liftQuota(run.namespace);
    await run.ends("Succeeded", "job(0) Succeeded");
  },

  async "a full quota that frees up costs no attempt, and a lock's waiter is only reported"(scene) {
    const [namespace, lock] = [await underQuota(scene, { pods: "1" }), mutex(scene, "db")];
    const holder = await scene.start(workflow({ work: { ...steps.runsFor(3600), ...lock } }), {
      namespace,
      name: "holder",
    });
    await holder.node("holder", { phase: "Running" });
    const run = await scene.start(workflow({ work }), { namespace });
    const waiter = await scene.start(workflow({ work: { ...work, ...lock } }), { namespace, name: "waiter" });
    await isSaid(scene, run, /QuotaFull: .* leaves the step to wait/);
    await isSaid(scene, run, /WaitingForLock: .* held by \S+\/holder/);
    await scene.client.patch(holder.address, { spec: { shutdown: "Terminate" } });
    await run.ends("Succeeded", "job(0) Succeeded");
    await waiter.ends("Succeeded", "waiter(0) Succeeded");
  },

  async "a quota that is raised while Argo is down costs no attempt"(scene) {
    const [controller, namespace] = [await scene.controller("absent"), await underQuota(scene, { pods: "0" })];
    const run = await scene.start(workflow({ work }), { namespace, controller });
    await run.node("job(0)", { message: expect.stringContaining("exceeded quota") });
    controller.freeze();
    await liftQuota(namespace);
    await soon(async () =>
      expect(await eventsOf(scene, namespace, "StepNotFailed", "Workflow")).toMatchObject([
        { message: expect.stringContaining("has not tried again") },
      ]),
    );
    controller.thaw();
    await run.ends("Succeeded", "job(0) Succeeded");
  },
};

/** A server that pods can reach, which notes the path of each request. */
async function listen(scene: Scene) {
  const paths = [];
  const server = createServer(({ url }, response) => (paths.push(url), response.end("done")));
  await once(server.listen(0, "10.88.0.1"), "listening");
  scene.owned({ stop: () => server.close() });
  const calling = (path: string) => ({
    http: { url: `http://10.88.0.1:${server.address().port}/${path}` },
    ...retried(),
  });
  return { paths, calling };
}

const addToken = (namespace: string) =>
  apply({
    apiVersion: "v1",
    kind: "Secret",
    type: "kubernetes.io/service-account-token",
    metadata: {
      namespace,
      name: "default.service-account-token",
      annotations: { "kubernetes.io/service-account.name": "default" },
    },
  });

async function permitAgent(namespace: string) {
  const resources = "--resource=workflowtasksets.argoproj.io,workflowtasksets.argoproj.io/status";
  await kubectl("create", "role", "agent", "-n", namespace, "--verb=list,watch,patch", resources);
  await kubectl(
    "create",
    "rolebinding",
    "agent",
    "-n",
    namespace,
    "--role=agent",
    `--serviceaccount=${namespace}:default`,
  );
}

const NO_TOKEN = "Failed VolumeSourceMissing";

const agents: Scenarios = {
  async "an agent that cannot start fails each step that waits for it, and from 3.5.5 the retries get a new pod"(
    scene,
  ) {
    const { paths, calling } = await listen(scene);
    const run = await scene.start(
      workflow({ main: together(call("one"), call("other")), one: calling("one"), other: calling("other") }),
    );
    await run.ends("Failed", ...twice("one", NO_TOKEN), ...twice("other", NO_TOKEN));
    expect([run.podStories().length, paths]).toEqual([scene.argoIsAtLeast("3.5.5") ? 2 : 1, []]);
  },

  async "so does one that keeps crashing"(scene) {
    const [{ calling }, namespace] = [await listen(scene), await scene.namespace()];
    await addToken(namespace);
    const run = await scene.start(workflow({ work: calling("") }), { namespace });
    await run.ends("Failed", ...twice("job", "Failed AgentCrashLoop"));
    expect(run.podStories()).toHaveLength(2);
  },

  async "a task is withdrawn before its node is failed, and put back if the agent starts first"(scene) {
    const [{ paths, calling }, namespace] = [await listen(scene), await scene.namespace()];
    await permitAgent(namespace);
    const tasksAtWrite = [];
    const taskSet = () => request("GET", `/apis/argoproj.io/v1alpha1/namespaces/${namespace}/workflowtasksets/job`);
    await judgeWorkflowWrites(scene, [namespace], async ({ status }) => {
      if (!Object.values(status?.nodes ?? {}).some(({ phase }) => phase === "Failed")) return true;
      tasksAtWrite.push(Object.keys((await taskSet()).spec.tasks ?? {}).length);
      return false;
    });
    const run = await scene.start(workflow({ work: calling("once") }), { namespace });
    await soon(() => expect(tasksAtWrite).toContain(0));
    await addToken(namespace);
    await run.ends("Succeeded", "job(0) Succeeded");
    expect(paths).toEqual(["/once"]);
    await soon(async () => expect((await taskSet()).metadata.annotations?.[`${S}withdrawn`]).toBeUndefined());
  },

  async "a step that may wait for ever still has an agent once its sibling has no retry left"(scene) {
    const [{ paths, calling }, namespace] = [await listen(scene), await scene.namespace()];
    await permitAgent(namespace);
    const patient = { ...calling("patient"), metadata: overrides({ "deadline.FailedMount": "never" }) };
    const spec = workflow({ main: together(call("one"), call("patient")), one: calling("one"), patient });
    const run = await scene.start(spec, { namespace });
    await run.node("one", { phase: "Failed" });
    await addToken(namespace);
    await run.ends("Failed", ...twice("one", NO_TOKEN), "patient(0) Succeeded");
    expect(paths).toEqual(["/patient"]);
  },

  async "no request is sent twice when the agent is mended around its deadline"(scene) {
    const { paths, calling } = await listen(scene);
    const mend = async (index: number) => {
      const namespace = await scene.namespace();
      await permitAgent(namespace);
      const run = await scene.start(workflow({ work: { ...calling(`${index}`), ...retried({ limit: 5 }) } }), {
        namespace,
      });
      await soon(() => expect(run.podStories()).not.toEqual([]));
      await sleep(3000 + index * 500);
      await addToken(namespace);
      await soon(() => expect(run.workflow().status.phase).toBe("Succeeded"));
      await run.keptPromises();
      return (await run.outline()).length;
    };
    const attempts = await Promise.all(Array.from({ length: 10 }, (_, index) => mend(index)));
    note(`attempts: ${attempts}`);
    expect(paths.toSorted()).toEqual(attempts.map((_, index) => `/${index}`));
  },
};

describeOnRealArgo("a step with no pod of its own", () => play({ ...quotas, ...agents }, install));

describeOnRealArgo("a quota that is lifted just as the step is failed", () =>
  play(
    {
      async "gives the failed attempt no pod with the webhook up, and runs the step once even with it down"(scene) {
        const barred = await raceTheQuota(scene);
        expect(barred.filter((run) => run.podStories().length > 1)).toEqual([]);
        await kubectl("scale", "deployment/stallwatch-webhook", "-n", lab.home, "--replicas=0");
        await soon(async () => expect(await podsIn(lab.home, "webhook")).toEqual([]));
        // A late pod can now be beside the retry's for a moment. That is counted in the lab's log, for the docs.
        await raceTheQuota(scene);
      },
    },
    install,
  ),
);
