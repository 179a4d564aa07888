// A decision to fail a step is not carried out once what it rested on has changed.
import { describe, expect, test } from "@jest/globals";
import { writePause } from "../../core/decision/pause.ts";
import { sleep } from "../../sandbox/clock.ts";
import { errors } from "../support/pods.ts";
import { answer, SECOND } from "../support/rig.ts";
import { isWatchOf, isWorkflowRead, NAMESPACE, openScene } from "../support/scene.ts";

const changes = {
  nothing: () => {},
  "a pause": ({ rig }) => rig.setState({ pause: writePause(Infinity) }),
  "a new pull": ({ beginPull }) => beginPull(),
  "an opt-out": ({ rig }) => rig.setMode(NAMESPACE, undefined),
};

/** A missing image, 5 s short of its deadline. */
async function almostDue() {
  const scene = await openScene();
  scene.beginPull();
  scene.failPull(errors.notFound, { backsOff: true });
  await scene.rig.advance(175 * SECOND);
  return scene;
}

/** A watch that stays open and delivers nothing. */
function silence({ signal }) {
  const aborted = () => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  return { status: 200, headers: {}, body: { [Symbol.asyncIterator]: () => ({ next: aborted }) } };
}

describe("while the Workflow takes 12 s to read", () => {
  async function isMarkedAfter(change: string, silentWatch = "none") {
    const scene = await almostDue();
    scene.interfereWithWatches((request, server) => {
      if (isWatchOf(silentWatch, request)) return silence(request);
      return isWorkflowRead(request) ? sleep(scene.rig.clock, 12 * SECOND).then(() => server(request)) : undefined;
    });
    await scene.rig.advance(7 * SECOND);
    changes[change](scene);
    await scene.rig.advance(25 * SECOND);
    return scene.isMarked();
  }
  test("a step that is still due is marked", async () => {
    expect(await isMarkedAfter("nothing")).toBe(true);
  });
  test.each(["a pause", "a new pull"])("%s stops the mark", async (change) => {
    expect(await isMarkedAfter(change)).toBe(false);
  });
  test.each([
    ["a pause", "configmaps"],
    ["a new pull", "events"],
  ])("%s stops the mark though the watch of %s is behind", async (change, plural) => {
    expect(await isMarkedAfter(change, plural)).toBe(false);
  });
});

// API Priority and Fairness answers with a Retry-After of up to 32 s.
describe("while every patch gets 429 for 25 s", () => {
  async function isMarkedAfter(change: string) {
    const scene = await almostDue();
    const { rig } = scene;
    const until = rig.clock.now() + 25 * SECOND;
    scene.interfere(({ method }) =>
      method === "PATCH" && rig.clock.now() < until ? answer(429, "slow down", { "retry-after": "8" }) : undefined,
    );
    await rig.advance(7 * SECOND);
    changes[change](scene);
    await rig.advance(40 * SECOND);
    return scene.isMarked();
  }
  test("a step that is still due is marked afterwards", async () => {
    expect(await isMarkedAfter("nothing")).toBe(true);
  });
  test.each(["a pause", "a new pull", "an opt-out"])("%s stops the mark from being sent again", async (change) => {
    expect(await isMarkedAfter(change)).toBe(false);
  });
});
