// Kubeconfigs in folders of their own, and programs that see nothing else of this machine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "@jest/globals";
import { dump } from "js-yaml";
import { PROGRAM } from "../support/program.ts";
import { root } from "./pki.ts";

export const V1 = "client.authentication.k8s.io/v1";
export const NO_CA = { "certificate-authority-data": undefined };

const top = mkdtempSync(join(tmpdir(), "kubeconfigs-"));
afterAll(() => rmSync(top, { recursive: true }));

/** Text and bytes are written as they are, and anything else as YAML. */
export function folderWith(files: Record<string, unknown>) {
  const folder = mkdtempSync(join(top, "case-"));
  const at = (name: string) => join(folder, name);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(at(name)), { recursive: true });
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(at(name), isRaw ? content : yaml(content), { mode: 0o700 });
  }
  return { at, read: (name: string) => readFileSync(at(name), "utf8") };
}

export const yaml = (content: unknown) => dump(content, { skipInvalid: true, lineWidth: -1 });

export function kubeconfig(port: number, user: object = { token: "t" }, cluster: object = {}) {
  const usual = { server: `https://127.0.0.1:${port}`, "certificate-authority-data": btoa(root.cert) };
  return {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "here",
    contexts: [{ name: "here", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: { ...usual, ...cluster } }],
    users: [{ name: "u", user }],
  };
}

export const execUser = (exec = {}) => ({
  exec: { apiVersion: V1, command: "./plugin", interactiveMode: "IfAvailable", ...exec },
});

/** A shell script that does `first`, and then prints the status, in which its variables are expanded. */
export const plugin = (status: object, first = "", apiVersion = V1) =>
  `#!/bin/sh\n${first}\ncat <<END\n${JSON.stringify({ apiVersion, kind: "ExecCredential", status })}\nEND\n`;

export function idToken(secondsLeft: number, claims = {}) {
  const now = Math.floor(Date.now() / 1000);
  const parts = [{ alg: "RS256" }, { sub: "alice", iat: now, exp: now + secondsLeft, ...claims }, "signature"];
  return parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
}

/** It runs away from the kubeconfig's folder, and has only the variables that it is given. */
export async function run(program: string, args: string[], env: object) {
  const base = { PATH: "/usr/bin:/bin", HOME: top, KUBECONFIG: join(top, "none") };
  const child = spawn(program, args, { cwd: top, env: { ...base, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) child[name].on("data", (chunk) => (output[name] += chunk));
  const [status] = await once(child, "close");
  return { status, ...output };
}

export const COMMAND = [PROGRAM, "policy", "-n", "team"];
export const stallwatch = (env: object, ...args: string[]) => run(process.execPath, [...COMMAND, ...args], env);
