import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { load } from "js-yaml";

// As in the OCI distribution specification.
const PATH_PART = /^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$/;
const HOST = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*(:\d+)?$/;

/** @type {(name: string) => string | undefined} */
function problemWith(name) {
  const [host, ...path] = name.split("/");
  if (name === "") return "is empty";
  if (name.includes("://")) return "must not begin with a scheme";
  if (name.includes("@") || name.split("/").at(-1).includes(":"))
    return "must have no tag or digest: the release's version is its tag";
  if (name !== name.toLowerCase()) return "must be in lower case";
  // Container runtimes differ on where a name without one is pulled from.
  if (path.length === 0 || !(/[.:]/.test(host) || host === "localhost"))
    return "must begin with its registry's host, as in REGISTRY/PATH";
  if (!HOST.test(host)) return `has a bad host, "${host}"`;
  const bad = path.find((part) => !PATH_PART.test(part));
  if (bad !== undefined) return `has a bad part, "${bad}": use letters and digits, joined by ".", "_" or "-"`;
  return name.length > 255 ? "is longer than 255 characters" : undefined;
}

/** @type {(name: string) => void} */
export function checkImageName(name) {
  const problem = problemWith(name);
  if (problem) throw new Error(`the image's name "${name}" ${problem}`);
}

const DESCRIPTION = "The image of this release. Change it to pull from a mirror.";

/**
 * Makes the name the chart's default. The files are edited as text, to keep the comments that `helm show values` prints.
 * @type {(chart: string, name: string) => void}
 */
export function fillInImage(chart, name) {
  const [valuesFile, readmeFile] = [join(chart, "values.yaml"), join(chart, "README.md")];
  const before = readFileSync(valuesFile, "utf8");
  const after = before.replace(
    /^image:\n( {2}#.*\n)* {2}repository:.*/m,
    `image:\n  # ${DESCRIPTION}\n  repository: "${name}"`,
  );
  const wanted = load(before);
  wanted.image = { ...wanted.image, repository: name };
  if (!isDeepStrictEqual(load(after), wanted))
    throw new Error("the chart's values.yaml must have repository as the first key under image");

  const readme = readFileSync(readmeFile, "utf8");
  const row = /^\| `image\.repository` \|.*/m;
  if (!row.test(readme)) throw new Error("the chart's README.md has no row for image.repository; run npm run generate");

  writeFileSync(valuesFile, after);
  writeFileSync(readmeFile, readme.replace(row, `| \`image.repository\` | \`"${name}"\` | ${DESCRIPTION} |`));
}
