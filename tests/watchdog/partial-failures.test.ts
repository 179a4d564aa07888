// One kind of request fails, or is answered late, while the rest of the API server works.
import { describe, expect, test } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { errors } from "../support/pods.ts";
import { answer, MINUTE, openRig, SECOND } from "../support/rig.ts";
import { hasRun, isMark, isSeal, isWatchOf, isWorkflowRead, NAMESPACE, openScene } from "../support/scene.ts";
import { oneStep, steps } from "../support/steps.ts";

const stream = (...lines: string[]) => ({
  status: 200,
  headers: {},
  body: (async function* () {
    yield* lines;
  })(),
});
const inBandError = () =>
  stream(`${JSON.stringify({ type: "ERROR", object: { kind: "Status", code: 500, message: "etcd is away" } })}\n`);
const isPodRead = ({ method, path }) => method === "GET" && /\/pods\/[^/?]+/.test(path);

describe.each([
  ["answers 200 and then an error", inBandError],
  ["answers 200 and ends at once", () => stream()],
  ["answers 503", () => answer(503)],
])("a watch that %s", (_how, broken) => {
  test("does not count 26 minutes in another cause towards a deadline of 30", async () => {
    const { rig, refuse, interfereWithWatches, mend, isMarked } = await openScene({ lease: true });
    const spend = (message: string, span: number) => (refuse(message, { fresh: true }), rig.advance(span));
    await spend(errors.noMatch, 2 * MINUTE);
    interfereWithWatches((request) =>
      isWatchOf("pods", request) || isWatchOf("events", request) ? broken() : undefined,
    );
    await spend(errors.full, 26 * MINUTE);
    await spend(errors.noMatch, 3 * MINUTE);
    mend();
    await rig.advance(5 * MINUTE);
    expect(isMarked()).toBe(false);
  });
});

test("a fence is lifted or the node failed though the pod cannot be read after one conflict", async () => {
  const { rig, run, interfere } = await openScene({
    policy: "deadlines: { FailedMount: 1m }",
    step: steps.secretVolume("absent"),
  });
  let hasConflicted = false;
  interfere((request) => {
    if (isPodRead(request)) return answer(403, "cannot get pods");
    if (hasConflicted || !request.path.endsWith("/status")) return undefined;
    hasConflicted = true;
    return answer(409);
  });
  await rig.advance(60 * MINUTE);
  expect(run.stranded()).toEqual([]);
});

test("a replacement does not run sealed when the answer to the seal was lost", async () => {
  const { rig, run, interfere } = await openScene({
    policy: "deadlines: { FailedMount: 1m }",
    step: steps.secretVolume("late"),
    argo: { requeueDelay: SECOND },
  });
  const isSealed = () =>
    rig.store
      .list({ plural: "workflowtaskresults" })
      .some(({ metadata }) => metadata.labels[`${W}report-outputs-completed`] === "true");
  let ranSealed = false;
  rig.store.subscribe("pods", ({ object }) => void (ranSealed ||= object.status.phase === "Running" && isSealed()));
  let losesAnswers = true;
  interfere((request, server) =>
    losesAnswers && isSeal(request) ? server(request).then(() => answer(504)) : undefined,
  );
  expect(await rig.clock.advanceUntil(isSealed, 2 * MINUTE)).toBe(true);
  rig.addSecret(NAMESPACE, "late");
  const uid = run.pods()[0].metadata.uid;
  rig.store.remove("pods", run.pods()[0]);
  await rig.clock.advanceUntil(() => run.pods().some(({ metadata }) => metadata.uid !== uid), MINUTE);
  losesAnswers = false;
  await rig.advance(5 * MINUTE);
  expect(ranSealed).toBe(false);
});

test("a step that was marked, not stopped, and has run for half an hour is not killed after a restart", async () => {
  const step = { ...steps.secretVolume("late") };
  step.container = { ...step.container, command: ["sleep", "3600"] };
  const { rig, run, watchdog, start, interfere, mend } = await openScene({
    policy: "deadlines: { FailedMount: 1m }",
    step,
    argo: { offloadsNodes: true },
  });
  interfere((request, server) => (isMark(request) ? server(request).finally(() => watchdog.kill()) : undefined));
  await rig.advance(2 * MINUTE);
  mend();
  expect(JSON.parse(run.pods()[0].metadata.annotations["stallwatch.io/verdict"]).order).toBe("stop-only");
  rig.addSecret(NAMESPACE, "late");
  await rig.advance(30 * MINUTE);
  expect(hasRun(run.pods()[0])).toBe(true);
  start();
  await rig.advance(40 * MINUTE);
  expect(run.phase()).toBe("Succeeded");
});

test("a late answer from before the node was stored does not release a fenced pod", async () => {
  const rig = openRig("deadlines: { ConfigMissing: 5s }");
  rig.setMode("a", "enforce");
  await rig.advance(6 * MINUTE);
  let isFirst = true;
  const { promise: whenSealed, resolve: sealed } = Promise.withResolvers<void>();
  const through = (server) => async (request) => {
    const response = await server(request);
    if (isSeal(request)) rig.clock.after(500, sealed);
    if (!isFirst || !isWorkflowRead(request)) return response;
    isFirst = false;
    let text = "";
    for await (const chunk of response.body) text += chunk;
    // Argo creates a pod before it stores its node.
    const workflow = JSON.parse(text);
    workflow.status.nodes = {};
    await whenSealed;
    return { ...response, body: stream(JSON.stringify(workflow)).body };
  };
  rig.startWatchdog({ through });
  await rig.advance(2 * MINUTE);
  const run = rig.submit("a", "job", oneStep(steps.secretVariable("absent")));
  await rig.advance(5 * MINUTE);
  expect([run.stranded(), run.pods()[0].metadata.labels["stallwatch.io/enforcing"], run.phase()]).toEqual([
    [],
    undefined,
    "Failed",
  ]);
});

test.each([4, 6, 9, 12])(
  "a step that starts while only the watches work for %d minutes, and whose kubelet reports 50 s after, is not failed",
  async (minutes) => {
    const { rig, interfere, mend, beginPull, failPull, showMain, isMarked } = await openScene();
    beginPull();
    failPull(errors.notFound, { backsOff: true });
    await rig.advance(MINUTE);
    interfere(({ path }) => (path.includes("watch=true") ? undefined : answer(500, "etcdserver: no leader")));
    await rig.advance(minutes * MINUTE + 5 * SECOND);
    mend();
    await rig.advance(50 * SECOND);
    showMain({ running: {} }, "Running");
    await rig.advance(2 * MINUTE);
    expect(isMarked()).toBe(false);
  },
);
