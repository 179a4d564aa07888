import { generateKeyPair, randomBytes } from "node:crypto";
import { isIP } from "node:net";
import { promisify } from "node:util";
import forge from "node-forge";
import type { KeyPair } from "./source.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

export const AUTHORITY_LIFE = 5 * 365 * DAY;
export const SERVING_LIFE = 90 * DAY;
/** So that an API server whose clock is behind accepts a new certificate. */
export const BACKDATING = HOUR;

export async function issueAuthority(now: number, life = AUTHORITY_LIFE): Promise<KeyPair> {
  const { key, certificate } = await draft(now, now + life);
  // A name of its own, because OpenSSL picks one issuer by name from a bundle that holds two.
  const name = [{ name: "commonName", value: `stallwatch CA ${certificate.serialNumber.slice(0, 8)}` }];
  certificate.setSubject(name);
  certificate.setIssuer(name);
  certificate.setExtensions([
    { name: "basicConstraints", critical: true, cA: true, pathLenConstraint: 0 },
    { name: "keyUsage", critical: true, keyCertSign: true, cRLSign: true },
    { name: "subjectKeyIdentifier" },
  ]);
  return { key, cert: sign(certificate, key) };
}

/** `hosts` are DNS names or IP addresses. The certificate does not outlive its authority. */
export async function issueServing(
  authority: KeyPair,
  hosts: readonly string[],
  now: number,
  life = SERVING_LIFE,
): Promise<KeyPair> {
  const issuer = forge.pki.certificateFromPem(authority.cert);
  const { key, certificate } = await draft(now, Math.min(now + life, issuer.validity.notAfter.getTime()));
  certificate.setSubject([{ name: "commonName", value: "stallwatch webhook" }]);
  certificate.setIssuer(issuer.subject.attributes);
  certificate.setExtensions([
    { name: "basicConstraints", critical: true, cA: false },
    { name: "keyUsage", critical: true, digitalSignature: true, keyEncipherment: true },
    { name: "extKeyUsage", serverAuth: true },
    {
      name: "subjectAltName",
      altNames: hosts.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host })),
    },
    { name: "subjectKeyIdentifier" },
    // Given `true`, forge would write this certificate's own identifier, which OpenSSL refuses.
    { name: "authorityKeyIdentifier", keyIdentifier: issuer.generateSubjectKeyIdentifier().getBytes() },
  ]);
  return { key, cert: sign(certificate, authority.key) };
}

/** Node makes the key off the event loop. It is RSA because forge can sign with nothing else that Go accepts. */
async function draft(now: number, until: number): Promise<{ key: string; certificate: forge.pki.Certificate }> {
  const { publicKey, privateKey } = await promisify(generateKeyPair)("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.publicKeyFromPem(publicKey);
  certificate.serialNumber = randomSerial();
  certificate.validity.notBefore = new Date(now - BACKDATING);
  certificate.validity.notAfter = new Date(until);
  return { key: privateKey, certificate };
}

/** Go refuses a serial number that is negative or has a leading zero byte. */
function randomSerial(): string {
  const bytes = randomBytes(16);
  bytes.writeUInt8((bytes.readUInt8(0) & 0x3f) | 0x40, 0);
  return bytes.toString("hex");
}

/** Left to itself forge signs with SHA-1, which Go refuses. */
function sign(certificate: forge.pki.Certificate, key: string): string {
  certificate.sign(forge.pki.privateKeyFromPem(key), forge.md.sha256.create());
  return forge.pki.certificateToPem(certificate).replaceAll("\r\n", "\n");
}
