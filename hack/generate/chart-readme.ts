import { isRecord, type Json, record } from "../../core/json/fields.ts";
import { lineFinder, parseYaml } from "../../core/json/yaml.ts";

/** The chart's README, from values.yaml. A value with a comment is a row; a map without one is a group of rows. */
export function chartReadme(valuesFile: string): string {
  const [lines, lineOf] = [valuesFile.split("\n"), lineFinder(valuesFile, 0)];
  const commentOn = (path: string[]): string => {
    const above = lines.slice(0, lineOf(path)).map((line) => line.trim());
    const comment = above.slice(above.findLastIndex((line) => !line.startsWith("#")) + 1);
    return comment.map((line) => line.slice(1).trim()).join(" ");
  };
  return [
    "# The stallwatch chart",
    "",
    "Installs the admission webhook and the watchdog. [The install guide](../../docs/install.md) has the steps.",
    "",
    "`platforms/` has values for EKS, Fargate, GKE, Autopilot, AKS and OpenShift. They are rendered in the tests, and have not been run there.",
    "",
    "<!-- Written by `npm run generate` from the comments in values.yaml. -->",
    "",
    "| Value | Default | Meaning |",
    "|---|---|---|",
    ...rows(record(parseYaml(valuesFile, 1)), [], commentOn),
    "",
  ].join("\n");
}

function rows(map: Json, parent: string[], commentOn: (path: string[]) => string): string[] {
  return Object.entries(map).flatMap(([key, value]) => {
    const path = [...parent, key];
    const comment = commentOn(path);
    if (comment) return [`| \`${path.join(".")}\` | \`${JSON.stringify(value)}\` | ${comment} |`];
    if (isRecord(value) && Object.keys(value).length > 0) return rows(value, path, commentOn);
    throw new Error(`the chart's value ${path.join(".")} has no comment`);
  });
}
