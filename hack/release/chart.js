import { mkdtempSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { run } from "./run.js";

/**
 * Packs the chart somewhere under `scratch`, and gives the archive's path. `time` is in seconds.
 * @type {(chart: string, time: number, scratch: string) => string}
 */
export function packageChart(chart, time, scratch) {
  // Helm 4 copies each file's time into the archive, whose checksum would then differ from run to run.
  for (const path of readdirSync(chart, { recursive: true })) utimesSync(join(chart, path), time, time);
  // A folder of its own, since Helm gives the archive the same name as npm gives the package.
  const folder = mkdtempSync(join(scratch, "chart-"));
  run("helm", ["package", chart, "--destination", folder]);
  return join(folder, readdirSync(folder)[0]);
}
