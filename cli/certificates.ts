import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { type Command, Option } from "commander";
import type { Logger } from "pino";
import { CaBundle } from "../certs/ca-bundle.ts";
import { AUTHORITY_LIFE, issueAuthority, issueServing } from "../certs/issue.ts";
import { certificatesIn, isSignedBy, readPair } from "../certs/pem.ts";
import { startRotation } from "../certs/rotation.ts";
import { secretSupply } from "../certs/secret.ts";
import { type CertificateSource, ServedCertificate } from "../certs/source.ts";
import type { Offer, Supply } from "../certs/supply.ts";
import { messageOf } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { InputError, unreadable } from "./input-error.ts";

export interface CertificateFlags {
  tlsDir?: string;
  tlsSecret?: string;
  service?: string;
  webhookConfiguration?: string;
}

interface Context {
  client: KubeClient;
  namespace: string;
  log: Logger;
}

/** Polled, because a file watch does not survive the kubelet's swap of symbolic links. */
const FILE_POLL = 2000;

export function addCertificateFlags(command: Command): Command {
  return command
    .addOption(
      new Option("--tls-dir <dir>", "serve tls.crt and tls.key from here, reloaded on change").conflicts("tlsSecret"),
    )
    .option("--tls-secret <name>", "issue and renew the certificates, and keep them in this Secret")
    .option("--service <name>", "the Service that --tls-secret issues certificates for")
    .option("--webhook-configuration <name>", "keep the caBundle of the two webhook configurations of this name");
}

export async function startCertificates(flags: CertificateFlags, context: Context): Promise<CertificateSource> {
  const { client, namespace, log } = context;
  const { tlsDir, tlsSecret, service, webhookConfiguration } = flags;
  const bundle = webhookConfiguration ? new CaBundle(client, webhookConfiguration, log) : undefined;
  if (Boolean(tlsSecret) !== Boolean(service)) throw new InputError("--tls-secret and --service go together");

  if (tlsSecret) {
    const hosts = [`${service}.${namespace}.svc`];
    const supply = secretSupply(client, { namespace, name: tlsSecret, hosts }, log);
    return startRotation({ client, supply, bundle, log });
  }
  if (tlsDir !== undefined) {
    const supply = directorySupply(tlsDir);
    if (bundle && (await supply.read()).offer.authorities === "")
      log.warn({ directory: tlsDir }, "there is no ca.crt, so the caBundle is left as it is");
    return startRotation({ client, supply, bundle, log });
  }
  return startLocal(log, bundle);
}

function directorySupply(directory: string): Supply {
  const read = (name: string, fallback?: string): Promise<string> =>
    readFile(join(directory, name)).then(legacyHookDecode, (error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT" && fallback !== undefined) return fallback;
      throw unreadable(join(directory, name), error);
    });
  let last: { files: Offer; offer: Offer } | undefined;
  return {
    async read() {
      const files = { cert: await read("tls.crt"), key: await read("tls.key"), authorities: await read("ca.crt", "") };
      if (!last || !isDeepStrictEqual(files, last.files)) last = { files, offer: checked(files, directory) };
      return { offer: last.offer, freshFor: FILE_POLL };
    },
  };
}

function checked({ key, cert, authorities }: Offer, directory: string): Offer {
  const refusal = (reason: string): InputError =>
    new InputError(`cannot serve tls.crt and tls.key from ${directory}: ${reason}`);
  const certificate = readPair({ key, cert });
  if (typeof certificate === "string") throw refusal(certificate);
  try {
    createSecureContext({ key, cert }); // It alone sees a chain that is half written, or a key that is too weak.
  } catch (error) {
    throw refusal(messageOf(error));
  }
  const selfSigned = certificatesIn(cert).filter((one) => isSignedBy(one, one));
  return { key, cert, authorities: authorities || selfSigned.join("") };
}

/** For a trial on one machine. Nothing renews it, so it lasts as long as its authority. */
async function startLocal(log: Logger, bundle: CaBundle | undefined): Promise<CertificateSource> {
  const now = Date.now();
  const authority = await issueAuthority(now);
  const serving = await issueServing(authority, ["localhost", "127.0.0.1", "::1"], now, AUTHORITY_LIFE);
  await bundle?.publish(authority.cert);
  const directory = mkdtempSync(join(tmpdir(), "stallwatch-"));
  const caFile = join(directory, "ca.crt");
  writeFileSync(caFile, authority.cert);
  log.info({ caFile }, "serving a temporary certificate for localhost");
  return new ServedCertificate(serving, () => rmSync(directory, { recursive: true, force: true }));
}
