import { setTimeout as sleep } from "node:timers/promises";

/** Asks twice a second until there is an answer. */
export async function waitFor<T>(what: string, seconds: number, ask: () => Promise<T | false | undefined>): Promise<T> {
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(500)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`gave up waiting for ${what} after ${seconds} s`);
}
