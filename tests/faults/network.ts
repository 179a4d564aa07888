// What can go wrong between a watchdog and the API server.
import { sleep } from "../../sandbox/clock.ts";
import type { ApiRequest, ApiResponse, Transport } from "../../sandbox/transport.ts";
import { answer, bare404, MINUTE, type Rig, SECOND } from "../support/rig.ts";
import type { Random } from "./random.ts";

export const networkFaults = [
  "slow requests",
  "crashes",
  "writes that land and time out",
  "409",
  "429",
  "5xx",
  "denied pod patches",
  "stale watches",
  "dropped watch events",
  "repeated watch events",
  "watch resets and 410",
  "bare 404s",
  "stray Date headers",
] as const;

export interface Weather {
  rig: Rig;
  random: Random;
  /** Whether this fault is in the schedule and the storm is not yet over. */
  has(fault: (typeof networkFaults)[number]): boolean;
  crash(): void;
}

export const eitherWay = (random: Random, least: number, most: number) =>
  random.pick([-1, 1]) * random.between(least, most);

export const isWrite = ({ method, path }: ApiRequest) => method !== "GET" && !path.includes("selfsubject");
export const isLease = ({ path }: ApiRequest) => path.includes("/leases");

export const hang = ({ signal }: ApiRequest) =>
  new Promise<never>((_, reject) =>
    signal.aborted ? reject(signal.reason) : signal.addEventListener("abort", () => reject(signal.reason)),
  );

export function unreliable(server: Transport, weather: Weather): Transport {
  const { rig, random, has, crash } = weather;
  const strikes = (fault, odds) => has(fault) && random.chance(odds);
  return async (request) => {
    const writes = isWrite(request);
    // The Lease is written so often that at the same odds no process would live to fail a step.
    const crashOdds = isLease(request) ? 0.003 : 0.05;
    if (has("slow requests"))
      await sleep(rig.clock, random.chance(0.1) ? random.between(0, 4 * SECOND) : random.between(0, 100));
    if (strikes("429", 0.1)) return answer(429, "slow down", { "retry-after": "1" });
    if (strikes("5xx", 0.08)) return answer(random.pick([500, 502, 503, 504]));
    if (strikes("bare 404s", 0.08)) return bare404();
    if (request.method === "PATCH" && strikes("409", 0.2)) return answer(409);
    if (request.method === "PATCH" && request.path.includes("/pods/") && strikes("denied pod patches", 0.15))
      return answer(403, "denied by a policy");
    if (writes && strikes("crashes", crashOdds)) crash();

    const response = await server(request);
    if (writes && strikes("crashes", crashOdds)) crash();
    if (writes && strikes("writes that land and time out", 0.15)) return hang(request);
    const body = request.path.includes("watch=true") ? watched(response.body, weather) : response.body;
    const skew = strikes("stray Date headers", 0.05) ? eitherWay(random, MINUTE, 60 * MINUTE) : 0;
    return misdated({ ...response, body }, skew);
  };
}

export function misdated(response: ApiResponse, skew: number): ApiResponse {
  const { date } = response.headers;
  if (skew === 0 || typeof date !== "string") return response;
  return { ...response, headers: { ...response.headers, date: new Date(Date.parse(date) + skew).toUTCString() } };
}

async function* watched(chunks: AsyncIterable<string>, { rig, random, has }: Weather) {
  let previous = "";
  for await (const chunk of chunks) {
    for (const line of chunk.split(/(?<=\n)/)) {
      if (has("stale watches") && random.chance(0.05)) await sleep(rig.clock, random.between(0, 20 * SECOND));
      if (has("watch resets and 410") && random.chance(0.03)) {
        if (random.chance(0.5)) throw new Error("read ECONNRESET");
        return yield `${JSON.stringify({ type: "ERROR", object: { code: 410, message: "too old" } })}\n`;
      }
      if (has("dropped watch events") && random.chance(0.1)) continue;
      yield line;
      if (has("repeated watch events") && random.chance(0.15)) yield previous + line;
      previous = line;
    }
  }
}
