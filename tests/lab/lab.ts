// The lab, as a test sees it. `npm run test:lab` runs jest inside the lab's namespaces, so 127.0.0.1 is the cluster's
// loopback: the API server can call a test's servers, and helm and argo are on the PATH.
// Test files share one lab in turn, so each removes what it made.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, test } from "@jest/globals";
import { kubeconfigTransport } from "../../cli/kubeconfig/transport.ts";
import { readAll } from "../../sandbox/transport.ts";
import { eventually } from "../support/eventually.ts";
import { labFolder, missingForArgo, missingForLab } from "./preconditions.js";

export const labState = join(labFolder, "state");
/** The cluster's administrator. */
export const kubeconfig = join(labState, "kubeconfig");
/** Tests run this file and never a kubectl from the PATH, which may be configured for another cluster. */
export const kubectlPath = join(labState, "bin", "kubectl");
/** The release of the running lab's binaries, such as "1.34.3". */
export const readKubernetesVersion = (): string => readFileSync(join(labState, "kubernetes-version"), "utf8").trim();
export { BAD_REGISTRY, BUSYBOX } from "./images.ts";

const missingLab = () => (process.env.LAB_INSIDE ? undefined : (missingForLab() ?? "run it with npm run test:lab"));

function describeUnless(missing: string | undefined, name: string, body: () => void) {
  if (missing) test.skip(`${name} (skipped: ${missing})`, () => {});
  else describe(name, body);
}

export const describeInLab = (name: string, body: () => void) => describeUnless(missingLab(), name, body);
export const describeOnRealArgo = (name: string, body: () => void) =>
  describeUnless(missingLab() ?? missingForArgo(), name, body);

/** Gives the command's standard output, or rejects with its standard error. */
export function run(command: string, args: string[], options: { input?: string; env?: Record<string, string> } = {}) {
  if (!process.env.LAB_INSIDE) throw new Error(`${command} would run outside the lab`);
  return new Promise<string>((resolve, reject) => {
    const settings = { env: { ...process.env, ...options.env }, maxBuffer: 2 ** 28 };
    const child = execFile(command, args, settings, (error, stdout) => (error ? reject(error) : resolve(stdout)));
    // A command that exits without reading is judged by its status.
    child.stdin.on("error", () => {}).end(options.input);
  });
}

export const labScript = (name: "cluster" | "argo" | "machine" | "cgroups.sh") =>
  fileURLToPath(new URL(name, import.meta.url));
export const kubectl = (...args: string[]) => run(kubectlPath, ["--kubeconfig", kubeconfig, ...args]);

export function apply(...items: object[]) {
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  return run(kubectlPath, ["--kubeconfig", kubeconfig, "apply", "--server-side", "-f", "-"], { input });
}

/** Loads an image of busybox and the given `FILE:DESTINATION` pairs. */
export const loadImage = (name: string, ...files: string[]) => run(labScript("cluster"), ["image", name, ...files]);

export function labTransport(file = kubeconfig) {
  if (!process.env.LAB_INSIDE) throw new Error("the lab's API server can be reached only from inside the lab");
  return kubeconfigTransport(file);
}

let sharedTransport;

/** For what is done often: starting kubectl costs more than the API server's work. */
export async function request(method: string, path: string, object?: object) {
  const headers = { "content-type": "application/json" };
  const body = object && JSON.stringify(object);
  const response = await (sharedTransport ??= labTransport())({
    method,
    path,
    headers,
    body,
    signal: AbortSignal.timeout(60_000),
  });
  const answer = await readAll(response.body);
  if (response.status >= 300) throw new Error(`${method} ${path}: ${answer}`);
  return JSON.parse(answer);
}

/** Makes a namespace with a fresh name that is ready for pods. */
export async function createNamespace(prefix: string, metadata: { labels?: object; annotations?: object } = {}) {
  const name = `${prefix}-${randomBytes(3).toString("hex")}`;
  await request("POST", "/api/v1/namespaces", { metadata: { name, ...metadata } });
  for (const needed of ["serviceaccounts/default", "configmaps/kube-root-ca.crt"]) {
    await eventually(() => request("GET", `/api/v1/namespaces/${name}/${needed}`), { interval: 250 });
  }
  return name;
}

/** Workflows and pods go at once, so that the next file's controller never meets them. The rest follows by itself. */
export async function removeNamespaces(...names: string[]) {
  if (names.length === 0) return;
  await kubectl("delete", "namespace", "--wait=false", "--ignore-not-found", ...names);
  for (const name of names) {
    await request("DELETE", `/apis/argoproj.io/v1alpha1/namespaces/${name}/workflows`);
    await request("DELETE", `/api/v1/namespaces/${name}/pods`, { gracePeriodSeconds: 0 });
  }
}
