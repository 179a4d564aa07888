// What the real controller taught, as tests that need no lab.
import { describe, expect, test } from "@jest/globals";
import { nodeOf } from "../../core/argo/node.ts";
import { globalOutputsPatch, missingOutputs, taskResultOutputsPatch } from "../../core/argo/outputs.ts";
import { podGcTime } from "../../core/argo/pod-gc.ts";
import { hasFixedLocks, templateOfNode, templateOfPod } from "../../core/argo/template.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { trimPod } from "../../core/objects/pod.ts";

function templateWith(parameters: object[], reportsResult = false) {
  const env = [
    { name: "ARGO_TEMPLATE", value: JSON.stringify({ outputs: { parameters } }) },
    { name: "ARGO_INCLUDE_SCRIPT_OUTPUT", value: String(reportsResult) },
  ];
  return templateOfPod({ spec: { initContainers: [{ name: "init", env }] } });
}

const count = { name: "count", valueFrom: { path: "/count", default: "none" } };
const none = { name: "count", value: "none" };

describe("the outputs of a step that did nothing", () => {
  test.each([
    ["a default is given", {}, templateWith([count]), { parameters: [none] }],
    ["a fixed value is given", {}, templateWith([none]), { parameters: [none] }],
    [
      "a global output keeps its global name",
      {},
      templateWith([{ ...count, globalName: "all" }]),
      { parameters: [{ ...none, globalName: "all" }] },
    ],
    ["no value is invented", {}, templateWith([{ name: "count", valueFrom: { path: "/count" } }]), {}],
    ["a result that is referred to is empty", {}, templateWith([], true), { result: "" }],
    [
      "what the executor reported stands",
      { result: "7", parameters: [{ name: "count", value: "7" }] },
      templateWith([count], true),
      {},
    ],
    [
      "a parameter reported with no value gets its default",
      { parameters: [count] },
      templateWith([count]),
      { parameters: [none] },
    ],
  ])("%s", (_name, known, template, expected) => {
    expect(missingOutputs(known, template)).toEqual(expected);
  });

  test("a global output replaces its namesake among the workflow's, and leaves the others", () => {
    const other = { name: "other", value: "1" };
    const workflow = readWorkflow({ status: { outputs: { parameters: [{ name: "all", value: "7" }, other] } } });
    const publish = (parameter) => globalOutputsPatch(workflow, [{ outputs: { parameters: [parameter] } }]);
    expect(publish({ ...none, globalName: "all" })).toEqual({
      outputs: { parameters: [{ name: "all", value: "none" }, other] },
    });
    expect(publish(none)).toEqual({});
  });

  test("they go into the task result only as it was read, and only if any is missing", () => {
    const taskResult = { metadata: { resourceVersion: "5" }, outputs: { parameters: [none] } };
    expect(taskResultOutputsPatch(taskResult, templateWith([count]))).toBeUndefined();
    expect(taskResultOutputsPatch(taskResult, templateWith([count], true))).toEqual({
      metadata: { resourceVersion: "5" },
      outputs: { result: "" },
    });
  });
});

test.each([
  ["OnPodCompletion", "the step's failure", 1000 + 90_000],
  ["OnWorkflowCompletion", "the workflow's end", 600_000 + 90_000],
  ["OnWorkflowSuccess", "the workflow's end", 600_000 + 90_000],
])("under podGC %s the delay counts from %s", (strategy, _from, expected) => {
  const workflow = readWorkflow({
    spec: { podGC: { strategy, deleteDelayDuration: "1m30s" } },
    status: { finishedAt: "1970-01-01T00:10:00Z" },
  });
  expect(podGcTime(workflow, trimPod({}), 1000)).toBe(expected);
});

test.each([
  ["with nothing set, Argo's default", undefined, undefined, 5000],
  ["the controller's, from its note on the pod", undefined, "OnPodCompletion/1h0m0s", 3_600_000],
  ["none, if the controller has none", undefined, "OnPodCompletion/0s", 0],
  ["the workflow's before the controller's", "10s", "OnPodCompletion/1h0m0s", 10_000],
  ["the workflow's, even if it is none", "0s", undefined, 0],
  ["seconds, for a bare number", "300", undefined, 300_000],
  ["a fraction", "1.5h", undefined, 5_400_000],
  ["the controller's, if Argo cannot read the workflow's", "1d1s", "OnPodCompletion/2m0s", 120_000],
  ["the controller's, if the workflow's is negative", "-1s", "OnPodCompletion/2m0s", 120_000],
  ["Argo's default, if the note cannot be read", undefined, "OnPodCompletion", 5000],
])("podGC's delay is %s", (_name, deleteDelayDuration, note, expected) => {
  const workflow = readWorkflow({ spec: { podGC: { strategy: "OnPodCompletion", deleteDelayDuration } } });
  const pod = trimPod({ metadata: { annotations: { "workflows.argoproj.io/pod-gc-strategy": note } } });
  expect(podGcTime(workflow, pod, 0)).toBe(expected);
});

test.each([
  ["an expression alone is OnFailure on 3.4", { expression: "true" }, undefined, "OnFailure"],
  ["an expression alone is Always later", { expression: "true" }, { retried: true }, "Always"],
  ["a policy beside it holds on 3.4", { expression: "true", retryPolicy: "Always" }, undefined, "Always"],
  ["neither is OnFailure on any version", {}, { retried: true }, "OnFailure"],
])("retryStrategy: %s", (_name, retryStrategy, nodeFlag, policy) => {
  const workflow = readWorkflow({
    spec: { templates: [{ name: "work", retryStrategy }] },
    status: { nodes: { attempt: { templateName: "work", nodeFlag } } },
  });
  const env = [{ name: "ARGO_TEMPLATE", value: JSON.stringify({ retryStrategy }) }];
  for (const ofPod of [undefined, templateOfPod({ spec: { containers: [{ env }] } })])
    expect(templateOfNode(workflow, nodeOf(workflow, "attempt"), ofPod).retry?.policy).toBe(policy);
});

test.each([
  ["a lock with a plain name is fixed", "work", { mutexes: [{ name: "lock" }] }, true],
  ["one with a parameter in its name is not", "work", { mutexes: [{ name: "{{inputs.parameters.key}}" }] }, false],
  ["nor is one in a template that cannot be found", "", { mutexes: [{ name: "lock" }] }, false],
])("%s", (_name, templateName, synchronization, expected) => {
  const workflow = readWorkflow({
    spec: { templates: [{ name: "work", synchronization }] },
    status: { nodes: { job: { templateName } } },
  });
  expect(hasFixedLocks(workflow, nodeOf(workflow, "job"))).toBe(expected);
});
