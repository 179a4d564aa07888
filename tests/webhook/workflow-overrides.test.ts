import { setImmediate as settle } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { WorkflowOverrides } from "../../webhook/workflow-overrides.ts";

const KEY = "stallwatch.io/deadline.ImageNotFound";

/** Reads in a namespace whose name begins with `stuck` last until they are released. */
function open(annotations: object = { [KEY]: "1m" }) {
  const { promise: released, resolve: release } = Promise.withResolvers<void>();
  const world = { now: 1e12, reads: [] as string[], release };
  async function get({ namespace, name }) {
    world.reads.push(`${namespace}/${name}`);
    if (namespace.startsWith("stuck")) await released;
    return { metadata: { uid: name, annotations }, status: { phase: "Running" } };
  }
  const overrides = new WorkflowOverrides({ clock: { now: () => world.now }, get });
  const ask = (namespace: string, name: string, held = 0) =>
    overrides.of({ namespace, name, uid: name }, held).catch((error) => error.message);
  const askMany = (namespace: string, count: number, held = 0) =>
    Promise.all(Array.from({ length: count }, (_, at) => ask(namespace, `w${at}`, held)));
  return { world, ask, askMany };
}

test("a Workflow is remembered for a minute", async () => {
  const { world, ask } = open();
  const counts = [];
  for (const wait of [0, 60_000, 1]) {
    world.now += wait;
    expect(await ask("a", "w")).toEqual({ [KEY]: "1m" });
    counts.push(world.reads.length);
  }
  expect(counts).toEqual([1, 1, 2]);
});

test("of a 250 KB annotation only the beginning is kept", async () => {
  expect((await open({ [KEY]: "x".repeat(250_000) }).ask("a", "w"))[KEY].length).toBeLessThan(200);
});

test("the cache is bounded by bytes", async () => {
  const full = Object.fromEntries(Array.from({ length: 256 }, (_, at) => [`${KEY}${at}`, "x".repeat(128)]));
  const { world, ask } = open(full);
  for (let at = 0; at < 50; at++) await ask("a", `w${at}`);
  await ask("a", "w49");
  await ask("a", "w0");
  expect(world.reads.slice(50)).toEqual(["a/w0"]);
});

test("a namespace with a backlog gets three reads at once and its share of memory, and holds up no other", async () => {
  const { world, ask, askMany } = open();
  const backlog = askMany("stuck", 30, 96_000);
  expect(await ask("other", "w")).toEqual({ [KEY]: "1m" });
  expect(world.reads.filter((read) => read.startsWith("stuck"))).toHaveLength(3);
  world.release();
  expect(await backlog).toEqual([
    ...Array(20).fill({ [KEY]: "1m" }),
    ...Array(10).fill(expect.stringContaining("too many pods")),
  ]);
  expect(await ask("stuck", "later", 96_000)).toEqual({ [KEY]: "1m" });
});

test("all namespaces together get nine reads, and one whose time ran out in the queue is not sent", async () => {
  const { world, askMany } = open();
  const backlog = Promise.all([1, 2, 3, 4].map((at) => askMany(`stuck-${at}`, 3)));
  await settle();
  world.now += 2000;
  world.release();
  expect((await backlog).flat().filter((answer) => typeof answer === "string")).toHaveLength(3);
  expect(world.reads).toHaveLength(9);
});
