import { createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import forge from "node-forge";
import { issueAuthority, issueServing } from "../../certs/issue.ts";

const { asn1 } = forge;
const parse = (der: Buffer) => asn1.fromDer(der.toString("binary"));
const encode = (node: forge.asn1.Asn1) => Buffer.from(asn1.toDer(node).getBytes(), "binary");

/** A P-256 certificate and its RSA authority. Forge cannot issue one, so the key is swapped into one that it can. */
export async function issueEcdsa(hosts: string[]) {
  const authority = await issueAuthority(Date.now());
  const model = await issueServing(authority, hosts, Date.now());
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });

  const certificate = forge.pki.certificateToAsn1(forge.pki.certificateFromPem(model.cert));
  const [body, , signature] = certificate.value as forge.asn1.Asn1[];
  (body.value as forge.asn1.Asn1[])[6] = parse(createPublicKey(privateKey).export({ type: "spki", format: "der" }));
  signature.value = `\0${sign("sha256", encode(body), authority.key).toString("binary")}`;
  return {
    cert: forge.pem.encode({ type: "CERTIFICATE", body: encode(certificate).toString("binary") }),
    key: privateKey.export({ type: "sec1", format: "pem" }) as string,
    ca: authority.cert,
  };
}
