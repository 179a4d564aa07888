// Each rule of the model of Argo. The same tests run on the real controller, so the model cannot drift from it.
import { expect, test } from "@jest/globals";
import { STRATEGIC_PATCH } from "../../sandbox/api/patches.ts";
import { nodeId, nodesOf, podName, W } from "../../sandbox/argo/workflow.ts";
import { sleep } from "../../sandbox/clock.ts";
import { stateOf } from "../../sandbox/objects.ts";
import { argoIsAtLeast, type Cluster, until } from "../support/cluster.ts";
import { nested } from "../support/steps.ts";
import { cannotPull, loopOver, oneStep, steps, submit } from "../support/workflows.ts";

export const RULES_ARGO = { requeueDelay: 1000, maxWorkflowSize: 24_000 };
const SEAL = `${W}report-outputs-completed`;

export function argoRules(cluster: () => Cluster) {
  const rule = (title, body) => test.concurrent(title, body, 300_000);
  const start = async (spec, metadata?) => submit(cluster(), await cluster().namespace("rule"), spec, metadata);
  const retrying = (retryPolicy?) => ({ retryStrategy: { limit: 1, retryPolicy } });
  const patchPod = (run, pod, patch) => cluster().client.patch(run.podAddress(pod), patch);
  const fence = (run, pod) => patchPod(run, pod, { metadata: { labels: { [`${W}completed`]: "true" } } });
  const resultAt = (run, name) => ({ plural: "workflowtaskresults", namespace: run.namespace, name });
  const failNode = (run, { id }, fields = {}) => {
    const node = { phase: "Failed", message: "from outside", finishedAt: "2030-01-01T00:00:00Z", ...fields };
    return cluster().client.patch(run.address, { status: { nodes: { [id]: node } } });
  };
  const phases = async (run) => (await run.attempts()).map(({ phase }) => phase);

  rule("a loop's nodes and pods get Argo's ids, names, labels and owner", async () => {
    const run = await start(loopOver(["a", "b"], steps.unschedulable, retrying()));
    const pod = await run.pod(1);
    const nodes = await run.nodes();
    expect(nodes.map(({ type, name, id }) => [type, name, id === nodeId("job", name)]).sort()).toEqual([
      ["Pod", "job[0].item(0:a)(0)", true],
      ["Pod", "job[0].item(1:b)(0)", true],
      ["Retry", "job[0].item(0:a)", true],
      ["Retry", "job[0].item(1:b)", true],
      ["StepGroup", "job[0]", true],
      ["Steps", "job", true],
    ]);
    const node = (await run.attempts())[1];
    expect(node).toMatchObject({ templateName: "work", templateScope: "local/job", boundaryID: "job" });
    expect(nodes.find(({ name }) => name === "job[0].item(1:b)").children).toEqual([node.id]);
    expect(pod.metadata).toMatchObject({
      name: podName("job", node),
      labels: { [`${W}workflow`]: "job", [`${W}completed`]: "false" },
      annotations: { [`${W}node-id`]: node.id, [`${W}node-name`]: node.name },
      ownerReferences: [{ kind: "Workflow", name: "job", uid: (await run.workflow()).metadata.uid, controller: true }],
    });
    const template = pod.spec.initContainers[0].env.find(({ name }) => name === "ARGO_TEMPLATE");
    expect(JSON.parse(template.value).retryStrategy.limit).toBe(1);
  });

  rule("a pod gets podMetadata, then its template's metadata, and none of the Workflow's own", async () => {
    const spec = oneStep(steps.unschedulable, { metadata: { annotations: { both: "template" } } });
    const podMetadata = { annotations: { both: "spec", only: "spec" } };
    const run = await start({ ...spec, podMetadata }, { annotations: { own: "workflow" } });
    const { name, annotations } = (await run.pod()).metadata;
    expect([name, annotations.both, annotations.only, annotations.own]).toEqual(["job", "template", "spec", undefined]);
  });

  rule("a step that succeeds ends the workflow, and its pod is labelled completed", async () => {
    const run = await start(oneStep(steps.succeeds, retrying()));
    expect(await run.end()).toBe("Succeeded");
    expect(await run.attempts()).toMatchObject([{ phase: "Succeeded", outputs: { exitCode: "0" } }]);
    await run.pod(0, (pod) => expect(pod.metadata.labels[`${W}completed`]).toBe("true"));
  });

  for (const [policy, attempts] of [
    [undefined, 2],
    ["Always", 2],
    ["OnError", 1],
  ]) {
    rule(
      `a step that fails gets ${attempts} attempts under ${policy ?? "the default policy"} with limit 1`,
      async () => {
        const run = await start(oneStep(steps.fails, retrying(policy)));
        expect(await run.end()).toBe("Failed");
        expect(await phases(run)).toEqual(Array(attempts).fill("Failed"));
      },
    );
  }

  for (const [place, inherited] of [
    ["templateDefaults", { templateDefaults: retrying() }],
    ["the spec", retrying()],
  ]) {
    rule(`a retryStrategy in ${place} applies at every level, so the attempts multiply`, async () => {
      const run = await start(nested(steps.fails, inherited));
      expect(await run.end()).toBe("Failed");
      expect(await run.attempts()).toHaveLength(8);
    });
  }

  rule("an attempt that a Retry node lists twice counts twice against its limit", async () => {
    const run = await start(oneStep(steps.unschedulable, retrying()));
    const { id } = await run.attempt(0, { message: expect.stringMatching(/^Unschedulable/) });
    await cluster().client.patch(run.address, { status: { nodes: { job: { children: [id, id] } } } });
    const status = { ...run.podAddress(await run.pod()), subresource: "status" };
    await cluster().client.patch(status, { status: { phase: "Failed", message: "from the pod" } });
    expect(await run.end()).toBe("Failed");
    expect(await phases(run)).toEqual(["Failed"]);
  });

  for (const [program, phase, exitCode] of [
    ["true", "Succeeded", "0"],
    ["false", "Failed", "1"],
  ]) {
    rule(`a step whose main exited with ${exitCode} has ${phase} once the kubelet kills its sidecar`, async () => {
      const namespace = await cluster().namespace("rule");
      await cluster().refuseExec(namespace);
      const run = await submit(cluster(), namespace, oneStep(steps.outlived(program)));
      const pod = await run.pod(0, (pod) => expect(stateOf(pod.status, "wait")?.terminated).toBeDefined());
      await run.attempt(0, { phase: "Running" });
      const containers = [{ name: "proxy", image: "example.invalid/NoImage" }];
      await cluster().client.patch(run.podAddress(pod), { spec: { containers } }, STRATEGIC_PATCH);
      expect(await run.end()).toBe(phase);
      await run.attempt(0, { phase, outputs: { exitCode } });
    });
  }

  rule(
    "from 3.5.5, the task result of a pod that is deleted by force is sealed, and stays so under the next",
    async () => {
      const run = await start(oneStep(steps.missingImage));
      const first = await run.pod(0, cannotPull);
      const sealIs = (value) =>
        until(cluster(), async () => {
          if (!argoIsAtLeast(cluster(), "3.5.5")) return;
          expect((await cluster().client.get(resultAt(run, "job"))).metadata.labels[SEAL]).toBe(value);
        });
      await sealIs("false");
      await cluster().client.delete(run.podAddress(first), { gracePeriodSeconds: 0 });
      await run.pod(0, (pod) => expect(pod.metadata.uid).not.toBe(first.metadata.uid));
      await run.pod(0, cannotPull);
      await sealIs("true");
      expect(await phases(run)).toEqual(["Pending"]);
    },
  );

  rule("a node failed from outside is put back while Argo can see its pod", async () => {
    const run = await start(oneStep(steps.unschedulable, retrying()));
    await failNode(run, await run.attempt(0, { message: expect.stringMatching(/^Unschedulable/) }));
    await run.attempt(0, { phase: "Pending", message: expect.stringMatching(/^Unschedulable/) });
    expect(await run.attempts()).toHaveLength(1);
  });

  rule("a node failed from outside stands and is retried once its pod is labelled completed", async () => {
    const run = await start(oneStep(steps.unschedulable, retrying()));
    const node = await run.attempt(0, { message: expect.stringMatching(/^Unschedulable/) });
    const pod = await fence(run, await run.pod());
    await sleep(cluster().clock, 5000);
    await failNode(run, node);
    await run.attempt(1, { phase: "Pending" });
    await run.attempt(0, { phase: "Failed", message: "from outside" });
    expect((await run.pod()).metadata.uid).toBe(pod.metadata.uid);
  });

  rule("a failed pod's message becomes its node's", async () => {
    const run = await start(oneStep(steps.unschedulable));
    const status = { ...run.podAddress(await run.pod()), subresource: "status" };
    await cluster().client.patch(status, { status: { phase: "Failed", message: "from the pod" } });
    expect(await run.end()).toBe("Failed");
    await run.attempt(0, { message: "from the pod" });
  });

  rule("a Pending pod that goes missing is re-created under its name, and no attempt is used", async () => {
    const run = await start(oneStep(steps.unschedulable, retrying()));
    const [first, [{ startedAt }]] = [await run.pod(), await run.attempts()];
    await cluster().client.delete(run.podAddress(first));
    const second = await run.pod(0, (pod) => expect(pod.metadata.uid).not.toBe(first.metadata.uid));
    expect(second.metadata.name).toBe(first.metadata.name);
    expect(await run.attempts()).toMatchObject([{ phase: "Pending", startedAt }]);
  });

  for (const [policy, attempts] of [
    [undefined, 1],
    ["OnError", 2],
  ]) {
    rule(
      `a Running pod that Argo loses is an Error, with ${attempts} attempts under ${policy ?? "the default policy"}`,
      async () => {
        const run = await start(oneStep(steps.runsFor(3600), retrying(policy)));
        await run.attempt(0, { phase: "Running" });
        await fence(run, await run.pod());
        await run.attempt(0, { phase: "Error", message: "pod deleted" });
        // From 3.7 the lost pod's open task result holds the retry back.
        const seal = { metadata: { labels: { [SEAL]: "true" } } };
        await cluster()
          .client.patch(resultAt(run, nodeId("job", "job(0)")), seal)
          .catch(() => {});
        if (attempts === 1) expect(await run.end()).toBe("Error");
        else await run.attempt(1, {});
        expect(await run.attempts()).toHaveLength(attempts);
      },
    );
  }

  rule("from 3.7.1, a failed node whose task result is unsealed becomes an Error when its pod is hidden", async () => {
    const run = await start(oneStep(steps.missingImage));
    const pod = await run.pod(0, cannotPull);
    const tracksResults = argoIsAtLeast(cluster(), "3.7.1");
    const node = await run.attempt(0, tracksResults ? { taskResultSynced: false } : { phase: "Pending" });
    if (argoIsAtLeast(cluster(), "3.5.5")) {
      const result = await until(cluster(), () => cluster().client.get(resultAt(run, node.id)));
      expect(result.metadata.labels[SEAL]).toBe("false");
    }
    await fence(run, pod);
    await sleep(cluster().clock, 5000);
    await failNode(run, node);
    await sleep(cluster().clock, 12_000);
    await run.attempt(0, tracksResults ? { phase: "Error", message: "pod deleted" } : { message: "from outside" });
  });

  rule("a node map that makes the workflow too large is stored with gzip", async () => {
    const run = await start(loopOver(["a".repeat(4000), "b".repeat(4000)], steps.unschedulable, retrying()));
    await run.pod(1);
    const workflow = await run.workflow();
    expect(workflow.status.nodes).toBeUndefined();
    expect(Object.keys(nodesOf(workflow))).toHaveLength(6);
  });

  rule("with exec refused, a main container that cannot start leaves its node Running", async () => {
    const namespace = await cluster().namespace("rule");
    await cluster().refuseExec(namespace);
    const run = await submit(cluster(), namespace, oneStep(steps.mainCannotStart));
    await run.attempt(0, { phase: "Running", outputs: { exitCode: "128" } });
    await sleep(cluster().clock, 20_000);
    expect(await phases(run)).toEqual(["Running"]);
  });
}
