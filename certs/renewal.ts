import type { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { BACKDATING } from "./issue.ts";
import { expiryOf, isSignedBy, readPair } from "./pem.ts";
import type { KeyPair } from "./source.ts";

export interface Stored {
  authority: KeyPair;
  serving: KeyPair;
}

/** A new authority brings a new serving certificate with it. */
export type Renewal = { renew: "nothing"; until: number } | { renew: "authority" | "serving"; reason: string };

/** What has to be issued for the stored certificates to be good for these hosts. */
export function renewalOf(stored: Stored, hosts: readonly string[], now: number): Renewal {
  const authority = usable(stored.authority, now);
  if (typeof authority === "string") return { renew: "authority", reason: authority };
  if (!authority.ca || authority.publicKey.asymmetricKeyType !== "rsa")
    return { renew: "authority", reason: "it is not an RSA certificate authority" };

  const serving = usable(stored.serving, now);
  if (typeof serving === "string") return { renew: "serving", reason: serving };
  if (!isSignedBy(serving, authority)) return { renew: "serving", reason: "another authority signed it" };
  const uncovered = hosts.find(
    (host) => !(isIP(host) ? serving.checkIP(host) : serving.checkHost(host, { subject: "never" })),
  );
  if (uncovered) return { renew: "serving", reason: `it does not cover ${uncovered}` };
  return { renew: "nothing", until: Math.min(dueAt(authority), dueAt(serving)) };
}

function usable(pair: KeyPair, now: number): X509Certificate | string {
  const certificate = readPair(pair);
  if (typeof certificate === "string") return certificate;
  if (now < Date.parse(certificate.validFrom)) return "it is not valid yet";
  return now < dueAt(certificate) ? certificate : "two thirds of its life have passed";
}

/** The last third is the time that people have to notice a renewal that keeps failing. */
function dueAt(certificate: X509Certificate): number {
  const expiry = expiryOf(certificate);
  const issuedAt = Math.min(Date.parse(certificate.validFrom) + BACKDATING, expiry);
  return Math.ceil(expiry - (expiry - issuedAt) / 3);
}
