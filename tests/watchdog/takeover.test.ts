import { expect, test } from "@jest/globals";
import { MINUTE, SECOND } from "../support/rig.ts";
import { openScene } from "../support/scene.ts";
import { steps } from "../support/steps.ts";

// After an outage the kubelets have yet to report what has recovered. A wrong clock could be hiding one.
test.each([
  ["a moment ago", -2 * SECOND, false],
  ["minutes ago", -3 * MINUTE, true],
  ["in the future", 55 * MINUTE, true],
])(
  "a new leader whose Lease was last renewed %s waits for the kubelets only if there may have been an outage",
  async (_name, offset, waits) => {
    const policy = "deadlines: { ConfigMissing: 45s }";
    const { rig, start, isMarked } = await openScene({
      policy,
      step: steps.secretVariable("absent"),
      idle: true,
      lease: true,
    });
    // Past the grace that follows a namespace's move to enforce.
    await rig.advance(6 * MINUTE);
    const spec = { holderIdentity: "", renewTime: new Date(rig.clock.now() + offset).toISOString() };
    rig.store.put("leases", { metadata: { namespace: "default", name: "stallwatch" }, spec });
    start();
    await rig.advance(55 * SECOND);
    expect(isMarked()).toBe(!waits);
    await rig.advance(10 * SECOND);
    expect(isMarked()).toBe(true);
  },
);
