import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { isatty } from "node:tty";
import { bufferFromFileOrString } from "@kubernetes/client-node/dist/config.js";
import { lookPath } from "@kubernetes/client-node/dist/exec_credential_policy.js";
import { readPair } from "../../certs/pem.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import type { Credentials } from "../../kube/credentials.ts";
import { InputError } from "../input-error.ts";
import { type Context, resolveCommand } from "./context.ts";
import { parseDocuments } from "./document.ts";
import type { ExecFields } from "./entry-schemas.ts";
import { checkPluginPolicy } from "./kuberc.ts";

/** The process that runs a plugin. */
export interface PluginHost {
  env: NodeJS.ProcessEnv;
  /** Nobody is there to interrupt a plugin that hangs. */
  isUnattended: boolean;
}

const UNATTENDED_TIME = 5 * 60_000;
const CLUSTER_EXTENSION = "client.authentication.k8s.io/exec";

/** Asks a kubeconfig's credential plugin, which may talk to the person on standard error and standard input. */
export async function runPlugin(
  fields: ExecFields,
  { cluster, user }: Context,
  host: PluginHost,
): Promise<Credentials> {
  const exec = { ...fields, command: resolveCommand(user.file, fields.command) };
  const interactive = exec.interactiveMode !== "Never" && isatty(0);
  if (exec.interactiveMode === "Always" && !interactive)
    throw pluginError(exec, "has interactiveMode: Always, and standard input is not a terminal");
  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const env = {
    ...host.env,
    ...Object.fromEntries(exec.env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion: exec.apiVersion, spec }),
  };
  const allowedCommand = checkPluginPolicy(exec.command, host.env);
  // kubectl searches its own PATH. `spawn` would search the PATH that the kubeconfig sets for the plugin.
  const command = lookPath(allowedCommand, host.env) ?? allowedCommand;
  return credentialsIn(await outputOf({ ...exec, command }, interactive, { ...host, env }), exec, Date.now());
}

function clusterInfo({ fields, caFile, caData }: Context["cluster"]): Json {
  const keys = ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"] as const;
  return {
    ...Object.fromEntries(keys.filter((key) => fields[key]).map((key) => [key, fields[key]])),
    "certificate-authority-data": bufferFromFileOrString(caFile, caData)?.toString("base64"),
    config: fields.extensions.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}

async function outputOf(exec: ExecFields, interactive: boolean, { env, isUnattended }: PluginHost): Promise<string> {
  const child = spawn(exec.command, exec.args, { env, stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"] });
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (chunk: string) => (output += chunk));
  const stop = (): void => void child.kill("SIGKILL");
  process.once("exit", stop);
  // A server that is told to stop does not wait for a login.
  if (isUnattended) for (const handle of [child, child.stdout as Socket]) handle.unref();

  const signal = isUnattended ? AbortSignal.timeout(UNATTENDED_TIME) : undefined;
  const [status, endedBy] = (await once(child, "close", { signal })
    .catch((error: NodeJS.ErrnoException) => {
      stop();
      if (signal?.aborted) throw pluginError(exec, `gave no answer in ${UNATTENDED_TIME / 60_000} minutes`);
      if (error.code !== "ENOENT") throw pluginError(exec, `cannot be run: ${error.code}`);
      throw pluginError(exec, ["was not found", exec.installHint].filter(Boolean).join(". "));
    })
    .finally(() => process.off("exit", stop))) as [number | null, string | null];
  if (status !== 0) throw pluginError(exec, endedBy ? `was ended by ${endedBy}` : `failed with exit code ${status}`);
  return output;
}

/** No message quotes the output, which may hold a token. */
function credentialsIn(output: string, exec: ExecFields, now: number): Credentials {
  let answer: Json;
  try {
    answer = record(parseDocuments(output)[0]);
  } catch {
    answer = {};
  }
  if (answer.status === undefined) throw pluginError(exec, "did not print an ExecCredential with a status");
  if ((answer.apiVersion ?? exec.apiVersion) !== exec.apiVersion)
    throw pluginError(exec, `answered in another apiVersion than the kubeconfig's ${exec.apiVersion}`);

  const status = record(answer.status);
  const token = text(status.token).trim();
  const pair = { cert: text(status.clientCertificateData), key: text(status.clientKeyData) };
  const certificate = pair.cert || pair.key ? readPair(pair) : undefined;
  if (typeof certificate === "string") throw pluginError(exec, `gave an unusable client certificate: ${certificate}`);
  if (!token && !certificate) throw pluginError(exec, "gave neither a token nor a client certificate");
  // Go writes "never" as year 1.
  const expires = Date.parse(text(status.expirationTimestamp));
  return {
    authorization: token && `Bearer ${token}`,
    ...(certificate && pair),
    life: expires >= 0 ? expires - now : undefined,
  };
}

function pluginError({ command }: ExecFields, problem: string): InputError {
  return new InputError(`the credential plugin ${command} ${problem}`);
}
