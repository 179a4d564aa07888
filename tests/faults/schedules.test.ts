import { afterAll, describe, expect, test } from "@jest/globals";
import { isMark } from "../support/scene.ts";
import { planFor } from "./plan.ts";
import { logOf, runSchedule } from "./schedule.ts";

// FAULT_SEEDS=1-500 runs more, and FAULT_SEEDS=17 plays one again and prints its log. For thousands, use run.js.
const [first, last = first] = (process.env.FAULT_SEEDS ?? "1-160").split("-").map(Number);
const GROUP = 20;
const groups = Array.from({ length: Math.ceil((last - first + 1) / GROUP) }, (_, index) => first + index * GROUP);

const reached = { schedules: 0, moved: 0, stopped: 0 };

test.each(groups.map((from) => [from, Math.min(from + GROUP - 1, last)]))(
  "every promise is kept in schedules %i to %i",
  async (from, to) => {
    const failures = [];
    for (let seed = from; seed <= to; seed++) {
      const { broken, cures, rig } = await runSchedule(seed);
      reached.schedules++;
      reached.moved += cures.moved;
      reached.stopped += cures.stopped;
      if (broken.length > 0) failures.push({ seed, broken, ...planFor(seed) });
      if (first === last) console.log(logOf(rig));
    }
    expect(failures).toEqual([]);
  },
  300_000,
);

// About half of what a long series makes. Fewer than 100 schedules set no floor.
afterAll(() => {
  const hundreds = reached.schedules < 100 ? 0 : reached.schedules / 100;
  expect(reached.moved).toBeGreaterThanOrEqual(20 * hundreds);
  expect(reached.stopped).toBeGreaterThanOrEqual(5 * hundreds);
});

test.each([
  ["a seed", planFor(7)],
  ["a move", { workloads: ["sick-pull"], faults: ["crashes", "5xx", "the webhook down"] }],
])("%s plays the same way twice", async (_name, plan) => {
  const [once, again] = [await runSchedule(7, plan), await runSchedule(7, plan)];
  expect(once.rig.writes().length).toBeGreaterThan(0);
  expect(again.rig.requests).toEqual(once.rig.requests);
});

describe("the referee notices when a safeguard is taken away", () => {
  const markingBlindly = (server) => (request) =>
    server({ ...request, body: request.body?.replace(/,"resourceVersion":"\d+"/, "") });
  // A watcher times a fault from when it shows, so only a process that starts later needs the Event's date.
  const announced = new Set();
  const trustingItsOwnClock = (server, crash) => async (request) => {
    const isFirstCountdown = request.body?.includes('"stallwatch.io/stall"') && !announced.has(request.path);
    if (!isFirstCountdown) return { ...(await server(request)), headers: {} };
    announced.add(request.path);
    crash();
    throw new Error("crashed");
  };
  const forgettingMarks = (server, crash) => async (request) => {
    const response = await server({ ...request, path: request.path.replace("%2Fenforcing", "%2Fnothing") });
    if (isMark(request)) crash();
    return response;
  };

  test.each([
    [
      "marking only the pod that was judged",
      "recovers-as-marked",
      [],
      markingBlindly,
      "a step that had started was failed",
    ],
    [
      "following the API server's clock",
      "missing-image",
      ["a skewed clock"],
      trustingItsOwnClock,
      "before its deadline",
    ],
    ["resuming from the mark", "unschedulable", [], forgettingMarks, "a fenced pod was left with an unfinished node"],
  ])("%s", async (_safeguard, workload, faults, tamper, complaint) => {
    const complaints = [];
    for (let seed = 1; seed <= 8 && !complaints.some((one) => one.includes(complaint)); seed++) {
      announced.clear();
      complaints.push(...(await runSchedule(seed, { workloads: [workload], faults, tamper })).broken);
    }
    expect(complaints).toContainEqual(expect.stringContaining(complaint));
  });
});
