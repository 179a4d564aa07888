// Steps whose pod is refused: their clocks, and how they are failed.
import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { stepPod } from "../../sandbox/argo/step-pod.ts";
import { sleep } from "../../sandbox/clock.ts";
import { refusingCluster, RETRIED } from "../support/refusing-cluster.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { hasRun, isWorkflowWrite } from "../support/scene.ts";
import { annotated, phasesOf, STATE } from "../support/sick-cluster.ts";
import { loopOver } from "../support/steps.ts";

const isFailing = ({ body = "" }) => body.includes("last-failure");
const ownAnnotations = (run) =>
  Object.keys(run.workflow().metadata.annotations).filter((key) => /\/(stall|verdict)$/.test(key));

test("a step that no quota could hold is counted down, failed and retried, and nothing is left behind", async () => {
  const { rig, submit, said, watchdog } = await refusingCluster();
  const run = submit();
  await rig.advance(2 * MINUTE);
  expect(said("StepStalled")).toEqual([expect.stringMatching(/QuotaTooSmall: pods .* will be failed at .* after 5m/)]);
  expect(await watchdog.metrics()).toContain('stallwatch_stalled_steps{namespace="a",cause="QuotaTooSmall"} 1');
  await rig.advance(3 * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(10 * MINUTE);
  const failure = {
    phase: "Failed",
    message: expect.stringMatching(/^stallwatch: QuotaTooSmall: pods .* limited: pods=0 \(waited 5m/),
  };
  expect(run.attempts()).toMatchObject([failure, failure]);
  expect(await watchdog.metrics()).toContain('stallwatch_failures_total{namespace="a",cause="QuotaTooSmall"} 2');
  expect(await watchdog.metrics()).not.toContain("stallwatch_stalled_steps{");
  expect(rig.logged("stall ended").map(({ end }) => end)).toEqual(["failed", "failed"]);
  expect([ownAnnotations(run), Object.keys(rig.store.get(STATE).data ?? {})]).toEqual([[], []]);
});

test("a full quota costs no attempt, and no write to the Workflow", async () => {
  const { rig, submit, said } = await refusingCluster({ pods: 1 });
  const other = submit({ container: { ...RETRIED.container, command: ["sleep", "3600"] } }, {}, "other");
  await rig.advance(SECOND);
  const run = submit();
  await rig.advance(65 * MINUTE);
  expect([phasesOf(other), phasesOf(run)]).toEqual([["Succeeded"], ["Succeeded"]]);
  expect(said("StepStalled")).toEqual([expect.stringMatching(/QuotaFull: .* leaves the step to wait/)]);
  expect(rig.writes().filter(({ path }) => !path.includes("/events"))).toEqual([]);
});

test("the clock survives a restart, and an edit does not shorten it", async () => {
  const { rig, submit, watchdog, start } = await refusingCluster();
  const run = submit();
  await rig.advance(4 * MINUTE);
  watchdog.kill();
  rig.setPolicy("deadlines: { QuotaTooSmall: 1m }");
  start();
  await rig.advance(1.5 * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("time spent on another wait does not count", async () => {
  const { rig, submit, allow } = await refusingCluster({ pods: 1 });
  submit({ container: { ...RETRIED.container, command: ["sleep", "9000"] } }, {}, "other");
  await rig.advance(SECOND);
  const run = submit();
  await rig.advance(60 * MINUTE);
  allow(0);
  await rig.advance(5 * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(2 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("a clock that a submitter brings counts for nothing", async () => {
  const { rig, submit } = await refusingCluster();
  const first = submit({}, {}, "first");
  await rig.advance(4 * MINUTE);
  const run = rig.submit("a", "job", first.workflow().spec, { annotations: first.workflow().metadata.annotations });
  await rig.advance(4 * MINUTE);
  expect([first.failed().length, run.failed().length]).toEqual([1, 0]);
});

test.each([
  ["on the template", annotated({ "stallwatch.io/deadline.PodNotCreated": "never" }), {}],
  ["in podMetadata", {}, { podMetadata: { annotations: { "stallwatch.io/mode": "off" } } }],
  ["in workflowMetadata", {}, { workflowMetadata: { annotations: { "stallwatch.io/deadline.QuotaTooSmall": "2h" } } }],
  [
    "from a parameter",
    annotated({ "stallwatch.io/deadline.QuotaTooSmall": "{{workflow.parameters.patience}}" }),
    { arguments: { parameters: [{ name: "patience", value: "2h" }] } },
  ],
  ["that only Argo can fill in", annotated({ "stallwatch.io/deadline.QuotaTooSmall": "{{=sprig.trim(' 1s')}}" }), {}],
])("an override %s spares the step", async (_name, template, rest) => {
  const { rig, submit } = await refusingCluster();
  const run = submit(template, rest);
  await rig.advance(20 * MINUTE);
  expect(phasesOf(run)).toEqual(["Pending"]);
});

test.each([
  ["Error", { retryStrategy: { limit: 1, retryPolicy: "OnError" } }, ["Error", "Error"]],
  ["no-retry", annotated({ "stallwatch.io/outcome": "no-retry" }), ["Failed"]],
])("it can end as %s", async (_name, template, phases) => {
  const { rig, submit } = await refusingCluster({ policy: "deadlines: { PodNotCreated: 0s }" });
  const run = submit(template);
  await rig.advance(5 * MINUTE);
  expect([run.phase(), phasesOf(run)]).toEqual([phases[0], phases]);
});

test("with Argo down, a refusal that may have passed fails nothing", async () => {
  const { rig, submit, allow, said } = await refusingCluster();
  const run = submit();
  await rig.advance(2 * MINUTE);
  rig.sandbox.argo.pause();
  allow(5);
  await rig.advance(30 * MINUTE);
  expect(said("StepNotFailed")).toEqual([expect.stringContaining("Argo has not tried again")]);
  rig.sandbox.argo.resume();
  await rig.advance(5 * MINUTE);
  expect(run.attempts()).toMatchObject([{ phase: "Succeeded" }]);
  expect(run.attempts()[0].message).toBeUndefined();
});

test("in observe mode it is reported once, also across a restart", async () => {
  const { rig, submit, said, watchdog, start } = await refusingCluster({ mode: "observe" });
  const run = submit();
  await rig.advance(10 * MINUTE);
  watchdog.kill();
  start();
  await rig.advance(10 * MINUTE);
  expect([phasesOf(run), said("StepWouldFail").length]).toEqual([["Pending"], 1]);
  expect(run.attempts()[0].message).toMatch(/limited: pods=0$/);
});

test.each([
  ["resumed", (rig) => rig.setState({ pause: writePause(rig.clock.now()) })],
  ["deleted while the watchdog is down", (rig) => rig.setState({})],
])("a pause holds it, and one that is %s gives the grace", async (_name, end) => {
  const { rig, submit, watchdog, start } = await refusingCluster();
  const run = submit();
  rig.setState({ pause: writePause(Infinity) });
  await rig.advance(20 * MINUTE);
  watchdog.kill();
  end(rig);
  start();
  await rig.advance(4.5 * MINUTE);
  expect(run.failed()).toEqual([]);
  await rig.advance(2 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("a loop is failed a hundred steps at a time", async () => {
  const { rig } = await refusingCluster({ argo: { maxWorkflowSize: 1 } });
  const run = rig.submit("a", "loop", loopOver([...Array(150).keys()], { container: RETRIED.container }));
  await rig.advance(8 * MINUTE);
  expect([run.phase(), run.failed().length]).toEqual(["Failed", 150]);
});

test("a write that keeps being refused is reported, and the step runs once it can", async () => {
  const { rig, submit, allow, interfere, said } = await refusingCluster();
  interfere((request) => (isFailing(request) ? answer(403, "denied by a policy") : undefined));
  const run = submit();
  await rig.advance(15 * MINUTE);
  expect(said("StepNotFailed")).toEqual([expect.stringContaining("denied by a policy")]);
  allow(5);
  await rig.advance(3 * MINUTE);
  expect(phasesOf(run)).toEqual(["Succeeded"]);
});

test("a watchdog that dies after barring the pod delays it by a minute at most", async () => {
  const { rig, submit, allow, watchdog } = await refusingCluster();
  const run = submit();
  await rig.clock.advanceUntil(() => Object.keys(rig.store.get(STATE).data ?? {}).length > 0, 10 * MINUTE);
  watchdog.kill();
  allow(5);
  await rig.advance(30 * SECOND);
  expect([run.pods(), run.attempts()[0].message]).toEqual([[], expect.stringContaining("about to fail this step")]);
  await rig.advance(45 * SECOND);
  expect(run.pods()).toHaveLength(1);
});

describe("a quota that is lifted just as the step is failed", () => {
  /** Argo's next try comes while the write is on its way, and it hears of its own pod only afterwards. */
  async function race(isWebhookUp: boolean, crashes = false) {
    const cluster = await refusingCluster();
    const { rig, submit, allow, interfere, webhook, watchdog } = cluster;
    if (!isWebhookUp) webhook.stop();
    const ran = new Set();
    rig.store.subscribe("pods", ({ object }) => hasRun(object) && ran.add(object.metadata.name));
    const run = submit();
    let hasRaced = false;
    interfere(async (request, server) => {
      if (!isFailing(request) || hasRaced) return undefined;
      hasRaced = true;
      allow(5);
      for (let waited = 0; waited < 110 && run.pods().length === 0; waited++) await sleep(rig.clock, 100);
      return server(request).finally(() => crashes && watchdog.kill());
    });
    await rig.advance(10 * MINUTE);
    return { ...cluster, run, ran };
  }

  test("gives no pod to the failed attempt", async () => {
    const { run, ran } = await race(true);
    expect([phasesOf(run), run.pods().length, ran.size]).toEqual([["Failed", "Succeeded"], 1, 1]);
  });

  test("with the webhook down, a pod that came first is left to run, and its node is tidied", async () => {
    const { run, ran } = await race(false);
    expect([phasesOf(run), ran.size]).toEqual([["Succeeded"], 1]);
    const [{ finishedAt, outputs }] = run.attempts();
    expect(outputs.exitCode).toBe("0");
    expect(Date.parse(finishedAt) - Date.parse(run.pods()[0].metadata.creationTimestamp)).toBeGreaterThan(20 * SECOND);
  });

  test.each([
    ["on sight", 0],
    ["by the next watchdog, once Argo has retried", 15 * SECOND],
  ])("a pod that comes after the write is stopped %s", async (_name, delay) => {
    const { rig, submit, webhook, watchdog, start } = await refusingCluster();
    webhook.stop();
    const run = submit();
    await rig.clock.advanceUntil(() => run.failed().length > 0, 10 * MINUTE);
    await rig.advance(1);
    if (delay > 0) watchdog.kill();
    await rig.advance(delay);
    rig.sandbox.argo.pause();
    const options = { executorImage: "busybox", statusFinalizer: false };
    const pod = stepPod(run.workflow(), run.workflow().spec.templates[0], run.attempts()[0], options);
    rig.store.put("pods", { ...pod, metadata: { ...pod["metadata"], namespace: "a" }, status: { phase: "Pending" } });
    if (delay > 0) start();
    await rig.advance(delay + SECOND / 10);
    expect(run.pods()).toMatchObject([{ spec: { activeDeadlineSeconds: 1 }, status: { phase: "Failed" } }]);

    // As an Argo does whose view of the pod is old.
    await rig.advance(10 * SECOND);
    const [node] = run.attempts();
    const putBack = { [node.id]: { ...node, phase: "Pending", message: undefined } };
    run.edit(({ status, ...rest }) => ({ ...rest, status: { ...status, nodes: { ...status.nodes, ...putBack } } }));
    await rig.advance(2 * SECOND);
    expect([run.failed().length, rig.logged("step failed").length]).toEqual([1, 1]);
  });

  test("with the watchdog gone too, Argo carries on with the attempt, and it runs once", async () => {
    const { run, ran } = await race(false, true);
    expect([phasesOf(run), ran.size]).toEqual([["Succeeded"], 1]);
  });
});

test.each([150, 300])("a step is failed though Argo takes %i s to try again", async (seconds) => {
  const { rig, submit } = await refusingCluster({ argo: { requeueDelay: seconds * SECOND } });
  const run = submit();
  await rig.advance(15 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("a clock that cannot be written is said once and seldom tried again, and runs once it can", async () => {
  const { rig, submit, interfere, said } = await refusingCluster();
  let tries = 0;
  interfere((request) => (isWorkflowWrite(request) && ++tries ? answer(403, "denied by a policy") : undefined));
  const run = submit();
  await rig.advance(60 * MINUTE);
  expect(said("StepStalled")).toEqual([
    expect.stringMatching(/^job.0.: QuotaTooSmall.* leaves the step to wait.* denied by a policy/),
  ]);
  expect(tries).toBeLessThanOrEqual(12);
  interfere(undefined);
  await rig.advance(11 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("a pause that ends while the clock is being written is not lost", async () => {
  const { rig, submit, interfere } = await refusingCluster();
  rig.setState({ pause: writePause(Infinity) });
  interfere(async (request) => {
    if (!isWorkflowWrite(request)) return;
    interfere(undefined);
    rig.setState({ pause: writePause(rig.clock.now()) });
    await sleep(rig.clock, SECOND);
  });
  const run = submit();
  await rig.advance(8 * MINUTE);
  expect(run.failed()).toHaveLength(1);
});

test("a failure that Argo takes back leaves the outer retries as they were", async () => {
  const { rig, allow, webhook, interfere } = await refusingCluster({ policy: "deadlines: { QuotaTooSmall: 0s }" });
  webhook.stop();
  const run = rig.submit("a", "job", {
    ...loopOver([1], { container: RETRIED.container }),
    templateDefaults: { retryStrategy: { limit: 1 } },
  });
  interfere(async (request) => {
    if (!isFailing(request) || run.failed().length === 0) return;
    allow(5);
    while (run.pods().length === 0) await sleep(rig.clock, 100);
  });
  await rig.advance(10 * MINUTE);
  expect(rig.logged("Argo created the pod of a step as it was failed, and has taken the failure back")).toHaveLength(1);
  expect([phasesOf(run), run.workflow().status.nodes.job.children.length]).toEqual([["Failed", "Succeeded"], 1]);
  expect(run.failed()).toHaveLength(1);
});
