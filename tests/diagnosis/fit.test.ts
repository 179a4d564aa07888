import { describe, expect, test } from "@jest/globals";
import { Fleet } from "../../core/diagnosis/fit.ts";
import { endOfHolder, surroundingsOf } from "../../core/diagnosis/surroundings.ts";
import { trimMachine } from "../../core/objects/machine.ts";
import { placementOf, readPlacement } from "../../core/objects/placement.ts";
import { parseQuantity } from "../../core/objects/quantity.ts";
import { CONTROL_PLANE, rawMachine } from "../support/machines.ts";
import { T0 } from "../support/pods.ts";

const MINUTE = 60_000;
const NOW = T0 + 30 * MINUTE;
const GPU = "nvidia.com/gpu";

function misfitOf(spec, ...machines: object[]) {
  const shared = new Map();
  const fleet = new Fleet(machines.map((one, index) => trimMachine(rawMachine(`m${index}`, one), shared)));
  return fleet.fit({ placement: placementOf(spec), createdAt: T0 }, NOW).misfit;
}

const asks = (requests, more = {}) => ({ resources: { requests }, ...more });
const requesting = (requests) => ({ containers: [asks(requests)] });
const anyOf = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const term = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const named = (operator, name) => ({ matchFields: [{ key: "metadata.name", operator, values: [name] }] });
const taint = (key, value = "", effect = "NoSchedule") => ({ taints: [{ key, value, effect }] });
const ssd = { labels: { disktype: "ssd", cores: "8" } };

test.each<[unknown, number]>([
  ["500m", 0.5],
  ["100u", 1e-4],
  ["5n", 5e-9],
  [2, 2],
  [".5", 0.5],
  ["+1.", 1],
  ["1.5Gi", 1.5 * 2 ** 30],
  ["1Ki", 1024],
  ["1Ei", 2 ** 60],
  ["2k", 2000],
  ["3M", 3e6],
  ["1E", 1e18],
  ["1E3", 1000],
  ["12e-1", 1.2],
  ...["", "1K", "1ki", "1GB", "-1", "1e999", "0x10", "1e3Mi", null].map((bad): [unknown, number] => [bad, NaN]),
])("the quantity %p is %p", (written, amount) => expect(parseQuantity(written)).toBe(amount));

describe("a pod's requests", () => {
  const [one, two, sidecar] = [asks({ cpu: 1 }), asks({ cpu: 2 }), asks({ cpu: 1 }, { restartPolicy: "Always" })];
  test.each<[string, object, object]>([
    ["containers add up", { containers: [one, two] }, { cpu: 3 }],
    ["init containers take turns", { initContainers: [two, two], containers: [one] }, { cpu: 2 }],
    ["a native sidecar runs beside the containers", { initContainers: [sidecar], containers: [two] }, { cpu: 3 }],
    ["and beside a later init container", { initContainers: [sidecar, two] }, { cpu: 3 }],
    ["but not an earlier one", { initContainers: [two, sidecar] }, { cpu: 2 }],
    ["overhead is added", { containers: [one], overhead: { cpu: "250m" } }, { cpu: 1.25 }],
    [
      "a limit stands in only for a missing request",
      { containers: [{ resources: { requests: { cpu: 0 }, limits: { cpu: 9, memory: 5 } } }] },
      { memory: 5 },
    ],
    ["the pod's own replace its containers'", { containers: [one], ...asks({ cpu: 4, [GPU]: 1 }) }, { cpu: 4 }],
    [
      "its limit stands in only where no container asks",
      { containers: [one], resources: { limits: { cpu: 9, memory: 5 } } },
      { cpu: 1, memory: 5 },
    ],
  ])("%s", (_, spec, expected) =>
    expect(Object.fromEntries(readPlacement(placementOf({ ...spec })).requests)).toEqual(expected),
  );
});

test("the order of a selector's keys makes no other placement", () =>
  expect(placementOf({ nodeSelector: { a: "1", b: "2" } })).toBe(placementOf({ nodeSelector: { b: "2", a: "1" } })));

test.each<[string, object, object[]]>([
  ["a selector that matches", { nodeSelector: { disktype: "ssd" } }, [{}, ssd]],
  ["one term of two", anyOf(term("a", "Exists"), {}, term("disktype", "In", "hdd", "ssd")), [ssd]],
  ["NotIn, of a label that is absent", anyOf(term("a", "NotIn", "x")), [ssd]],
  ["DoesNotExist", anyOf(term("a", "DoesNotExist")), [ssd]],
  ["Gt", anyOf(term("cores", "Gt", "7")), [ssd]],
  ["Lt", anyOf(term("cores", "Lt", "10")), [ssd]],
  ["a machine's name", anyOf(named("In", "m0")), [{}]],
  ["a tolerated taint", { tolerations: [{ key: "team", value: "a" }] }, [taint("team", "a")]],
  ["a toleration of everything", { tolerations: [{ operator: "Exists" }] }, [taint("team", "a", "NoExecute")]],
  ["a toleration that compares", { tolerations: [{ key: "sla", operator: "Gt", value: "9" }] }, [taint("sla", "1")]],
  ["a taint that is only a preference", {}, [taint("team", "a", "PreferNoSchedule")]],
  ["a cordon", {}, [taint("node.kubernetes.io/unschedulable")]],
  ["a taint for maintenance", {}, [taint("ops", "maintenance")]],
  ["any taint of a machine that is starting", {}, [{ ...taint("setup"), ready: "False" }]],
  ["exactly a machine's size", requesting({ cpu: "4000m", memory: "16Gi" }), [{}]],
  [
    "fractions that add up to it",
    { containers: [asks({ cpu: "100m" }), asks({ cpu: "200m" })] },
    [{ allocatable: { cpu: "300m" } }],
  ],
  ["a large machine that is silent", requesting({ cpu: 8 }), [{}, { allocatable: { cpu: "8" }, ready: "Unknown" }]],
  ["a device listed with 0", requesting({ [GPU]: 2 }), [{ allocatable: { [GPU]: "0" } }]],
  ["an unhealthy device", requesting({ [GPU]: 2 }), [{ allocatable: { [GPU]: "1" }, capacity: { [GPU]: "2" } }]],
  ["a device, and a machine that is away", requesting({ [GPU]: 1 }), [{ ready: "Unknown" }]],
  ["a device, and a machine that has just joined", requesting({ [GPU]: 1 }), [{ createdAt: NOW - 14 * MINUTE }]],
  ["a controller's label, and a machine that is starting", { nodeSelector: { "a.io/b": "c" } }, [{ ready: "False" }]],
  [
    "a label that a new machine may be given, as another was",
    { nodeSelector: { disktype: "ssd" } },
    [{ ...ssd, taints: [CONTROL_PLANE] }, taint("node.cloudprovider.kubernetes.io/uninitialized")],
  ],
  ["the size of a virtual kubelet", requesting({ cpu: 500 }), [{ labels: { type: "virtual-kubelet" } }]],
  ["no machines", requesting({ cpu: 500 }), []],
  ["an unknown operator", anyOf(term("a", "SemverGt", "1.2.3")), [{}]],
  ["an unknown field", anyOf({ matchFields: [{ key: "spec.x", operator: "In", values: ["y"] }] }), [{}]],
  ["a request that is no quantity", requesting({ cpu: 500, memory: "lots" }), [{}]],
  ["a size that is no quantity", requesting({ cpu: 500 }), [{ allocatable: { cpu: "many" } }]],
  ["too many requirements", anyOf(...Array(65).fill(term("a", "Exists"))), [{}]],
  ["too long a placement", anyOf(term("a", "In", ...Array(2000).fill("value"))), [{}]],
])("no misfit: %s", (_, spec, machines) => expect(misfitOf(spec, ...machines)).toBeUndefined());

test.each<[object, object[], string]>([
  [{ nodeSelector: { disktype: "sdd" } }, [ssd], "the label disktype=sdd (the nearest is disktype=ssd)"],
  [{ nodeSelector: { disktpye: "ssd" } }, [ssd], "the label disktpye=ssd (the nearest is disktype)"],
  [{ nodeSelector: { pool: "x" } }, [{ ready: "False" }, { createdAt: NOW }], "the label pool=x"],
  [{ nodeSelector: { "a.io/b": "c" } }, [{ ready: "Unknown" }, { createdAt: NOW - 16 * MINUTE }], "the label a.io/b=c"],
  [{ nodeSelector: { constructor: "it's" } }, [{}], "the label constructor=its"],
  [
    { nodeSelector: { a: "1", b: "1" } },
    [{ labels: { a: "1" } }, { labels: { b: "1" } }],
    "the label a=1 and also the label b=1",
  ],
  [anyOf(term("cores", "Gt", "8")), [ssd], "a label cores above 8"],
  [anyOf(term("disktype", "Lt", "8")), [ssd], "a label disktype below 8"],
  [anyOf(term("disktype", "NotIn", "ssd")), [ssd], "a label disktype other than ssd"],
  [anyOf(term("disktype", "DoesNotExist")), [ssd], "labels without disktype"],
  [
    anyOf(named("In", "gone"), {}, named("NotIn", "m0")),
    [{}],
    "the name gone, and no other term of the node affinity matches",
  ],
])("a mismatch of labels: %j", (spec, machines, lacking) =>
  expect(misfitOf(spec, ...machines)).toEqual({ kind: "mismatch", evidence: `no Kubernetes node has ${lacking}` }),
);

test("an affinity of empty terms matches nothing", () => expect(misfitOf(anyOf({}), {}).evidence).toMatch(/is empty/));

test.each([
  [[]],
  [[{ key: "team", value: "b" }]],
  [[{ key: "team", operator: "Exists", effect: "NoExecute" }]],
  [[{ key: "other", operator: "Exists" }]],
])("the tolerations %j leave a taint in the way", (tolerations) =>
  expect(misfitOf({ tolerations }, { taints: [CONTROL_PLANE] }, taint("team", "a"))).toEqual({
    kind: "mismatch",
    evidence: expect.stringMatching(/does not tolerate: team=a:NoSchedule, node-role/),
  }),
);

const largest = "and the largest Kubernetes node that it may use has";
test.each<[object, object[], string, string | undefined]>([
  [{ cpu: 500 }, [{}, { allocatable: { cpu: "999" }, ...taint("team") }], `cpu 500, ${largest} 4`, undefined],
  [{ cpu: 4 }, [{ allocatable: { cpu: "3920m" }, capacity: { cpu: "4" } }], `cpu 4, ${largest} 3920m`, undefined],
  [{ memory: "16385Mi" }, [{ ready: "False" }], `memory 16.01Gi, ${largest} 16Gi`, undefined],
  [{ cpu: 5, [GPU]: 1 }, [{}], `cpu 5, ${largest} 4`, undefined],
  [{ [GPU]: 2 }, [{ allocatable: { [GPU]: "1" } }], `${GPU} 2, ${largest} 1`, GPU],
  [{ [GPU]: 1 }, [{}], `${GPU} 1, and no Kubernetes node that it may use has any`, GPU],
  [
    { cpu: 8, [GPU]: 1 },
    [{ allocatable: { cpu: "8" } }, { allocatable: { [GPU]: "1" } }],
    `cpu 8 and ${GPU} 1, and no Kubernetes node that it may use has all of that`,
    GPU,
  ],
])("too large: %j", (requests, machines, words, device) =>
  expect(misfitOf(requesting(requests), ...machines)).toEqual({
    kind: "size",
    evidence: `the pod requests ${words}`,
    device,
  }),
);

test.each<[object, boolean]>([
  [{ labels: { type: "virtual-kubelet" } }, true],
  [{ labels: { "liqo.io/type": "virtual-node" } }, true],
  [{ labels: { "virtual-node.interlink/type": "virtual-kubelet" } }, true],
  [taint("virtual-kubelet.io/provider", "azure", "PreferNoSchedule"), true],
  [{ labels: { type: "virtual-machine" } }, false],
])("%j is virtual: %p", (machine, isVirtual) =>
  expect(trimMachine(rawMachine("m", machine)).isVirtual).toBe(isVirtual),
);

const deletedAt = (at) => ({ metadata: { deletionTimestamp: new Date(at).toISOString() } });
const [live, done] = [{ status: { phase: "Running" } }, { status: { phase: "Succeeded" } }];
test.each<[string, object[], boolean | undefined]>([
  ["all have ended", [done, { status: { phase: "Failed" } }, deletedAt(NOW)], true],
  ["one is live", [done, live], false],
  ["one is within its grace period", [deletedAt(NOW + 1000)], false],
  ["one is unknown", [done, undefined], undefined],
  ["there are too many to look up", Array(11).fill(done), undefined],
])("holders: %s", (_, pods, expected) => {
  const holderEndsAt = (index) => pods[index] && endOfHolder({ ...pods[index] });
  const lookups = {
    holderEndsAt,
    fit: () => undefined,
    ownMachine: () => ({ isVirtual: true }),
    claimEvent: () => undefined,
  };
  expect(surroundingsOf({ holders: Object.keys(pods) }, lookups, NOW)).toEqual(
    expected === undefined ? undefined : { holdersHaveEnded: expected },
  );
});

test("a machine that never came up counts as starting for two hours", () => {
  const stuck = (minutes) => ({ ready: "False", createdAt: NOW - minutes * MINUTE });
  const spec = { nodeSelector: { "a.io/b": "c" } };
  expect([119, 121].map((minutes) => misfitOf(spec, stuck(minutes))?.kind)).toEqual([undefined, "mismatch"]);
});

test("huge pages that are listed with 0 are not there", () =>
  expect(misfitOf(requesting({ "hugepages-1Gi": "2Gi" }), { allocatable: { "hugepages-1Gi": "0" } })?.kind).toBe(
    "size",
  ));
