import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { parseJson, record, text } from "../../core/json/fields.ts";
import type { Credentials } from "../../kube/credentials.ts";
import { InputError } from "../input-error.ts";

/** The auth-providers that kubectl had until 1.26, with the credential plugins that took their place. */
export const CLOUD_PROVIDERS = new Map([
  ["gcp", "gke-gcloud-auth-plugin"],
  ["azure", "kubelogin"],
]);

const COMMAND_TIME = 60_000;

/** The token in the kubeconfig while it lasts, and then the one that its command prints. */
export async function cloudCredentials(
  name: string,
  config: Record<string, string>,
  env: NodeJS.ProcessEnv,
): Promise<Credentials> {
  const { "access-token": saved, expiry = "", "expires-on": seconds, "cmd-path": command } = config;
  const held = bearer(saved, seconds ? Number(seconds) * 1000 : Date.parse(expiry));
  if (held && (held.life ?? Infinity) > 0) return held;

  const problem = (what: string): InputError =>
    new InputError(`the auth-provider "${name}" ${what}; use ${CLOUD_PROVIDERS.get(name)} in its place`);
  if (!command) throw problem("has no valid access-token");
  const args = config["cmd-args"]?.match(/\S+/g) ?? [];
  // Its own error would quote its output, which may hold a token.
  const { stdout } = await promisify(execFile)(command, args, { env, timeout: COMMAND_TIME }).catch(() => {
    throw problem(`could not run ${command}`);
  });
  const answer = parseJson(stdout);
  const expires = Date.parse(fieldAt(answer, config["expiry-key"] || "{.token_expiry}"));
  const fresh = bearer(fieldAt(answer, config["token-key"] || "{.access_token}"), expires);
  if (!fresh) throw problem(`got no token from ${command}`);
  return fresh;
}

function bearer(token: string | undefined, expires: number): Credentials | undefined {
  return token
    ? { authorization: `Bearer ${token}`, life: expires >= 0 ? expires - Date.now() : undefined }
    : undefined;
}

/** `path` is such as `{.credential.access_token}`. */
function fieldAt(value: unknown, path: string): string {
  return text((path.match(/[^{}.]+/g) ?? []).reduce<unknown>((inner, key) => record(inner)[key], value));
}
