import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { KubeClient } from "../../kube/client.ts";
import { drain } from "../../watchdog/drain.ts";
import { isMark } from "../support/scene.ts";
import { MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/workflows.ts";

const POLICY = "deadlines: { FailedMount: 1m }";
const stalled = (rig: Rig, namespace = "a", rest = {}) =>
  rig.submit(namespace, "job", oneStep(steps.secretVolume("absent"), rest));

function scene(mode = "enforce", through?) {
  const rig = openRig(POLICY);
  rig.setMode("a", mode);
  return { rig, run: stalled(rig), watchdog: rig.startWatchdog({ through }) };
}

async function expectFailureAfter(rig: Rig, run, span: number) {
  await rig.advance(span - 5 * SECOND);
  expect(run.pods()[0].metadata.annotations["stallwatch.io/verdict"]).toBeUndefined();
  await rig.advance(15 * SECOND);
  expect(run.failed()).toHaveLength(1);
}

/** Holds back everything that the watches on a resource would bring. */
const deafTo = (plural: string) => (server) => async (request) => {
  const response = await server(request);
  const silence = async function* () {
    for await (const chunk of response.body) yield chunk.slice(0, 0);
  };
  return request.path.includes(`/${plural}?`) && request.path.includes("watch=true")
    ? { ...response, body: silence() }
    : response;
};

describe("moving to enforce", () => {
  test.each(["observe", "off"])("from %s gives an overdue step five more minutes", async (mode) => {
    const { rig, run } = scene(mode);
    await rig.advance(10 * MINUTE);
    rig.setMode("a", "enforce");
    await rig.advance(SECOND);
    expect(run.countdown().hold.reason).toBe("grace");
    await expectFailureAfter(rig, run, 5 * MINUTE - SECOND);
  });

  test("gives them even if the watchdog is down at the time, or restarts", async () => {
    const { rig, run, watchdog } = scene("observe");
    await rig.advance(10 * MINUTE);
    watchdog.kill();
    rig.setMode("a", "enforce");
    await rig.advance(MINUTE);
    rig.startWatchdog();
    await expectFailureAfter(rig, run, 4 * MINUTE);
  });

  test("changes nothing for a step that is not yet due", async () => {
    const { rig, run } = scene("observe");
    await rig.advance(30 * SECOND);
    rig.setMode("a", "Enforce");
    await expectFailureAfter(rig, run, 30 * SECOND);
  });
});

describe("observe", () => {
  test("says once what it would have done, and goes on to see the step recover", async () => {
    const { rig, run } = scene("observe");
    await rig.advance(3 * MINUTE);
    rig.store.put("secrets", { metadata: { namespace: "a", name: "absent" } });
    await rig.advance(4 * MINUTE);
    expect(run.phase()).toBe("Succeeded");
    expect(rig.events("StepWouldFail")).toHaveLength(1);
    expect(rig.logged("stall ended")).toContainEqual(
      expect.objectContaining({ cause: "VolumeSourceMissing", end: "recovered", wouldHaveFailed: true }),
    );
    expect(run.countdown()).toBeNull();
  });

  test.each(["observe", "off"])("a template can soften its own mode to %s", async (mode) => {
    const rig = openRig(POLICY);
    rig.setMode("a", "enforce");
    const run = stalled(rig, "a", { metadata: { annotations: { "stallwatch.io/mode": mode } } });
    rig.startWatchdog();
    await rig.advance(5 * MINUTE);
    expect(run.failed()).toEqual([]);
    expect(rig.writes().length > 0).toBe(mode === "observe");
  });
});

describe("a pause", () => {
  test("holds a step until it ends, and five minutes more", async () => {
    const { rig, run } = scene();
    rig.setState({ pause: writePause(rig.clock.now() + 10 * MINUTE) });
    await rig.advance(2 * MINUTE);
    expect(run.countdown().hold.reason).toBe("paused");
    await expectFailureAfter(rig, run, 13 * MINUTE);
  });

  test("of one namespace leaves the others enforced", async () => {
    const { rig, run } = scene();
    rig.setMode("b", "enforce");
    const other = stalled(rig, "b");
    rig.setState({ "pause.a": writePause(Infinity) });
    await rig.advance(10 * MINUTE);
    expect([run.failed().length, other.failed().length]).toEqual([0, 1]);
  });

  test("that lasts until the year 9999 is a pause like any other", async () => {
    const { rig, run } = scene();
    rig.setState({ pause: '{"version":1,"until":"9999-12-31T23:59:59Z"}' });
    await rig.advance(3 * MINUTE);
    expect(run.countdown()).toMatchObject({ deadline: null, hold: { reason: "paused" } });
  });

  test("that cannot be read holds, and deleting it by hand still gives the five minutes", async () => {
    const { rig, run } = scene();
    rig.setState({ pause: "yes please" });
    await rig.advance(10 * MINUTE);
    rig.setState({});
    await expectFailureAfter(rig, run, 5 * MINUTE);
  });
});

test.each<[string, string, (rig: Rig) => void]>([
  ["a pause", "configmaps", (rig) => rig.setState({ pause: writePause(Infinity) })],
  ["an opt-out", "namespaces", (rig) => rig.setMode("a", undefined)],
  [
    "a longer deadline on the namespace",
    "namespaces",
    (rig) => rig.setMode("a", "enforce", { "stallwatch.io/deadline.FailedMount": "1h" }),
  ],
])("%s counts even before the watch has brought it", async (_name, plural, change) => {
  const { rig, run } = scene("enforce", deafTo(plural));
  await rig.advance(50 * SECOND);
  change(rig);
  await rig.advance(3 * MINUTE);
  expect(run.pods()[0].status.phase).toBe("Pending");
});

describe("an enforcement that has begun", () => {
  async function halfDone() {
    const { rig, run, watchdog } = scene("enforce", (server) => async (request) => {
      const response = await server(request);
      if (isMark(request)) watchdog.kill();
      return response;
    });
    await rig.advance(2 * MINUTE);
    expect(run.pods()[0].metadata.labels["stallwatch.io/enforcing"]).toBe("true");
    expect(run.failed()).toEqual([]);
    return { rig, run };
  }
  function expectFinished(run) {
    expect(run.failed()).toHaveLength(1);
    expect(run.pods()[0].metadata.labels["stallwatch.io/enforcing"]).toBeUndefined();
  }

  test("is finished after a crash, a pause and an opt-out", async () => {
    const { rig, run } = await halfDone();
    rig.setState({ pause: writePause(Infinity) });
    rig.setMode("a", undefined);
    rig.startWatchdog();
    await rig.advance(MINUTE);
    expectFinished(run);
  });

  test.each([true, false])("is finished by drain, which begins no other (Argo running: %s)", async (isRunning) => {
    const { rig, run } = await halfDone();
    rig.setMode("b", "enforce");
    const other = stalled(rig, "b");
    await rig.advance(2 * MINUTE);
    if (!isRunning) rig.sandbox.argo.pause();
    const client = new KubeClient(rig.sandbox.api.transport, rig.clock);
    expect(await rig.clock.run(drain({ client, log: rig.log, timeout: 3 * MINUTE }))).toEqual({
      found: 1,
      left: [],
      cleared: 0,
    });
    expectFinished(run);
    expect(other.failed()).toEqual([]);
  });
});
