import { gzipSync } from "node:zlib";
import { expect, test } from "@jest/globals";
import { redact } from "../../cli/inspect/redaction.ts";
import { mobilityOf } from "../../core/objects/mobility.ts";
import { policyOf, stampFor } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";

const S = "hunter2";
const metadata = {
  name: "kept",
  labels: { team: S, "kueue.x-k8s.io/queue-name": S, "workflows.argoproj.io/creator-email": S },
  annotations: {
    "kubectl.kubernetes.io/last-applied-configuration": S,
    "workflows.argoproj.io/node-name": `w(0:${S})`,
  },
  managedFields: [{ manager: S, fieldsV1: { "f:spec": { "f:nodeName": {}, [`f:${S}`]: {} } } }],
};
const container = {
  name: "main",
  image: `https://me:${S}@r.test/app`,
  command: [S],
  args: [S],
  env: [{ name: "A", value: S }],
};
const parameters = [{ name: "p", value: S, valueFrom: { default: S } }];
const template = {
  name: "t",
  container,
  script: { source: S },
  inputs: { parameters },
  outputs: { parameters },
  retryStrategy: { expression: S },
  synchronization: { mutex: { name: S } },
  dag: { tasks: [{ arguments: { parameters }, when: S, onExit: S, hooks: { exit: { expression: S } } }] },
  steps: [[{ withItems: [S], continueOn: { failed: true }, hooks: { [S]: {} } }]],
};
const nodes = {
  n: {
    name: `w[0].s(0:${S})(1)`,
    displayName: S,
    phase: "Failed",
    message: S,
    inputs: { parameters },
    outputs: { parameters, result: S },
    synchronizationStatus: { waiting: S },
  },
};
const synchronization = { mutex: { holding: [{ mutex: S, holder: "n" }], waiting: [{ mutex: S }] } };
const spec = { synchronization, arguments: { parameters }, templates: [template], templateDefaults: template };
const states = [
  { terminated: { reason: "Error", message: S } },
  { waiting: { reason: "PostStartHookError", message: S } },
];

test.each([
  [
    "Pod",
    {
      spec: {
        containers: [container],
        initContainers: [container],
        volumes: [{ name: "v", secret: { secretName: S }, csi: { volumeAttributes: { key: S } } }],
        affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { app: S } }] } },
        workloadRef: { name: S },
        newField: S,
      },
      status: { containerStatuses: states.map((state) => ({ state, lastState: state })) },
    },
  ],
  [
    "Workflow",
    {
      spec,
      status: {
        nodes,
        synchronization,
        message: S,
        storedTemplates: { t: template },
        storedWorkflowTemplateSpec: spec,
      },
    },
  ],
  ["Workflow", { status: { compressedNodes: gzipSync(JSON.stringify(nodes)).toString("base64") } }],
  ["Event", { reason: "Failed", message: `Get "https://me:${S}@r.test/v2?X-Amz-Signature=${S}": EOF` }],
  ["Event", { reason: "FailedPostStartHook", message: `Exec lifecycle hook ([login ${S}]) failed` }],
  ["Namespace", {}],
  [
    "Node",
    {
      metadata: { ...metadata, labels: {} },
      spec: { providerID: S },
      status: { images: [{ names: [S] }], addresses: [{ address: S }] },
    },
  ],
])("nothing private is left of a %s (%#)", (kind, object) => {
  const kept = JSON.stringify(redact(kind, { metadata, ...object }));
  expect(kept).toContain('"name":"kept"');
  expect(kept).not.toMatch(/hunter2|compressedNodes/);
});

test("the overrides, the stamp and the record of cures are kept, without the credentials in an image", () => {
  const overrides = { "stallwatch.io/heal.SandboxFailed": "1m", "stallwatch.io/after-start": "fail" };
  const cure = (login) => JSON.stringify({ version: 1, images: { proxy: `https://${login}r.test/proxy` } });
  const annotations = {
    ...overrides,
    "stallwatch.io/policy": stampFor(policyOf(defaultRules, { pod: overrides })),
    "stallwatch.io/moved": JSON.stringify({ version: 1, avoids: ["m1"] }),
    "stallwatch.io/cure": cure(`me:${S}@`),
  };
  expect(redact("Pod", { metadata: { annotations } }).metadata.annotations).toEqual({
    ...annotations,
    "stallwatch.io/cure": cure(""),
  });
});

const together = { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "rack" }] };

test.each([
  [{ isPinned: true, queue: "kueue.x-k8s.io/queue-name" }, { metadata }],
  [{ isPinned: false, queue: "workloadRef" }, { spec: { workloadRef: { name: S } } }],
  [{ queue: undefined, topology: ["rack"] }, { spec: { affinity: { podAffinity: together } } }],
])("what ties a pod to its machine is kept: %j", (expected, pod) => {
  expect(mobilityOf(JSON.parse(JSON.stringify(redact("Pod", { metadata: {}, ...pod }))))).toMatchObject(expected);
});
