import { expect, test } from "@jest/globals";
import { readWorkflow } from "../../core/argo/workflow.ts";
import { refusalIn } from "../../core/diagnosis/pod-refusal.ts";
import { waitsOf } from "../../core/diagnosis/waits.ts";
import { timestamp } from "../../core/json/fields.ts";
import { builtInCauses } from "../../core/policy/causes.ts";
import { HOUR, MINUTE } from "../../core/policy/duration.ts";
import {
  awaiting,
  BEGAN,
  lockMessage,
  locks,
  mutex,
  overQuota,
  pending,
  workflowWith,
} from "../support/waiting-workflows.ts";

const denied = (text: string) => `admission webhook "policy.example.com" denied the request: ${text}`;

test.each([
  ["a request above the limit", overQuota("requests.cpu=5010m", "requests.cpu=1"), "QuotaTooSmall"],
  ["a request of the whole limit", overQuota("requests.cpu=1000m", "requests.cpu=1"), "QuotaFull"],
  ["units that differ", overQuota("limits.memory=1Gi", "limits.memory=1100M"), "QuotaFull"],
  [
    "the second of two resources",
    overQuota("pods=1,requests.nvidia.com/gpu=2", "pods=4,requests.nvidia.com/gpu=1"),
    "QuotaTooSmall",
  ],
  ["the spaces of a web page", overQuota("pods=2", "pods=1").replaceAll(" ", "\u00a0"), "QuotaTooSmall"],
  ["an amount that cannot be read", overQuota("pods=many", "pods=1"), "QuotaFull"],
  ["a limit for another resource", overQuota("pods=2", "services=1"), "QuotaFull"],
  ["a quota that a webhook enforces", denied(overQuota("count/pods=1", "count/pods=600")), "QuotaFull"],
  [
    "a conflict on the quota",
    'Operation cannot be fulfilled on resourcequotas "team": the object has been modified',
    "QuotaFull",
  ],
  ["a webhook that throttles", denied("slow down"), "AdmissionUnavailable"],
  [
    "a webhook whose name has the word quota",
    'Internal error occurred: failed calling webhook "quota.io": refused',
    "AdmissionUnavailable",
  ],
  ["Argo's own rate limit", "resource creation rate-limit reached", "PodPostponed"],
  ["an API server that does not answer", 'Post "https://10.0.0.1/api/v1/pods": i/o timeout', "PodPostponed"],
  ["an API server that is overloaded", "Timeout: request did not complete within the allotted timeout", "PodPostponed"],
  ["no message", "", undefined],
  ["the reason of a pod that exists", "PodInitializing", undefined],
  ["such a reason with its message", "ErrImagePull: the registry said: exceeded quota", undefined],
])("a node's message with %s", (_name, message, cause) => {
  expect(refusalIn(message, builtInCauses)?.cause.name).toBe(cause);
});

const done = (minutes = 0) => ({ phase: "Succeeded", finishedAt: timestamp(BEGAN + minutes * MINUTE) });
const retrying = (rest = {}) => ({
  ".a": { type: "Retry", children: [".a(0)"], ...rest },
  ".a(0)": { ...done(), phase: "Failed" },
});
const causesOf = (raw, after = HOUR) => waitsOf(readWorkflow(raw), BEGAN + after).map(({ cause }) => cause.name);
const job = (nodes = {}, rest = {}) => workflowWith("job", nodes, rest);

test.each([
  ["a running step", job({ ".a": {} })],
  ["a pod that is starting", job({ ".a": pending("ContainerCreating") })],
  ["an HTTP step", job({ ".a": { type: "HTTP", phase: "Pending" } })],
  ["a step of a type that we do not know", job({ ".a": { type: "Novel" } })],
  ["a suspended step", job({ ".a": { type: "Suspend" } })],
  ["a suspension of the whole", job({ ".a": done() }, { spec: { suspend: true } })],
  ["a back-off", job(retrying({ message: "Backoff for 2 hours" }))],
  ["a back-off whose message was left out", job(retrying(), { spec: { retryStrategy: { backoff: {} } } })],
  ["a daemon beside running work", job({ ".a": { daemoned: true }, ".b": {} }, { spec: { parallelism: 2 } })],
  ["a daemon that is starting", job({ ".a": pending("") })],
  ["a step that ended nine minutes ago", job({ ".a": done(51) })],
  ["offloaded nodes", job({}, { status: { nodes: {}, offloadNodeStatusVersion: "fnv:1" } })],
  [
    "a lock that it has won",
    job(
      { ".a": {} },
      {
        status: { message: lockMessage(mutex("m")), ...locks({ holds: { m: "team/job" }, awaits: { m: "team/old" } }) },
      },
    ),
  ],
  ["a node's lock message that is out of date", job({ ".a": pending(lockMessage(mutex("m"))) })],
  ["an end", job({ ".a": pending(overQuota("pods=1", "pods=1")) }, { status: { phase: "Failed" } })],
])("a workflow with %s shows no wait", (_name, raw) => {
  expect(causesOf(raw)).toEqual([]);
});

test.each([
  ["whose last step ended ten minutes ago", job({ ".a": done(50) }), ["WorkflowIdle"]],
  ["with only a daemon", job({ ".a": { daemoned: true }, ".a.main": { type: "Container" } }), ["WorkflowIdle"]],
  ["whose back-off is long over", job(retrying({ message: "Backoff for 1 minute 30 seconds" })), ["WorkflowIdle"]],
  ["with a retry that Argo has left", job(retrying()), ["WorkflowIdle"]],
  ["that no controller has taken up", job({}, { status: { phase: undefined, nodes: {} } }), ["WorkflowQueued"]],
  [
    "that is Running and has lost its lock",
    job({ ".a": {} }, { status: { message: lockMessage(mutex("m")) } }),
    ["WaitingForLock"],
  ],
  [
    "with steps that wait beside one that runs",
    job({ ".a": {}, ".b": awaiting(mutex("m"), { type: "Retry" }), ".c": pending(overQuota("pods=1", "pods=1")) }),
    ["WaitingForLock", "QuotaFull"],
  ],
])("a workflow %s", (_name, raw, causes) => {
  expect(causesOf(raw)).toEqual(causes);
});

test("a node's message gives way to its pod", () => {
  const workflow = readWorkflow(job({ ".a": pending(overQuota("pods=1", "pods=1")) }));
  expect(waitsOf(workflow, BEGAN + HOUR, { hasPod: () => true })).toEqual([]);
});

test.each([
  ["is Pending with no reason", pending("ContainerCreating"), {}, ["PodDeleted"]],
  ["has since ended", done(59), {}, []],
  ["has since been given a reason", pending("ContainerCreating"), { parallelism: 1 }, []],
])("a node that Argo was seen to give up on, and that %s", (_name, node, spec, causes) => {
  const workflow = readWorkflow(job({ ".a": node, ".b": {} }, { spec }));
  const waits = waitsOf(workflow, BEGAN + HOUR, { isAbandoned: ({ name }) => name === "job.a" });
  expect(waits.map(({ cause }) => cause.name)).toEqual(causes);
});
