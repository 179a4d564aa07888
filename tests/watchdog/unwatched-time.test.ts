// Time that nobody watched counts only as far as the evidence proves it.
import { describe, expect, test } from "@jest/globals";
import { errors } from "../support/pods.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { openScene } from "../support/scene.ts";

describe("a step that starts during an API outage, and whose kubelet reports 20 s after it, is not failed", () => {
  async function check(lease: boolean) {
    const { rig, cut, mend, beginPull, failPull, showMain, isMarked } = await openScene({ lease });
    beginPull();
    failPull(errors.notFound, { backsOff: true });
    await rig.advance(MINUTE);
    cut();
    await rig.advance(5 * MINUTE);
    mend();
    await rig.advance(20 * SECOND);
    showMain({ running: {} }, "Running");
    await rig.advance(2 * MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("without a Lease", () => check(false));
  test("with a Lease, whose term the outage ends", () => check(true));
});

describe("26 minutes in another cause do not count towards a deadline of 30", () => {
  async function check(isDown) {
    const { rig, refuse, interfereWithWatches, mend, isMarked } = await openScene();
    const spend = (message: string, span: number) => {
      refuse(message, { fresh: true });
      return rig.advance(span);
    };
    await spend(errors.noMatch, 2 * MINUTE);
    interfereWithWatches((request) => (isDown(request) ? answer(503) : undefined));
    await spend(errors.full, 26 * MINUTE);
    await spend(errors.noMatch, 2 * MINUTE);
    mend();
    await rig.advance(25 * MINUTE);
    expect(isMarked()).toBe(false);
    await rig.advance(7 * MINUTE);
    expect(isMarked()).toBe(true);
  }
  test("while every watch is up", () => check(() => false));
  test("while every watch is down", () => check(() => true));
  test("while only the Events watch is down", () => check(({ path }) => path.includes("/events")));
});

describe("a process that is frozen while the pod is in another cause does not count that time", () => {
  async function check(lease: boolean) {
    const { rig, start, refuse, interfere, isMarked } = await openScene({ idle: true });
    let frozen, thaw;
    const overdue = [];
    const clock = {
      now: () => rig.clock.now(),
      after(delay, callback) {
        let isCancelled = false;
        const fire = () => isCancelled || callback();
        const cancel = rig.clock.after(delay, () => (frozen ? overdue.push(fire) : fire()));
        return () => {
          isCancelled = true;
          cancel();
        };
      },
    };
    async function* unlessFrozen(chunks) {
      for await (const chunk of chunks) {
        await frozen;
        yield chunk;
      }
    }
    interfere((request, server) =>
      server(request).then((response) => ({ ...response, body: unlessFrozen(response.body) })),
    );
    start({ lease, clock });
    refuse(errors.noMatch);
    await rig.advance(2 * MINUTE);

    frozen = new Promise((resolve) => (thaw = resolve));
    for (let tries = 0; tries < 6; tries++) {
      refuse(errors.full);
      await rig.advance(5 * MINUTE);
    }
    refuse(errors.noMatch, { fresh: true });
    await rig.advance(MINUTE);
    frozen = undefined;
    // Node runs its timers before it reads its sockets.
    for (const fire of overdue.splice(0)) fire();
    thaw();

    await rig.advance(10 * MINUTE);
    expect(isMarked()).toBe(false);
  }
  test("with a Lease", () => check(true));
  test("without a Lease", () => check(false));
});
