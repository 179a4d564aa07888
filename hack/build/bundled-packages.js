// Works out from esbuild's metafile which packages have code in the bundle, and which of them imports which.
import { readFileSync } from "node:fs";
import { join } from "node:path";

/**
 * @typedef {object} BundledPackage
 * @property {string} id `NAME@VERSION`
 * @property {string} name
 * @property {string} version
 * @property {string} folder one of the places where it is installed
 * @property {string} integrity the lockfile's hash of its tarball
 * @property {string} [license] what its package.json declares
 * @property {string} [author]
 * @property {Set<string>} imports the ids of the bundled packages that it imports
 */

/** @typedef {{ packages: BundledPackage[], direct: Set<string> }} Contents `direct` has the ids that our code imports. */
/** @typedef {{ packages: Record<string, { version?: string, integrity?: string }> }} Lockfile */

/** @type {(file: string) => string | undefined} Undefined for the project's own files. */
const folderOf = (file) => file.match(/^(.*\/)?node_modules\/(@[^/]+\/)?[^/]+/)?.[0];

/** @type {(folder: string, lockfile: Lockfile) => BundledPackage} */
function readPackage(folder, lockfile) {
  const { name, version, license, licenses, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const id = `${name}@${version}`;
  // Where node_modules is a link, esbuild gives the path that it leads to.
  const locked = lockfile.packages[folder.replace(/^(.*?\/)??node_modules\//, "node_modules/")];
  if (!locked || locked.version !== version)
    throw new Error(`${folder} holds ${id}, but package-lock.json has ${locked?.version ?? "no such package"}`);
  if (!locked.integrity) throw new Error(`package-lock.json has no hash for ${id}, which the SBOM needs`);

  // Old packages give `{ "type": ... }`, or a list of those from which the user chooses.
  const choices = [license ?? licenses ?? []].flat().map((one) => one.type ?? one);
  return {
    id,
    name,
    version,
    folder,
    integrity: locked.integrity,
    license: choices.join(" OR ") || undefined,
    author: author?.name ?? author,
    imports: new Set(),
  };
}

/**
 * The packages come sorted by id, and one that is installed in several places comes once.
 * @type {(metafile: import("esbuild").Metafile, lockfile: Lockfile) => Contents}
 */
export function bundledPackages(metafile, lockfile) {
  // The metafile also lists files that were read and then shaken out.
  const files = Object.values(metafile.outputs).flatMap(({ inputs }) =>
    Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0),
  );
  const byId = new Map();
  const byFolder = new Map();
  for (const folder of new Set(files.map(folderOf).filter(Boolean).sort())) {
    const found = readPackage(folder, lockfile);
    byFolder.set(folder, byId.getOrInsert(found.id, found));
  }

  const direct = new Set();
  for (const [file, { imports }] of Object.entries(metafile.inputs)) {
    const folder = folderOf(file);
    const importer = byFolder.get(folder);
    for (const { path } of imports) {
      const imported = byFolder.get(folderOf(path));
      if (imported && imported !== importer) (folder ? importer?.imports : direct)?.add(imported.id);
    }
  }
  return { packages: [...byId.keys()].sort().map((id) => byId.get(id)), direct };
}
