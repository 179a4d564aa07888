import type { RequestOptions } from "node:https";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { readPair } from "../../certs/pem.ts";
import { record, text } from "../../core/json/fields.ts";
import { basicAuth } from "../../kube/basic-auth.ts";
import type { Credentials } from "../../kube/credentials.ts";
import { InputError, unreadable } from "../input-error.ts";
import { listSystemAuthorities, parseAuthorities } from "./authorities.ts";
import type { Context } from "./context.ts";
import { readSmallFile } from "./document.ts";

/**
 * Returns a function that reads the TLS material, token or password that the kubeconfig itself gives. It rejects until
 * it has succeeded once. After that, a file that is being replaced yields its previous contents.
 */
export function createStaticCredentialReader(context: Context): () => Promise<Credentials> {
  const readConfigured = keepLastResult(() => loadConfiguredCredentials(context));
  const readToken = keepLastResult(() => readTokenFile(context.user));
  return async () => {
    const credentials = await readConfigured();
    const token = await readToken();
    return token ? { ...credentials, authorization: `Bearer ${token}` } : credentials;
  };
}

export function buildUserError({ name, file }: Context["user"], description: string): InputError {
  return new InputError(`the user "${name}" in ${file} ${description}`);
}

async function loadConfiguredCredentials({ cluster, user }: Context): Promise<Credentials> {
  const config = new KubeConfig();
  // Without these fields the library runs no plugin or provider and creates no proxy agent; see context.ts.
  config.loadFromClusterAndUser(
    { ...cluster, server: "https://", proxyUrl: undefined },
    { ...user, exec: undefined, authProvider: undefined },
  );
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options).catch((error: NodeJS.ErrnoException) => {
    const files = [cluster.caFile, user.certFile, user.keyFile].filter(Boolean);
    throw unreadable(error.path ?? files.join(" or "), error);
  });

  const [ca, cert, key] = [options.ca, options.cert, options.key].map((pem) => pem && legacyHookDecode(pem as Buffer));
  const pair = cert === undefined ? undefined : { cert, key: key ?? "" };
  const certificate = pair && readPair(pair);
  if (typeof certificate === "string")
    throw buildUserError(user, `has a client certificate that cannot be used: ${certificate}`);
  return {
    ...pair,
    ca: ca === undefined ? listSystemAuthorities() : parseAuthorities(ca, "certificate-authority", cluster.caFile),
    authorization: text(record(options.headers).Authorization) || (user.username ? basicAuth(user.fields) : undefined),
  };
}

/** `tokenFile` takes precedence over `token`, because it is renewed. Returns undefined if `token` applies. */
function readTokenFile({ token, tokenFile }: Context["user"]): string | undefined {
  if (!tokenFile) return undefined;
  try {
    const contents = readSmallFile(tokenFile).trim();
    if (contents === "") throw new InputError(`the token file ${tokenFile} is empty`);
    return contents;
  } catch (error) {
    if (token) return undefined;
    throw error;
  }
}

function keepLastResult<T>(read: () => T | Promise<T>): () => Promise<T> {
  let last: { value: T } | undefined;
  return async () => {
    try {
      last = { value: await read() };
    } catch (error) {
      if (!last) throw error;
    }
    return last.value;
  };
}
