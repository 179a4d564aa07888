// What each release stored and printed.
import { existsSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect } from "@jest/globals";

/** `objectFiles` are the JSON files under `stored/` that hold Kubernetes objects. */
function openRelease(version: string, objectFiles: string[]) {
  const directory = `tests/fixtures/released-${version}`;
  const getPath = (name: string) => [`${directory}/${name}`, `${directory}/${name}.gz`].find(existsSync);
  function readText(name: string): string {
    const bytes = readFileSync(getPath(name));
    return String(getPath(name).endsWith(".gz") ? gunzipSync(bytes) : bytes);
  }
  const readJson = (name: string) => JSON.parse(readText(name));
  function readObjects(name: string) {
    const content = readJson(`stored/${name}.json`);
    return content.items ?? [content];
  }
  const readAllObjects = () => objectFiles.flatMap(readObjects);
  return { version, directory, getPath, readText, readJson, readObjects, readAllObjects };
}

export const RELEASE_0_1_0 = openRelease("0.1.0", ["dump", "pause-configmap", "pause-configmap-after-resume"]);
export const RELEASE_0_2_0 = openRelease("0.2.0", ["dump", "pods", "workflows", "task-sets", "state-config-maps"]);
/** Oldest first. */
export const RELEASES = [RELEASE_0_1_0, RELEASE_0_2_0];

const PROSE = ["message", "reason"];

/** For `toMatchObject`: prose may change, except for the beginning of a node's message, which retry expressions match. */
export function withoutProse(value: unknown) {
  const loosen = (key: string, field: unknown) =>
    PROSE.includes(key) && typeof field === "string"
      ? expect.stringMatching(new RegExp(`^${/^stallwatch: \w+: /.exec(field)?.[0] ?? "."}`))
      : field;
  return JSON.parse(JSON.stringify(value), loosen);
}
