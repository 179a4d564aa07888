import { X509Certificate } from "node:crypto";
import { type Json, record, records, text, timestamp } from "../../../core/json/fields.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { secrets } from "../../../core/objects/resources.ts";
import { fail, ok, type Result, warn } from "./finding.ts";
import { logsCommand, type Release, restoreAdvice, serviceOf } from "./release.ts";

/** Both the webhook and cert-manager renew with a third of the life left, so with a fifth left they are well overdue. */
const OVERDUE_SHARE = 1 / 5;
const LONGEST_NOTICE = 30 * 86_400_000;

export async function checkCertificate(client: KubeClient, release: Release): Promise<Result[]> {
  const { namespace, webhook } = release;
  const name = webhook?.flags["tls-secret"] ?? webhook?.secrets.tls;
  if (!name) return [];
  const isSelfManaged = webhook?.flags["tls-secret"] !== undefined;
  const logs = logsCommand(release, webhook, "webhook");
  const fix = isSelfManaged
    ? `the webhook renews it by itself; see why it has not: ${logs}`
    : `put a new one in the Secret ${namespace}/${name}, or see why cert-manager has not; no restart is needed`;

  const secret = await client.get({ resource: secrets, namespace, name });
  if (!secret)
    return [fail(`the Secret ${namespace}/${name} is missing`, isSelfManaged ? restoreAdvice(release) : fix)];
  const chain = certificatesIn(record(secret.data)["tls.crt"]);
  const [certificate] = chain;
  if (!certificate) return [fail(`the Secret ${namespace}/${name} holds no readable tls.crt`, fix)];

  const service = serviceOf(release.mutating ?? release.validating);
  const host = `${text(service.name)}.${namespace}.svc`;
  if (service.name && !certificate.checkHost(host, { subject: "never" }))
    return [fail(`the certificate is not for ${host}`, fix)];

  const trustFix = webhook?.flags["webhook-configuration"]
    ? `the webhook writes it by itself from the Secret's ca.crt; see why it has not: ${logs}`
    : "correct certificates.caBundle, or check that cert-manager's cainjector is running";
  const distrusting = [release.mutating, release.validating]
    .flatMap((configuration) => records(configuration?.webhooks))
    .filter((entry) => !trusts(entry, chain))
    .map((entry) => text(entry.name));
  return [
    expiry(certificate, client.clock.now(), fix),
    ...(distrusting.length > 0 ? [fail(`its CA is not in the caBundle of ${distrusting.join(", ")}`, trustFix)] : []),
  ];
}

function expiry(certificate: X509Certificate, now: number, fix: string): Result {
  const [from, until] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  if (until <= now) return fail(`it expired at ${timestamp(until)}`, fix);
  if (now < from) return fail(`it is not valid before ${timestamp(from)}`, fix);
  return until - now < Math.min((until - from) * OVERDUE_SHARE, LONGEST_NOTICE)
    ? warn(`it expires soon, at ${timestamp(until)}`, fix)
    : ok(`valid until ${timestamp(until)}`);
}

function trusts(webhook: Json, chain: X509Certificate[]): boolean {
  return certificatesIn(record(webhook.clientConfig).caBundle).some((authority) =>
    chain.some((one) => one.fingerprint256 === authority.fingerprint256 || one.verify(authority.publicKey)),
  );
}

function certificatesIn(base64: unknown): X509Certificate[] {
  const pem = Buffer.from(text(base64), "base64").toString();
  return pem.split(/(?=-----BEGIN CERTIFICATE-----)/).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}
