import { isIP } from "node:net";
import tls, { checkServerIdentity, type ConnectionOptions, createSecureContext } from "node:tls";
import type { Certificates } from "./credentials.ts";

/** By default Node refuses RSA keys of under 2048 bits. Go accepts them, and old clusters have them. */
const ciphers = `${tls.DEFAULT_CIPHERS}:@SECLEVEL=1`;

/** Verifies a server as Go does. Its certificate must have one of the names, of which the first is asked for. */
export function tlsOptions(
  names: [string, ...string[]],
  { ca, cert, key }: Certificates,
  isUnverified = false,
): ConnectionOptions {
  return {
    // Made once, or each connection would parse the certificates again and keep a copy. A cluster's CA may be an
    // intermediate, where OpenSSL by default wants a chain that ends in a root.
    secureContext: createSecureContext({ ca, cert, key, ciphers, allowPartialTrustChain: true }),
    servername: isIP(names[0]) ? "" : names[0].replace(/\.$/, ""),
    rejectUnauthorized: !isUnverified,
    checkServerIdentity: (_host, peer) => {
      const mismatches = names.map((name) => checkServerIdentity(name, peer));
      return mismatches.includes(undefined) ? undefined : mismatches[0];
    },
  };
}
