export interface Result {
  /** Ends with the unit, and the side of the target that passes. */
  name: string;
  value: number;
  /** Null for a baseline, or a figure that is only reported. */
  target: number | null;
  met: boolean;
}

function result(name: string, value: number, target: number | null, met: boolean): Result {
  if (!Number.isFinite(value)) throw new Error(`nothing was measured for "${name}"`);
  return { name, value: Number(value.toPrecision(value < 1000 ? 3 : 6)), target, met };
}

export const atMost = (name: string, unit: string, value: number, target: number): Result =>
  result(`${name} (${unit}, at most)`, value, target, value <= target);

export const atLeast = (name: string, unit: string, value: number, target: number): Result =>
  result(`${name} (${unit}, at least)`, value, target, value >= target);

export const under = (name: string, unit: string, value: number, target: number): Result =>
  result(`${name} (${unit}, under)`, value, Number(target.toFixed(1)), value < target);

export const reported = (name: string, unit: string, value: number): Result =>
  result(`${name} (${unit})`, value, null, true);

/** By nearest rank, so it is always a value that was seen. */
export function percentile(values: number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * rank) / 100) - 1] ?? NaN;
}

export const median = (values: number[]): number => percentile(values, 50);

export const count = (value: number): string => value.toLocaleString("en");

export function table(results: Result[]): string {
  const width = Math.max(...results.map(({ name }) => name.length));
  const line = (name: string, value: string, target: string, verdict: string): string =>
    `${name.padEnd(width)}  ${value.padStart(8)}  ${target.padStart(6)}  ${verdict}`.trimEnd();
  const lines = results.map(({ name, value, target, met }) =>
    line(name, String(value), String(target ?? ""), target === null ? "" : met ? "met" : "MISSED"),
  );
  return [line("MEASURE", "VALUE", "TARGET", ""), ...lines].join("\n");
}
