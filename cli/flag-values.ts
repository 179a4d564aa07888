import { InvalidArgumentError } from "commander";
import { parseDuration } from "../core/policy/duration.ts";

export function wholeNumberFlag(least: number, most: number): (written: string) => number {
  return (written) => {
    const value = /^\d+$/.test(written.trim()) ? Number(written) : NaN;
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

export function durationFlag(written: string): number {
  const { value, problem } = parseDuration(written);
  if (problem !== undefined) throw new InvalidArgumentError(`${problem}.`);
  return value;
}

function namespaceFlag(written: string): string {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(written.trim())) return written.trim();
  throw new InvalidArgumentError("A namespace's name has up to 63 lower-case letters, digits and dashes.");
}

export function namespacesFlag(written: string): string[] {
  return [...new Set(written.split(",").map(namespaceFlag))];
}
