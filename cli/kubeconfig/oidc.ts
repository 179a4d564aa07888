import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import { text as readAll } from "node:stream/consumers";
import { dump } from "js-yaml";
import * as openid from "openid-client";
import { fromBase64 } from "../../certs/pem.ts";
import { parseJson, record, records, stringMap } from "../../core/json/fields.ts";
import { messageOf } from "../../kube/api-error.ts";
import type { Credentials } from "../../kube/credentials.ts";
import { httpsTransport } from "../../kube/https-transport.ts";
import type { ApiRequest } from "../../kube/transport.ts";
import { InputError } from "../input-error.ts";
import { listSystemAuthorities, parseAuthorities } from "./authorities.ts";
import type { Context } from "./context.ts";
import { readKubeconfig, readSmallFile } from "./document.ts";
import { endpointAt } from "./endpoint.ts";
import { buildUserError } from "./static-credentials.ts";

type Settings = Record<string, string>;

/** A token is replaced this long before it expires, so that it does not expire on its way. */
const MARGIN = 10_000;

/** The `oidc` auth-provider. An ID token that has expired is refreshed, in `settings` and in the kubeconfig. */
export async function oidcCredentials(
  settings: Settings,
  user: Context["user"],
  env: NodeJS.ProcessEnv,
): Promise<Credentials> {
  if (lifeOf(settings["id-token"]) <= 0) {
    const failure = (why: string): InputError =>
      buildUserError(user, `has no valid id-token, and ${why}; log in again`);
    const missing = ["refresh-token", "idp-issuer-url", "client-id"].find((key) => !settings[key]);
    if (missing) throw failure(`no ${missing} to get one with`);
    const tokens = await refresh(settings, env).catch((error: unknown) => {
      throw failure(`refreshing it failed: ${reasonOf(error)}`);
    });
    Object.assign(settings, tokens);
    save(tokens, user);
  }
  return { authorization: `Bearer ${settings["id-token"]}`, life: lifeOf(settings["id-token"]) };
}

function lifeOf(token = ""): number {
  const { exp } = record(parseJson(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()));
  return (Number(exp) || 0) * 1000 - MARGIN - Date.now();
}

async function refresh(settings: Settings, env: NodeJS.ProcessEnv): Promise<Settings> {
  const { "idp-issuer-url": issuer = "", "client-id": id = "", "refresh-token": token = "" } = settings;
  const secret = settings["client-secret"];
  const ca = readProviderAuthorities(settings);
  const grant = async (authentication: openid.ClientAuth): Promise<Settings> => {
    const discovery = new URL(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    const provider = await openid.discovery(discovery, id, undefined, authentication, {
      [openid.customFetch]: fetchTrusting(ca, env),
      execute: discovery.protocol === "http:" ? [openid.allowInsecureRequests] : [],
    });
    const answer = await openid.refreshTokenGrant(provider, token);
    if (!answer.id_token) throw new Error("the answer has no id_token");
    return { "id-token": answer.id_token, "refresh-token": answer.refresh_token ?? token };
  };
  if (!secret) return grant(openid.None());
  // Providers differ in where they want the secret, so kubectl tries both places.
  return grant(openid.ClientSecretBasic(secret)).catch(() => grant(openid.ClientSecretPost(secret)));
}

function readProviderAuthorities(settings: Settings): string[] {
  const key = "idp-certificate-authority";
  const { [key]: file, [`${key}-data`]: data } = settings;
  if (data) return parseAuthorities(fromBase64(data), key, undefined);
  return file ? parseAuthorities(readSmallFile(file), key, file) : listSystemAuthorities();
}

/** Node's own `fetch` takes neither an authority nor a proxy. */
function fetchTrusting(ca: string[], env: NodeJS.ProcessEnv): openid.CustomFetch {
  return async (address, { method, headers, body, signal = new AbortController().signal }) => {
    const { origin, pathname, search } = new URL(address);
    const send = httpsTransport(endpointAt(new URL(origin), "", env), { isRenewable: false, fetch: () => ({ ca }) });
    const form = body instanceof URLSearchParams ? body.toString() : undefined;
    const path = pathname + search;
    const answer = await send({ method: method as ApiRequest["method"], path, headers, body: form, signal });
    return new Response(await readAll(answer.body), { status: answer.status, headers: stringMap(answer.headers) });
  };
}

function reasonOf(error: unknown): string {
  if (error instanceof openid.ResponseBodyError) return `the provider answered ${error.error}`;
  return messageOf(error instanceof Error && error.cause instanceof Error ? error.cause : error);
}

/** A provider may honour a refresh token only once, so kubectl would be logged out if the new one were not kept. */
function save(tokens: Settings, { file, name }: Context["user"]): void {
  const lock = `${file}.lock`; // kubectl's
  try {
    closeSync(openSync(lock, "wx"));
    try {
      const document = readKubeconfig(file);
      const { user } = records(document.users).find((item) => stringMap(item).name === name) ?? {};
      Object.assign(record(record(record(user)["auth-provider"]).config), tokens);
      writeFileSync(file, dump(document, { lineWidth: -1 }));
    } finally {
      rmSync(lock);
    }
  } catch (error) {
    throw new InputError(`cannot keep the refreshed tokens in ${file}: ${messageOf(error)}`);
  }
}
