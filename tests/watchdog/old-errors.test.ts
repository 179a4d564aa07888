// An error that has passed does not date one that comes later.
import { describe, expect, test } from "@jest/globals";
import { errors, IMAGE } from "../support/pods.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { isWatchOf, openScene } from "../support/scene.ts";

// With imagePullPolicy Always, the kubelet pulls at each sync while the step waits for a Secret.
describe("a 503 from the registry after 20 minutes of good pulls gets its whole deadline", () => {
  async function check(failsAtFirst: boolean) {
    const { rig, tell, beginPull, failPull, missSecret, isMarked } = await openScene({
      policy: "deadlines: { ConfigMissing: 1h }",
    });
    if (failsAtFirst) {
      beginPull();
      failPull(errors.outage);
    }
    await rig.advance(12 * SECOND);
    beginPull();
    tell("Pulled", `Successfully pulled image "${IMAGE}"`, { container: "main" });
    missSecret();
    await rig.advance(20 * MINUTE);
    beginPull();
    failPull(errors.outage);
    await rig.advance(10 * SECOND);
    expect(isMarked()).toBe(false);
  }
  test("when it is the first", () => check(false));
  test("when there was another before those pulls", () => check(true));
});

test("an old Event that is first seen when it is repeated does not move a running clock back", async () => {
  const { rig, start, refuse, interfere, isMarked } = await openScene({ idle: true });
  refuse(errors.noMatch);
  await rig.advance(10 * SECOND);
  refuse(errors.full, { withEvent: false });
  await rig.advance(40 * MINUTE);
  refuse(errors.noMatch, { withEvent: false });
  interfere((request, server) => {
    const isList = request.path.startsWith("/api/v1/events?") && !isWatchOf("events", request);
    return isList ? server({ ...request, path: "/api/v1/events?fieldSelector=reason%3DNone" }) : undefined;
  });
  start();
  await rig.advance(20 * SECOND);
  refuse(errors.noMatch);
  await rig.advance(2 * MINUTE);
  expect(isMarked()).toBe(false);
});
