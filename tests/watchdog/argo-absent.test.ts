import { describe, expect, test } from "@jest/globals";
import { MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/workflows.ts";

const retried = { retryStrategy: { limit: 1 } };

async function scene(step: object, policy = "deadlines: { PodDeleted: 2m, FailedMount: 1h, StartError: 1m }") {
  const rig = openRig(policy);
  rig.setMode("a", "enforce");
  const run = rig.submit("a", "job", oneStep(step, retried));
  return { rig, run, watchdog: rig.startWatchdog() };
}

describe("with Argo's controller down", () => {
  test("a deleted pod costs no attempt, and Argo replaces it when it is back", async () => {
    const { rig, run } = await scene(steps.secretVolume("absent"));
    await rig.advance(30 * SECOND);
    rig.sandbox.argo.pause();
    rig.store.remove("pods", run.pods()[0]);
    await rig.advance(40 * MINUTE);
    rig.store.put("secrets", { metadata: { namespace: "a", name: "absent" } });
    rig.sandbox.argo.resume();
    await rig.advance(5 * MINUTE);
    expect(run.attempts().map(({ phase }) => phase)).toEqual(["Succeeded"]);
  });

  test("an init container that ran and failed is left for Argo to report", async () => {
    const { rig, run } = await scene({
      ...steps.succeeds,
      initContainers: [{ name: "prepare", image: "busybox", command: ["false"] }],
    });
    await rig.clock.advanceUntil(() => run.attempts().length > 0, MINUTE);
    rig.sandbox.argo.pause();
    await rig.advance(10 * MINUTE);
    expect(run.pods()[0].status.phase).toBe("Failed");
    expect(run.attempts()).toMatchObject([{ phase: "Pending" }]);
    expect(rig.events("StepNotFailed")[0].message).toContain("nothing shows that Argo is running");
  });

  test("a hook that ran beside the step is no sign that Argo has acted, so podGC does not yet delete the pod", async () => {
    const rig = openRig("deadlines: { FailedMount: 1m }");
    rig.setMode("a", "enforce");
    const run = rig.submit("a", "job", {
      ...oneStep(steps.secretVolume("absent")),
      podGC: { strategy: "OnPodCompletion" },
    });
    rig.startWatchdog();
    await rig.advance(30 * SECOND);
    rig.sandbox.argo.pause();
    const hook = { id: "job-1", name: "job.hooks.started", type: "Pod", phase: "Succeeded" };
    run.edit(({ status, ...rest }) => ({
      ...rest,
      status: { ...status, nodes: { job: { ...status.nodes.job, children: [hook.id] }, [hook.id]: hook } },
    }));
    await rig.advance(2 * MINUTE);
    expect([run.failed().length, run.pods().length]).toEqual([1, 1]);
  });

  test("a stalled step is failed once, its pod is kept, and the retry comes when Argo does", async () => {
    const { rig, run } = await scene(steps.secretVolume("absent"), "deadlines: { FailedMount: 1m }");
    await rig.advance(30 * SECOND);
    rig.sandbox.argo.pause();
    await rig.advance(30 * MINUTE);
    expect(run.attempts()).toMatchObject([{ phase: "Failed" }]);
    expect(run.pods()[0].metadata.labels["stallwatch.io/enforcing"]).toBe("true");
    expect(run.workflow().metadata.annotations["stallwatch.io/nudge"]).toBeDefined();
    rig.sandbox.argo.resume();
    await rig.advance(3 * MINUTE);
    expect(run.failed()).toHaveLength(2);
  });
});

describe("a pod that a working Argo does not replace", () => {
  /** The simulated Argo always replaces it, so it is paused, and other pods stand in for its work. */
  function ignoreItBusily(rig: Rig, run) {
    const [pod] = run.pods();
    rig.sandbox.argo.pause();
    rig.store.remove("pods", pod);
    const { labels } = pod.metadata;
    const create = (index: number) => {
      rig.store.remove(
        "pods",
        rig.store.put("pods", {
          metadata: { namespace: "a", name: `other-${index}`, labels },
          spec: { ...pod.spec, schedulerName: "none" },
          status: {},
        }),
      );
      rig.clock.after(20 * SECOND, () => create(index + 1));
    };
    create(0);
    return pod;
  }

  test("is failed as PodDeleted, and a pod that then appears for that attempt is stopped", async () => {
    const { rig, run } = await scene(steps.secretVolume("absent"));
    await rig.advance(30 * SECOND);
    const { metadata, spec } = ignoreItBusily(rig, run);
    await rig.advance(3 * MINUTE);
    expect(run.failed()).toEqual([]);
    await rig.advance(2 * MINUTE);
    expect(run.failed()).toMatchObject([
      { message: expect.stringContaining("PodDeleted"), outputs: { exitCode: "-1" } },
    ]);

    const { name, namespace, labels, annotations, ownerReferences } = metadata;
    rig.store.put("pods", {
      metadata: { name, namespace, labels, annotations, ownerReferences },
      spec,
      status: { phase: "Pending" },
    });
    await rig.advance(20 * SECOND);
    expect(run.pods()[0]).toMatchObject({
      metadata: { labels: { "workflows.argoproj.io/completed": "true" } },
      status: { phase: "Failed" },
    });
  });

  test("is found by the sweep if it went while the watchdog was down", async () => {
    const { rig, run, watchdog } = await scene(steps.secretVolume("absent"));
    await rig.advance(30 * SECOND);
    watchdog.kill();
    ignoreItBusily(rig, run);
    rig.startWatchdog();
    await rig.advance(16 * MINUTE);
    expect(run.failed()).toMatchObject([{ message: expect.stringContaining("PodDeleted") }]);
  });

  test.each([
    ["a step that opted out", { metadata: { annotations: { "stallwatch.io/mode": "off" } } }, {}],
    [
      "a step whose deadline is its own",
      { metadata: { annotations: { "stallwatch.io/deadline.PodLost": "never" } } },
      {},
    ],
    ["an inline template, whose pod's name it cannot know", {}, { templateName: undefined }],
  ])("the sweep leaves alone %s", async (_name, template, node) => {
    const { rig, run, watchdog } = await scene({ ...steps.secretVolume("absent"), ...template });
    await rig.advance(30 * SECOND);
    watchdog.kill();
    ignoreItBusily(rig, run);
    run.edit(onNode(node));
    rig.startWatchdog();
    await rig.advance(16 * MINUTE);
    expect(run.attempts()).toMatchObject([{ phase: "Pending" }]);
  });

  const onNode = (change) => (workflow) => {
    const nodes = Object.entries(workflow.status.nodes).map(([id, node]) => [
      id,
      node.type === "Pod" ? { ...node, ...change } : node,
    ]);
    return { ...workflow, status: { ...workflow.status, nodes: Object.fromEntries(nodes) } };
  };
  test.each([
    ["a suspension", (workflow) => ({ ...workflow, spec: { ...workflow.spec, suspend: true } })],
    ["a parallelism limit", (workflow) => ({ ...workflow, spec: { ...workflow.spec, parallelism: 1 } })],
    ["a quota", onNode({ message: 'pods "job" is forbidden: exceeded quota: compute' })],
    ["a lock", onNode({ synchronizationStatus: { waiting: "a/Mutex/db" } })],
  ])("waits while %s could explain it", async (_name, change) => {
    const { rig, run } = await scene(steps.secretVolume("absent"));
    await rig.advance(30 * SECOND);
    ignoreItBusily(rig, run);
    run.edit(change);
    await rig.advance(20 * MINUTE);
    expect(run.attempts()).toMatchObject([{ phase: "Pending" }]);
  });
});
