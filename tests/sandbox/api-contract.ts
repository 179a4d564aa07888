// What stallwatch relies on in an API server. It runs against the simulated one and against the real one.
import { beforeAll, expect, test } from "@jest/globals";
import { STRATEGIC_PATCH } from "../../sandbox/api/patches.ts";
import { sleep } from "../../sandbox/clock.ts";
import { pathOf } from "../../sandbox/resources.ts";
import { readAll } from "../../sandbox/transport.ts";
import { BUSYBOX } from "../lab/images.ts";
import { type Cluster, until } from "../support/cluster.ts";

const ARGO = "argoproj.io/v1alpha1";
const OTHER_UID = "11111111-1111-4111-8111-111111111111";
const names = (objects) => objects.map(({ metadata }) => metadata.name);
const refusal = (code, reason?) => (reason ? { code, reason } : { code });

/** No scheduler takes these pods and no kubelet has this machine, so nobody else writes to them. */
export const idlePod = (metadata, spec = {}) => ({
  metadata,
  spec: { schedulerName: "nobody", containers: [{ name: "main", image: BUSYBOX }], ...spec },
});

/** A preferred term, with a requirement for each list of machines. */
export const avoiding = (...lists: string[][]) => ({
  weight: 100,
  preference: { matchFields: lists.map((values) => ({ key: "metadata.name", operator: "NotIn", values })) },
});
export const preferring = (...terms: object[]) => ({
  affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: terms } },
});

export function apiContract(cluster: () => Cluster) {
  let client, namespace;
  beforeAll(async () => {
    ({ client } = cluster());
    namespace = await cluster().namespace("contract");
  });
  const at = (plural, name?, subresource?) => ({ plural, namespace, name, subresource });
  const bodies = {
    pods: (metadata) => idlePod(metadata),
    configmaps: (metadata) => ({ metadata }),
    secrets: (metadata) => ({ metadata }),
    leases: (metadata) => ({ metadata }),
    workflows: (metadata) => ({ apiVersion: ARGO, kind: "Workflow", metadata, spec: {} }),
    workflowtaskresults: (metadata) => ({ apiVersion: ARGO, kind: "WorkflowTaskResult", metadata }),
  };
  const make = (plural, name, metadata = {}) => client.create(at(plural), bodies[plural]({ name, ...metadata }));
  const label = (labels, metadata = {}) => ({ metadata: { labels, ...metadata } });

  async function watched(address, query, count) {
    const seen = [];
    for await (const event of client.watch(address, query)) if (seen.push(event) === count) break;
    return seen;
  }

  test.each(Object.keys(bodies))("%s: a write needs the current version and the same object", async (plural) => {
    const first = await make(plural, "one");
    const one = at(plural, "one");
    const { uid, resourceVersion } = first.metadata;
    expect(first.metadata.creationTimestamp).toMatch(/T\d\d:\d\d:\d\dZ$/);
    await expect(make(plural, "one")).rejects.toMatchObject(refusal(409, "AlreadyExists"));

    const second = await client.patch(one, label({ a: "1", b: "2" }, { resourceVersion, uid }));
    expect(second.metadata.resourceVersion).not.toBe(resourceVersion);
    await expect(client.patch(one, label({ a: "3" }, { resourceVersion }))).rejects.toMatchObject(
      refusal(409, "Conflict"),
    );
    await expect(client.replace(one, first)).rejects.toMatchObject(refusal(409, "Conflict"));
    await expect(client.patch(one, label({ a: "3" }, { uid: OTHER_UID }))).rejects.toMatchObject(refusal(422));
    expect(await client.patch(one, label({ a: "1" }))).toEqual(second);
    expect((await client.replace(one, second)).metadata.resourceVersion).toBe(second.metadata.resourceVersion);
    expect((await client.patch(one, label({ a: null }))).metadata.labels).toEqual({ b: "2" });

    await expect(client.delete(one, { preconditions: { uid: OTHER_UID } })).rejects.toMatchObject(refusal(409));
    await client.delete(one, { preconditions: { uid } });
    await expect(client.get(one)).rejects.toMatchObject(refusal(404, "NotFound"));
    await expect(client.patch(one, label({ a: "1" }))).rejects.toMatchObject(refusal(404));
    expect((await make(plural, "one")).metadata.uid).not.toBe(uid);
  });

  test.each(["workflows", "leases"])("%s cannot be replaced without a version", async (plural) => {
    await make(plural, "blind");
    const blind = bodies[plural]({ name: "blind" });
    await expect(client.replace(at(plural, "blind"), blind)).rejects.toMatchObject(refusal(422));
  });

  test("a generated name is new each time, and a dry run stores nothing", async () => {
    const body = { metadata: { generateName: "made-" } };
    const made = [await client.create(at("secrets"), body), await client.create(at("secrets"), body)];
    expect(new Set(names(made)).size).toBe(2);
    const dry = await client.call("POST", at("secrets"), body, { dryRun: "All" });
    expect(dry.metadata.name).toMatch(/^made-\w{5}$/);
    await expect(client.get(at("secrets", dry.metadata.name))).rejects.toMatchObject(refusal(404));
  });

  test.each([
    ["a label value with a blank", { labels: { a: "b c" } }, 422],
    ["a label value of 64 characters", { labels: { a: "b".repeat(64) } }, 422],
    ["an annotation key with two slashes", { annotations: { "a/b/c": "" } }, 422],
    ["annotations over 256 KiB", { annotations: { a: "b".repeat(2 ** 18) } }, 422],
    ["a name in capitals", { name: "Bad" }, 422],
  ])("%s is refused", async (_name, metadata, code) => {
    await expect(make("configmaps", "bad", metadata)).rejects.toMatchObject(refusal(code));
  });

  test("a workflow too large for etcd is refused", async () => {
    await make("workflows", "large");
    const patch = { status: { message: "x".repeat(1.6 * 2 ** 20) } };
    await expect(client.patch(at("workflows", "large"), patch)).rejects.toThrow("too large");
  });

  test("nothing can be made in a namespace that does not exist", async () => {
    const nowhere = { plural: "configmaps", namespace: "nowhere" };
    await expect(client.create(nowhere, { metadata: { name: "a" } })).rejects.toMatchObject(refusal(404));
  });

  test("a lease's times need six fractional digits", async () => {
    const lease = (renewTime) => client.create(at("leases"), { metadata: { name: "timed" }, spec: { renewTime } });
    await expect(lease("2030-01-01T00:00:00.123Z")).rejects.toMatchObject(refusal(400));
    expect((await lease("2030-01-01T00:00:00.123000Z")).spec.renewTime).toBe("2030-01-01T00:00:00.123000Z");
  });

  test("a pod's status and its spec are written apart, and its deadline can only be shortened", async () => {
    await make("pods", "parts");
    const both = { spec: { activeDeadlineSeconds: 5 }, status: { phase: "Failed", message: "why" } };
    const viaStatus = await client.patch(at("pods", "parts", "status"), both);
    expect([viaStatus.spec.activeDeadlineSeconds, viaStatus.status.message]).toEqual([undefined, "why"]);
    const viaSpec = await client.patch(at("pods", "parts"), { ...both, status: { message: "other" } });
    expect([viaSpec.spec.activeDeadlineSeconds, viaSpec.status.message]).toEqual([5, "why"]);
    for (const spec of [{ activeDeadlineSeconds: 6 }, { activeDeadlineSeconds: 0 }, { schedulerName: "other" }]) {
      await expect(client.patch(at("pods", "parts"), { spec })).rejects.toMatchObject(refusal(422));
    }
  });

  test("a strategic patch changes one container's image and nothing else, at the version that it names", async () => {
    const containers = ["main", "proxy"].map((name) => ({ name, image: BUSYBOX, command: ["true"] }));
    const { metadata, spec } = await client.create(at("pods"), idlePod({ name: "pair" }, { containers }));
    const { uid, resourceVersion } = metadata;
    const patch = (container, metadata = {}) =>
      client.patch(at("pods", "pair"), { metadata, spec: { containers: [container] } }, STRATEGIC_PATCH);
    const image = "example.invalid/NoImage";

    const patched = await patch({ name: "proxy", image }, { uid, resourceVersion, annotations: { a: "b" } });
    expect(patched.spec.containers).toEqual([spec.containers[0], { ...spec.containers[1], image }]);
    expect(patched.metadata.annotations).toEqual({ a: "b" });
    const back = { name: "proxy", image: BUSYBOX };
    await expect(patch(back, { resourceVersion })).rejects.toMatchObject(refusal(409));
    await expect(patch(back, { uid: OTHER_UID })).rejects.toMatchObject(refusal(422));
    await expect(patch({ name: "proxy", command: ["false"] })).rejects.toMatchObject(refusal(422));
    await expect(patch({ name: "third", image })).rejects.toMatchObject(refusal(422));
    await expect(client.patch(at("pods", "pair"), { spec: { containers: [back] } })).rejects.toMatchObject(
      refusal(422),
    );
    expect((await patch(back)).spec).toEqual(spec);
  });

  test("a requirement on a machine's name takes one name, and a term takes several requirements", async () => {
    const create = (term) => client.create(at("pods"), idlePod({ name: "choosy" }, preferring(term)));
    await expect(create(avoiding(["a", "b"]))).rejects.toMatchObject(refusal(422));
    expect((await create(avoiding(["a"], ["b"]))).spec).toMatchObject(preferring(avoiding(["a"], ["b"])));
  });

  test("a deletion by force needs the version that it names", async () => {
    const pod = idlePod({ name: "judged" }, { nodeName: "no-such-machine" });
    const remove = ({ metadata: { uid, resourceVersion } }) =>
      client.delete(at("pods", "judged"), { gracePeriodSeconds: 0, preconditions: { uid, resourceVersion } });
    const first = await client.create(at("pods"), pod);
    const second = await client.patch(at("pods", "judged"), label({ a: "1" }));
    await expect(remove(first)).rejects.toMatchObject(refusal(409));
    await remove(second);
    await expect(client.get(at("pods", "judged"))).rejects.toMatchObject(refusal(404));
  });

  test("a finalizer holds a deleted object until it is removed", async () => {
    await make("pods", "held", { finalizers: ["example.com/hold"] });
    await client.delete(at("pods", "held"));
    expect((await client.get(at("pods", "held"))).metadata.deletionTimestamp).toBeDefined();
    await client.patch(at("pods", "held"), { metadata: { finalizers: null } });
    await expect(client.get(at("pods", "held"))).rejects.toMatchObject(refusal(404));
  });

  test("a bound pod waits for its kubelet unless its grace period is zero", async () => {
    await client.create(at("pods"), idlePod({ name: "bound" }, { nodeName: "no-such-machine" }));
    const { metadata } = await client.delete(at("pods", "bound"));
    expect(metadata.deletionGracePeriodSeconds).toBe(30);
    expect(Date.parse(metadata.deletionTimestamp) - Date.parse(metadata.creationTimestamp)).toBeGreaterThanOrEqual(
      30_000,
    );
    await client.get(at("pods", "bound"));
    await client.delete(at("pods", "bound"), { gracePeriodSeconds: 0 });
    await expect(client.get(at("pods", "bound"))).rejects.toMatchObject(refusal(404));
  });

  test("label selectors", async () => {
    await make("configmaps", "red", { labels: { set: "colours", colour: "red" } });
    await make("configmaps", "blue", { labels: { set: "colours", colour: "blue" } });
    await make("configmaps", "plain", { labels: { set: "colours" } });
    const select = async (term) => names(await client.list(at("configmaps"), { labelSelector: `set=colours,${term}` }));
    expect(await select("colour")).toEqual(["blue", "red"]);
    expect(await select("!colour")).toEqual(["plain"]);
    expect(await select("colour==red")).toEqual(["red"]);
    expect(await select("colour!=red")).toEqual(["blue", "plain"]);
    expect(await select("colour in (red, green)")).toEqual(["red"]);
    expect(await select("colour notin (red,blue)")).toEqual(["plain"]);
    await expect(select("colour=(")).rejects.toMatchObject(refusal(400));
  });

  test("field selectors, in one namespace and in all", async () => {
    const { uid } = (await make("pods", "subject")).metadata;
    const involvedObject = { kind: "Pod", namespace, name: "subject", uid };
    await client.create(at("events"), { metadata: { name: "about" }, involvedObject, reason: "Test" });
    const select = async (address, fieldSelector) => names(await client.list(address, { fieldSelector }));
    expect(await select({ plural: "events" }, `involvedObject.kind=Pod,involvedObject.uid=${uid}`)).toEqual(["about"]);
    expect(await select(at("events"), "involvedObject.name=subject,involvedObject.kind!=Pod")).toEqual([]);
    expect(await select(at("pods"), "metadata.name=subject,status.phase!=Failed")).toEqual(["subject"]);
    expect(await select(at("pods"), "metadata.name=subject,status.phase=Running")).toEqual([]);
    await expect(select(at("workflows"), "status.phase=Running")).rejects.toMatchObject(refusal(400));
    const astray = { metadata: { name: "astray" }, involvedObject: { ...involvedObject, namespace: "default" } };
    await expect(client.create(at("events"), astray)).rejects.toMatchObject(refusal(422));
  });

  test("an Event about a Node, which has no namespace, belongs in the default one", async () => {
    const event = {
      metadata: { generateName: "machine-" },
      involvedObject: { kind: "Node", namespace: "", name: "m" },
    };
    const create = (namespace) => client.call("POST", { plural: "events", namespace }, event, { dryRun: "All" });
    expect((await create("default")).involvedObject.kind).toBe("Node");
    await expect(create(namespace)).rejects.toMatchObject(refusal(422));
  });

  test("every page of a list is from the moment of the first, and its items do not name their kind", async () => {
    for (const name of ["p3", "p1", "p2"]) await make("configmaps", name, { labels: { set: "pages" } });
    const page = (query) =>
      client.call("GET", at("configmaps"), undefined, { labelSelector: "set=pages", limit: 2, ...query });
    const first = await page({});
    await client.delete(at("configmaps", "p3"));
    await make("configmaps", "p4", { labels: { set: "pages" } });
    const second = await page({ continue: first.metadata.continue });
    expect([names(first.items), names(second.items)]).toEqual([["p1", "p2"], ["p3"]]);
    expect(second.metadata.resourceVersion).toBe(first.metadata.resourceVersion);
    expect(first.items[0].kind).toBeUndefined();
  });

  test("a watch resumes from a version, and an object that leaves its selector is DELETED as it last matched", async () => {
    const { resourceVersion } = (await make("pods", "moving")).metadata;
    const moving = at("pods", "moving");
    await client.patch(moving, label({ in: "yes" }));
    await client.patch(moving, label({ step: "2" }));
    const left = await client.patch(moving, label({ in: "no" }));
    await client.patch(moving, label({ step: "3" }));
    const watching = watched(at("pods"), { resourceVersion, labelSelector: "in=yes" }, 4);
    await client.patch(moving, label({ in: "yes" }));
    const seen = await watching;
    expect(seen.map(({ type }) => type)).toEqual(["ADDED", "MODIFIED", "DELETED", "ADDED"]);
    expect(seen[2].object.metadata).toMatchObject({
      labels: { in: "yes" },
      resourceVersion: left.metadata.resourceVersion,
    });
  });

  test("a watch with no version begins with what exists, and ends at its time-out", async () => {
    await make("secrets", "present");
    const seen = await watched(at("secrets"), { fieldSelector: "metadata.name=present", timeoutSeconds: 1 }, 2);
    expect(seen).toMatchObject([{ type: "ADDED", object: { kind: "Secret", metadata: { name: "present" } } }]);
  });

  test("a watch whose selector lets nothing through is moved on by a bookmark before it ends", async () => {
    const { resourceVersion } = (await make("pods", "marker")).metadata;
    const query = { resourceVersion, labelSelector: "nothing", allowWatchBookmarks: true, timeoutSeconds: 5 };
    const bookmarked = async () => {
      const watching = watched(at("pods"), query, 1);
      await sleep(cluster().clock, 1000);
      const passed = await client.patch(at("pods", "marker"), label({ at: String(cluster().clock.now()) }));
      const [{ type, object }] = await watching;
      expect(type).toBe("BOOKMARK");
      expect(Number(object.metadata.resourceVersion)).toBeGreaterThanOrEqual(Number(passed.metadata.resourceVersion));
    };
    // A real server does not promise one for every watch.
    await until(cluster(), bookmarked, 45_000);
  });

  test("an answer is dated by the cluster's clock", async () => {
    const { transport, clock } = cluster();
    const before = clock.now();
    const signal = new AbortController().signal;
    const response = await transport({ method: "GET", path: pathOf(at("leases")), headers: {}, signal });
    await readAll(response.body);
    expect(Date.parse(response.headers.date)).toBeGreaterThan(before - 2000);
    expect(Date.parse(response.headers.date)).toBeLessThan(clock.now() + 1000);
  });

  test("an administrator's access review is allowed", async () => {
    const review = { spec: { resourceAttributes: { verb: "patch", resource: "pods" } } };
    expect((await client.create({ plural: "selfsubjectaccessreviews" }, review)).status.allowed).toBe(true);
  });
}
