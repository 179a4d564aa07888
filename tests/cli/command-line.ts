// Runs the program in this process, as its entry point does.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, jest } from "@jest/globals";
import { CommanderError } from "commander";
import { InputError } from "../../cli/input-error.ts";
import { buildProgram } from "../../cli/program.ts";

const folder = mkdtempSync(join(tmpdir(), "stallwatch-"));
let files = 0;
// So that no command can reach a real cluster.
process.env.KUBECONFIG = join(folder, "no-kubeconfig");
for (const name of Object.keys(process.env)) if (/^KUBERNETES_SERVICE_|_PROXY$/i.test(name)) delete process.env[name];
afterAll(() => rmSync(folder, { recursive: true }));

/** Writes text or bytes as they are, and anything else as JSON. */
export function file(content: unknown, name = "input") {
  const path = join(folder, `${files++}-${name}`);
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

/** Any error but one of usage or input is a crash, and is thrown. */
export async function stallwatch(...args: string[]) {
  const result = { out: "", err: "", status: 0 };
  const spies = [
    jest.spyOn(process.stdout, "write").mockImplementation((chunk) => Boolean((result.out += chunk))),
    jest.spyOn(process.stderr, "write").mockImplementation((chunk) => Boolean((result.err += chunk))),
  ];
  try {
    await buildProgram().parseAsync(args, { from: "user" });
    result.status = Number(process.exitCode ?? 0);
  } catch (error) {
    if (!(error instanceof InputError || error instanceof CommanderError)) throw error;
    result.err += error.message;
    result.status = 2;
  } finally {
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
  }
  return result;
}

export async function stepsOf(...args: string[]) {
  const { out, err, status } = await stallwatch(...args, "-o", "json");
  if (status !== 0) throw new Error(err);
  return JSON.parse(out).steps;
}

export const caseItems = (name: string) => JSON.parse(readFileSync(`tests/fixtures/cases/${name}.json`, "utf8")).items;

export function expectations(folder: "cases" | "recordings" | "timelines" | "waits") {
  const [, ...rows] = readFileSync(`tests/fixtures/${folder}/expected.tsv`, "utf8").trim().split("\n");
  return rows.map((row) => {
    const [name, at, cause, verdict] = row.split("\t");
    const isOnlyNotFailed = cause === "any" && verdict === "wait";
    const expected = isOnlyNotFailed
      ? { verdict: expect.stringMatching(/^(wait|ok)$/) }
      : { verdict, cause: cause === "none" ? null : cause };
    return { name, at, says: `${cause} ${verdict}`, expected };
  });
}
