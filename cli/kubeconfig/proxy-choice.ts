import { BlockList, isIP } from "node:net";
import { domainToASCII } from "node:url";
import { addressOf } from "../../kube/endpoint.ts";
import { InputError } from "../input-error.ts";

const LOOPBACK = ["127.0.0.0/8", "::1"];

/** The proxy that kubectl would use for a server: the kubeconfig's, or else the environment's, by Go's rules. */
export function chooseProxy(server: URL, proxyUrl: string, env: NodeJS.ProcessEnv): URL | undefined {
  if (proxyUrl) return parseProxy(proxyUrl, "the kubeconfig's proxy-url");
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || "";
  const name = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const address = variable(name).includes("://") ? variable(name) : `http://${variable(name)}`;
  // Go ignores a variable that is no address at all.
  if (!URL.canParse(address)) return undefined;

  const { host, port } = addressOf(server);
  const exempt = [...LOOPBACK, ...variable("NO_PROXY").split(",")].map((entry) => entry.trim().toLowerCase());
  if (host === "localhost" || exempt.some((entry) => covers(entry, host, port))) return undefined;
  return parseProxy(address, name);
}

/** The address stays out of the message, since it may hold a password. */
function parseProxy(address: string, origin: string): URL {
  // The proxy resolves names with either spelling.
  const spelt = address.replace(/^socks5h:/i, "socks5:");
  const url = URL.canParse(spelt) ? new URL(spelt) : undefined;
  if (url?.hostname && ["http:", "https:", "socks5:"].includes(url.protocol)) return url;
  throw new InputError(`${origin} is not an http://, https:// or socks5:// address`);
}

/** An entry of NO_PROXY is `*`, a CIDR, or an address or a domain with or without a port. */
function covers(entry: string, host: string, port: number): boolean {
  if (entry === "*") return true;
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (bits) return isWithin(host, network, Number(bits));

  const [, bracketed, bare, onlyPort] = /^(?:\[(.+)\]|([^:]+)):(\d*)$/.exec(entry) ?? [];
  const name = bracketed ?? bare ?? entry;
  if (onlyPort && Number(onlyPort) !== port) return false;
  if (isIP(host) || isIP(name)) return isWithin(host, name);
  // `a.example` covers itself and the names below it. `.a.example` and `*.a.example` cover only those below.
  const domain = domainToASCII(name.replace(/^\*?\./, ""));
  return domain !== "" && (host.endsWith(`.${domain}`) || (host === domain && !/^\*?\./.test(name)));
}

function isWithin(host: string, network: string, bits?: number): boolean {
  const version = isIP(network);
  const [family, width] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (version === 0 || isIP(host) !== version || (bits ?? 0) > width) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, family);
  return range.check(host, family);
}
