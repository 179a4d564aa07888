import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { systemClock } from "../../kube/clock.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { eventually } from "../support/eventually.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { PROGRAM, startProgram } from "../support/program.ts";

const folder = mkdtempSync(join(tmpdir(), "stallwatch-serve-"));
const kubeconfig = join(folder, "kubeconfig");
const api = new ApiServer(systemClock);
let server;

const file = (name: string, content: string) => (writeFileSync(join(folder, name), content), join(folder, name));
const run = (...args: string[]) => startProgram(...args, "--kubeconfig", kubeconfig).ended;

beforeAll(async () => {
  const identity = await loopbackIdentity();
  const closed = await serveOverHttps(api.transport, identity);
  await closed.writeKubeconfig(join(folder, "unreachable"));
  server = await serveOverHttps(api.transport, identity);
  await server.writeKubeconfig(kubeconfig);
  await closed.close();
});
afterAll(async () => {
  await server.close();
  rmSync(folder, { recursive: true });
});

test.each([
  ["no credentials", () => [], /not a pod, so pass --kubeconfig/],
  ["a missing kubeconfig", () => ["--kubeconfig", join(folder, "absent")], /absent: no such file/],
  ["a kubeconfig that is not one", () => ["--kubeconfig", file("junk", "a: [")], /junk is not a valid kubeconfig/],
  [
    "an unreachable cluster",
    () => ["--kubeconfig", join(folder, "unreachable")],
    /cannot reach the cluster at https:.*ECONNREFUSED/,
  ],
  [
    "a bad policy file",
    () => ["--kubeconfig", kubeconfig, "--policy", file("bad.yaml", "deadlines:\n  ImageNotFound: 5")],
    /bad.yaml, line 2: .*no unit/,
  ],
])("%s gets one line that names the cause", async (_name, flags, cause) => {
  const { status, stdout, stderr } = await startProgram("serve", "watchdog", "--host", "127.0.0.1", ...flags()).ended;
  expect({ status, stdout, lines: stderr.trimEnd().split("\n") }).toEqual({
    status: 2,
    stdout: "",
    lines: [expect.stringMatching(cause)],
  });
});

test("serve logs JSON, is ready, reloads its policy, keeps it through a bad edit, and exits cleanly", async () => {
  const policy = file("policy.yaml", "deadlines: { ImageNotFound: 5m }");
  const served = startProgram(
    "serve",
    "--kubeconfig",
    kubeconfig,
    "--policy",
    policy,
    "--host",
    "127.0.0.1",
    "--port",
    "0",
    "--health-port",
    "0",
  );
  const logged = (msg: RegExp) =>
    eventually(
      () => served.logs().find((line) => msg.test(line.msg)) ?? Promise.reject(new Error(`not logged: ${msg}`)),
    );
  try {
    const { healthPort } = await logged(/^ready$/);
    const get = (path: string) => fetch(`http://127.0.0.1:${healthPort}${path}`);
    expect([(await get("/healthz")).status, (await get("/readyz")).status]).toEqual([200, 200]);

    writeFileSync(policy, readFileSync(policy, "utf8").replace("5m", "soon"));
    expect((await logged(/keeping the last good policy/)).error).toContain('"soon" is not a duration');
    expect(await (await get("/metrics")).text()).toMatch(/policy_reloads_total{result="error"} 1[^]*policy_valid 0/);
    writeFileSync(policy, "deadlines: { ImageNotFound: 9m }");
    await logged(/policy reloaded/);
    expect(await (await get("/metrics")).text()).toContain("stallwatch_policy_valid 1");
  } finally {
    served.child.kill("SIGTERM");
  }
  expect(await served.ended).toMatchObject({ status: 0, stderr: "" });
});

test("serve works and exits while its log is a full pipe that nothing reads", async () => {
  execFileSync("mkfifo", [join(folder, "log")]);
  const pipe = openSync(join(folder, "log"), constants.O_RDWR | constants.O_NONBLOCK);
  expect(() => {
    for (;;) writeSync(pipe, "x");
  }).toThrow("EAGAIN");
  const flags = ["--kubeconfig", kubeconfig, "--lease=unread", "--host=127.0.0.1", "--health-port=0"];
  const child = spawn(process.execPath, [PROGRAM, "serve", "watchdog", ...flags], { stdio: ["ignore", pipe], env: {} });
  const exited = once(child, "exit");
  const getHolder = () => api.store.get({ plural: "leases", namespace: "default", name: "unread" }).spec.holderIdentity;
  try {
    await eventually(() => expect(getHolder()).not.toBe(""));
  } finally {
    child.kill("SIGTERM");
  }
  expect([await exited, getHolder()]).toEqual([[0, null], ""]);
  closeSync(pipe);
});

test("pause and resume write where the watchdog reads, and say what still stands", async () => {
  const pauses = () =>
    Object.entries(api.store.get({ plural: "configmaps", namespace: "default", name: "stallwatch-state" }).data).map(
      ([key, value]) => [key, JSON.parse(value).until],
    );
  expect(await run("pause", "-n", "nowhere")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("there is no namespace nowhere"),
  });
  expect(await run("pause", "--for", "2")).toMatchObject({ status: 2, stderr: expect.stringContaining("no unit") });
  expect((await run("pause", "-n", "default")).stdout).toContain("Paused in default");
  expect((await run("pause", "--for", "2h")).status).toBe(0);
  const [own, [, until]] = pauses();
  expect(own).toEqual(["pause.default", null]);
  expect(Math.round((Date.parse(until) - Date.now()) / 3_600_000)).toBe(2);

  expect((await run("resume")).stdout).toMatch(/Resumed across the cluster.*\nStill paused in default/);
  expect((await run("resume", "-A")).stdout).not.toContain("Still");
  expect(pauses().every(([, end]) => Date.parse(end) <= Date.now())).toBe(true);
  expect(await run("drain")).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/Paused until .*\nNo enforcement is in flight/),
  });
});
