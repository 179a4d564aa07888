// The chart in the lab, running the bundle in dist/.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { connect } from "node:tls";
import { KubeClient } from "../../kube/client.ts";
import { systemClock } from "../../kube/clock.ts";
import { createNamespace, kubeconfig, kubectl, labTransport, loadImage, run } from "../lab/lab.ts";

export const CHART = "charts/stallwatch";
export const helm = (...args: string[]) => run("helm", ["--kubeconfig", kubeconfig, ...args]);
export const adminClient = () => new KubeClient(labTransport(), systemClock);
export const getJson = async (...args: string[]) => JSON.parse(await kubectl("get", "-o", "json", ...args));

/** `FILE:DESTINATION` pairs for this machine's Node and the libraries that it loads. */
export function nodeFiles() {
  const libraries = execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/\/\S+/g) ?? [];
  // A Node that comes with its own libraries looks for them in ../lib.
  const placeOf = (path: string) =>
    path.startsWith(dirname(process.execPath)) ? `/usr/local/lib/${basename(path)}` : path;
  return [`${process.execPath}:/usr/local/bin/node`, ...libraries.map((path) => `${path}:${placeOf(path)}`)];
}

/** The lab has no base image to build on, so this puts the Dockerfile's one file next to this machine's Node. */
export async function assembleImage(program = "dist/stallwatch.js") {
  const image = {
    repository: "lab.test/stallwatch",
    tag: `built-${Math.floor(statSync(program).mtimeMs)}`,
  };
  const name = `${image.repository}:${image.tag}`;
  if (!(await run("ctr", ["-n", "k8s.io", "images", "ls", "-q"])).includes(name))
    await loadImage(name, ...nodeFiles(), `${program}:/app/stallwatch.mjs`);
  return image;
}

/** A namespace for a release, which admits only pods that pass the `restricted` level. */
export const createHome = () =>
  createNamespace("stallwatch", { labels: { "pod-security.kubernetes.io/enforce": "restricted" } });

let assembled;

export async function install(namespace: string, values: object = {}) {
  const input = JSON.stringify({ ...values, image: values["image"] ?? (await (assembled ??= assembleImage())) });
  const command = ["upgrade", "--install", "stallwatch", CHART, "-n", namespace, "-f", "-", "--wait", "--timeout=180s"];
  try {
    return await run("helm", ["--kubeconfig", kubeconfig, ...command], { input });
  } catch (error) {
    const state = await kubectl("get", "pods,events", "-n", namespace);
    throw new Error(`${error.message}\n${state}\n${await logsOf(namespace).catch(String)}`, { cause: error });
  }
}

export const uninstall = (namespace: string) =>
  helm("uninstall", "stallwatch", "-n", namespace, "--ignore-not-found", "--wait", "--timeout=120s");

export const logsOf = (namespace: string) =>
  kubectl("logs", "-n", namespace, "-l", "app.kubernetes.io/name=stallwatch", "--all-containers", "--tail=-1");

export function doctor(...args: string[]) {
  const command = ["dist/stallwatch.js", "doctor", "--kubeconfig", kubeconfig, "-o", "json", ...args];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: "utf8" });
  if (status > 1) throw new Error(stderr);
  const { findings } = JSON.parse(stdout);
  return { status, findings, problems: findings.filter(({ status }) => status === "fail" || status === "warn") };
}

/** Everything that a release or its pods could have made, anywhere. */
export async function leftovers(namespace: string) {
  const namespaced = "deployments,replicasets,pods,services,secrets,configmaps,leases,serviceaccounts,pdb,netpol";
  const shared = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings";
  const everywhere = await kubectl("get", `${shared},flowschemas,roles,rolebindings`, "-A", "-o", "name");
  const atHome = await kubectl("get", namespaced, "-n", namespace, "-o", "name");
  return [
    ...everywhere.split("\n").filter((name) => /\/stallwatch(-webhook|-watchdog|-tenant|$)/.test(name)),
    ...atHome.split("\n").filter((name) => !/^$|\/default(-token-\w+)?$|\/kube-root-ca\.crt$/.test(name)),
  ];
}

export async function podsIn(namespace: string, component: string) {
  return (await getJson("-n", namespace, "pods", "-l", `app.kubernetes.io/component=${component}`)).items;
}

/** The certificate that each webhook pod presents, whoever signed it. */
export async function servedBy(namespace: string) {
  const served = (await podsIn(namespace, "webhook")).map(async ({ status }) => {
    const socket = connect({ host: status.podIP, port: 10250, rejectUnauthorized: false });
    try {
      await once(socket, "secureConnect");
      return socket.getPeerX509Certificate().toString();
    } finally {
      socket.destroy();
    }
  });
  return Promise.all(served);
}
