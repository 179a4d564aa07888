// Writes dist/: the bundles, and the SBOM and third-party notices of what is in them.
import { chmod, mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { bundle, hasDemo } from "./build/bundle.js";
import { bundledPackages } from "./build/bundled-packages.js";
import { notices } from "./build/notices.js";

const readJson = async (file) => JSON.parse(await readFile(file, "utf8"));

// esbuild works in a process of its own, and the SBOM's library loads meanwhile.
const [{ outputFiles, metafile }, { sbom }] = await Promise.all([bundle(), import("./build/sbom.js")]);
const manifest = await readJson("package.json");
const bundled = bundledPackages(metafile, await readJson("package-lock.json"));

/** Each file appears whole, even to a program that starts during the build. */
async function publish(path, contents, mode) {
  const draft = `${path}.${process.pid}`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(draft, contents);
  await chmod(draft, mode);
  await rename(draft, path);
}

/** V8 keeps the source, at two bytes a character if any is not ASCII. esbuild leaves such in licence comments. */
const ascii = (text) =>
  text.replace(/[\u0080-\uffff]/g, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

await publish("dist/THIRD-PARTY-NOTICES.txt", notices(manifest, bundled.packages), 0o644);
await publish("dist/sbom.cdx.json", sbom(manifest, bundled), 0o644);
for (const { path, text } of outputFiles) await publish(path, ascii(text), 0o755);
// The demo's simulated kubelet reads these from beside its bundle.
for (const name of hasDemo ? await readdir("sandbox/recordings") : []) {
  if (name.endsWith(".gz"))
    await publish(`dist/recordings/${name}`, await readFile(`sandbox/recordings/${name}`), 0o644);
}
