// The commands that read a cluster, against the simulated one over HTTPS.
import { gunzipSync } from "node:zlib";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import { file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { oneStep, steps } from "../support/workflows.ts";

const clock = new VirtualClock();
const sandbox = startSandbox(clock);
const kubeconfig = file("");
const inTeam = ["--kubeconfig", kubeconfig, "-n", "team"];
const create = (plural, object, namespace = "team") => clock.run(sandbox.client.create({ plural, namespace }, object));
const submit = (name, template, rest = {}) =>
  create("workflows", {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Workflow",
    metadata: { name },
    spec: oneStep(template),
    ...rest,
  });
const policy = "deadlines: { ImageNotFound: 1h }";
let forbidden = /^$/;
let api;

beforeAll(async () => {
  const refusal = { status: 403, headers: {}, body: ["forbidden"] };
  const transport = async (request) => (forbidden.test(request.path) ? refusal : sandbox.api.transport(request));
  api = await serveOverHttps(transport, await loopbackIdentity());
  await api.writeKubeconfig(kubeconfig);
  const metadata = { name: "team", labels: { "stallwatch.io/mode": "observe" } };
  await clock.run(sandbox.client.create({ plural: "namespaces" }, { metadata }));
  const labels = { "app.kubernetes.io/name": "stallwatch", "app.kubernetes.io/component": "policy" };
  await create("configmaps", { metadata: { name: "policy", labels }, data: { "policy.yaml": policy } });
  await submit("typo", { container: { ...steps.missingImage.container, args: ["hunter2"] } });
  await submit("fine", steps.runsFor(3600));
  await clock.advance(240_000);
}, 180_000);

afterAll(async () => {
  sandbox.stop();
  await api.close();
});

test.each(["typo", "wf/typo", "pod/typo"])("explain %s uses the cluster's own policy", async (target) => {
  expect(await stepsOf("explain", target, ...inTeam)).toMatchObject([
    { pod: "typo", cause: "ImageNotFound", verdict: "wait" },
  ]);
});

test("explain with no name covers the namespace, and says what its mode means", async () => {
  const { out } = await stallwatch("explain", ...inTeam);
  expect(out).toMatch(/1h, set by the policy file.*the namespace only observes.*team\/fine .*not stalled/s);
  expect(await stepsOf("explain", "-A", "--kubeconfig", kubeconfig)).toHaveLength(2);
});

test("someone who may read only pods and Events still gets an answer", async () => {
  forbidden = /configmaps|workflows[/?]|namespaces\/team$/;
  const { out, err } = await stallwatch("explain", "typo", ...inTeam).finally(() => (forbidden = /^$/));
  expect(out).toContain("3m, set by the built-in default");
  expect(err).toMatch(/may not read Workflows.*may not read Namespaces.*may not read the cluster's policy/s);
});

test("a name that does not exist is an error", async () => {
  expect(await stallwatch("explain", "nope", ...inTeam)).toMatchObject({
    status: 2,
    err: expect.stringContaining("no workflow nope in namespace team"),
  });
});

test("policy reads the cluster's file and the namespace's mode", async () => {
  expect(JSON.parse((await stallwatch("policy", ...inTeam, "-o", "json")).out)).toMatchObject({
    policyFile: "ConfigMap team/policy",
    mode: "observe",
  });
});

test("a recording of the present replays to the same answer, without the arguments", async () => {
  const path = file("", "now.jsonl.gz");
  expect(await stallwatch("record", "typo", "--for", "0s", "--file", path, ...inTeam)).toMatchObject({ status: 0 });
  const recorded = gunzipSync(readFileSync(path)).toString();
  expect(recorded).toMatch(/^\{"version":1,"at":/);
  expect(recorded).not.toMatch(/hunter2|"fine"/);
  const [{ cause, since }] = await stepsOf("explain", "typo", ...inTeam);
  expect(await stepsOf("replay", path, "--policy", file(policy))).toMatchObject([{ cause, since }]);
});

test("record follows a workflow until it ends", async () => {
  await submit("brief", steps.runsFor(30));
  await clock.advance(5000);
  const path = file("");
  const recording = stallwatch("record", "brief", "--file", path, ...inTeam);
  await eventually(() => expect(readFileSync(path, "utf8")).toContain('"kind":"Pod","metadata"'));
  await clock.advance(120_000);
  expect(await recording).toMatchObject({ status: 0 });
  expect(readFileSync(path, "utf8")).toMatch(/"kind":"Workflow".*"phase":"Succeeded"/);
  expect(await stepsOf("replay", path)).toMatchObject([{ pod: "brief", verdict: "ok" }]);
});

test.each(["the node", "the annotation", "an Event"])("after the pod is gone, %s still tells why", async (trace) => {
  const name = trace.replace(" ", "-").toLowerCase();
  const [pod, message, at] = [
    `${name}-work-1`,
    "stallwatch: ConfigMissing: no secret (waited 5m; make it)",
    new Date(clock.now()).toISOString(),
  ];
  const node = {
    name: `${name}(0)`,
    type: "Pod",
    templateName: "work",
    phase: "Failed",
    finishedAt: at,
    message: trace === "the node" ? message : "",
  };
  const last = JSON.stringify({
    version: 1,
    nodeId: `${name}-1`,
    pod,
    cause: "ConfigMissing",
    phase: "Failed",
    message,
    at,
  });
  await submit(name, steps.succeeds, {
    metadata: {
      name,
      labels: { "workflows.argoproj.io/completed": "true" },
      annotations: trace === "the annotation" ? { "stallwatch.io/last-failure": last } : {},
    },
    status: { phase: "Failed", nodes: { [`${name}-1`]: node } },
  });
  const involvedObject = { kind: "Pod", namespace: "team", name: pod, uid: "gone" };
  if (trace === "an Event")
    await create("events", {
      metadata: { name },
      involvedObject,
      reason: "StepFailed",
      message,
      source: { component: "stallwatch" },
      lastTimestamp: at,
    });
  for (const target of [name, `pod/${pod}`])
    expect(await stepsOf("explain", target, ...inTeam)).toMatchObject([
      { pod, workflow: name, cause: "ConfigMissing", verdict: "fail", message },
    ]);
});
