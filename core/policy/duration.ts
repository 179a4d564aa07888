export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const PART = /(\d+(?:\.\d+)?|\.\d+) *(ms|[dhms]) */g;
const LONGEST = 3650 * DAY;

/** What parseDuration accepts, for JSON Schemas, which have no flag to ignore case. */
export const DURATION_PATTERN =
  "^\\s*([Nn][Ee][Vv][Ee][Rr]|(([0-9]+(\\.[0-9]+)?|\\.[0-9]+) *([Mm][Ss]|[DdHhMmSs]) *)+)\\s*$";

/** A value, or why the text is not one. */
export type Parsed<T> = { value: T; problem?: undefined } | { value?: undefined; problem: string };

/** Go's durations, plus days. `never` is Infinity. */
export function parseDuration(source: string): Parsed<number> {
  const written = source.trim().toLowerCase();
  if (written === "never") return { value: Infinity };
  if (written.length > 64) return { problem: "this is too long to be a duration" };
  if (/^\d+(\.\d+)?$/.test(written))
    return { problem: `${written} has no unit; write ${written}s, ${written}m or ${written}h` };
  if (written === "" || written.replace(PART, "") !== "") {
    return { problem: `"${source.trim()}" is not a duration; write one like 90s, 5m, 1h30m or 2d, or never` };
  }
  const value = [...written.matchAll(PART)].reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] ?? 0),
    0,
  );
  return value > LONGEST ? { problem: `${written} is more than ten years; write never` } : { value: Math.round(value) };
}

/** For durations written in the code. */
export function duration(source: string): number {
  const { value, problem } = parseDuration(source);
  if (problem !== undefined) throw new Error(problem);
  return value;
}

/** The shortest text that parses back to the same duration. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds === Infinity) return "never";
  let rest = Math.max(Math.round(milliseconds), 0);
  let written = "";
  for (const [unit, size] of Object.entries(UNITS)) {
    if (rest >= size) written += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return written || "0s";
}

/** For people: whole seconds, or whole minutes from an hour on. */
export function formatRoughly(milliseconds: number): string {
  const step = milliseconds < HOUR ? SECOND : MINUTE;
  return formatDuration(Math.floor(milliseconds / step) * step);
}
