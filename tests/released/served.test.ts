// The built program meets a cluster as an earlier release left it.
import { once } from "node:events";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { systemClock } from "../../kube/clock.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { file, stallwatch } from "../cli/command-line.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { startProgram } from "../support/program.ts";
import { RELEASE_0_1_0, RELEASE_0_2_0, RELEASES, withoutProse } from "./release.ts";

const { getPath, readJson } = RELEASE_0_1_0;
const THEN = Date.parse("2026-12-26T08:53:10Z");
const identity = await loopbackIdentity();
const servers = [];
afterAll(() => Promise.all(servers.map((server) => server.close())));

/** Gives the API server, and the flags that reach it. */
async function clusterOf(clock, ...objects) {
  const api = new ApiServer(clock);
  for (const object of objects) api.store.put(`${object.kind.toLowerCase()}s`, object);
  const [server, kubeconfig] = [await serveOverHttps(api.transport, identity), file("")];
  servers.push(server);
  await server.writeKubeconfig(kubeconfig);
  return { api, flags: ["--kubeconfig", kubeconfig] };
}

async function printed(objects, ...args) {
  const { flags } = await clusterOf(new VirtualClock(THEN), ...objects);
  return JSON.parse((await stallwatch(...args, ...flags, "-o", "json")).out);
}

const { items } = readJson("stored/dump.json");

test("status says what 0.1.0 said", async () => {
  expect(await printed(items, "status", "-A")).toMatchObject(readJson("stored/status.json"));
});

test("status says what 0.2.0 said", async () => {
  const expected = RELEASE_0_2_0.readJson("output/status-live.json");
  // The dump is later than that output. This is the state of the refused step at the time.
  const refused = RELEASE_0_2_0.readObjects("workflows").find(
    ({ metadata }) => "stallwatch.io/stall" in metadata.annotations,
  );
  const others = RELEASE_0_2_0.readObjects("dump").filter(
    ({ kind, metadata }) => kind === "Namespace" || metadata.namespace === "lock",
  );
  const { flags } = await clusterOf(new VirtualClock(Date.parse("2027-01-08T12:12:18Z")), refused, ...others);
  expect(JSON.parse((await stallwatch("status", "-A", ...flags, "-o", "json")).out)).toMatchObject(expected);
});

test("explain says what 0.1.0 said", async () => {
  const now = await printed(items, "explain", "-A", "--policy", getPath("stored/policy-file.yaml"));
  expect(now).toMatchObject(withoutProse(readJson("stored/explain-live.json")));
});

test.each([
  ["pause-configmap.json", "2026-12-26T10:53:28Z"],
  ["pause-configmap-after-resume.json", "2026-12-26T08:53:35Z"],
])("the pauses in %s are read", async (name, until) => {
  const { pauses } = await printed([readJson(`stored/${name}`)], "status", "-A");
  expect(pauses).toHaveLength(2);
  for (const pause of [
    { namespace: null, until },
    { namespace: "team-b", until: null },
  ])
    expect(pauses).toContainEqual(expect.objectContaining(pause));
});

describe.each(RELEASES)("after $version", (release) => {
  const [lease] = release.readObjects("lease");
  const { namespace } = lease.metadata;
  // Only 0.1.0 has a sample of the Secret.
  const secret = readJson("stored/certificate-secret-shape.json");
  secret.metadata.namespace = namespace;
  let api, program;
  const logged = (message: string) =>
    eventually(() => {
      expect(program.logs().map(({ msg }) => msg)).toContain(message);
      return program.logs().find(({ msg }) => msg === message);
    });

  beforeAll(async () => {
    const authority = await issueAuthority(Date.now());
    const serving = await issueServing(authority, [`old.${namespace}.svc`], Date.now());
    const values = {
      format: "1",
      "ca.crt": authority.cert,
      "ca.key": authority.key,
      "tls.crt": serving.cert,
      "tls.key": serving.key,
    };
    for (const key of Object.keys(secret.data)) secret.data[key] = btoa(values[key]);
    // As its holder leaves it on stopping.
    const released = { ...lease, spec: { ...lease.spec, holderIdentity: "" } };
    const cluster = await clusterOf(systemClock, secret, released);
    api = cluster.api;
    const names = ["--lease", lease.metadata.name, "--tls-secret", secret.metadata.name, "--service", "old"];
    const ports = ["--host=127.0.0.1", "--port=0", "--health-port=0"];
    program = startProgram(
      "serve",
      ...cluster.flags,
      ...names,
      ...ports,
      "-n",
      namespace,
      "--policy",
      getPath("stored/policy-file.yaml"),
    );
    await logged("ready");
  });

  afterAll(async () => {
    program.child.kill("SIGKILL");
    await program.ended;
  });

  test("its Lease is taken over, and the count of handovers goes on", async () => {
    await logged("watchdog at work");
    const { spec } = api.store.get({ plural: "leases", ...lease.metadata });
    expect(spec).toMatchObject({ holderIdentity: expect.stringMatching(/./), leaseTransitions: 1 });
    expect(Object.keys(spec)).toEqual(expect.arrayContaining(Object.keys(lease.spec)));
  });

  test("the certificate in its Secret is served, and not replaced", async () => {
    const { port } = await logged("webhook listening");
    const socket = connect({
      host: "127.0.0.1",
      port,
      ca: atob(secret.data["ca.crt"]),
      servername: `old.${namespace}.svc`,
    });
    await once(socket, "secureConnect");
    socket.destroy();
    expect(api.store.get({ plural: "secrets", ...secret.metadata }).data).toEqual(secret.data);
  });

  test("every metric keeps its name and its type", async () => {
    await logged("watchdog at work");
    const metrics = await (await fetch(`http://127.0.0.1:${(await logged("ready")).healthPort}/metrics`)).text();
    const types = [...metrics.matchAll(/^# TYPE (.*)$/gm)].map(([, type]) => type);
    const old = release.readText("metric-names.txt").trim().split("\n");
    // A line has a name, and may have a type.
    const isServed = (line: string) => types.some((type) => `${type} `.startsWith(`${line.split(/\s+/).join(" ")} `));
    expect(old.filter((line) => !isServed(line))).toEqual([]);
  });
});
