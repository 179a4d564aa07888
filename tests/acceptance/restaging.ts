// A scenario whose situation never arose is staged again. Too many of those would hide a fault, so they are counted.
import { afterAll, expect } from "@jest/globals";

const misses: string[] = [];

export function noteRestaging(reason: string) {
  misses.push(`${expect.getState().currentConcurrentTestName?.() ?? "a scenario"}: ${reason}`);
}

/** Prints the count after the suite, even if it is 0. */
export function reportRestaging() {
  afterAll(() => {
    const lines = misses.splice(0).map((miss) => `  ${miss}\n`);
    process.stderr.write(`Scenarios staged again after a miss: ${lines.length}\n${lines.join("")}`);
  });
}
