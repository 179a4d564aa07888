// Argo does nothing about a loop's failed items until the last has ended, so their enforcements outgrow their budget.
import { expect, test } from "@jest/globals";
import { MINUTE, openRig, type Rig, SECOND } from "../support/rig.ts";
import { loopOver, steps } from "../support/steps.ts";

const loop = (length: number) =>
  loopOver(
    Array.from({ length }, (_, at) => `${at}`),
    steps.secretVolume("absent"),
  );

/** With so many labels, 60 pods take as much as 5,000 ordinary ones. */
async function wideLoop(rig: Rig, rest = {}) {
  const labels = Object.fromEntries(
    Array.from({ length: 1500 }, (_, at) => [`${"k".repeat(55)}${at}`, "v".repeat(63)]),
  );
  rig.setMode("wide", "enforce");
  const run = rig.submit("wide", "job", { ...loop(60), ...rest });
  await rig.advance(5 * SECOND);
  for (const pod of run.pods())
    rig.editPod(pod, (old) => ({
      ...old,
      metadata: { ...old.metadata, labels: { ...old.metadata.labels, ...labels } },
    }));
  rig.startWatchdog();
  return run;
}

test.each([["OnWorkflowCompletion"], [undefined]])(
  "every item is failed and released, with podGC %s",
  async (strategy) => {
    const rig = openRig("deadlines: { FailedMount: 1m }");
    const run = await wideLoop(rig, { podGC: strategy && { strategy } });
    await rig.advance(15 * MINUTE);
    const held = run.pods().filter(({ metadata }) => metadata.labels["stallwatch.io/enforcing"]);
    expect([run.failed().length, run.phase(), held.length]).toEqual([60, "Failed", 0]);
  },
  120_000,
);

test("another namespace's loop is failed meanwhile", async () => {
  const rig = openRig("deadlines: { FailedMount: 1m }");
  rig.setMode("other", "enforce");
  await wideLoop(rig);
  await rig.advance(7 * MINUTE);
  const other = rig.submit("other", "job", loop(200));
  await rig.advance(10 * MINUTE);
  expect([other.failed().length, other.phase()]).toEqual([200, "Failed"]);
}, 120_000);
