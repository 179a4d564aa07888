import { expect, test } from "@jest/globals";
import { chooseProxy } from "../../cli/kubeconfig/proxy-choice.ts";

test.each([
  ["*", "a.example", false],
  ["a.example", "a.example", false],
  ["a.example", "api.a.example", false],
  ["a.example", "aa.example", true],
  [".a.example", "a.example", true],
  [".a.example", "api.a.example", false],
  ["*.a.example", "a.example", true],
  ["*.a.example", "api.a.example", false],
  ["b.example , A.Example", "a.example", false],
  ["a.example:443", "a.example", false],
  ["a.example:443", "a.example:6443", true],
  ["bücher.example", "api.bücher.example", false],
  ["192.0.2.0/25", "192.0.2.127", false],
  ["192.0.2.0/25", "192.0.2.128", true],
  ["192.0.2.9/24", "192.0.2.1", false],
  ["192.0.2.1:6443", "192.0.2.1:6443", false],
  ["192.0.2.1:6443", "192.0.2.1", true],
  [".2.1", "192.0.2.1", true],
  ["2001:db8::/32", "[2001:db8::1]", false],
  ["2001:db8:0::1", "[2001:db8::1]", false],
  ["[2001:db8::1]:443", "[2001:db8::1]", false],
  ["::/0", "192.0.2.1", true],
  ["192.0.2.0/99,/,:,.,[,a/8", "192.0.2.1", true],
  [",.,:443", "a.example", true],
  ["", "localhost", false],
  ["", "127.8.0.1", false],
  ["", "[::1]", false],
])("with NO_PROXY=%j, whether %s is proxied is %s", (NO_PROXY, host, isProxied) => {
  const env = { HTTPS_PROXY: "http://proxy.example", NO_PROXY };
  expect(chooseProxy(new URL(`https://${host}`), "", env) !== undefined).toBe(isProxied);
});

test.each([
  ["https", { HTTPS_PROXY: "upper:1", https_proxy: "lower:1" }, "http://upper:1/"],
  ["https", { HTTPS_PROXY: "", https_proxy: "socks5h://lower" }, "socks5://lower"],
  ["https", { HTTP_PROXY: "plain:1", ALL_PROXY: "all:1" }, undefined],
  ["https", { HTTPS_PROXY: "not an address" }, undefined],
  ["https", { HTTPS_PROXY: "upper:1", no_proxy: "example" }, undefined],
  ["http", { HTTPS_PROXY: "upper:1", http_proxy: "plain:1" }, "http://plain:1/"],
])("for %s, %j gives %s", (scheme, env, expected) => {
  expect(chooseProxy(new URL(`${scheme}://a.example`), "", env)?.href).toBe(expected);
});
