import { getHeapStatistics, setFlagsFromString } from "node:v8";

const MIB = 2 ** 20;

/** V8 sizes the young generation by the host's memory. This keeps it at the size that it has after start-up. */
const FIXED_YOUNG_GENERATION = "--semi-space-growth-factor=1";

/** Each flag is needed for a memory target; docs/performance.md has the figures without it. */
const V8_FLAGS = {
  // Collects the garbage of an oversized request before the next one is parsed.
  webhook: [FIXED_YOUNG_GENERATION, "--optimize-for-size"],
  // By default the old generation grows up to fourfold between collections, which a long list fills with garbage.
  watchdog: [FIXED_YOUNG_GENERATION, "--heap-growing-percent=30"],
};

/** V8 reads these flags at every collection, unlike its size limits, so they need not be on Node's command line. */
export function limitHeapGrowth(components: readonly (keyof typeof V8_FLAGS)[]): void {
  for (const flag of components.flatMap((component) => V8_FLAGS[component])) setFlagsFromString(flag);
}

/** What is left of the old generation is for the program itself, the Workflows in hand, and garbage. */
export function stepBudget(): number {
  return Math.max((oldGeneration() - 48 * MIB) * 0.6, 8 * MIB);
}

/** V8 reports only the sum with the young generation, which it sizes differently in each release, so the flag is read first. */
function oldGeneration(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(" ");
  const mebibytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return mebibytes ? Number(mebibytes) * MIB : getHeapStatistics().heap_size_limit * 0.8;
}
