import { randomInt } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { parseJson } from "../core/json/fields.ts";

const MIB = 2 ** 20;
/** An update carries two objects of up to 3 MiB, in an envelope. */
const LARGEST_BODY = 8 * MIB;
/** Of all the bodies that are still arriving. */
const BYTES_AT_ONCE = 12 * MIB;
/** What a chunk costs to hold beyond its bytes, so that a body sent byte by byte is not free. */
const CHUNK_OVERHEAD = 256;
/** Parsed, `{}` takes twenty times its bytes. Two copies of a dense 1.5 MB Workflow have about 360,000 values. */
const MOST_VALUES = 500_000;
/** V8 builds a class for each new sequence of field names, which costs far more than a value. A Workflow has few. */
const MOST_SHAPES = 30_000;
/** Past about 1,500 different fields after the same ones, V8 stops sharing classes and builds one for each object. */
const MOST_BRANCHES = 1000;
/** A body no larger than this is cheap to parse, whatever is in it. */
const SMALL_BODY = 64 * 1024;

/** A request that is past a limit. The API server admits the object when a webhook answers with an HTTP error. */
export class OverLimit extends Error {
  constructor(
    readonly statusCode: 413 | 503,
    message: string,
  ) {
    super(message);
  }
}

interface Arrival {
  size: number;
  giveUp(error: Error): void;
}

/** Reads request bodies within one memory budget. When it is spent the largest body goes, so small ones still arrive. */
export class Bodies {
  private readonly arriving = new Set<Arrival>();
  private size = 0;

  /**
   * Undefined if the body is not JSON. Rejects with OverLimit, or if the caller hangs up. `parseSmall` may take a short
   * cut; a large body is parsed just as it was checked.
   */
  read(request: IncomingMessage, parseSmall: (body: string) => unknown): Promise<unknown> {
    return this.bytesOf(request).then((bytes) => {
      if (bytes.length <= SMALL_BODY) return parseSmall(utf8.decode(bytes));
      checkComplexity(bytes);
      return parseJson(utf8.decode(bytes));
    });
  }

  private bytesOf(request: IncomingMessage): Promise<Buffer> {
    const tooLarge = (): OverLimit => new OverLimit(413, `the body is larger than ${LARGEST_BODY / MIB} MiB`);
    return new Promise((resolve, reject) => {
      if (Number(request.headers["content-length"]) > LARGEST_BODY) throw tooLarge();
      const chunks: Buffer[] = [];
      let length = 0;
      const release = (): Buffer[] => {
        request.off("data", onData).off("end", onEnd);
        if (this.arriving.delete(arrival)) this.size -= arrival.size;
        return chunks.splice(0);
      };
      const giveUp = (error: Error): void => {
        release();
        request.pause();
        reject(error);
      };
      const onEnd = (): void => resolve(chunks.length === 1 ? release()[0]! : Buffer.concat(release()));
      const onData = (chunk: Buffer): void => {
        chunks.push(chunk);
        length += chunk.length;
        if (length > LARGEST_BODY) giveUp(tooLarge());
        else this.charge(arrival, chunk.length + CHUNK_OVERHEAD);
      };
      const arrival: Arrival = { size: 0, giveUp };
      this.arriving.add(arrival);
      request.on("data", onData).on("end", onEnd).on("error", giveUp);
    });
  }

  private charge(arrival: Arrival, bytes: number): void {
    arrival.size += bytes;
    this.size += bytes;
    while (this.size > BYTES_AT_ONCE) {
      const largest = [...this.arriving].reduce((most, one) => (one.size > most.size ? one : most));
      largest.giveUp(new OverLimit(503, `more than ${BYTES_AT_ONCE / MIB} MiB of requests are arriving at once`));
    }
  }
}

const utf8 = new TextDecoder();
const [QUOTE, BACKSLASH, COMMA, COLON, BRACKET, OPEN, CLOSE] = Buffer.from('"\\,:[{}');
/** Random, so that nobody can choose names whose hashes collide. */
const MULTIPLIER = 2 * randomInt(2 ** 29) + 1;

/** Throws if parsing would cost too much, which the length alone does not tell. It builds nothing. */
function checkComplexity(json: Buffer): void {
  /** By the hash of an object's field names so far: how many different fields have come next. */
  const shapes = new Map<number, number>();
  const outerShapes: number[] = [];
  let [values, inString, name, shape] = [1, false, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at]!;
    if (inString) {
      inString = byte !== QUOTE;
      name = Math.imul(name ^ (name >>> 15) ^ (byte === BACKSLASH ? (json[++at] ?? 0) : byte), MULTIPLIER);
    } else if (byte === QUOTE) {
      inString = true;
      name = shape;
    } else if (byte === COLON) {
      if (!shapes.has(name)) {
        const branches = (shapes.get(shape) ?? 0) + 1;
        shapes.set(name, 0).set(shape, branches);
        if (shapes.size > MOST_SHAPES || branches > MOST_BRANCHES)
          throw new OverLimit(413, "the body has too many different JSON fields");
      }
      shape = name;
    } else if (byte === CLOSE) {
      shape = outerShapes.pop() ?? 0;
    } else if (byte === COMMA || byte === BRACKET || byte === OPEN) {
      // Each value but the first follows one of these.
      if (++values > MOST_VALUES) throw new OverLimit(413, `the body has more than ${MOST_VALUES} JSON values`);
      if (byte !== OPEN) continue;
      outerShapes.push(shape);
      shape = 0;
    }
  }
}
