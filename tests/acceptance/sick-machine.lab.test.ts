// Through the installed chart, since a move needs the webhook, its probe and the permissions of both components.
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { createHome, install, logsOf, uninstall } from "../install/release.ts";
import { labCluster } from "../lab/lab-cluster.ts";
import { describeInLab, removeNamespaces } from "../lab/lab.ts";
import { addMachine } from "../lab/machine.ts";
import { oneStep, steps, submit } from "../support/workflows.ts";

const PATIENCE = 400_000;
const WORKFLOWS = 30;
const SICK = "lab-node-1";

const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: [SICK] }] };
const drawnToSick = {
  tolerations: [{ key: "second", operator: "Exists" }],
  podSpecPatch: JSON.stringify({
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  }),
};

describeInLab("with a machine that refuses every sandbox, and the model of Argo", () => {
  let machine, cluster, home;
  beforeAll(async () => {
    home = await createHome();
    const installing = install(home, { policy: { heals: { SandboxFailed: "5s" } } });
    [machine] = await Promise.all([addMachine(1, { taints: ["second=true:NoSchedule"] }), installing]);
    await machine.break();
    cluster = await labCluster("model", { requeueDelay: 1000 });
  }, PATIENCE);
  afterAll(async () => {
    await Promise.all([machine?.remove(), uninstall(home)]);
    await Promise.all([cluster?.stop(), removeNamespaces(home)]);
  }, PATIENCE);

  test(
    "every step is moved and succeeds at one attempt, with or without a retryStrategy",
    async () => {
      const namespace = await cluster.namespace("team", { labels: { "stallwatch.io/mode": "enforce" } });
      const start = (_, index: number) => {
        const spec = oneStep({ ...steps.succeeds, ...drawnToSick }, index % 2 ? { retryStrategy: { limit: 1 } } : {});
        return submit(cluster, namespace, spec, { name: `job-${index}` });
      };
      for (const run of await Promise.all(Array.from({ length: WORKFLOWS }, start))) {
        expect(await run.end()).toBe("Succeeded");
        expect(await run.attempts()).toMatchObject([{ phase: "Succeeded", hostNodeName: "lab-node" }]);
        const [{ metadata }] = await run.pods();
        expect(JSON.parse(metadata.annotations["stallwatch.io/moved"])).toMatchObject({
          avoids: [SICK],
          last: { count: 1 },
        });
      }
      expect(await logsOf(home)).not.toMatch(/HTTP 403/);
    },
    PATIENCE,
  );
});
