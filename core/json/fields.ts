/** Readers for JSON that nobody has checked. A field of the wrong type reads as absent, so no object can crash a caller. */

export type Json = Record<string, unknown>;

export function isRecord(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function record(value: unknown): Json {
  return isRecord(value) ? value : {};
}

export function records(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function texts(value: unknown): string[] {
  return Array.isArray(value) ? value.filter((item) => typeof item === "string") : [];
}

export function integer(value: unknown): number | undefined {
  return typeof value === "number" && Number.isInteger(value) ? value : undefined;
}

/** Kubernetes writes "never" as null, as year 1 or as 1970. */
export function time(value: unknown): number | undefined {
  const parsed = Date.parse(text(value));
  return parsed > 0 ? parsed : undefined;
}

/** Labels or annotations. A file that was typed by hand may leave `false` or `5` unquoted. */
export function stringMap(value: unknown, keep: (key: string) => boolean = () => true): Record<string, string> {
  const map: Record<string, string> = {};
  for (const [key, item] of Object.entries(record(value))) {
    const isScalar = typeof item === "string" || typeof item === "number" || typeof item === "boolean";
    if (isScalar && keep(key)) map[key] = String(item);
  }
  return map;
}

export function parseJson(source: string | undefined): unknown {
  try {
    return source === undefined ? undefined : JSON.parse(source);
  } catch {
    return undefined;
  }
}

/** A time as Kubernetes writes it: RFC 3339, to the second. */
export function timestamp(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+Z$/, "Z");
}
