// What the simulated kubelet does beyond playing a recording. The same tests run on the real one.
import { expect, test } from "@jest/globals";
import { STRATEGIC_PATCH } from "../../sandbox/api/patches.ts";
import { sleep } from "../../sandbox/clock.ts";
import { stateOf } from "../../sandbox/objects.ts";
import { type Cluster } from "../support/cluster.ts";
import { cannotPull, createSecret, mainState, oneStep, steps, submit } from "../support/workflows.ts";

export function kubeletRules(cluster: () => Cluster) {
  const rule = (title, body) => test.concurrent(title, body, 300_000);
  const start = async (step) => submit(cluster(), await cluster().namespace("kubelet"), oneStep(step));
  const setDeadline = (address) => cluster().client.patch(address, { spec: { activeDeadlineSeconds: 1 } });
  const setFailed = (address) =>
    cluster().client.patch({ ...address, subresource: "status" }, { status: { phase: "Failed", message: "ours" } });
  const warned = (run, text) => async (pod) =>
    expect((await run.eventsOf(pod)).map(({ message }) => message)).toContainEqual(expect.stringContaining(text));
  /** Out of Argo's sight, so that only the kubelet acts. */
  async function fenced(run, check) {
    const address = run.podAddress(await run.pod(0, check));
    await cluster().client.patch(address, { metadata: { labels: { "workflows.argoproj.io/completed": "true" } } });
    return address;
  }

  rule("a Failed status alone is put back on a bound pod", async () => {
    const run = await start(steps.missingImage);
    const address = await fenced(run, cannotPull);
    // A real kubelet may instead adopt the phase, if it syncs the pod before it next compares statuses.
    await setFailed(address);
    const putBack = (pod) => expect(pod.status.phase === "Pending" || mainState(pod).terminated).toBeTruthy();
    const pod = await run.pod(0, putBack);
    if (cluster().isSimulated) expect(pod.status.phase).toBe("Pending");
  });

  rule("a Failed status holds on an unscheduled pod, where a deadline does nothing", async () => {
    const run = await start(steps.unschedulable);
    const address = await fenced(run, (pod) => expect(pod.status.conditions).toBeDefined());
    await setDeadline(address);
    await sleep(cluster().clock, 5000);
    expect((await run.pod()).status.phase).toBe("Pending");
    await setFailed(address);
    await sleep(cluster().clock, 20_000);
    expect((await run.pod()).status).toMatchObject({ phase: "Failed", message: "ours" });
  });

  rule("a deadline fails a pod that cannot pull, in the kubelet's words", async () => {
    const run = await start(steps.missingImage);
    await setDeadline(await fenced(run, cannotPull));
    const message = "Pod was active on the node longer than the specified deadline";
    await run.pod(0, (pod) =>
      expect(pod.status).toMatchObject({ phase: "Failed", reason: "DeadlineExceeded", message }),
    );
  });

  rule(
    "a deadline alone does not promptly fail a pod that waits for a mount; with a Failed status it does",
    async () => {
      const run = await start(steps.secretVolume("keys"));
      const address = await fenced(run, warned(run, 'secret "keys" not found'));
      await setDeadline(address);
      await sleep(cluster().clock, 8000);
      expect((await run.pod()).status.phase).toBe("Pending");
      await setFailed(address);
      await sleep(cluster().clock, 15_000);
      await run.pod(0, (pod) => expect(pod.status.phase).toBe("Failed"));
    },
  );

  for (const use of ["secretVolume", "secretVariable"]) {
    rule(`a Secret that arrives late is picked up (${use})`, async () => {
      const run = await start(steps[use]("late"));
      await run.pod(0, warned(run, 'secret "late" not found'));
      const { metadata, status } = await run.pod(0, (pod) => expect(pod.status.startTime).toBeDefined());
      await createSecret(cluster(), run.namespace, "late");
      expect(await run.end()).toBe("Succeeded");
      const after = await run.pod();
      expect([after.metadata.uid, after.status.startTime]).toEqual([metadata.uid, status.startTime]);
    });
  }

  rule("a sidecar that has outlived main is killed when its image changes, and the pod fails", async () => {
    const run = await start(steps.outlived());
    const pod = await run.pod(0, (pod) => expect(stateOf(pod.status, "wait")?.terminated).toBeDefined());
    expect([pod.status.phase, Object.keys(stateOf(pod.status, "proxy"))]).toEqual(["Running", ["running"]]);
    const containers = [{ name: "proxy", image: "example.invalid/NoImage" }];
    await cluster().client.patch(run.podAddress(pod), { spec: { containers } }, STRATEGIC_PATCH);
    const { status } = await run.pod(0, (pod) => expect(pod.status.phase).toBe("Failed"));
    expect(["main", "proxy"].map((name) => stateOf(status, name).terminated?.exitCode)).toEqual([0, 137]);
  });

  rule("a deleted pod is Failed before it goes", async () => {
    const run = await start(steps.missingImage);
    const address = await fenced(run, cannotPull);
    const { resourceVersion } = (await cluster().client.delete(address)).metadata;
    let last;
    for await (last of cluster().client.watch({ ...address, name: undefined }, { resourceVersion })) {
      if (last.type === "DELETED") break;
    }
    expect(last.object.status.phase).toBe("Failed");
    expect(mainState(last.object).terminated).toMatchObject({ exitCode: 137, reason: "ContainerStatusUnknown" });
  });
}
