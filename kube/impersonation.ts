import type { Transport } from "./transport.ts";

export const IMPERSONATE_USER = "Impersonate-User";

export interface Impersonation {
  user: string;
  uid: string;
  groups: string[];
  extra: Record<string, string[]>;
}

export function impersonationHeaders({ user, uid, groups, extra }: Impersonation): Record<string, string[]> {
  const headers: [string, string[]][] = [
    [IMPERSONATE_USER, [user]],
    ["Impersonate-Uid", uid ? [uid] : []],
    ["Impersonate-Group", groups],
    ...Object.entries(extra).map(([key, values]): [string, string[]] => [`Impersonate-Extra-${escaped(key)}`, values]),
  ];
  return Object.fromEntries(
    headers.filter(([, values]) => values.length > 0).map(([name, values]) => [name, values.map(inUtf8)]),
  );
}

export function impersonating(transport: Transport, user: string): Transport {
  const send: Transport = (request) =>
    transport({ ...request, headers: { ...request.headers, [IMPERSONATE_USER]: user } });
  return Object.assign(send, { logIn: transport.logIn });
}

/** The API server undoes percent-encoding in a key, which may hold what a header's name cannot. */
function escaped(key: string): string {
  return encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
}

/** Node writes each character of a header as one byte, and the API server reads the bytes as UTF-8. */
function inUtf8(value: string): string {
  return Buffer.from(value).toString("latin1");
}
