import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, test } from "@jest/globals";
import { pino } from "pino";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { startCertificates } from "../../cli/certificates.ts";
import { KubeClient } from "../../kube/client.ts";
import { systemClock } from "../../kube/clock.ts";
import { eventually } from "../support/eventually.ts";
import { issueEcdsa } from "./ecdsa.ts";
import { handshake } from "./handshake.ts";

const root = mkdtempSync(join(tmpdir(), "certs-"));
const authority = await issueAuthority(Date.now());
const rsa = await issueServing(authority, ["webhook.test"], Date.now());
const ecdsa = await issueEcdsa(["webhook.test"]);
const running = [];
afterEach(() => running.splice(0).forEach((source) => source.stop()));
afterAll(() => rmSync(root, { recursive: true }));

async function start(flags) {
  const logged = [];
  const log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
  const client = new KubeClient(() => Promise.reject(new Error("these flags need no API server")), systemClock);
  const source = await startCertificates(flags, { client, namespace: "stallwatch", log });
  running.push(source);
  return { source, logged };
}

/** Lays the files out, and replaces them, as the kubelet does for a mounted Secret. */
function mount({ key, cert }, directory = mkdtempSync(join(root, "mount-"))) {
  const version = mkdtempSync(join(directory, "..version-"));
  writeFileSync(join(version, "tls.key"), key);
  writeFileSync(join(version, "tls.crt"), cert);
  symlinkSync(version, join(directory, "..data_tmp"));
  renameSync(join(directory, "..data_tmp"), join(directory, "..data"));
  for (const name of ["tls.key", "tls.crt"])
    if (!existsSync(join(directory, name))) symlinkSync(join("..data", name), join(directory, name));
  return directory;
}

test("with no flag it serves localhost, and the logged CA file lasts until it stops", async () => {
  const { source, logged } = await start({});
  await handshake(source.current(), readFileSync(logged[0].caFile, "utf8"), "localhost");
  source.stop();
  expect(existsSync(logged[0].caFile)).toBe(false);
});

test("a mounted Secret is reloaded, from RSA to ECDSA, and a bad edit between them is logged and ignored", async () => {
  const tlsDir = mount(rsa);
  const { source, logged } = await start({ tlsDir });
  const heard = [];
  source.onChange(() => heard.push(source.current().cert));

  mount({ cert: ecdsa.cert, key: rsa.key }, tlsDir);
  await eventually(() => expect(logged.at(-1)?.error).toMatch(/the key is not the certificate's/));
  await handshake(source.current(), authority.cert, "webhook.test");

  mount(ecdsa, tlsDir);
  await eventually(() => expect(heard).toEqual([ecdsa.cert]));
  await handshake(source.current(), ecdsa.ca, "webhook.test");
});

test("files saved on Windows are served", async () => {
  const windows = (pem) => `\uFEFF${pem.replaceAll("\n", "\r\n")}`;
  const { source } = await start({ tlsDir: mount({ key: windows(rsa.key), cert: windows(rsa.cert) }) });
  await handshake(source.current(), authority.cert, "webhook.test");
});

mkdirSync(join(root, "empty"));
test.each([
  ["a folder without the files", () => ({ tlsDir: join(root, "empty") }), /cannot read .*tls\.crt: no such file/],
  [
    "swapped files",
    () => ({ tlsDir: mount({ key: rsa.cert, cert: rsa.key }) }),
    /certificate is missing or not in PEM/,
  ],
  ["an empty key", () => ({ tlsDir: mount({ ...rsa, key: "" }) }), /the key is missing, encrypted or not in PEM/],
  ["a Secret without a Service", () => ({ tlsSecret: "tls" }), /--tls-secret and --service go together/],
])("the start is refused, with the reason, for %s", async (_name, flags, message) => {
  await expect(start(flags())).rejects.toThrow(message);
});
