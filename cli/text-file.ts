import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { getBOMEncoding, legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { InputError, unreadable } from "./input-error.ts";

export const MIB = 1024 * 1024;

/** What a message calls a file. */
export function nameOf(path: string): string {
  return path === "-" ? "standard input" : path;
}

/** A whole file, or standard input for `-`. Reading stops as soon as it passes `limit` bytes. */
export async function readText(path: string, limit: number): Promise<string> {
  const tooLarge = new InputError(`${nameOf(path)} is too large: the limit is ${limit / MIB} MiB`);
  // A file that cannot be opened is reported by the read.
  const size = path === "-" ? 0 : ((await stat(path).catch(() => undefined))?.size ?? 0);
  if (size > limit) throw tooLarge;
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of byteChunks(path)) {
    chunks.push(chunk);
    if ((length += chunk.length) > limit) throw tooLarge;
  }
  return legacyHookDecode(Buffer.concat(chunks));
}

/** What `readText` gives, as it arrives: for logs and recordings, which are too large to hold. */
export async function* textChunks(path: string): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const chunk of byteChunks(path))
    yield (decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? "utf-8")).decode(chunk, { stream: true });
  yield decoder?.decode() ?? "";
}

/** Unpacked, if the file is gzipped. */
async function* byteChunks(path: string): AsyncGenerator<Buffer> {
  try {
    const { magic, all } = await peek(path === "-" ? process.stdin : createReadStream(path, { highWaterMark: MIB }));
    yield* magic === "1f8b" ? pipeline(all, createGunzip(), () => undefined) : all;
  } catch (error) {
    const isGzip = String((error as NodeJS.ErrnoException).code).startsWith("Z_");
    throw isGzip
      ? new InputError(`${nameOf(path)} is a cut-off or damaged gzip file`)
      : unreadable(nameOf(path), error);
  }
}

/** The first two bytes in hex, and the whole stream again. */
async function peek(stream: AsyncIterable<Buffer>): Promise<{ magic: string; all: AsyncGenerator<Buffer> }> {
  const rest = stream[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < 2) {
    const next = await rest.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => rest };
    } finally {
      await rest.return?.();
    }
  }
  return { magic: head.toString("hex", 0, 2), all: all() };
}
