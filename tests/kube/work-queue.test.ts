import { expect, test } from "@jest/globals";
import { NEVER, WorkQueue } from "../../kube/work-queue.ts";
import { sleep, VirtualClock } from "../../sandbox/clock.ts";

function open(work: (key: string, clock: VirtualClock) => unknown = () => NEVER, workers = 4) {
  const clock = new VirtualClock(0);
  const [runs, errors] = [[], []];
  const queue = new WorkQueue(clock, (_kind, key) => errors.push(key));
  const reconciler = { workers, reconcile: (key) => (runs.push(`${key}@${clock.now()}`), work(key, clock)) };
  queue.run({ first: reconciler, second: reconciler });
  return { clock, queue, runs, errors };
}
const taking = (span: number) => (_key, clock) => sleep(clock, span).then(() => NEVER);

test("a key that is added several times runs once, at the earliest time", async () => {
  const { clock, queue, runs } = open();
  for (const delay of [500, 100, 900]) queue.add("first", "a/x", delay);
  await clock.advance(2000);
  expect(runs).toEqual(["a/x@100"]);
});

test("a key that is added while it runs runs again afterwards, and never beside itself", async () => {
  const { clock, queue, runs } = open(taking(100));
  queue.add("first", "a/x");
  await clock.advance(10);
  queue.add("first", "a/x");
  queue.add("first", "a/x");
  await clock.advance(1000);
  expect(runs).toEqual(["a/x@0", "a/x@100"]);
});

test("a reconciler says when to come back", async () => {
  const { clock, queue, runs } = open((_key, clock) => (clock.now() < 600 ? 300 : NEVER));
  queue.add("first", "a/x");
  await clock.advance(5000);
  expect(runs).toEqual(["a/x@0", "a/x@300", "a/x@600"]);
});

test("a key that fails backs off however often it is added, unless it cannot wait", async () => {
  const { clock, queue, runs, errors } = open(() => Promise.reject(new Error("no")));
  for (let tick = 0; tick < 600; tick++) {
    queue.add("first", "a/x");
    await clock.advance(100);
  }
  expect(runs.length).toBeGreaterThan(6);
  expect(runs.length).toBeLessThan(11);
  expect(errors).toHaveLength(runs.length);
  queue.addNow("first", "a/x");
  await clock.advance(0);
  expect(runs.at(-1)).toBe("a/x@60000");
});

test("the reconciler that is listed first goes first", async () => {
  const { clock, queue, runs } = open();
  queue.add("second", "a/later");
  queue.add("first", "a/sooner");
  await clock.advance(0);
  expect(runs).toEqual(["a/sooner@0", "a/later@0"]);
});

test("namespaces whose work hangs do not keep a quiet one waiting", async () => {
  const { clock, queue, runs } = open(taking(60_000), 8);
  for (let key = 0; key < 1000; key++) queue.add("first", `busy-${key % 10}/${key}`);
  await clock.advance(1000);
  queue.add("first", "quiet/x");
  await clock.advance(0);
  expect(runs).toContain("quiet/x@1000");
  expect(queue.depths()[0]).toEqual({ kind: "first", depth: 990, age: 1000 });
});

test("one namespace gets a quarter of the workers", async () => {
  const { clock, queue, runs } = open(taking(1000), 8);
  for (let key = 0; key < 10; key++) queue.add("first", `a/${key}`);
  await clock.advance(1000);
  expect(runs).toEqual(["a/0@0", "a/1@0", "a/2@1000", "a/3@1000"]);
});

test("finishing waits for what is running, and serves only the kinds that are named", async () => {
  const { clock, queue, runs } = open(taking(100));
  queue.add("first", "a/running");
  await clock.advance(10);
  queue.add("first", "a/dropped");
  queue.add("second", "a/served");
  await clock.run(queue.finish("second"));
  expect([runs, clock.now()]).toEqual([["a/running@0", "a/served@10"], 110]);
});

test("slow keys give a timer its turn after each one", async () => {
  const [clock, order] = [new VirtualClock(0), []];
  let worked = 0;
  const queue = new WorkQueue({ now: () => clock.now() + worked, after: clock.after.bind(clock) }, () => {});
  const reconcile = (key) => (order.push(key), (worked += 50), NEVER);
  queue.run({ slow: { workers: 4, reconcile } });
  for (const name of ["x", "y"]) queue.add("slow", `a/${name}`);
  clock.after(0, () => order.push("timer"));
  await clock.advance(0);
  expect(order).toEqual(["a/x", "timer", "a/y"]);
});
