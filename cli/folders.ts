import type { Dirent } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { InputError, unreadable } from "./input-error.ts";

/** Which of a folder's files a command reads. */
export interface FileType {
  /** Tried on a file's name. */
  names: RegExp;
  /** For a folder that has none. */
  described: string;
}

export const MANIFESTS: FileType = { names: /\.(ya?ml|json)(\.gz)?$/i, described: ".yaml, .yml or .json file" };
export const RECORDINGS: FileType = { names: /\.(jsonl|ndjson)(\.gz)?$/i, described: ".jsonl or .ndjson file" };
/** Rotation adds a number or a date. */
export const LOGS: FileType = {
  names: /\.(log|txt|jsonl?|ndjson)([.-]\d[\d-]*)?(\.gz)?$/i,
  described: ".log, .txt, .json, .jsonl or .ndjson file",
};

export interface InputFile {
  path: string;
  /** Nobody named it, so it may be there for another tool. */
  isFromFolder: boolean;
}

/** Files and folders, of any type, under one folder that was named. */
export const MOST_ENTRIES = 100_000;

/** The paths in their order, with each folder replaced by its files of this type, at any depth and in order of name. */
export async function filesOf(paths: readonly string[], type: FileType, most = MOST_ENTRIES): Promise<InputFile[]> {
  const files: InputFile[] = [];
  for (const path of paths) {
    // A path that cannot be opened is reported by its reader.
    const isFolder = path !== "-" && (await stat(path).catch(() => undefined))?.isDirectory();
    if (!isFolder) files.push({ path, isFromFolder: false });
    else for (const found of await search(path, type, most)) files.push({ path: found, isFromFolder: true });
  }
  return files;
}

async function search(root: string, { names, described }: FileType, most: number): Promise<string[]> {
  const found: string[] = [];
  const folders = [root];
  let seen = 0;
  for (const folder of folders) {
    const entries = await entriesOf(folder);
    if ((seen += entries.length) > most)
      throw new InputError(`${root} holds more than ${most} files and folders, which is the limit; name a smaller one`);
    for (const entry of entries) {
      const path = join(folder, entry.name);
      // A link to a folder is not followed, since it can make a loop.
      if (entry.isDirectory()) folders.push(path);
      else if (names.test(entry.name) && (await isFile(entry, path))) found.push(path);
    }
  }
  if (found.length === 0) throw new InputError(`the folder ${root} holds no ${described}`);
  return found.sort();
}

async function entriesOf(folder: string): Promise<Dirent[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    throw unreadable(folder, error);
  });
  return entries.filter(({ name }) => !name.startsWith(".") && name !== "node_modules");
}

/** A broken link counts, so that its reader reports it. A pipe does not: reading it could wait for ever. */
async function isFile(entry: Dirent, path: string): Promise<boolean> {
  return entry.isSymbolicLink() ? ((await stat(path).catch(() => undefined))?.isFile() ?? true) : entry.isFile();
}
