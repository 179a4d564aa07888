// What only the simulated cluster can be asked to do. twins.test.ts has what it shares with a real one.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { kubeconfigTransport } from "../../cli/kubeconfig/transport.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { Client } from "../../sandbox/client.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { UPLOAD_SECONDS } from "../../sandbox/kubelet/pod-worker.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { loopOver, mainState, oneStep, steps, submit } from "../support/workflows.ts";
import { avoiding, preferring } from "./api-contract.ts";

const MINUTE = 60_000;
const secrets = { plural: "secrets", namespace: "default" };

async function started(spec, prepare = (kubelet) => void kubelet) {
  const clock = new VirtualClock();
  const sandbox = startSandbox(clock);
  prepare(sandbox.kubelet);
  const run = await submit({ ...sandbox, clock }, "default", spec);
  return { ...sandbox, clock, run };
}

const image = (name) => ({ container: { image: name } });
const volume = (source) => ({ ...steps.succeeds, volumes: [{ name: "data", ...source }] });

test.each([
  ["a missing tag", image("example.com/app:missing"), 'example.com/app:missing\\": failed to resolve'],
  ["a private repository", image("example.com/private/app:1"), "401 Unauthorized"],
  ["a rate limit", image("example.com/limited/app:1"), "429 Too Many Requests"],
  ["a bad image name", image("example.com/App:1"), "InvalidImageName"],
  ["a missing Secret", steps.secretVariable("db"), 'secret \\"db\\" not found'],
  ["a missing ConfigMap", volume({ configMap: { name: "rules" } }), 'volume \\"data\\" : configmap \\"rules\\" not'],
  ["an absent CSI driver", volume({ csi: { driver: "disks.test" } }), "driver name disks.test not found"],
  ["a missing claim", volume({ persistentVolumeClaim: { claimName: "scratch" } }), 'claim \\"scratch\\" not found'],
  ["an init container that cannot start", steps.initCannotStart, 'exec: \\"no-such-program\\"'],
])("%s is told in the pod's own words and at its own time", async (_name, step, words) => {
  const { clock, run } = await started(oneStep(step));
  await clock.advance(MINUTE);
  const [pod] = await run.pods();
  const story = JSON.stringify([pod.status, await run.eventsOf(pod)]);
  expect(story).toContain(words);
  expect(story).not.toMatch(/lab-node|127\.0\.0\.1:5000|absent/);
  for (const time of story.match(/(?!1970)\d{4}-\d\d-\d\dT[\d:.]+Z/g)) {
    expect(Date.parse(time)).toBeGreaterThanOrEqual(Date.parse(pod.metadata.creationTimestamp));
    expect(Date.parse(time)).toBeLessThanOrEqual(clock.now());
  }
});

test("the same input gives the same run, with pods spread over the machines", async () => {
  const story = async () => {
    const { clock, api } = await started(loopOver(["a", "b", "c"], steps.missingImage));
    await clock.advance(10 * MINUTE);
    return ["pods", "events", "workflows"].map((plural) => api.store.list({ plural }));
  };
  const first = await story();
  expect(await story()).toEqual(first);
  expect(new Set(first[0].map(({ spec }) => spec.nodeName)).size).toBe(3);
});

test("past its recording a pull is still tried every five minutes, and succeeds once the image is pushed", async () => {
  const { clock, api, kubelet, run } = await started(oneStep(steps.missingImage));
  await clock.advance(7 * MINUTE);
  const reasons = [];
  const stop = api.store.subscribe("pods", ({ object }) => reasons.push(mainState(object).waiting.reason));
  await clock.advance(10 * MINUTE);
  stop();
  expect(reasons).toEqual(["ErrImagePull", "ImagePullBackOff", "ErrImagePull", "ImagePullBackOff"]);
  kubelet.pushImage(steps.missingImage.container.image);
  expect(await clock.run(run.end(6 * MINUTE))).toBe("Succeeded");
});

test.each([
  ["sandbox", "failed to setup network for sandbox", 50],
  ["pull", "503 Service Unavailable", 4],
])("a machine with a %s fault keeps saying so, and its pod starts once it is mended", async (kind, words, times) => {
  const { clock, kubelet, run } = await started(oneStep(steps.succeeds), (kubelet) => kubelet.break("machine-2", kind));
  await clock.advance(10 * MINUTE);
  const [pod] = await run.pods();
  expect([pod.spec.nodeName, pod.status.phase]).toEqual(["machine-2", "Pending"]);
  const error = (await run.eventsOf(pod)).find(({ message }) => message.includes(words));
  expect(error.count).toBeGreaterThanOrEqual(times);
  kubelet.mend("machine-2");
  expect(await clock.run(run.end(6 * MINUTE))).toBe("Succeeded");
});

test.each([
  ["a pod goes to the sick machine, which looks empty", {}, "machine-1"],
  ["unless it prefers others", preferring(avoiding(["machine-1"], ["machine-2"])), "machine-3"],
  [
    "a preference that no machine meets changes nothing",
    preferring(avoiding(["machine-1"], ["machine-2"], ["machine-3"])),
    "machine-1",
  ],
  [
    "a host name comes before a preference",
    { nodeSelector: { "kubernetes.io/hostname": "machine-2" }, ...preferring(avoiding(["machine-2"])) },
    "machine-2",
  ],
  ["a pool takes the pods that select it", { nodeSelector: { pool: "gpu" } }, "gpu-1"],
  ["a selector that no machine meets leaves the pod unbound", { nodeSelector: { pool: "none" } }, undefined],
])("%s", async (_name, placement, machine) => {
  const { clock, run } = await started(oneStep(steps.succeeds, placement), (kubelet) => {
    kubelet.addPool({ pool: "gpu" }, ["gpu-1"]);
    kubelet.break("machine-1");
  });
  await clock.advance(MINUTE);
  expect((await run.pods())[0].spec.nodeName).toBe(machine);
});

test("wait can outlast main, and a sidecar outlasts both", async () => {
  const metadata = { annotations: { [UPLOAD_SECONDS]: "90" } };
  const { clock, run } = await started(oneStep(steps.outlived(), { metadata }));
  const running = async () =>
    (await run.pods())[0].status.containerStatuses.filter(({ state }) => state.running).map(({ name }) => name);
  await clock.advance(MINUTE);
  expect(await running()).toEqual(["proxy", "wait"]);
  await clock.advance(60 * MINUTE);
  expect(await running()).toEqual(["proxy"]);
  expect(await run.attempts()).toMatchObject([{ phase: "Running" }]);
});

test("a pod on a silent machine stays terminating", async () => {
  const { clock, client, kubelet, run } = await started(oneStep(steps.missingImage));
  await clock.advance(MINUTE);
  const [pod] = await run.pods();
  kubelet.silence(pod.spec.nodeName);
  await client.delete(run.podAddress(pod));
  await clock.advance(10 * MINUTE);
  expect(await run.pods()).toMatchObject([{ metadata: { uid: pod.metadata.uid }, status: pod.status }]);
});

test("a paused Argo notices nothing, and catches up when it resumes", async () => {
  const { clock, argo, run } = await started(oneStep(steps.succeeds));
  await clock.advance(1000);
  argo.pause();
  await clock.advance(10 * MINUTE);
  expect([(await run.pods())[0].status.phase, (await run.attempts())[0].phase]).toEqual(["Succeeded", "Pending"]);
  argo.resume();
  expect(await clock.run(run.end())).toBe("Succeeded");
});

test("Argo carries on after its watches are cut, and a deleted workflow takes its pods with it", async () => {
  const { clock, api, client, run } = await started(oneStep(steps.runsFor(30)));
  await clock.advance(MINUTE / 4);
  api.resetWatches();
  expect(await clock.run(run.end())).toBe("Succeeded");
  await client.delete(run.address);
  expect(await run.pods()).toEqual([]);
});

test("after compaction an old version and a continue token get 410", async () => {
  const api = new ApiServer(new VirtualClock());
  const client = new Client(api.transport);
  const { resourceVersion } = (await client.create(secrets, { metadata: { name: "a" } })).metadata;
  await client.create(secrets, { metadata: { name: "b" } });
  const page = await client.call("GET", secrets, undefined, { limit: 1 });
  api.compact();
  await expect(client.list(secrets, { continue: page.metadata.continue })).rejects.toMatchObject({ code: 410 });
  const { value } = await client.watch(secrets, { resourceVersion }).next();
  expect(value).toMatchObject({ type: "ERROR", object: { code: 410, reason: "Expired" } });
});

test.each([
  ["GET", "/apis/apps/v1/deployments"],
  ["GET", "/api/v1/namespaces/default/pods/a/log"],
  ["DELETE", "/api/v1/namespaces/default/pods"],
  ["PATCH", "/api/v1/namespaces/default"],
])("%s %s is not simulated, and gets 501", async (method, path) => {
  const { transport } = new ApiServer(new VirtualClock());
  const headers = { "content-type": "application/json-patch+json" };
  expect((await transport({ method, path, headers, signal: new AbortController().signal })).status).toBe(501);
});

test("over HTTPS, its kubeconfig is all that a client needs to write and to watch", async () => {
  const server = await serveOverHttps(new ApiServer(new VirtualClock()).transport, await loopbackIdentity());
  const folder = await mkdtemp(join(tmpdir(), "sandbox-"));
  try {
    await server.writeKubeconfig(join(folder, "kubeconfig"));
    const client = new Client(kubeconfigTransport(join(folder, "kubeconfig")));
    const change = client.watch(secrets, {}).next();
    await client.create(secrets, { metadata: { name: "a" }, stringData: { key: "é" } });
    expect((await change).value).toMatchObject({ type: "ADDED", object: { data: { key: "w6k=" } } });
    client.close();
  } finally {
    await server.close();
    await rm(folder, { recursive: true });
  }
});
