import type { EndedStall } from "./log.ts";

/** The estimated share of stalls that have cleared by each time at which one did. It need not reach 1. */
export type Curve = { at: number; share: number }[];

/**
 * The Kaplan-Meier estimate. A stall that was healed, was failed or vanished says only that it had not cleared by then, so it counts
 * until that time and no further. Leaving those out, or taking them for lost, would make recovery look quicker.
 */
export function recoveryCurve(stalls: readonly Pick<EndedStall, "lasted" | "end">[]): Curve {
  const rank = ({ end }: Pick<EndedStall, "end">): number => (end === "recovered" ? 0 : 1);
  const ordered = stalls.toSorted((a, b) => a.lasted - b.lasted || rank(a) - rank(b));
  const curve: Curve = [];
  let stillStalled = 1;
  for (const [index, { lasted, end }] of ordered.entries()) {
    if (end !== "recovered") continue;
    stillStalled *= 1 - 1 / (ordered.length - index);
    if (curve.at(-1)?.at === lasted) curve.pop();
    curve.push({ at: lasted, share: 1 - stillStalled });
  }
  return curve;
}

/** The time by which this part of all recoveries has come. */
export function recoveredBy(curve: Curve, part: number): number | undefined {
  const wanted = part * (curve.at(-1)?.share ?? 0);
  return curve.find(({ share }) => share >= wanted - 1e-9)?.at;
}
