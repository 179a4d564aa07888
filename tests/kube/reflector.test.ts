import { expect, test } from "@jest/globals";
import { KubeClient } from "../../kube/client.ts";
import { Mirror } from "../../kube/mirror.ts";
import { Reflector } from "../../kube/reflector.ts";
import { configMaps } from "../../core/objects/resources.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";

const streaming = (chunks) => ({ status: 200, headers: {}, body: chunks });
const ended = (signal) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** `onWatch` may answer a watch in the server's place. */
async function mirrored(onWatch: (request, count: number, server) => unknown = () => undefined, objects = 1) {
  const clock = new VirtualClock();
  const api = new ApiServer(clock);
  const put = (name: string) => api.store.put("configmaps", { metadata: { namespace: "a", name } });
  const [watches, lists, errors] = [[], [], []];
  const transport = async (request) => {
    if (!request.path.includes("watch=true")) return (lists.push(request.path), api.transport(request));
    return (await onWatch(request, watches.push(clock.now()), api.transport)) ?? api.transport(request);
  };
  for (let index = 0; index < objects; index++) put(`old-${index}`);
  const mirror = new Mirror(new KubeClient(transport, clock), {
    target: { resource: configMaps },
    trim: () => true,
    onError: (error) => errors.push(error),
  });
  await clock.run(mirror.reflector.start());
  return { clock, api, put, mirror, watches, lists, errors, names: () => [...mirror.items.keys()] };
}

test("a long list is read in pages", async () => {
  const { names, lists } = await mirrored(undefined, 1200);
  expect(names()).toHaveLength(1200);
  expect(lists.length).toBeGreaterThan(2);
});

test.each<[string, (request) => unknown, number]>([
  ["a refused connection", () => Promise.reject(new Error("ECONNREFUSED")), SECOND],
  ["a 500", () => answer(500), SECOND],
  ["a 429", () => answer(429, "slow down", { "retry-after": "3" }), 4 * SECOND],
  [
    "a reset in mid-line",
    () =>
      streaming(
        (async function* () {
          yield '{"type":"ADD';
          throw new Error("ECONNRESET");
        })(),
      ),
    SECOND,
  ],
  [
    "a line that is not JSON",
    () =>
      streaming(
        (async function* () {
          yield "<html>\n";
        })(),
      ),
    SECOND,
  ],
  [
    "a connection that goes silent",
    ({ signal }) =>
      streaming(
        (async function* () {
          yield await ended(signal);
        })(),
      ),
    51 * SECOND,
  ],
  ["a server that never answers", ({ signal }) => ended(signal), 51 * SECOND],
])("after %s nothing is missed", async (_name, fault, within) => {
  const { clock, put, names, mirror } = await mirrored((request, count) => (count === 1 ? fault(request) : undefined));
  put("new");
  await clock.advance(within);
  expect(names()).toEqual(["old-0", "new"]);
  await clock.advance(SECOND); // A watch that has nothing to say counts as open once it has lasted.
  expect(mirror.reflector.isCurrent).toBe(true);
});

test("Retry-After is obeyed, and the view is not current meanwhile", async () => {
  const { clock, watches, mirror } = await mirrored(
    (_, count) => (count === 1 && answer(429, "", { "retry-after": "7" })) || undefined,
  );
  await clock.advance(6 * SECOND);
  expect([watches.length, mirror.reflector.isCurrent]).toEqual([1, false]);
});

test("after a 410 it lists again, and finds what was deleted in the gap", async () => {
  const { clock, api, put, names, errors } = await mirrored((_, count) => (count === 1 ? answer(503) : undefined));
  api.store.remove("configmaps", api.store.list({ plural: "configmaps" })[0]);
  put("new");
  api.compact();
  await clock.advance(5 * SECOND);
  expect(names()).toEqual(["new"]);
  expect(errors).toHaveLength(1);
});

test("events are put together from chunks of any size", async () => {
  const { clock, put, names } = await mirrored(async (request, _, server) => {
    const { body } = await server(request);
    return streaming(
      (async function* () {
        for await (const chunk of body) yield* chunk;
      })(),
    );
  });
  put("new");
  await clock.advance(SECOND);
  expect(names()).toEqual(["old-0", "new"]);
});

test("a server that closes every watch at once is not flooded, and stopping ends the requests", async () => {
  const { clock, watches, mirror } = await mirrored(() => streaming((async function* () {})()));
  await clock.advance(MINUTE);
  expect(watches.length).toBeLessThan(16);
  mirror.reflector.stop();
  const before = watches.length;
  await clock.advance(MINUTE);
  expect(watches).toHaveLength(before);
});

test.each([
  ["a busy cluster is waited for", Array(12).fill(429), "fulfilled"],
  ["a hiccup is got over", [503, 410], "fulfilled"],
  ["a cluster that stays down is an error", Array(50).fill(503), "rejected"],
  ["and so is one refusal", [403], "fulfilled"],
  ["one that lasts is an error", Array(50).fill(403), "rejected"],
])("at the start, %s", async (_name, statuses, status) => {
  const clock = new VirtualClock();
  const { transport } = new ApiServer(clock);
  const client = new KubeClient(
    async (request) => (statuses.length > 0 ? answer(statuses.shift()) : transport(request)),
    clock,
  );
  const { reflector } = new Mirror(client, { target: { resource: configMaps }, trim: () => true, onError() {} });
  expect(await clock.run(Promise.allSettled([reflector.start()]))).toMatchObject([{ status }]);
});

test("a burst of changes that are slow to take in gives a timer its turn", async () => {
  const [clock, order] = [new VirtualClock(), []];
  const api = new ApiServer(clock);
  let worked = 0;
  const client = new KubeClient(api.transport, { now: () => clock.now() + worked, after: clock.after.bind(clock) });
  const onObject = (_change, { metadata }) => {
    if (order.push(metadata.name) === 1) clock.after(0, () => order.push("timer"));
    worked += 50;
  };
  const reflector = new Reflector(client, { target: { resource: configMaps }, onObject, onError() {} });
  await clock.run(reflector.start());
  await clock.advance(SECOND);
  for (const name of ["x", "y"]) api.store.put("configmaps", { metadata: { namespace: "a", name } });
  await clock.advance(SECOND);
  expect(order).toEqual(["x", "timer", "y"]);
});
