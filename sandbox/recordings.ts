import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import type { KubeObject } from "./objects.ts";

export interface RecordedChange {
  at: string;
  type: string;
  object: KubeObject;
}

/** What a real cluster did with one Workflow. The build puts a copy of the folder beside the demo's bundle. */
export function readRecording(name: string): RecordedChange[] {
  const text = gunzipSync(readFileSync(new URL(`./recordings/${name}.jsonl.gz`, import.meta.url))).toString();
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as RecordedChange);
}
