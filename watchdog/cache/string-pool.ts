/** JSON.parse already keeps one copy of strings as short as this. */
const SHARED_BY_V8 = 10;
/** A string's header, and its entry in the pool. */
const STRING_OVERHEAD = 64;
const [OBJECT_OVERHEAD, FIELD] = [48, 12];

/**
 * Steps that wait together say the same things: one stamp, one image, one error. JSON.parse gives each its own copy of
 * that text, which would be most of their memory. A pool keeps one copy, and counts it once.
 */
export class StringPool {
  /** Of every string that has been added, whether or not it is still in use. */
  bytes = 0;
  private readonly strings = new Map<string, string>();

  /** A pool that takes the place of another is given only strings that have been in that one. */
  constructor(private isRefilling = false) {}

  endRefill(): void {
    this.isRefilling = false;
  }

  /** Swaps a value's strings for the pool's, in place. Returns about how much heap it takes without them. */
  add(value: object): number {
    const fields = value as Record<string, unknown>;
    let bytes = OBJECT_OVERHEAD;
    for (const key in fields) {
      const field = fields[key];
      bytes += FIELD;
      if (key.length > 2 * SHARED_BY_V8) this.share(key); // A label's or an annotation's, and not one of our own fields.
      if (typeof field === "object" && field !== null) bytes += this.add(field);
      else if (typeof field === "string" && field.length > SHARED_BY_V8) fields[key] = this.share(field);
    }
    return bytes;
  }

  private share(text: string): string {
    let shared = this.strings.get(text);
    if (shared === undefined) {
      // A slice of a longer string would keep all of that alive.
      shared = this.isRefilling ? text : structuredClone(text);
      this.strings.set(shared, shared);
      this.bytes += STRING_OVERHEAD + text.length * (/[\u0100-\uffff]/.test(text) ? 2 : 1);
    }
    return shared;
  }
}
