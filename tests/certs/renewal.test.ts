import { X509Certificate } from "node:crypto";
import { describe, expect, test } from "@jest/globals";
import { AUTHORITY_LIFE, BACKDATING, issueAuthority, issueServing, SERVING_LIFE } from "../../certs/issue.ts";
import { renewalOf } from "../../certs/renewal.ts";

const NOW = Date.parse("2026-01-01T00:00:00Z");
const hosts = ["webhook.stallwatch.svc", "127.0.0.1"];
const [authority, stranger] = await Promise.all([issueAuthority(NOW), issueAuthority(NOW)]);
const serving = await issueServing(authority, hosts, NOW);
const empty = { key: "", cert: "" };
const servingDue = NOW + (SERVING_LIFE * 2) / 3;
const authorityDue = NOW + (AUTHORITY_LIFE * 2) / 3;

describe("what is issued", () => {
  test("serial numbers are positive and differ", () => {
    const serials = [authority, stranger, serving].map(({ cert }) => new X509Certificate(cert).serialNumber);
    expect(new Set(serials).size).toBe(3);
    for (const serial of serials) expect(serial).toMatch(/^[4-7][0-9A-F]{31}$/);
  });

  test("the signature is SHA-256, as Go demands", () => {
    const sha256WithRsa = Buffer.from("2a864886f70d01010b", "hex");
    for (const { cert } of [authority, serving])
      expect(new X509Certificate(cert).raw.includes(sha256WithRsa)).toBe(true);
  });

  test("a certificate does not outlive its authority", async () => {
    const late = await issueServing(authority, hosts, NOW + AUTHORITY_LIFE - 1000);
    expect(new X509Certificate(late.cert).validTo).toBe(new X509Certificate(authority.cert).validTo);
  });
});

test.each([
  ["fresh certificates are kept until the serving one is due", {}, NOW, { renew: "nothing", until: servingDue }],
  ["a clock that is behind renews nothing", {}, NOW - BACKDATING, { renew: "nothing" }],
  ["certificates from the future are replaced", {}, NOW - BACKDATING - 1, { renew: "authority" }],
  ["just short of two thirds of its life a certificate is kept", {}, servingDue - 1, { renew: "nothing" }],
  ["at two thirds of its life it is renewed", {}, servingDue, { renew: "serving" }],
  ["just short of two thirds of its life the authority is kept", {}, authorityDue - 1, { renew: "serving" }],
  ["at two thirds of its life the authority is renewed", {}, authorityDue, { renew: "authority" }],
  ["an empty Secret gets an authority", { authority: empty, serving: empty }, NOW, { renew: "authority" }],
  ["a lost serving certificate leaves the authority alone", { serving: empty }, NOW, { renew: "serving" }],
  ["an authority without its key is replaced", { authority: { ...authority, key: "" } }, NOW, { renew: "authority" }],
  ["so is one with another's key", { authority: { ...authority, key: stranger.key } }, NOW, { renew: "authority" }],
  ["so is one that cannot sign", { authority: serving }, NOW, { renew: "authority" }],
  [
    "a cut-off certificate is replaced",
    { serving: { ...serving, cert: serving.cert.slice(0, 500) } },
    NOW,
    { renew: "serving" },
  ],
  ["a certificate from another authority is replaced", { authority: stranger }, NOW, { renew: "serving" }],
])("%s", (_name, damage, now, expected) => {
  expect(renewalOf({ authority, serving, ...damage }, hosts, now)).toMatchObject(expected);
});

test("a Secret restored under another Service's name gets a certificate for that name", () => {
  expect(renewalOf({ authority, serving }, ["webhook.moved.svc"], NOW)).toEqual({
    renew: "serving",
    reason: "it does not cover webhook.moved.svc",
  });
});
