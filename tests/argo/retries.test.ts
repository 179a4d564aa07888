import { describe, expect, test } from "@jest/globals";
import { nodeIdOf, nodeOf } from "../../core/argo/node.ts";
import { isFailingFast, isPassingHook, losesRetryNumber, runsUnderLock } from "../../core/argo/replacement.ts";
import { isThirdAlike, outerRetries } from "../../core/argo/retries.ts";
import { readWorkflow } from "../../core/argo/workflow.ts";

const id = (name: string) => nodeIdOf("wf", name);

/** Templates `outer`, `inner` and `work`, each inside a Retry node that is at the given attempt. */
function nest([outer, inner, work]: number[], spec: object, written: object = {}, more = () => []) {
  const nodes = {};
  const add = (name, type, rest) => (nodes[id(name)] = { id: id(name), name, type, phase: "Running", ...rest });
  function level(name, templateName, type, attempt, boundaryID = undefined) {
    const attempts = Array.from({ length: attempt + 1 }, (_, index) => `${name}(${index})`);
    add(name, "Retry", { templateName, boundaryID, children: attempts.map(id) });
    for (const one of attempts)
      add(one, type, { templateName, boundaryID, phase: one === attempts.at(-1) ? "Running" : "Failed" });
    return attempts.at(-1);
  }
  const a = level("wf", "outer", "DAG", outer);
  const b = level(`${a}.b`, "inner", "DAG", inner, id(a));
  const c = level(`${b}.c`, "work", "Pod", work, id(b));
  // Every earlier attempt, at any level, ended with a failure of the step.
  const failed = { phase: "Failed", message: "stallwatch: ImageNotFound: no such tag" };
  for (let index = 0; index < inner; index++) add(`${a}.b(${index}).c(0)`, "Pod", failed);
  for (let index = 0; index < work; index++) Object.assign(nodes[id(`${b}.c(${index})`)], failed);
  for (const [name, type, rest] of more({ a, b, c })) add(name, type, rest);
  const templates = ["outer", "inner", "work"].map((name) => ({ name, ...written[name] }));
  const workflow = readWorkflow({
    metadata: { name: "wf", namespace: "team" },
    spec: { templates, ...spec },
    status: { nodes, ...spec["status"] },
  });
  return { workflow, node: nodeOf(workflow, id(c)) };
}

const limit = (limit?: number | string) => ({ retryStrategy: { limit } });
const defaults = (count?: number | string) => ({ templateDefaults: limit(count) });
const LASTING = { cause: "ImageNotFound", seldomClears: true };
const HOPELESS = { ...LASTING, isHopeless: true, endRetries: true };
const sibling =
  (phase: string) =>
  ({ b }) => [[`${b}.d`, "Pod", { phase, boundaryID: id(b) }]];

function outcome({ workflow, node }, mark) {
  const { usedUp, ended } = outerRetries(workflow, node, { mark, template: undefined }, (one) => one.id === node.id);
  return {
    usedUp: usedUp.map(({ retry, children }) => `${retry.templateName} ${children.length}`),
    ended: ended.filter(({ type }) => type === "Retry").map(({ templateName }) => templateName),
  };
}

test.each([
  ["a step with attempts left changes nothing", nest([0, 0, 1], defaults(2)), LASTING, [], []],
  [
    "its last attempt uses up the inherited retries around it",
    nest([0, 0, 2], defaults(2)),
    LASTING,
    ["inner 3", "outer 3"],
    [],
  ],
  ["so it does under spec.retryStrategy", nest([1, 0, 2], limit("2")), LASTING, ["inner 3", "outer 3"], []],
  [
    "and with a limit that is a workflow parameter",
    nest([0, 0, 1], {
      ...defaults("{{workflow.parameters.n}}"),
      arguments: { parameters: [{ name: "n", value: "1" }] },
    }),
    LASTING,
    ["inner 2", "outer 2"],
    [],
  ],
  [
    "a limit that cannot be worked out changes nothing",
    nest([0, 0, 2], defaults("{{inputs.parameters.n}}")),
    LASTING,
    [],
    [],
  ],
  [
    "nor does a last attempt that is the first to fail of this cause",
    nest([0, 0, 2], defaults(2), {}, ({ b }) => [[`${b}.c(1)`, "Pod", { phase: "Failed", message: "OOMKilled" }]]),
    LASTING,
    [],
    [],
  ],
  ...[
    [2, LASTING, ["inner 3"], []],
    [undefined, HOPELESS, [], ["inner", "work"]],
  ].map(([count, ...rest]) => [
    "a pod that is left from an attempt which has ended does not end the next",
    nest([0, 0, 2], defaults(count), {}, () => [
      ["wf", "Retry", { templateName: "outer", children: [id("wf(0)"), id("wf(1)")] }],
      ["wf(0)", "DAG", { templateName: "outer", phase: "Failed" }],
      ["wf(1)", "DAG", { templateName: "outer" }],
    ]),
    ...rest,
  ]),
  ["a cause that often clears changes nothing", nest([0, 0, 2], defaults(2)), {}, [], []],
  [
    "no-retry is a last attempt",
    nest([0, 0, 0], defaults(2)),
    { ...LASTING, endRetries: true },
    ["inner 3", "outer 3"],
    [],
  ],
  [
    "a written limit is honoured, and so is what is outside it",
    nest([0, 0, 2], defaults(2), { inner: limit(1) }),
    LASTING,
    [],
    [],
  ],
  ["until it is used up", nest([0, 1, 2], defaults(2), { inner: limit(1) }), LASTING, ["outer 3"], []],
  [
    "around a step with its own limit, the nearest default counts",
    nest([0, 0, 0], defaults(2), { work: limit(0) }),
    LASTING,
    [],
    [],
  ],
  [
    "unless one of its attempts failed of something else",
    nest([0, 1, 3], defaults(1), { work: limit(3) }, ({ a }) => [[`${a}.b(0).c(0)`, "Pod", { phase: "Failed" }]]),
    LASTING,
    [],
    [],
  ],
  ["that default counts, and no other", nest([0, 2, 0], defaults(2), { work: limit(0) }), LASTING, ["outer 3"], []],
  [
    "work beside the step does not matter to a limit",
    nest([0, 0, 2], defaults(2), {}, sibling("Running")),
    LASTING,
    ["inner 3", "outer 3"],
    [],
  ],
  [
    "endless retries around a hopeless step are ended",
    nest([0, 0, 2], defaults()),
    HOPELESS,
    [],
    ["outer", "inner", "work"],
  ],
  ["but not over work that runs", nest([0, 0, 2], defaults(), {}, sibling("Running")), HOPELESS, [], []],
  [
    "work that has ended is no obstacle",
    nest([0, 0, 2], defaults(), {}, sibling("Succeeded")),
    HOPELESS,
    [],
    ["outer", "inner", "work"],
  ],
  [
    "nor past a template that handles failure",
    nest([0, 0, 2], defaults(), { outer: { dag: { tasks: [{ depends: "b.Failed" }] } } }),
    HOPELESS,
    [],
    ["inner", "work"],
  ],
  ...["b.AnySucceeded", "c.Omitted", "a || b", "!b.Succeeded"].map((depends) => [
    `nor past a task that depends on ${depends}`,
    nest([0, 0, 2], defaults(), { outer: { dag: { tasks: [{ depends }] } } }),
    HOPELESS,
    [],
    ["inner", "work"],
  ]),
  [
    "tasks that need others to succeed are no obstacle",
    nest([0, 0, 2], defaults(2), { outer: { dag: { tasks: [{ depends: "(a-1.Succeeded && b) && c" }] } } }),
    LASTING,
    ["inner 3", "outer 3"],
    [],
  ],
  ...[{ parallelism: 1 }, { dag: { failFast: false } }].flatMap((outer) => [
    [
      `work that ${JSON.stringify(outer)} may hold back is not abandoned`,
      nest([1, 0, 2], defaults(), { outer }),
      HOPELESS,
      [],
      ["inner", "work"],
    ],
    ["until it has had two rounds", nest([2, 0, 2], defaults(), { outer }), HOPELESS, [], ["outer", "inner", "work"]],
  ]),
  [
    "a retry that maxDuration bounds is not endless",
    nest([0, 0, 2], defaults(), { inner: { retryStrategy: { backoff: { maxDuration: "1h" } } } }),
    HOPELESS,
    [],
    [],
  ],
  [
    "a failure that is tolerated leaves the retries around it",
    nest([0, 0, 2], defaults(2), { inner: { steps: [[{ continueOn: { failed: true } }]] } }),
    LASTING,
    [],
    [],
  ],
  ["nor past a written limit", nest([0, 0, 2], defaults(), { inner: limit(3) }), HOPELESS, [], []],
])("%s", (_name, nested, mark, usedUp, ended) => {
  expect(outcome(nested, mark)).toEqual({ usedUp, ended });
});

describe("a third identical failure", () => {
  const failure = (cause: string, name: string, pod = "a") =>
    `stallwatch: ${cause}: image "${name}" (pod: "${pod}_team(1)") (waited 1s; fix it)`;
  const [same, again] = [failure("InvalidImageName", "A"), failure("InvalidImageName", "A", "b")];

  test.each([
    ["follows two that differ only in the pod's name", [same, again], true],
    ["does not follow one", [same], false],
    ["nor another image", [failure("InvalidImageName", "B"), same], false],
    ["nor another cause", [failure("ImageNotFound", "A"), same], false],
    ["nor a run of the step itself", [same, same, 'main: Error (exit code 1): "A"'], false],
    ["counts the latest, past ten attempts", [...Array(9).fill("OOMKilled"), same, again], true],
  ])("%s", (_name, messages, expected) => {
    const earlier = ({ b }) =>
      messages.map((message, index) => [`${b}.c(${index})`, "Pod", { phase: "Failed", message }]);
    const { workflow, node } = nest([0, 0, messages.length], defaults(), {}, earlier);
    expect(isThirdAlike(workflow, node, failure("InvalidImageName", "A", "c"))).toBe(expected);
  });
});

const holding = (holder: string) => ({
  status: { synchronization: { semaphore: { holding: [{ holders: [holder] }] } } },
});

test.each([
  ["none", nest([0, 0, 0], {}), false],
  ["the workflow's", nest([0, 0, 0], { synchronization: {} }), true],
  ["a template's around it", nest([0, 0, 0], {}, { inner: { synchronization: {} } }), true],
  ["its Retry node's, by the status", nest([0, 0, 0], holding(`team/wf/${id("wf(0).b(0).c")}`)), true],
  ["another step's", nest([0, 0, 0], holding(`team/wf/${id("wf(0).other")}`)), false],
])("a step runs under a lock: %s", (_name, { workflow, node }, expected) => {
  expect(runsUnderLock(workflow, node, undefined)).toBe(expected);
});

const hook = (rest = {}) => {
  const name = "wf(0).b(0).c.hooks.running";
  const { workflow } = nest([0, 0, 0], defaults(2), {}, ({ b }) => [[name, "Pod", { boundaryID: id(b), ...rest }]]);
  return { workflow, node: nodeOf(workflow, id(name)) };
};

test("a hook's failure leaves the retries around it", () => {
  expect(outcome(hook(), LASTING)).toEqual({ usedUp: [], ended: [] });
});

test.each([
  ["a hook that Argo has not flagged", hook(), true],
  ["one that it has", hook({ nodeFlag: { hooked: true } }), false],
  ["a step", nest([0, 0, 0], {}), false],
])("Argo may not replace the pod of %s", (_name, { workflow, node }, expected) => {
  expect(isPassingHook(workflow, node)).toBe(expected);
});

test.each([
  ["{{retries}}", {}, true],
  ["{{= asInt(retries) * 64 }}Mi", {}, true],
  ["{{retries}}", { nodeFlag: { retried: true } }, false],
  ["--retries {{inputs.parameters.retries}}", {}, false],
])("a new pod would lack the attempt's number, with %s and a node of %j: %s", (argument, flags, expected) => {
  const nodes = {
    job: { id: "job", name: "job", type: "Retry", children: [nodeIdOf("job", "job(0)")] },
    [nodeIdOf("job", "job(0)")]: {
      id: nodeIdOf("job", "job(0)"),
      name: "job(0)",
      type: "Pod",
      templateName: "work",
      ...flags,
    },
  };
  const spec = { templates: [{ name: "work", container: { args: [argument] } }] };
  const workflow = readWorkflow({ metadata: { name: "job" }, spec, status: { nodes } });
  expect(losesRetryNumber(workflow, nodeOf(workflow, nodeIdOf("job", "job(0)")))).toBe(expected);
});

test.each([
  ["failFast with nothing failed", { inner: { failFast: true } }, "Running", false],
  ["failFast after a failure", { inner: { failFast: true } }, "Failed", true],
  ["a failure without failFast", {}, "Failed", false],
])("Argo creates no more pods: %s", (_name, written, phase, expected) => {
  const { workflow, node } = nest([0, 0, 0], {}, written, sibling(phase));
  expect(isFailingFast(workflow, node)).toBe(expected);
});
