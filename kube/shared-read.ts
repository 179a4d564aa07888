import { LRUCache } from "lru-cache";
import type { Clock } from "./clock.ts";

/** Callers that ask for one key share the request that is under way, and then its answer for as long as `life` says. */
export function sharedRead<Answer extends object>(
  clock: Clock,
  life: (answer: Answer) => number,
  read: (key: string) => Promise<Answer>,
): (key: string) => Promise<Answer> {
  const cache = new LRUCache<string, Answer>({
    max: 1000,
    ttl: 1,
    ttlResolution: 0,
    perf: clock,
    ignoreFetchAbort: true,
    async fetchMethod(key, _stale, { options }) {
      const answer = await read(key);
      options.ttl = life(answer);
      return answer;
    },
  });
  return (key) => cache.forceFetch(key);
}
