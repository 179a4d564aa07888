/** Reads certificates with node:crypto, which unlike forge understands ECDSA and is fit to verify. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import type { KeyPair } from "./source.ts";

/** Every readable certificate in a PEM text, in order. */
export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** The pair's first certificate, or in words why the two cannot be used together. */
export function readPair({ key, cert }: KeyPair): X509Certificate | string {
  const [certificate] = certificatesIn(cert);
  if (!certificate) return "the certificate is missing or not in PEM format";
  try {
    return certificate.checkPrivateKey(createPrivateKey(key)) ? certificate : "the key is not the certificate's";
  } catch {
    return "the key is missing, encrypted or not in PEM format";
  }
}

export function isSignedBy(certificate: X509Certificate, authority: X509Certificate): boolean {
  return certificate.issuer === authority.subject && certificate.verify(authority.publicKey);
}

export function fromBase64(value: unknown): string {
  return typeof value === "string" ? Buffer.from(value, "base64").toString() : "";
}

export function toBase64(value: string): string {
  return Buffer.from(value).toString("base64");
}
