import { gzipSync } from "node:zlib";
import { describe, expect, test } from "@jest/globals";
import { W } from "../../sandbox/argo/workflow.ts";
import { answer, MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/workflows.ts";

const POLICY = "deadlines: { FailedMount: 1m, ErrImagePull: 1m }";
const stalls = oneStep(steps.secretVolume("absent"), { retryStrategy: { limit: 0 } });
const time = (at: number) => new Date(at).toISOString();

/** A step that is entitled to wait for ever, in namespace a. */
async function withVictim(through?) {
  const rig = openRig(POLICY);
  for (const namespace of ["a", "b"]) rig.setMode(namespace, "enforce");
  const victim = rig.submit(
    "a",
    "victim",
    oneStep({ ...steps.succeeds, schedulerName: "queue" }, { retryStrategy: { limit: 0 } }),
  );
  await rig.advance(15 * SECOND);
  rig.startWatchdog({ through });
  return { rig, victim, pod: victim.pods()[0] };
}

async function expectUntouched(rig: Rig, victim) {
  await rig.advance(4 * MINUTE);
  expect(victim.attempts()).toMatchObject([{ phase: "Pending" }]);
  expect(
    rig
      .writes()
      .filter(({ path }) =>
        /namespaces\/a\/(workflows\/victim|workflowtaskresults\/victim|pods\/victim-work)/.test(path),
      ),
  ).toEqual([]);
  expect(
    rig.store
      .list({ plural: "workflowtaskresults", namespace: "a" })
      .filter(({ metadata }) => metadata.name.startsWith("victim")),
  ).toEqual([]);
}

const markFor = (podUid: string, node, at: number) =>
  JSON.stringify({
    ...{ version: 1, cause: "ImageNotFound", phase: "Failed", message: "stallwatch: forged", at: time(at), podUid },
    ...{ nodeId: node.id, nodeStartedAt: time(Date.parse(node.startedAt)), order: "fence-first" },
    ...{ exitCode: "1", endRetries: true, machineLost: false },
  });

describe("what a submitter writes never reaches another step", () => {
  test("another's workflow label and node id", async () => {
    const { rig, victim, pod } = await withVictim();
    rig.submit("a", "rogue", stalls);
    await rig.advance(15 * SECOND);
    rig.sandbox.argo.pause(); // Argo itself believes these.
    const own = rig.store
      .list({ plural: "pods", namespace: "a" })
      .find(({ metadata }) => metadata.name.startsWith("rogue"));
    const { labels, annotations } = pod.metadata;
    rig.editPod(own, (old) => ({ ...old, metadata: { ...old.metadata, labels, annotations } }));
    await expectUntouched(rig, victim);
    expect(rig.logged("step failed")).toMatchObject([{ workflow: "rogue" }]);
  });

  test.each([
    ["in the same namespace, ending in its hash", "a", (name: string) => name.replace("-work-", "-other-")],
    ["in another namespace, under its very name", "b", (name: string) => name],
  ])("a stalled pod that claims another's workflow as its owner, %s", async (_name, namespace, rename) => {
    const { rig, victim, pod } = await withVictim();
    rig.sandbox.argo.pause();
    const { labels, annotations, ownerReferences } = pod.metadata;
    const spec = { ...pod.spec, schedulerName: undefined, volumes: [{ name: "v", secret: { secretName: "absent" } }] };
    const forged = rig.store.put("pods", {
      metadata: { namespace, name: rename(pod.metadata.name), labels, annotations, ownerReferences },
      spec,
      status: { phase: "Pending" },
    });
    await expectUntouched(rig, victim);

    const verdict = markFor(forged.metadata.uid, victim.attempts()[0], rig.clock.now());
    rig.editPod(forged, (old) => ({
      ...old,
      metadata: {
        ...old.metadata,
        labels: { ...labels, "stallwatch.io/enforcing": "true" },
        annotations: { ...annotations, "stallwatch.io/verdict": verdict },
      },
    }));
    await expectUntouched(rig, victim);
  });

  test("our label, a verdict and a countdown, given through podMetadata", async () => {
    const { rig, victim, pod } = await withVictim();
    const annotations = {
      "stallwatch.io/verdict": markFor(pod.metadata.uid, victim.attempts()[0], rig.clock.now()),
      "stallwatch.io/stall": "{}",
    };
    const rogue = rig.submit("a", "rogue", {
      ...oneStep(steps.runsFor(60)),
      podMetadata: { labels: { "stallwatch.io/enforcing": "true" }, annotations },
    });
    await expectUntouched(rig, victim);
    expect(rogue.phase()).toBe("Succeeded");
  });

  test.each([
    ["from another namespace", "b", (uid: string) => uid],
    ["about a namesake", "a", () => "another-uid"],
  ])("an Event %s", async (_name, namespace, uidOf) => {
    const { rig, victim, pod } = await withVictim();
    await rig.advance(SECOND);
    rig.store.put("events", {
      metadata: { namespace, name: "forged" },
      involvedObject: { kind: "Pod", namespace: "a", name: pod.metadata.name, uid: uidOf(pod.metadata.uid) },
      ...{ reason: "FailedScheduling", message: '0/1 nodes are available: persistentvolumeclaim "x" not found.' },
      ...{ firstTimestamp: time(rig.clock.now() - 60 * MINUTE), lastTimestamp: time(rig.clock.now()) },
    });
    await rig.advance(2 * MINUTE);
    await expectUntouched(rig, victim);
  });

  test("a stamp cannot get under a floor", async () => {
    const rig = openRig("limits: { FailedMount: { min: 5m } }");
    rig.setMode("a", "enforce");
    const annotations = {
      "stallwatch.io/policy":
        '{"version":1,"deadlines":{"VolumeSourceMissing":"0s"},"sources":{"VolumeSourceMissing":"workflow"}}',
    };
    const run = rig.submit("a", "job", { ...stalls, podMetadata: { annotations } });
    rig.startWatchdog();
    await rig.advance(4.9 * MINUTE);
    expect(run.failed()).toEqual([]);
  });
});

describe("a step that cannot be failed is reported, is left as it was, and holds up no other", () => {
  const compressed = (compressedNodes: string) => (workflow) => ({
    ...workflow,
    status: { phase: "Running", compressedNodes },
  });
  const refusing = (isRefused) => (server) => async (request) =>
    isRefused(request) ? answer(403, "forbidden") : server(request);
  const withoutPermission = (server) => async (request) => {
    const isAsked = /"resource":"workflows".*"namespace":"b"/.test(request.body ?? "");
    const body = (async function* () {
      yield '{"status":{"allowed":false}}';
    })();
    return isAsked ? { status: 201, headers: {}, body } : server(request);
  };

  test.each([
    ["nodes that cannot be decoded", "cannot be decoded", compressed("bm90IGd6aXA="), undefined],
    [
      "nodes past the limit",
      "32 MiB",
      compressed(gzipSync(Buffer.alloc(40 * 2 ** 20, " ")).toString("base64")),
      undefined,
    ],
    [
      "nodes that are not a map",
      "no node",
      (workflow) => ({ ...workflow, status: { phase: "Running", nodes: [7] } }),
      undefined,
    ],
    [
      "a workflow too large to write",
      "too large",
      (workflow) => ({ ...workflow, padding: "x".repeat(1_450_000) }),
      undefined,
    ],
    ["no permission to write workflows", "may not patch workflows", undefined, withoutPermission],
    ["no permission to read workflows", "403", undefined, refusing(({ path }) => path.includes("/b/workflows/"))],
    [
      "a policy that denies pod patches",
      "403",
      undefined,
      refusing(({ method, path }) => method === "PATCH" && path.includes("/b/pods/")),
    ],
  ])("%s", async (_name, reason, damage, through) => {
    const rig = openRig(POLICY);
    for (const namespace of ["a", "b"]) rig.setMode(namespace, "enforce");
    const [other, run] = [rig.submit("a", "job", stalls), rig.submit("b", "job", stalls)];
    await rig.advance(30 * SECOND);
    rig.sandbox.argo.pause();
    if (damage) run.edit(damage);
    const before = run.workflow();
    rig.startWatchdog({ through });
    await rig.advance(80 * SECOND);

    expect(other.failed()).toHaveLength(1);
    // Where only the attempt shows that the step cannot be failed, its countdown has been shown by then.
    const kept = ({ metadata, spec, status }) => [metadata.annotations, spec, { ...status, message: undefined }];
    if (damage) expect(run.workflow()).toBe(before);
    else expect(kept(run.workflow())).toEqual(kept(before));
    expect(run.pods()[0]).toMatchObject({
      metadata: { labels: { [`${W}completed`]: "false" } },
      status: { phase: "Pending" },
    });
    expect(rig.events("StepNotFailed").map(({ message }) => message)).toEqual([expect.stringContaining(reason)]);
  });

  test("if an admission policy undoes the fence, the watchdog does not flood the API server, and the step still ends", async () => {
    const rig = openRig(POLICY);
    rig.setMode("a", "enforce");
    const run = rig.submit("a", "job", stalls);
    const unfenced = (body) => body?.replace(`"${W}completed":"true"`, `"${W}completed":"false"`);
    rig.startWatchdog({ through: (server) => (request) => server({ ...request, body: unfenced(request.body) }) });
    await rig.advance(8 * MINUTE);
    expect(run.phase()).toBe("Failed");
    expect(rig.writes().length).toBeLessThan(40);
  });

  test("if the node write is denied for good after the pod was stopped, Argo is left to end the step", async () => {
    const rig = openRig(POLICY);
    rig.setMode("a", "enforce");
    const run = rig.submit("a", "job", stalls);
    rig.startWatchdog({ through: refusing(({ method, path }) => method === "PATCH" && path.includes("/workflows/")) });
    await rig.advance(8 * MINUTE);
    expect(run.phase()).toBe("Failed");
    expect(run.pods()[0].metadata.labels["stallwatch.io/enforcing"]).toBeUndefined();
  });
});

test("malformed pods, Events and namespaces do not stop the watchdog", async () => {
  const junk = [
    null,
    7,
    [],
    { metadata: 1 },
    { metadata: { name: {}, labels: [], ownerReferences: [null] }, spec: { containers: [1, {}] }, status: "x" },
  ];
  const lines = junk.map((object) => `${JSON.stringify({ type: "MODIFIED", object })}\n`).join("");
  const rig = openRig(POLICY);
  rig.setMode("a", "enforce");
  const run = rig.submit("a", "job", stalls);
  rig.startWatchdog({
    through: (server) => async (request) => {
      const response = await server(request);
      const body = (async function* () {
        if (request.path.includes("watch=true")) yield lines;
        yield* response.body;
      })();
      return { ...response, body };
    },
  });
  await rig.advance(90 * SECOND);
  expect(run.failed()).toHaveLength(1);
  expect(rig.logs.filter(({ level }) => level >= 40)).toEqual([]);
});

test("no credential or control character from the cluster reaches a log, an Event, the countdown or the node", async () => {
  const rig = openRig(POLICY);
  rig.setMode("a", "enforce");
  const run = rig.submit(
    "a",
    "job",
    oneStep({ ...steps.succeeds, volumes: [{ name: "v", csi: { driver: "vault" } }] }),
  );
  await rig.advance(15 * SECOND);
  rig.sandbox.kubelet.stop(); // Its own next Event would take this one's place.
  const { name, uid } = run.pods()[0].metadata;
  const message =
    'MountVolume.SetUp failed for volume "v" : Get "https://bob:hunter2@vault.test/a?sig=hunter2" password=hunter2 \u001b[2J {{workflow.name}}';
  const when = { firstTimestamp: time(rig.clock.now()), lastTimestamp: time(rig.clock.now() + 60 * MINUTE) };
  const planted = rig.store.put("events", {
    metadata: { namespace: "a", name: "e" },
    involvedObject: { kind: "Pod", namespace: "a", name, uid },
    reason: "FailedMount",
    message,
    count: 30, // An error that is reported once proves nothing.
    ...when,
  });
  rig.startWatchdog();
  await rig.advance(90 * SECOND);

  expect(run.failed()[0].message).toContain("vault.test");
  const events = rig.store.list({ plural: "events" }).filter((event) => event !== planted);
  const everything = JSON.stringify([
    rig.logs,
    events,
    run.workflow().status,
    run.workflow().metadata,
    run.pods()[0].metadata,
  ]);
  expect(everything).not.toMatch(/hunter2|\\u001b|\{\{/);
});
