// What the commands say of waits that no pod of the step's own shows.
import { readFileSync } from "node:fs";
import { afterEach, describe, expect, test } from "@jest/globals";
import { writeChange } from "../../cli/inspect/recording.ts";
import { redact } from "../../cli/inspect/redaction.ts";
import { nodeIdOf } from "../../core/argo/node.ts";
import { timestamp } from "../../core/json/fields.ts";
import { HOUR } from "../../core/policy/duration.ts";
import { serveOverHttps } from "../../sandbox/api/https-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import { expectations, file, stallwatch, stepsOf } from "../cli/command-line.ts";
import { loopbackIdentity } from "../support/identity.ts";
import {
  awaiting,
  BEGAN,
  locks,
  mutex,
  overQuota,
  pending,
  waiter,
  workflowWith,
} from "../support/waiting-workflows.ts";

const AT = ["--at", timestamp(BEGAN + HOUR)];
const TOO_SMALL = pending(overQuota("requests.cpu=5", "requests.cpu=1"));
const OF_CRON = { labels: { "workflows.argoproj.io/cron-workflow": "nightly" } };
const itemsOf = (name: string) => JSON.parse(readFileSync(`tests/fixtures/waits/${name}.json`, "utf8")).items;
const textOf = async (...args: string[]) => (await stallwatch(...args)).out.replace(/\s+/g, " ");
const explain = (items: object[], ...args: string[]) =>
  textOf("explain", ...args, ...AT, "-f", file({ kind: "List", items }));
const holder = (nodes: object, key = "team/holder", rest = {}) =>
  workflowWith("holder", nodes, { status: locks({ holds: { db: key } }), ...rest });

test.each(expectations("waits"))("$name: $says", async ({ name, at, expected }) => {
  const steps = await stepsOf("explain", "-f", `tests/fixtures/waits/${name}`, "--at", at);
  expect(steps.filter(({ verdict }) => verdict !== "ok")).toMatchObject([expected]);
});

test("a refused step has no pod, and is found by the name that its pod would have", async () => {
  const path = file(workflowWith("job", { ".a": TOO_SMALL }));
  const expected = {
    pod: null,
    step: "job.a",
    cause: "QuotaTooSmall",
    family: "PodNotCreated",
    deadline: "2026-01-01T00:30:00Z",
  };
  for (const target of ["job", `pod/job-work-${nodeIdOf("job", "job.a").slice(4)}`])
    expect(await stepsOf("explain", target, "-f", path, ...AT)).toMatchObject([expected]);
});

test.each([
  [
    "a pod that was left out",
    { ".a": pending("ErrImagePull: no") },
    {},
    /cannot tell .* step a is Pending: ErrImagePull: no/,
  ],
  ["a suspended step", { ".a": { type: "Suspend" } }, {}, /not stalled .* the step a is suspended/],
  ["offloaded nodes", {}, { status: { offloadNodeStatusVersion: "fnv:1" } }, /cannot tell .* offloaded/],
  [
    "a message that we do not know",
    { ".a": pending("out of \x1b[31mwidgets") },
    {},
    /PodPostponed .* out of \[31mwidgets/,
  ],
])("a Workflow alone, with %s", async (_name, nodes, rest, words) => {
  expect(await explain([workflowWith("job", nodes, rest)])).toMatch(words);
});

test.each([
  [
    "a step whose pod was left out",
    ({ status }) => (status.nodes.other = { id: "other", name: "other", type: "Pod", phase: "Pending" }),
  ],
  ["offloaded nodes", ({ status }) => (status.offloadNodeStatusVersion = "fnv:1")],
])("beside pods that run, the JSON tells of %s", async (_name, change) => {
  const items = itemsOf("daemons-fill-parallelism");
  change(items[0]);
  const steps = await stepsOf("explain", "-f", file({ kind: "List", items }), ...AT);
  expect(steps.filter(({ unseen }) => unseen)).toMatchObject([{ pod: null, verdict: "ok" }]);
});

describe("a lock's holder", () => {
  const stepKey = `team/holder/${nodeIdOf("holder", "holder.a")}`;
  const other = workflowWith("other", { ".a": TOO_SMALL }, { status: locks({ holds: { disk: "other" } }) });
  const waitingToo = (lock: string, key: string) =>
    holder({ ".a": awaiting(mutex(lock)) }, "", {
      status: locks({ holds: { db: "team/holder" }, awaits: { [lock]: key } }),
    });

  test.each([
    ["is stalled", [holder({ ".a": TOO_SMALL })], "held by team/holder, which is stalled: QuotaTooSmall"],
    ["is known by a short key", [holder({ ".a": TOO_SMALL }, "holder")], "held by team/holder, which is stalled"],
    [
      "is between two steps",
      [holder({ ".a": { phase: "Succeeded", finishedAt: AT[1] } })],
      "held by team/holder, which shows no stall",
    ],
    ["has a pod that was left out", [holder({ ".a": {} })], "held by team/holder, which has steps that cannot be seen"],
    ["awaits an approval", [holder({ ".a": { type: "Suspend" } })], "held by team/holder, which is suspended"],
    [
      "is a step beside a stalled one",
      [holder({ ".a": { type: "Suspend" }, ".ab": TOO_SMALL }, stepKey)],
      "(step a), which is suspended",
    ],
    [
      "has ended",
      [workflowWith("holder", {}, { status: { phase: "Failed" } })],
      "held by team/holder, which has ended",
    ],
    ["was left out", [], "held by team/holder, which is not at hand"],
    [
      "has been followed by another",
      [workflowWith("next", { ".a": {} }, { status: locks({ holds: { db: "team/next" } }) })],
      "held by team/next,",
    ],
    [
      "waits in its turn",
      [waitingToo("disk", "team/other"), other],
      "which waits for team/Mutex/disk, held by team/other, which is stalled: QuotaTooSmall",
    ],
  ])("%s", async (_name, others, words) => {
    expect(await explain([waiter("waiter", "db", "team/holder"), ...others], "waiter")).toContain(words);
  });

  test("that waits for its own waiter is a deadlock", async () => {
    const status = locks({ holds: { disk: "team/other" }, awaits: { db: "team/holder" } });
    const items = [
      waitingToo("disk", "team/other"),
      workflowWith("other", { ".a": awaiting(mutex("db")) }, { status }),
    ];
    expect(await explain(items, "other")).toMatch(/held by team\/holder, .* held by team\/other, .* may be a deadlock/);
  });

  test("that waits for another step of its own is none", async () => {
    const keyOf = (step: string) => `team/job/${nodeIdOf("job", `job.${step}`)}`;
    const status = locks({ holds: { db: keyOf("a"), disk: keyOf("c") } });
    const nodes = {
      ".a": { type: "Steps" },
      ".a.in": awaiting(mutex("disk")),
      ".b": awaiting(mutex("db")),
      ".c": { type: "Suspend" },
    };
    expect(await explain([workflowWith("job", nodes, { status })])).toContain(
      "held by team/job (step a), which waits for team/Mutex/disk, held by team/job (step c), which is suspended",
    );
  });

  test("is told who waits behind it", async () => {
    const waiters = Array.from({ length: 7 }, (_, index) =>
      waiter(`w${index}`, "db", "team/holder", index === 6 ? OF_CRON : {}),
    );
    expect(await explain([holder({ ".a": TOO_SMALL }), ...waiters], "holder")).toContain(
      "7 workflows wait behind this one for team/Mutex/db, with runs of the CronWorkflow nightly: w0, w1, w2, w3, w4 and 2 more",
    );
  });
});

test.each([
  ["Forbid", TOO_SMALL, true],
  ["Forbid", {}, false],
  ["Allow", TOO_SMALL, false],
])(
  "a run of a CronWorkflow under %s, with the step %j, is said to hold it up: %s",
  async (concurrencyPolicy, step, expected) => {
    const cron = {
      kind: "CronWorkflow",
      metadata: { namespace: "team", name: "nightly" },
      spec: { concurrencyPolicy },
    };
    const said = await explain([cron, workflowWith("job", { ".a": step }, { metadata: OF_CRON })]);
    expect(said.includes("the CronWorkflow nightly starts no run")).toBe(expected);
  },
);

/** The dump of a `resource` step, with its manifest's name written another way. */
const named = (dump: string, how: string) =>
  JSON.parse(JSON.stringify(itemsOf(dump)).replaceAll("name: job-delete-1-0-child\\\\n", `${how}\\\\n`));

test.each([
  [
    "a generated name and an owner",
    named("child-job-owned", "generateName: job-delete-"),
    /of its Job job-delete-1-0-child \(which may be another step's/,
  ],
  [
    "a generated name, without the Job",
    named("child-job-owned", "generateName: job-").filter(({ kind }) => kind !== "Job"),
    /cannot tell/,
  ],
  ["another name", named("child-job-owned", "name: another"), /cannot tell/],
  ["a manifest that is not YAML", named("child-job-owned", "name: ["), /of its Job job-delete-1-0-child/],
])("a resource step with %s", async (_name, items, words) => {
  expect(await textOf("explain", "-f", file({ kind: "List", items }), "--at", "2026-12-26T11:00:00Z")).toMatch(words);
});

test("a resource step whose pod keeps crashing is not called well", async () => {
  const items = itemsOf("child-job-owned");
  const child = items.find(({ kind, metadata }) => kind === "Pod" && metadata.labels["job-name"]);
  child.status = {
    phase: "Running",
    containerStatuses: [{ name: "c", state: { waiting: { reason: "CrashLoopBackOff" } } }],
  };
  expect(await explain(items)).toMatch(/cannot tell .* its container c keeps crashing/);
});

test("a recording shows the waits that are left at its end, and not a lock's name", async () => {
  const objects = [
    workflowWith("job", { ".a": TOO_SMALL, ".b": awaiting(mutex("hunter2")) }),
    waiter("waiter", "hunter2", "team/holder"),
    workflowWith("idle", {}),
    workflowWith("zero", {
      ".a": awaiting("x", { message: "Failed to get semaphore limit for team/ConfigMap/cm/hunter2" }),
    }),
  ];
  const lines = [0, HOUR]
    .flatMap((after) =>
      objects.map((raw) => writeChange({ at: BEGAN + after, type: "MODIFIED", object: redact("Workflow", raw) })),
    )
    .join("");
  const causes = (await stepsOf("replay", file(lines))).map(({ cause }) => cause);
  expect(causes).toEqual(["QuotaTooSmall", "WaitingForLock", "WaitingForLock", "WorkflowIdle", "WaitingForLock"]);
  expect(lines).not.toContain("hunter2");
});

test("lint says that a wait takes no deadline", async () => {
  const metadata = { annotations: { "stallwatch.io/deadline.waitingforlock": "1h" } };
  expect(await textOf("lint", file(workflowWith("job", {}, { metadata })))).toContain(
    "WaitingForLock is only reported",
  );
});

describe("live", () => {
  const cleanUps = [];
  afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

  /** The simulated server knows no Jobs or CronWorkflows, so `extra` answers for those by path. */
  async function cluster(objects, { extra = {}, forbidden = /^$/ } = {}) {
    const sandbox = startSandbox(new VirtualClock());
    sandbox.stop();
    for (const object of objects) sandbox.api.store.put(`${object.kind.toLowerCase()}s`, object);
    const transport = async (request) => {
      if (forbidden.test(request.path)) return { status: 403, headers: {}, body: ["forbidden"] };
      const found = extra[request.path];
      return found ? { status: 200, headers: {}, body: [JSON.stringify(found)] } : sandbox.api.transport(request);
    };
    const [server, kubeconfig] = [await serveOverHttps(transport, await loopbackIdentity()), file("")];
    await server.writeKubeconfig(kubeconfig);
    cleanUps.push(server.close);
    return ["--kubeconfig", kubeconfig, "-n", objects[0].metadata.namespace];
  }
  const longAgo = (raw) => JSON.parse(JSON.stringify(raw).replaceAll("2026-", "2020-"));

  test("explain follows a lock into another namespace, to a holder whose pod is stuck", async () => {
    const stuck = longAgo(itemsOf("sidecar-cannot-be-killed"));
    const live = await cluster([waiter("waiter", "db", "team-a/build"), ...stuck]);
    expect(await textOf("explain", "waiter", ...live)).toContain(
      "held by team-a/build, which is stalled: MainFinished",
    );
    expect(await stepsOf("explain", "waiter", ...live)).toMatchObject([{ workflow: "waiter" }]);
  });

  test.each([
    ["is gone", /^$/],
    ["is not at hand", /workflows\/holder/],
  ])("a holder that cannot be read %s", async (words, forbidden) => {
    const live = await cluster([waiter("waiter", "db", "team/holder")], { forbidden });
    expect(await textOf("explain", "waiter", ...live)).toContain(`held by team/holder, which ${words}`);
  });

  test("explain tells a holder of its waiters and its CronWorkflow, and status lists them all", async () => {
    const cron = { metadata: { namespace: "team", name: "nightly" }, spec: { concurrencyPolicy: "Forbid" } };
    const extra = { "/apis/argoproj.io/v1alpha1/namespaces/team/cronworkflows/nightly": cron };
    const objects = [
      holder({ ".a": TOO_SMALL }, "team/holder", { metadata: OF_CRON }),
      waiter("waiter", "db", "team/holder"),
    ];
    const live = await cluster(longAgo(objects), { extra });
    expect(await textOf("explain", "holder", ...live)).toMatch(
      /1 workflow waits behind this one .* nightly starts no run/,
    );
    expect(await stepsOf("status", ...live)).toMatchObject([
      {
        workflow: "holder",
        pod: null,
        cause: "QuotaTooSmall",
        subject: "team",
        failsAt: expect.any(String),
        estimated: true,
      },
      { workflow: "waiter", pod: null, cause: "WaitingForLock", subject: mutex("db") },
    ]);
    expect(await textOf("status", ...live)).toMatch(/waiter - 1 WaitingForLock ~\S+ never .* Lock team\/Mutex\/db/);
  });

  test("explain finds a resource step's pod through its owner", async () => {
    const items = longAgo(named("child-job-owned", "generateName: job-delete-"));
    const job = items.find(({ kind }) => kind === "Job");
    const extra = { [`/apis/batch/v1/namespaces/${job.metadata.namespace}/jobs/${job.metadata.name}`]: job };
    const live = await cluster(
      items.filter((one) => one !== job),
      { extra },
    );
    for (const command of ["explain", "status"])
      expect(await stepsOf(command, ...live)).toMatchObject([{ workflow: "job-delete-1-0", cause: "NoMatchingNode" }]);
  });
});

describe("replay of a refused step", () => {
  const line = (minutes: number, object) =>
    writeChange({ at: BEGAN + minutes * 60_000, type: "MODIFIED", object: redact("Workflow", object) });
  const replay = (lines: string[], ...flags: string[]) => textOf("replay", file(lines.join("")), ...flags);
  const never = { metadata: { annotations: { "stallwatch.io/deadline.QuotaTooSmall": "never" } } };

  test("fails it at its deadline, and says that it would have recovered", async () => {
    const states = [line(0, workflowWith("job", { ".a": TOO_SMALL })), line(45, workflowWith("job", { ".a": {} }))];
    expect(await replay(states)).toMatch(/would have been failed .*30m so far.* it would have recovered: .* 15m later/);
  });

  test("counts only the time spent in the cause", async () => {
    const full = pending(overQuota("pods=1", "pods=1"));
    const states = [line(0, workflowWith("job", { ".a": full })), line(50, workflowWith("job", { ".a": TOO_SMALL }))];
    expect(await replay(states, ...AT)).toMatch(/waiting .*QuotaTooSmall.*\(10m so far/);
  });

  test("keeps the overrides of an inline template", async () => {
    const templates = [{ name: "main", steps: [[{ name: "a", inline: never }]] }];
    const nodes = {
      "": { type: "Steps", templateName: "main" },
      "[0].a": { ...TOO_SMALL, templateName: "", boundaryID: "job" },
    };
    expect(await replay([line(0, workflowWith("job", nodes, { spec: { templates } }))], ...AT)).toContain(
      "never, set by",
    );
  });
});

test("an agent's report names its steps, and ends them as their template asks", async () => {
  const items = itemsOf("agent-crash-loop");
  items[0].spec.templates[0].retryStrategy = { retryPolicy: "OnError", limit: 1 };
  expect(await explain(items)).toMatch(
    /workflowtasksets.* ends as Error now .*, and its retryStrategy .* wait for it: build/,
  );
});

test("a Workflow that its artifacts keep from being deleted says what frees it", async () => {
  const metadata = { deletionTimestamp: AT[1], finalizers: ["workflows.argoproj.io/artifact-gc"] };
  expect(await explain([workflowWith("job", {}, { metadata })])).toMatch(/cannot tell .* remove the finalizer/);
});
