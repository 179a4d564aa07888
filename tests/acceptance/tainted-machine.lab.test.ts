// With a tainted machine in the cluster, the scheduler's message no longer tells a mistake from a wait for room.
// The watchdog has to read the Nodes.
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { labCluster } from "../lab/lab-cluster.ts";
import { BUSYBOX, describeInLab, kubectl } from "../lab/lab.ts";
import { addMachine } from "../lab/machine.ts";
import { until } from "../support/cluster.ts";
import { oneStep, steps } from "../support/workflows.ts";
import { labBackend } from "./lab-backend.ts";
import { by, ONE_RETRY, type Scene, sceneOn } from "./scene.ts";
import { serveInLab } from "./served-product.ts";

const PATIENCE = 300_000;
/** In seconds. */
const DEADLINE = 5;
const POLICY = JSON.stringify({ deadlines: { NoMatchingNode: `${DEADLINE}s`, RequestTooLarge: `${DEADLINE}s` } });

const POOL = "example.com/pool";
const ON_TAINTED = { nodeSelector: { [POOL]: "batch" }, tolerations: [{ key: "dedicated", operator: "Exists" }] };
const asksFor = (cpu: string) => ({ container: { ...steps.succeeds.container, resources: { requests: { cpu } } } });

/** The scheduler blames the taint for one machine, without which the message alone would do. */
const isRefused = ({ status }) => expect(status.conditions?.[0].message).toContain("untolerated taint");

describeInLab("on a cluster with a tainted machine and no autoscaler", () => {
  let machine, cluster, product, scene: Scene;
  beforeAll(async () => {
    machine = await addMachine(1, { labels: { [POOL]: "batch" }, taints: ["dedicated=batch:NoSchedule"] });
    cluster = await labCluster("model", { requeueDelay: 1000 });
    product = await serveInLab(POLICY, "both");
    scene = sceneOn(cluster, labBackend("model", 1000));
  }, PATIENCE);
  afterAll(async () => {
    try {
      await product?.stop();
      await cluster?.stop();
    } finally {
      await machine?.remove();
    }
  }, PATIENCE);

  test.concurrent.each([
    ["a misspelt selector", { ...steps.succeeds, nodeSelector: { [POOL]: "bacth" } }, "NoMatchingNode", POOL],
    ["an oversized request", asksFor("500"), "RequestTooLarge", "cpu"],
  ])(
    "%s is failed and retried, and the message names it",
    async (_name, step, cause, named) => {
      const run = await scene.start(oneStep(step, ONE_RETRY));
      await run.pod(0, isRefused);
      expect(await run.end(90_000)).toBe("Failed");
      const attempts = await run.attempts();
      expect(attempts).toMatchObject(Array(2).fill({ phase: "Failed", message: by(cause) }));
      // The hint, which follows, is the same for every step.
      for (const { message } of attempts) expect(message.split("(waited ")[0]).toContain(named);
    },
    PATIENCE,
  );

  test.concurrent.each([
    ["the untainted machine", "lab-node", {}],
    ["the tainted machine, which it tolerates,", "lab-node-1", ON_TAINTED],
  ])(
    "a step that waits for room on %s is not failed, and runs once there is room",
    async (_name, nodeName, placement) => {
      const { client } = cluster;
      const cpu = await kubectl("get", "node", nodeName, "-o=jsonpath={.status.allocatable.cpu}");
      const pods = { plural: "pods", namespace: await cluster.namespace("occupant") };
      const containers = [{ name: "main", image: BUSYBOX, resources: { requests: { cpu } } }];
      await client.create(pods, { metadata: { name: "occupant" }, spec: { containers, ...placement } });
      const occupant = { ...pods, name: "occupant" };
      await until(cluster, async () => expect((await client.get(occupant)).status.phase).toBe("Running"));

      const run = await scene.start(oneStep({ ...asksFor(cpu), ...placement }, ONE_RETRY));
      const { uid } = (await run.pod()).metadata;
      await scene.wait(6 * DEADLINE);
      expect(await run.attempts()).toMatchObject([
        { phase: "Pending", message: expect.stringContaining("Insufficient cpu") },
      ]);

      await client.delete(occupant);
      expect(await run.end()).toBe("Succeeded");
      expect(await run.pods()).toMatchObject([{ metadata: { uid }, spec: { nodeName } }]);
    },
    PATIENCE,
  );
});
