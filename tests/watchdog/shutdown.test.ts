// `argo stop` sets `spec.shutdown` through Argo 4.1, and `status.shutdown` on Argo's main branch.
import { describe, expect, test } from "@jest/globals";
import { redact } from "../../cli/inspect/redaction.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { file, stepsOf } from "../cli/command-line.ts";
import { refusingCluster } from "../support/refusing-cluster.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { cluster, phasesOf } from "../support/sick-cluster.ts";
import { readUpstreamItems } from "../support/upstream.ts";

describe.each([
  ["spec", "control-spec-shutdown"],
  ["status", "main-status-shutdown"],
])("with %s.shutdown", (section, fixtureName) => {
  // The simulator does not end the steps, like a controller that has not yet acted on the shutdown.
  const setShutdown = (run, shutdown: string | undefined) =>
    run.edit((workflow) => ({ ...workflow, [section]: { ...workflow[section], shutdown } }));

  test.each([
    ["moved", "{ deadlines: { SandboxFailed: 1h }, heals: { SandboxFailed: 1m } }", "Succeeded"],
    ["failed", "{ deadlines: { SandboxFailed: 5m }, heals: { SandboxFailed: never } }", "Failed"],
  ])("a stalled pod is not %s until the field is cleared", async (_action, policy, expectedPhase) => {
    const { rig, submit, deletions } = await cluster({ policy });
    const run = submit();
    await rig.advance(20 * SECOND);
    setShutdown(run, "Stop");
    await rig.advance(15 * MINUTE);
    expect([phasesOf(run), deletions()]).toEqual([["Pending"], []]);
    setShutdown(run, undefined);
    await rig.advance(15 * MINUTE);
    expect(phasesOf(run)).toEqual([expectedPhase]);
  });

  test("a step with no pod is not failed until the field is cleared", async () => {
    const { rig, submit } = await refusingCluster();
    const run = submit();
    await rig.advance(3 * MINUTE);
    setShutdown(run, "Stop");
    await rig.advance(15 * MINUTE);
    expect(phasesOf(run)).toEqual(["Pending"]);
    setShutdown(run, undefined);
    await rig.advance(25 * MINUTE);
    expect(phasesOf(run)).toEqual(["Failed", "Failed"]);
  });

  test("explain forecasts no move", async () => {
    const reports = await stepsOf(
      "explain",
      "-f",
      file(readUpstreamItems(fixtureName)),
      "--at",
      "2026-01-01T00:04:00Z",
    );
    expect(reports).toMatchObject([
      { cause: "SandboxFailed", verdict: "wait", cure: { at: null, hold: "ShuttingDown" } },
    ]);
  });

  test("a recording keeps the field", () => {
    const workflow = readUpstreamItems(fixtureName).find(({ kind }) => kind === "Workflow");
    expect(readWorkflow(redact("Workflow", workflow)).shutdown).toBe("Terminate");
  });
});
