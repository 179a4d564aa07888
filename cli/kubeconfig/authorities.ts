import { getCACertificates } from "node:tls";
import { certificatesIn } from "../../certs/pem.ts";
import { InputError } from "../input-error.ts";

/** Parses the CA that a kubeconfig gives in `KEY-data`, or in `file` under `KEY`. Like Go, it skips malformed certificates. */
export function parseAuthorities(pem: string, key: string, file: string | undefined): string[] {
  const authorities = certificatesIn(pem).map(String);
  if (authorities.length > 0) return authorities;
  throw new InputError(
    file
      ? `the ${key} ${file} holds no PEM certificate`
      : `the kubeconfig's ${key}-data is not a PEM certificate in base64`,
  );
}

/** kubectl trusts the host's CAs, including SSL_CERT_FILE and SSL_CERT_DIR. Node's default list does not have them. */
export function listSystemAuthorities(): string[] {
  return [...getCACertificates("default"), ...getCACertificates("system")];
}
