import { expect, test } from "@jest/globals";
import { answer } from "../support/rig.ts";
import { isPodDeletion } from "../support/scene.ts";
import { hang, isWrite } from "./network.ts";
import type { Plan } from "./plan.ts";
import { runSchedule } from "./schedule.ts";

// What can become of one write.
const crashBefore = (request, server, crash) => (crash(), server(request));
const crashAfter = (request, server, crash) => server(request).finally(crash);
const lostAnswer = (request, server) => server(request).then(() => hang(request));
const refusal = () => answer(403, "denied by a policy");

const changesState = (request) => isWrite(request) && !/\/events|dryRun/.test(request.path);

/** Plays the plan undisturbed, and then with each mishap at each write that `counts`. No run may break a promise. */
async function playEach(plan: Plan, mishaps, counts = changesState) {
  const clean = await runSchedule(1, plan);
  const writes = clean.rig.writes().filter(counts).length;
  const [failures, cures] = [[], [clean.cures]];
  expect(clean.broken).toEqual([]);
  for (let write = 1; write <= writes; write++) {
    for (const mishap of mishaps) {
      let seen = 0;
      const tamper = (server, crash) => async (request) =>
        counts(request) && ++seen === write ? mishap(request, server, crash) : server(request);
      const run = await runSchedule(1, { ...plan, tamper });
      if (run.broken.length > 0) failures.push({ write, mishap: mishap.name, broken: run.broken });
      cures.push(run.cures);
    }
  }
  expect(failures).toEqual([]);
  /** How often a run made a cure: each count that occurred. */
  const made = (deed: "moved" | "stopped") => [...new Set(cures.map((one) => one[deed]))].sort();
  return { writes, moved: made("moved"), stopped: made("stopped") };
}

// Between them these go through every order that the simulated Argo can be failed in.
test.each(["missing-image", "missing-volume", "no-retry", "start-error", "start-error-on-error", "init-error"])(
  "%s ends the same after a crash before or after each write",
  async (workload) => {
    const { writes } = await playEach({ workloads: [workload], faults: [] }, [crashBefore, crashAfter]);
    expect(writes).toBeGreaterThan(4);
  },
  180_000,
);

test.each([
  ["sick-pull-late-results", { moved: [1], stopped: [0] }],
  // It is moved or it stays, as the race goes.
  ["mended-as-deleted", { moved: [0, 1], stopped: [0] }],
  ["outlived-uploading", { moved: [0], stopped: [1] }],
])(
  "%s is cured after a crash, a lost answer or a refusal at each write",
  async (workload, cures) => {
    const plan = { workloads: [workload], faults: [], finalizer: true };
    expect(await playEach(plan, [crashAfter, lostAnswer, refusal])).toMatchObject(cures);
  },
  180_000,
);

test.each(["over-quota", "quota-raised-as-failed", "agent-stalls"])(
  "%s ends the same after a crash, a lost answer or a refusal at each write",
  async (workload) => {
    const { writes } = await playEach({ workloads: [workload], faults: [] }, [crashAfter, lostAnswer, refusal]);
    expect(writes).toBeGreaterThan(4);
  },
  180_000,
);

test("a crash after any note or deletion forgets neither a step's two moves nor its deadline", async () => {
  const counts = (request) => isPodDeletion(request) || (isWrite(request) && request.path.includes("/configmaps"));
  const plan = { workloads: ["all-sick"], faults: [], finalizer: true };
  expect(await playEach(plan, [crashAfter], counts)).toMatchObject({ moved: [2] });
}, 180_000);
