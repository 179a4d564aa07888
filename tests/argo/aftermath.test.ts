import { expect, test } from "@jest/globals";
import { aftermathOf } from "../../core/argo/aftermath.ts";
import { allNodes, nodeIdOf } from "../../core/argo/node.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";

/** Each node is "name phase [type]". */
function workflowOf(lines: string[], phase = "Running") {
  const nodes = lines.map((line) => {
    const [name, phase, type = "Pod"] = line.split(" ");
    return [nodeIdOf("wf", name), { name, phase, type }];
  });
  return readWorkflow({ metadata: { name: "wf" }, status: { phase, nodes: Object.fromEntries(nodes) } });
}

// The first node is the attempt that was failed.
test.each([
  ["a step with no retryStrategy has no retry", ["wf.a Failed"], "none"],
  ["a retry that is backing off may yet come", ["wf(0) Failed", "wf Running Retry"], "pending"],
  ["a Retry node that has ended gives no more", ["wf(0) Failed", "wf Failed Retry"], "none"],
  ["a retry that runs is pending", ["wf(0) Failed", "wf(1) Running", "wf Running Retry"], "pending"],
  ["a retry that succeeded", ["wf(0) Failed", "wf(1) Succeeded"], "succeeded"],
  ["only the next attempt counts", ["wf(0) Failed", "wf(2) Succeeded", "wf(1) Error"], "failed-again"],
  ["the tenth attempt follows the ninth", ["wf(9) Failed", "wf(1) Failed", "wf(10) Succeeded"], "succeeded"],
  ["an outer retry may yet come", ["wf(0).a(1) Failed", "wf(0).a Failed Retry", "wf Running Retry"], "pending"],
  [
    "an outer retry's first attempt follows the inner one's last",
    ["wf(0).a(1) Failed", "wf(1).a Succeeded Retry", "wf(1).a(1) Succeeded", "wf(1).a(0) Failed"],
    "failed-again",
  ],
  [
    "a round that left the step out is no attempt",
    ["wf(0).a Failed", "wf(1).a Omitted Skipped", "wf(2).a Succeeded"],
    "succeeded",
  ],
  ["another item of a loop is no retry", ["wf.a(0:x) Failed", "wf.a(1:x) Succeeded"], "none"],
  ["an item's own retry is", ["wf.a(0:x)(0) Failed", "wf.a(1:y)(1) Failed", "wf.a(0:x)(1) Succeeded"], "succeeded"],
  ["another step's open retry says nothing", ["wf.a(0) Failed", "wf.a Failed Retry", "wf.b Running Retry"], "none"],
  ["an HTTP step has retries too", ["wf(0) Failed HTTP", "wf(1) Succeeded HTTP"], "succeeded"],
])("%s", (_name, lines, expected) => {
  const workflow = workflowOf(lines);
  expect(aftermathOf(workflow, allNodes(workflow)[0])).toBe(expected);
});

test("no retry comes in a workflow that has ended", () => {
  const workflow = workflowOf(["wf(0) Failed", "wf Running Retry"], "Failed");
  expect(aftermathOf(workflow, allNodes(workflow)[0])).toBe("none");
});

test("the nodes of one read are gone through once", () => {
  const items = Array.from({ length: 5000 }, (_, item) => `wf.a(${item}:x)`);
  const workflow = workflowOf(items.flatMap((item) => [`${item}(0) Failed`, `${item}(1) Succeeded`]));
  const failed = allNodes(workflow).filter(({ phase }) => phase === "Failed");
  const before = process.cpuUsage();
  expect(new Set(failed.map((node) => aftermathOf(workflow, node)))).toEqual(new Set(["succeeded"]));
  expect(process.cpuUsage(before).user).toBeLessThan(2_000_000);
});
