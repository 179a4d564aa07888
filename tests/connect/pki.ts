// A root, an intermediate below it, and what that one has issued.
import { generateKeyPairSync, sign, X509Certificate } from "node:crypto";
import forge from "node-forge";

const DAY = 86_400_000;
/** No resolver knows it: only the mock proxies do. */
export const HIDDEN_HOST = "api.cluster.invalid";
export const OTHER_NAME = "kubernetes.invalid";

const newKey = (modulusLength = 2048) =>
  generateKeyPairSync("rsa", { modulusLength }).privateKey.export({ type: "pkcs1", format: "pem" });
const leafKey = newKey();
let serial = 10;

function issue(name: string, issuer, extensions, key = leafKey) {
  const own = forge.pki.privateKeyFromPem(key);
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.setRsaPublicKey(own.n, own.e);
  certificate.serialNumber = String(serial++);
  certificate.validity = { notBefore: new Date(Date.now() - DAY), notAfter: new Date(Date.now() + DAY) };
  certificate.setSubject([{ name: "commonName", value: name }]);
  certificate.setIssuer([{ name: "commonName", value: issuer?.name ?? name }]);
  certificate.setExtensions(extensions);
  certificate.sign(issuer ? forge.pki.privateKeyFromPem(issuer.key) : own, forge.md.sha256.create());
  return { name, key, cert: forge.pki.certificateToPem(certificate) };
}

const isAuthority = [
  { name: "basicConstraints", cA: true },
  { name: "keyUsage", keyCertSign: true },
];
const altNames = [
  ...["localhost", HIDDEN_HOST, OTHER_NAME].map((value) => ({ type: 2, value })),
  ...["127.0.0.1", "::1", "0.0.0.0"].map((ip) => ({ type: 7, ip })),
];

export const root = issue("root", undefined, isAuthority, newKey());
export const intermediate = issue("intermediate", root, isAuthority, newKey());
export const stranger = issue("stranger", undefined, isAuthority);
export const serving = issue("server", intermediate, [{ name: "subjectAltName", altNames }]);
export const [alice, bob] = ["alice", "bob"].map((name) => issue(name, intermediate, []));
export const veteran = issue("veteran", intermediate, [], newKey(1024));

/** Forge knows only RSA keys, so the public key in a certificate of its making is replaced, and that is signed again. */
function withEllipticKey({ name, cert }) {
  const { asn1, pki } = forge;
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const bytesOf = (value) => Buffer.from(asn1.toDer(value).getBytes(), "binary");
  const whole = pki.certificateToAsn1(pki.certificateFromPem(cert));
  const [signed] = whole.value;
  signed.value[6] = asn1.fromDer(publicKey.export({ type: "spki", format: "der" }).toString("binary"));
  const signature = sign("sha256", bytesOf(signed), intermediate.key).toString("binary");
  whole.value[2] = asn1.create(asn1.Class.UNIVERSAL, asn1.Type.BITSTRING, false, `\0${signature}`);
  const key = privateKey.export({ type: "sec1", format: "pem" });
  return { name, key, cert: new X509Certificate(bytesOf(whole)).toString() };
}
export const ellipticClient = withEllipticKey(bob);
