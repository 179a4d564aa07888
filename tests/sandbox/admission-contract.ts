// How an API server calls webhooks. It runs against the simulated one and against the real one.
import { once } from "node:events";
import https from "node:https";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { issueAuthority } from "../../certs/issue.ts";
import { readAll } from "../../sandbox/transport.ts";
import { type Cluster, until } from "../support/cluster.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { avoiding, idlePod, preferring } from "./api-contract.ts";

const patching = (...operations) => ({
  allowed: true,
  patchType: "JSONPatch",
  patch: btoa(JSON.stringify(operations)),
});
const stamp = patching({ op: "add", path: "/metadata/annotations", value: { stamped: "yes" } });
const answers = {
  stamp,
  update: stamp,
  append: patching({
    op: "add",
    path: "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/-",
    value: avoiding(["b"]),
  }),
  untrusted: stamp,
  "wrong-uid": { ...stamp, uid: "another" },
  "bad-patch": patching({ op: "add", path: "/metadata/annotations/a~1b", value: "" }),
  deny: { allowed: false, status: { code: 422, message: "not like that" } },
};

export function admissionContract(cluster: () => Cluster) {
  const requests = [];
  let server, client, watched, unwatched;
  const kinds = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];

  // A pod's `case` label picks the webhook that it is sent to.
  const create = (name, namespace = watched, query = {}) => {
    const pod = idlePod({ generateName: "pod-", labels: { case: name } });
    return client.call("POST", { plural: "pods", namespace }, pod, query);
  };

  beforeAll(async () => {
    ({ client } = cluster());
    const identity = await loopbackIdentity();
    server = https.createServer(identity, async (incoming, response) => {
      const { request, ...envelope } = JSON.parse(await readAll(incoming.setEncoding("utf8")));
      requests.push(request);
      const answer = answers[request.object.metadata.labels.case];
      if (!answer) return;
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ ...envelope, response: { uid: request.uid, ...answer } }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    watched = await cluster().namespace("watched", { labels: { contract: "admission" } });
    unwatched = await cluster().namespace("unwatched");

    const webhook = (name, { ca = identity.ca, ...rest } = {}) => ({
      name: `${name}.example.com`,
      clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(ca) },
      rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }],
      namespaceSelector: { matchExpressions: [{ key: "contract", operator: "In", values: ["admission"] }] },
      objectSelector: { matchLabels: { case: name } },
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      failurePolicy: "Ignore",
      timeoutSeconds: 30,
      ...rest,
    });
    const mutating = [
      ...["stamp", "append", "wrong-uid", "bad-patch"].map((name) => webhook(name)),
      webhook("update", {
        rules: [{ operations: ["UPDATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }],
      }),
      webhook("untrusted", { ca: (await issueAuthority(Date.now())).cert, failurePolicy: "Fail" }),
      webhook("silent", { timeoutSeconds: 1 }),
    ];
    await client.create({ plural: kinds[0] }, { metadata: { name: "contract" }, webhooks: mutating });
    await client.create({ plural: kinds[1] }, { metadata: { name: "contract" }, webhooks: [webhook("deny")] });
    // A real API server takes a moment to read its new configuration.
    await until(cluster(), async () => {
      expect((await create("stamp")).metadata.annotations).toBeDefined();
      await expect(create("deny")).rejects.toThrow();
    });
  });

  afterAll(async () => {
    for (const plural of kinds) await client.delete({ plural, name: "contract" });
    server.close();
    server.closeAllConnections();
  });

  test("a mutating webhook sees the pod before it has a name or a UID, and its patch is applied", async () => {
    expect((await create("stamp", watched, { dryRun: "All" })).metadata.annotations).toEqual({ stamped: "yes" });
    const { object, ...request } = requests.at(-1);
    expect(request).toMatchObject({
      operation: "CREATE",
      namespace: watched,
      dryRun: true,
      kind: { group: "", version: "v1", kind: "Pod" },
      resource: { resource: "pods" },
      userInfo: { username: "admin" },
    });
    expect([object.kind, object.metadata.name, object.metadata.uid]).toEqual(["Pod", undefined, undefined]);
  });

  test("it is not called for another namespace, another object or another operation", async () => {
    const { name } = (await create("stamp")).metadata;
    const calls = requests.length;
    await create("stamp", unwatched);
    await create("unselected");
    await client.patch({ plural: "pods", namespace: watched, name }, { metadata: { labels: { a: "b" } } });
    expect(requests).toHaveLength(calls);
  });

  test("a patch can add to the end of a list", async () => {
    const pod = idlePod({ generateName: "pod-", labels: { case: "append" } }, preferring(avoiding(["a"])));
    const { spec } = await client.create({ plural: "pods", namespace: watched }, pod);
    expect(spec).toMatchObject(preferring(avoiding(["a"]), avoiding(["b"])));
  });

  test("a dry run that adds the label of a webhook is answered by it, and changes nothing", async () => {
    const pod = await create("unselected");
    const address = { plural: "pods", namespace: watched, name: pod.metadata.name };
    const answer = await client.call("PATCH", address, { metadata: { labels: { case: "update" } } }, { dryRun: "All" });
    expect(answer.metadata.annotations).toEqual({ stamped: "yes" });
    expect(requests.at(-1)).toMatchObject({ operation: "UPDATE", dryRun: true });
    expect(await client.get(address)).toEqual(pod);
  });

  test.each(["silent", "wrong-uid"])("under Ignore, a %s webhook lets the pod in unchanged", async (name) => {
    expect((await create(name)).metadata.annotations).toBeUndefined();
  });

  test.each([
    ["under Fail, a certificate from another CA refuses the pod", "untrusted", 500, "certificate"],
    ["even under Ignore, a patch that does not apply refuses the pod", "bad-patch", 500, "does not apply"],
    ["a validating webhook's denial reaches the caller", "deny", 422, "denied the request: not like that"],
  ])("%s", async (_title, name, code, text) => {
    await expect(create(name)).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
  });
}
