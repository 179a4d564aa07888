// The one rule of the model that has a switch. 3.4.5 shows it only at its default requeue time.
import { expect, test } from "@jest/globals";
import { HOLD_UNTIL_WAIT_ENDS } from "../../sandbox/argo/workflow.ts";
import { sleep } from "../../sandbox/clock.ts";
import { argoIsAtLeast, type Cluster, kubernetesIsAtLeast } from "../support/cluster.ts";
import { oneStep, steps, submit } from "../support/workflows.ts";

/**
 * Whether this Argo leaves the node Pending when an init container cannot start. The model does if told to.
 * The kubelet of 1.22 reports `wait` as ended although it never started, which is all that Argo 3.4.5 waits for.
 */
export const missesInitFailures = (cluster: Cluster) =>
  (!cluster.argoVersion || !argoIsAtLeast(cluster, "3.4.17")) && kubernetesIsAtLeast(cluster, "1.23");
export const toldToHold = { labels: { [HOLD_UNTIL_WAIT_ENDS]: "true" } };

export function initFailureRule(cluster: () => Cluster) {
  test.concurrent(
    "an init container that cannot start fails its node, but 3.4.5 holds the node for `wait`, as the model can",
    async () => {
      const namespace = await cluster().namespace("rule");
      const run = await submit(cluster(), namespace, oneStep(steps.initCannotStart), toldToHold);
      await run.pod(0, (pod) => expect(pod.status.phase).toBe("Failed"));
      if (!missesInitFailures(cluster())) return expect(await run.end()).toBe("Failed");
      await sleep(cluster().clock, 25_000);
      expect(await run.attempts()).toMatchObject([{ phase: "Pending" }]);
    },
    300_000,
  );
}
