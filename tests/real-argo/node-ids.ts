// Steps whose 32-bit node ids collide, so that Argo gives the later node a 64-bit id.
import { expect } from "@jest/globals";
import { buildCollidingSpec, PARALLEL_COLLISION, SEQUENTIAL_COLLISION, WIDE_HASH } from "../support/collisions.ts";
import { steps } from "../support/workflows.ts";
import type { Scenarios } from "./stage.ts";
import { overrides, retried, STALLED, stalls, stallsOnce } from "./templates.ts";

const failsOnce = { container: { ...steps.succeeds.container, command: ["test", "{{retries}}", "!=", "0"] } };

async function listWideNodes(run): Promise<string[]> {
  const nodes = await run.nodes();
  return nodes
    .filter(({ id }) => WIDE_HASH.test(id))
    .map(({ displayName }) => displayName)
    .sort();
}

export const nodeIds: Scenarios = {
  "a step with a 64-bit id is failed and retried while its twin succeeds (from 4.1.4, 4.0.12)": async (scene) => {
    const [twin, stalled] = PARALLEL_COLLISION;
    const run = await scene.start(
      buildCollidingSpec("parallel", { ...steps.runsFor(20), ...retried() }, { ...stallsOnce, ...retried() }),
    );
    await run.ends("Succeeded", `${twin}(0) Succeeded`, `${stalled}(0) ${STALLED}`, `${stalled}(1) Succeeded`);
    expect(await listWideNodes(run)).toEqual([stalled, `${stalled}(0)`]);
  },

  "a retry attempt with a 64-bit id is failed and retried (from 4.1.4, 4.0.12)": async (scene) => {
    const [twin, stalled] = SEQUENTIAL_COLLISION;
    const stallsTwice = {
      ...steps.succeeds,
      nodeSelector: { "kubernetes.io/os": "{{=retries == '2' ? 'linux' : 'none'}}" },
    };
    const run = await scene.start(
      buildCollidingSpec("sequential", { ...failsOnce, ...retried() }, { ...stallsTwice, ...retried({ limit: 2 }) }),
    );
    await run.ends(
      "Succeeded",
      `${twin}(0) Failed`,
      `${twin}(1) Succeeded`,
      `${stalled}(0) ${STALLED}`,
      `${stalled}(1) ${STALLED}`,
      `${stalled}(2) Succeeded`,
    );
    expect(await listWideNodes(run)).toEqual([stalled, `${stalled}(0)`, `${stalled}(1)`]);
  },

  "no-retry on a step with a 64-bit id leaves its twin's retries (from 4.1.4, 4.0.12)": async (scene) => {
    const [twin, stalled] = PARALLEL_COLLISION;
    const failsOnceSlowly = {
      container: {
        ...steps.succeeds.container,
        command: ["sh", "-c", "test {{retries}} != 0 || { sleep 20; false; }"],
      },
    };
    const run = await scene.start(
      buildCollidingSpec(
        "parallel",
        { ...failsOnceSlowly, ...retried() },
        { ...stalls, ...retried(), metadata: overrides({ outcome: "no-retry" }) },
      ),
    );
    await run.ends("Failed", `${twin}(0) Failed`, `${twin}(1) Succeeded`, `${stalled}(0) ${STALLED}`);
    expect(await listWideNodes(run)).toEqual([stalled, `${stalled}(0)`]);
  },
};
