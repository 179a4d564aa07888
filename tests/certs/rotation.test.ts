import { setTimeout as realSleep } from "node:timers/promises";
import { afterEach, expect, test } from "@jest/globals";
import { pino } from "pino";
import { CaBundle, OVERLAP } from "../../certs/ca-bundle.ts";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { certificatesIn, fromBase64, isSignedBy, toBase64 } from "../../certs/pem.ts";
import { startRotation } from "../../certs/rotation.ts";
import { startCertificates } from "../../cli/certificates.ts";
import { KubeClient } from "../../kube/client.ts";
import { mutatingWebhooks, secrets, validatingWebhooks } from "../../core/objects/resources.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { handshake } from "./handshake.ts";

const HOST = "webhook.default.svc";
const MINUTE = 60_000;
/** How far behind the slowest API server's view of the caBundle is. */
const LAG = 5000;
const secret = { resource: secrets, namespace: "default", name: "tls" };
const [mutating, validating] = [mutatingWebhooks, validatingWebhooks].map((resource) => ({ resource, name: "sw" }));
const replicas = [];
afterEach(() => replicas.splice(0).forEach((replica) => replica.stop()));

const known = new Map();
const parsed = (pem) => known.get(pem) ?? known.set(pem, certificatesIn(pem)).get(pem);

async function install(data = {}) {
  const clock = new VirtualClock();
  const api = new ApiServer(clock);
  const admin = new KubeClient(api.transport, clock);
  const logged = [];
  const log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
  const webhooks = ["a.stallwatch.io", "b.stallwatch.io"].map((name) => ({ name, clientConfig: { url: "https://x" } }));
  const configure = ({ resource }) => admin.create({ resource }, { metadata: { name: "sw" }, webhooks });
  await admin.create({ ...secret, name: undefined }, { metadata: { name: "tls" }, data });
  await Promise.all([mutating, validating].map(configure));

  const faults = { refused: /^$/, writes: 0 };
  const transport = (request) => {
    if (request.method !== "GET") faults.writes++;
    const isRefused = faults.refused.test(`${request.method} ${request.path}`);
    return isRefused ? Promise.reject(new Error("connection refused")) : api.transport(request);
  };
  const bundles = () =>
    [mutating, validating]
      .flatMap(({ resource }) => api.store.list({ plural: resource.plural }))
      .flatMap(({ webhooks }) => webhooks.map(({ clientConfig }) => parsed(fromBase64(clientConfig.caBundle))));
  const isTrusted = (replica, held = bundles()) =>
    held.every((bundle) => bundle.some((one) => isSignedBy(parsed(replica.current().cert)[0], one)));

  /** Moments at which an API server, up to date or not, would have refused a replica. */
  const refusals = [];
  let history;
  function audit() {
    if (!history) return;
    history.push({ at: clock.now(), held: bundles() });
    const stale = history.findLast(({ at }) => at <= clock.now() - LAG) ?? history[0];
    if (!replicas.every((one) => isTrusted(one) && isTrusted(one, stale.held))) refusals.push(clock.now());
  }
  /** Keys are made in real time, so this gives up by the real clock. */
  async function until(condition, step = 500) {
    for (const deadline = performance.now() + 50_000; !condition(); await realSleep(10)) {
      if (performance.now() > deadline) throw new Error(`never came true: ${condition}`);
      await clock.advance(step);
      audit();
    }
  }
  const pass = (span, step, end = clock.now() + span) => until(() => clock.now() >= end, step);

  async function start(supply = undefined) {
    const client = new KubeClient(transport, clock);
    const flags = { tlsSecret: "tls", service: "webhook", webhookConfiguration: "sw" };
    const starting = supply
      ? startRotation({ client, supply, bundle: new CaBundle(client, "sw", log), log })
      : startCertificates(flags, { client, namespace: "default", log });
    let isDone = false;
    starting.catch(() => {}).finally(() => (isDone = true));
    await until(() => isDone, 100);
    const replica = await starting;
    replica.onChange(audit);
    replicas.push(replica);
    return replica;
  }

  const stored = (key) => fromBase64(api.store.get({ plural: "secrets", ...secret })?.data?.[key]);
  return {
    ...{ admin, clock, faults, logged, refusals, bundles, configure, isTrusted, pass, start, stored, until },
    beginAudit: () => (history = [{ at: -Infinity, held: bundles() }]),
    allServe: (cert) => replicas.every((replica) => replica.current().cert === cert),
  };
}

const born = new VirtualClock().now();
const [authority, other] = await Promise.all([issueAuthority(born), issueAuthority(born)]);
const [serving, otherServing] = await Promise.all([authority, other].map((one) => issueServing(one, [HOST], born)));
const dataOf = (ca, leaf) =>
  Object.fromEntries(
    Object.entries({ "ca.crt": ca.cert, "ca.key": ca.key, "tls.crt": leaf.cert, "tls.key": leaf.key }).map(
      ([key, value]) => [key, toBase64(value)],
    ),
  );

async function running(count = 2, data = dataOf(authority, serving)) {
  const cluster = await install(data);
  for (let made = 0; made < count; made++) await cluster.start();
  cluster.beginAudit();
  return cluster;
}

test("replicas that race for an empty Secret all serve the one winner's certificate", async () => {
  const cluster = await install();
  await Promise.all([cluster.start(), cluster.start(), cluster.start()]);
  expect(cluster.logged.filter(({ msg }) => msg === "certificate issued")).toHaveLength(1);
  expect(cluster.allServe(cluster.stored("tls.crt"))).toBe(true);
  expect(cluster.bundles().map((bundle) => bundle.join(""))).toEqual(Array(4).fill(cluster.stored("ca.crt")));
});

test("at rest nothing is written", async () => {
  const cluster = await running();
  const { writes } = cluster.faults;
  await cluster.pass(30 * MINUTE, MINUTE);
  expect(cluster.faults.writes).toBe(writes);
});

test("an ageing certificate is renewed under the same authority, with no refusal", async () => {
  const old = await issueServing(authority, [HOST], born - 110 * MINUTE, 180 * MINUTE);
  const cluster = await running(2, dataOf(authority, old));
  expect(cluster.allServe(old.cert)).toBe(true);
  await cluster.pass(10 * MINUTE, MINUTE);
  await cluster.until(() => cluster.stored("tls.crt") !== old.cert && cluster.allServe(cluster.stored("tls.crt")));
  expect(cluster.stored("ca.crt")).toBe(authority.cert);
  expect(cluster.refusals).toEqual([]);
});

test("an ageing authority is replaced with no refusal, and leaves the caBundle after the overlap", async () => {
  const old = await issueAuthority(born - 110 * MINUTE, 180 * MINUTE);
  const cluster = await running(2, dataOf(old, await issueServing(old, [HOST], born)));
  await cluster.pass(9 * MINUTE, MINUTE);
  await cluster.until(() => cluster.stored("ca.crt") !== old.cert);
  await cluster.start(); // One that joins in the middle.
  await cluster.until(() => cluster.allServe(cluster.stored("tls.crt")));
  expect(cluster.bundles()[0]).toHaveLength(2);

  await cluster.pass(OVERLAP + 2 * MINUTE, 30_000);
  expect(cluster.bundles().map((bundle) => bundle.join(""))).toEqual(Array(4).fill(cluster.stored("ca.crt")));
  expect(cluster.refusals).toEqual([]);
});

test.each([
  ["emptied", ({ admin }) => admin.patch(secret, { data: null })],
  ["overwritten with rubbish", ({ admin }) => admin.patch(secret, { data: { "ca.key": "AAAA", "tls.crt": "AAAA" } })],
  ["deleted", async ({ admin }) => admin.delete(secret, (await admin.get(secret)).metadata.uid)],
  ["restored from another cluster", ({ admin }) => admin.patch(secret, { data: dataOf(other, otherServing) })],
])("a Secret that is %s leads to a new certificate and no refusal", async (_name, damage) => {
  const cluster = await running();
  await damage(cluster);
  await cluster.until(() => cluster.stored("tls.crt") !== serving.cert && cluster.allServe(cluster.stored("tls.crt")));
  expect(cluster.refusals).toEqual([]);
});

test.each([
  ["removed", undefined],
  ["rubbish", toBase64("Cg==")],
  ["another's", toBase64(other.cert)],
])(
  "a caBundle that is %s is repaired within a second, and the rest of the webhook is kept",
  async (_name, caBundle) => {
    const cluster = await running();
    await cluster.pass(5000);
    const webhook = { name: "a.stallwatch.io", timeoutSeconds: 7, clientConfig: { url: "https://y", caBundle } };
    await cluster.admin.patch(validating, { webhooks: [webhook] });
    await cluster.clock.advance(1000);
    expect(cluster.isTrusted(replicas[0])).toBe(true);
    expect((await cluster.admin.get(validating)).webhooks).toMatchObject([
      { timeoutSeconds: 7, clientConfig: { url: "https://y" } },
    ]);
  },
);

test("a configuration that is created after the start gets its caBundle", async () => {
  const cluster = await install(dataOf(authority, serving));
  await cluster.admin.delete(mutating, (await cluster.admin.get(mutating)).metadata.uid);
  const replica = await cluster.start();
  await cluster.pass(5000);
  await cluster.configure(mutating);
  await cluster.clock.advance(1000);
  expect(cluster.bundles()).toHaveLength(4);
  expect(cluster.isTrusted(replica)).toBe(true);
});

test("while one caBundle cannot be written, the old certificate stays in service", async () => {
  const cluster = await running();
  cluster.faults.refused = /^PATCH .*validating/;
  await cluster.admin.patch(secret, { data: dataOf(other, otherServing) });
  await cluster.pass(2 * OVERLAP, 30_000);
  expect(cluster.allServe(serving.cert)).toBe(true);
  expect(cluster.logged.at(-1)).toMatchObject({ error: "connection refused" });

  cluster.faults.refused = /^$/;
  await cluster.until(() => cluster.allServe(otherServing.cert));
  expect(cluster.refusals).toEqual([]);
});

test("replicas whose mounted Secret changes minutes apart do not fight over the caBundle", async () => {
  const cluster = await install();
  const offers = [0, 1].map(() => ({ ...serving, authorities: authority.cert }));
  for (const index of [0, 1]) await cluster.start({ read: async () => ({ offer: offers[index], freshFor: 2000 }) });
  cluster.beginAudit();
  const { writes } = cluster.faults;
  for (const index of [0, 1]) {
    offers[index] = { ...otherServing, authorities: other.cert };
    await cluster.pass(3 * MINUTE, 4000);
  }
  expect(cluster.allServe(otherServing.cert)).toBe(true);
  await cluster.pass(OVERLAP, 30_000);
  expect(cluster.bundles()[0].join("")).toBe(other.cert);
  expect(cluster.faults.writes - writes).toBe(4);
  expect(cluster.refusals).toEqual([]);
});

test("with the API server away at the start, it gives up and says why", async () => {
  const cluster = await install();
  cluster.faults.refused = /./;
  await expect(cluster.start()).rejects.toThrow("connection refused");
});

test("OpenSSL accepts either authority's certificate from a bundle that holds both", async () => {
  const authorities = await Promise.all([issueAuthority(Date.now()), issueAuthority(Date.now())]);
  const bundle = authorities.map(({ cert }) => cert).join("");
  for (const one of authorities)
    await expect(handshake(await issueServing(one, [HOST], Date.now()), bundle, HOST)).resolves.toBeUndefined();
});
