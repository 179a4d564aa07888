import { issueAuthority, issueServing } from "../../certs/issue.ts";

let issued: Promise<{ ca: string; cert: string; key: string }> | undefined;

/** A CA and a certificate for 127.0.0.1, in PEM. Keys are slow to make, so a test file gets one set. */
export function loopbackIdentity() {
  return (issued ??= (async () => {
    const authority = await issueAuthority(Date.now());
    return { ca: authority.cert, ...(await issueServing(authority, ["127.0.0.1", "localhost"], Date.now())) };
  })());
}
