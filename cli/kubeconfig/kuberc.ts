import { existsSync } from "node:fs";
import { join } from "node:path";
import { findHomeDir } from "@kubernetes/client-node/dist/config.js";
import { checkExecCredentialPluginPolicy } from "@kubernetes/client-node/dist/exec_credential_policy.js";
import { records } from "../../core/json/fields.ts";
import { messageOf } from "../../kube/api-error.ts";
import { InputError } from "../input-error.ts";
import { readDocuments } from "./document.ts";

/** Throws unless `credentialPluginPolicy` in kubectl's preferences file allows `command`. Returns the command to run. */
export function checkPluginPolicy(command: string, env: NodeJS.ProcessEnv): string {
  const file = findKuberc(env);
  if (!file) return command;
  const preferences = records(readDocuments(file, "kuberc")).find(({ kind }) => kind === "Preference");
  try {
    return checkExecCredentialPluginPolicy(preferences, command, env);
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
}

function findKuberc({ KUBERC, KUBECTL_KUBERC }: NodeJS.ProcessEnv): string | undefined {
  if (KUBERC === "off" || KUBECTL_KUBERC === "false") return undefined;
  const home = findHomeDir();
  return KUBERC || (home ? [join(home, ".kube", "kuberc")].find(existsSync) : undefined);
}
