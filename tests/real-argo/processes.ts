// The programs that a test runs beside the lab's own: watchdogs, further controllers and a database.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  chownSync,
  closeSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { apply, kubeconfig, labState, run } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";

const PROGRAM = fileURLToPath(new URL("../../dist/stallwatch.js", import.meta.url));

/** Its log stays in the lab's state folder, beside the cluster's. */
function start(name: string, command: string, args: string[], options = {}) {
  const file = join(labState, "logs", name);
  const log = openSync(file, "a");
  const child = spawn(command, args, { stdio: ["ignore", log, log], ...options });
  closeSync(log);
  const exit = once(child, "exit");
  return {
    isAlive: () => child.exitCode === null && child.signalCode === null,
    log: () => readFileSync(file, "utf8"),
    freeze: () => void child.kill("SIGSTOP"),
    thaw: () => void child.kill("SIGCONT"),
    async stop(signal: NodeJS.Signals = "SIGKILL") {
      child.kill(signal);
      await exit;
    },
  };
}

/** Watchdogs of one name share a log. A test cannot wait for the built-in floor of KubeletSilent. */
export function startWatchdog(name: string, deadlines: object, namespaces: string[] = []) {
  const policy = join(labState, `policy-${name}.yaml`);
  writeFileSync(policy, JSON.stringify({ deadlines, limits: { KubeletSilent: { min: "5s" } } }));
  appendFileSync(
    join(labState, "logs", `watchdog-${name}`),
    `{"time":"${new Date().toISOString()}","msg":"spawned"}\n`,
  );
  const flags = ["--kubeconfig", kubeconfig, "--policy", policy, "--host", "127.0.0.1", "--health-port", "0"];
  const scope = namespaces.length > 0 ? ["--only-namespaces", namespaces.join(",")] : [];
  return start(`watchdog-${name}`, process.execPath, [PROGRAM, "serve", "watchdog", ...flags, ...scope]);
}

export const CONTROLLER_ENV = { DEFAULT_REQUEUE_TIME: "1s" };
export const CONTROLLER_FLAGS = ["--qps", "200", "--burst", "300"];

/** Each has an instance id of its own, so controllers that are configured differently run side by side. */
export async function startController(instanceId: string, env: object = {}, config: object = {}) {
  const settings = { instanceID: instanceId, metricsConfig: { enabled: false }, ...config };
  const metadata = { name: instanceId, namespace: "argo" };
  await apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { config: JSON.stringify(settings) } });
  const image = readFileSync(join(labState, "executor-image"), "utf8").trim();
  const executor = ["--executor-image", image, "--executor-image-pull-policy", "Never"];
  const flags = ["--kubeconfig", kubeconfig, "-n", "argo", "--configmap", instanceId, ...executor, ...CONTROLLER_FLAGS];
  const controller = start(`argo-${instanceId}`, join(process.env.ARGO_BIN_DIR, "workflow-controller"), flags, {
    env: { ...process.env, LEADER_ELECTION_DISABLE: "true", ...CONTROLLER_ENV, ...env },
  });
  return { ...controller, instanceId };
}

/** Debian's PostgreSQL, on the lab's own loopback. It refuses to run as root. */
export async function startPostgres() {
  const bin = (await run("sh", ["-c", "ls -dv /usr/lib/postgresql/*/bin | tail -n 1"])).trim();
  if (bin === "") throw new Error("offloading needs PostgreSQL: apt-get install postgresql");
  const [uid, gid] = await Promise.all(["-u", "-g"].map(async (flag) => Number(await run("id", [flag, "postgres"]))));
  const data = mkdtempSync(join(tmpdir(), "stallwatch-postgres-"));
  chownSync(data, uid, gid);
  await run("runuser", ["-u", "postgres", "--", join(bin, "initdb"), "-D", data, "--auth=trust", "--no-sync"]);
  const flags = ["-D", data, "-h", "127.0.0.1", "-k", data, "-F"];
  const server = start("postgres", join(bin, "postgres"), flags, { uid, gid, cwd: data });
  const query = (sql: string) => run(join(bin, "psql"), ["-h", "127.0.0.1", "-U", "postgres", "-XAtc", sql]);
  await eventually(() => query("select 1"), { interval: 500 });

  const login = { name: "postgres", key: "login" };
  const metadata = { name: login.name, namespace: "argo" };
  await apply({ apiVersion: "v1", kind: "Secret", metadata, stringData: { login: "postgres" } });
  const postgresql = { host: "127.0.0.1", port: 5432, database: "postgres", tableName: "argo_workflows" };
  return {
    /** For the controller's ConfigMap. */
    persistence: {
      nodeStatusOffLoad: true,
      postgresql: { ...postgresql, userNameSecret: login, passwordSecret: login, ssl: true, sslMode: "disable" },
    },
    async nodesOf({ metadata, status }) {
      const where = `uid = '${metadata.uid}' and version = '${status.offloadNodeStatusVersion}'`;
      return JSON.parse(await query(`select nodes from argo_workflows where ${where}`));
    },
    async stop() {
      await server.stop("SIGQUIT");
      rmSync(data, { recursive: true, force: true });
    },
  };
}
