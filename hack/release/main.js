// Usage: npm run release -- TAG --image NAME. Makes a release's files from the tag's tree, and publishes nothing.
import { createHash } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempDisposableSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { packageChart } from "./chart.js";
import { checkImageName, fillInImage } from "./image-name.js";
import { installManifest } from "./install-manifest.js";
import { run } from "./run.js";
import { CHART, readTag } from "./tag.js";

/** @type {(folder: string) => string} In the format of `sha256sum`. */
function checksums(folder) {
  const hashOf = (name) =>
    createHash("sha256")
      .update(readFileSync(join(folder, name)))
      .digest("hex");
  return readdirSync(folder)
    .sort()
    .map((name) => `${hashOf(name)}  ${name}\n`)
    .join("");
}

/** @type {(release: import("./tag.js").Tag, image: string, scratch: string) => string} Gives the files' folder. */
function makeFiles({ commit, version, time }, image, scratch) {
  const [tree, files] = [join(scratch, "tree"), join(scratch, "files")];
  for (const folder of [tree, files]) mkdirSync(folder);
  const top = run("git", ["rev-parse", "--show-toplevel"]).trim();
  run("git", ["archive", "--output", join(scratch, "tree.tar"), commit], top);
  run("tar", ["-xf", join(scratch, "tree.tar")], tree);

  // First, because the npm package holds the chart too.
  const chart = join(tree, CHART);
  fillInImage(chart, image);
  writeFileSync(join(files, "install.yaml"), installManifest(chart));
  cpSync(packageChart(chart, time, scratch), join(files, `stallwatch-chart-${version}.tgz`));

  console.error("Installing the tag's dependencies and building it...");
  run("npm", ["run", "build"], tree);
  run("npm", ["pack", "--ignore-scripts", "--pack-destination", files], tree);
  for (const name of ["sbom.cdx.json", "THIRD-PARTY-NOTICES.txt"]) cpSync(join(tree, "dist", name), join(files, name));

  writeFileSync(join(files, "SHA256SUMS"), checksums(files));
  return files;
}

/** @type {(tag: string, flags: { image: string, out?: string }) => void} */
function release(tag, { image, out = join("release", tag) }) {
  checkImageName(image);
  const tagged = readTag(tag);
  if (existsSync(out) && readdirSync(out).length > 0)
    throw new Error(`${out} is not empty; remove it, or name another folder with --out`);

  using scratch = mkdtempDisposableSync(join(tmpdir(), "stallwatch-release-"));
  cpSync(makeFiles(tagged, image, scratch.path), out, { recursive: true });
  for (const name of readdirSync(out).sort()) console.log(resolve(out, name));
  console.error(`These expect the image ${image}:${tagged.version}, built from ${tag}.`);
}

const command = new Command("npm run release --")
  .description("Makes a release's files from a tag's tree. It needs git, tar and helm, and publishes nothing.")
  .argument("<tag>", "v and the version in package.json and Chart.yaml")
  .requiredOption("--image <name>", "where the image will be: REGISTRY/PATH, with no tag")
  .option("--out <folder>", "an empty or new folder (default: release/TAG)")
  .action(release);
try {
  command.parse();
} catch (error) {
  command.error(`error: ${error.message}`);
}
