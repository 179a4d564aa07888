/** Where a server is, and how to know it. */
export interface Endpoint {
  /** Its path comes before that of every request. */
  url: URL;
  /** The name that its certificate must have, if that is not the URL's host. */
  serverName?: string;
  /** Any certificate will do. */
  isUnverified?: boolean;
  proxy?: Proxy;
}

export interface Proxy {
  /** `http:`, `https:` or `socks5:`, with the proxy's login if it needs one. */
  url: URL;
  /** For `https:`: authorities in PEM that may vouch for the proxy, as well as the server's own. */
  authorities?: string[];
}

const DEFAULT_PORTS: Record<string, number> = { "http:": 80, "https:": 443, "socks5:": 1080 };

/** As a socket takes them: an IPv6 address has no brackets. */
export function addressOf(url: URL): { host: string; port: number } {
  return { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || DEFAULT_PORTS[url.protocol]) };
}

/** With no login, query or final slash, so it is safe to print and ready for a request's path. */
export function baseOf(url: URL): string {
  return `${url.protocol}//${url.host}${url.pathname.replace(/\/+/g, "/").replace(/\/$/, "")}`;
}
