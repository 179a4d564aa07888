import { expect, test } from "@jest/globals";
import { KubeClient } from "../../kube/client.ts";
import { runElection } from "../../kube/lease.ts";
import { pathOf, pods } from "../../core/objects/resources.ts";
import { ApiServer } from "../../sandbox/api/api-server.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";

const pod = (namespace = "a") => ({ resource: pods, namespace, name: "p" });

test.each([
  ["a 429 is tried again", [429, 429, 200], 3, "fulfilled"],
  ["but not for ever", Array(9).fill(429), 4, "rejected"],
  ["a 500 is not, since it may have landed", [500, 200], 1, "rejected"],
])("%s", async (_name, statuses, tries, status) => {
  const clock = new VirtualClock();
  let sent = 0;
  const client = new KubeClient(async () => answer(statuses[sent++]), clock);
  expect(await clock.run(Promise.allSettled([client.patch(pod(), {})]))).toMatchObject([{ status }]);
  expect(sent).toBe(tries);
});

test("a namespace with a backlog does not starve another, and the rate is kept", async () => {
  const clock = new VirtualClock();
  const sent = [];
  const client = new KubeClient(async ({ path }) => (sent.push(path), answer(200)), clock, { requestsPerSecond: 10 });
  for (let index = 0; index < 500; index++) void client.get(pod("busy"));
  void client.get(pod("quiet"));
  await clock.advance(2 * SECOND);
  expect(sent).toHaveLength(30);
  expect(sent.indexOf(pathOf(pod("quiet")))).toBeLessThan(13);
});

function backlog(requests: number) {
  const clock = new VirtualClock();
  const sent = [];
  const transport = async ({ path }) => (sent.push(path.split("/")[4]), answer(200));
  const client = new KubeClient(transport, clock, { requestsPerSecond: 20 });
  for (let index = 0; index < requests; index++) void client.get(pod("patient"), { canWait: true });
  return { clock, client, count: (namespace: string) => sent.filter((one) => one === namespace).length };
}

test("requests that can wait use the whole rate, and hold up no other", async () => {
  const { clock, client, count } = backlog(500);
  await clock.advance(10 * SECOND);
  expect(count("patient")).toBe(211);
  for (let index = 0; index < 6; index++) void client.get(pod("prompt"));
  await clock.advance(0);
  expect(count("prompt")).toBe(6);
});

test("they get one turn in four while others wait, and the rest afterwards", async () => {
  const { clock, client, count } = backlog(500);
  await clock.advance(SECOND);
  const before = count("patient");
  for (let index = 0; index < 300; index++) void client.get(pod("prompt"));
  await clock.advance(10 * SECOND);
  expect(count("prompt") / (count("patient") - before)).toBeCloseTo(3, 1);
  await clock.advance(30 * SECOND);
  expect([count("prompt"), count("patient")]).toEqual([300, 500]);
});

test.each([0.5, 1, 2])("at %d requests a second both kinds are still served", async (requestsPerSecond) => {
  const clock = new VirtualClock();
  const client = new KubeClient(async () => answer(200), clock, { requestsPerSecond });
  const all = [true, false, true, false].map((canWait) => client.get(pod(), { canWait }));
  expect(await clock.run(Promise.all(all))).toHaveLength(4);
});

const notFound = (message: string, details?: object) =>
  JSON.stringify({ kind: "Status", reason: "NotFound", message, details });

test.each([
  ["a NotFound that names it", notFound("", { name: "p" }), true],
  ["one that names it only in its message", notFound('pods "p" not found'), true],
  ["one that names its namespace", notFound('namespaces "a" not found', { name: "a" }), false],
  ["one for a kind that is not served", notFound("the server could not find the requested resource", {}), false],
  ["a proxy's 404", "404 page not found", false],
])("whether an object is gone, after %s", async (_name, text, isGone) => {
  const clock = new VirtualClock();
  const client = new KubeClient(async () => ({ status: 404, headers: {}, body: [text] }), clock);
  const expected = isGone ? { status: "fulfilled", value: undefined } : { status: "rejected" };
  expect(await clock.run(Promise.allSettled([client.get(pod())]))).toMatchObject([expected]);
});

test.each([10 * MINUTE, -10 * MINUTE])(
  "a clock that is out by %i ms is set by the API server's, and never runs ahead",
  async (skew) => {
    const clock = new VirtualClock();
    const client = new KubeClient(new ApiServer(clock).transport, {
      now: () => clock.now() + skew,
      after: (delay, run) => clock.after(delay, run),
    });
    await clock.advance(700);
    await clock.run(client.get(pod()));
    expect(clock.now() - client.clock.now()).toBe(700);
  },
);

test("a name cannot lead to another path", () => {
  expect(pathOf({ ...pod(), name: "../../b/pods/x?y" })).toBe("/api/v1/namespaces/a/pods/..%2F..%2Fb%2Fpods%2Fx%3Fy");
  for (const name of ["", ".."]) expect(() => pathOf({ ...pod(), name })).toThrow("cannot be the name");
});

function election() {
  const clock = new VirtualClock();
  const api = new ApiServer(clock);
  const leading = new Set<string>();
  let mostAtOnce = 0;
  function candidate(identity: string) {
    const [stop, cable] = [new AbortController(), new AbortController()];
    const client = new KubeClient(async (request) => (cable.signal.throwIfAborted(), api.transport(request)), clock);
    const lead = (term) => {
      mostAtOnce = Math.max(mostAtOnce, leading.add(identity).size);
      return new Promise<void>((resolve) =>
        term.addEventListener("abort", () => (leading.delete(identity), resolve())),
      );
    };
    void runElection(client, { namespace: "default", name: "lease", identity, clock, lead, onError() {} }, stop.signal);
    return { client, stop: () => stop.abort(), cutOff: () => cable.abort() };
  }
  return { clock, candidate, leaders: () => [...leading], mostAtOnce: () => mostAtOnce };
}

test.each([
  ["is cut off", "cutOff", 18 * SECOND],
  ["stops", "stop", 3 * SECOND],
])("when the leader %s another takes over, and never beside it", async (_name, fate, within) => {
  const { clock, candidate, leaders, mostAtOnce } = election();
  const first = candidate("first");
  await clock.advance(SECOND);
  candidate("second");
  await clock.advance(MINUTE);
  expect(leaders()).toEqual(["first"]);
  first[fate]();
  await clock.advance(within);
  expect([leaders(), mostAtOnce()]).toEqual([["second"], 1]);
});

test("a leader with work queued in a thousand namespaces keeps its lease", async () => {
  const { clock, candidate, leaders } = election();
  const { client } = candidate("first");
  await clock.advance(SECOND);
  candidate("second");
  for (let index = 0; index < 4000; index++) void client.get(pod(`team-${index % 1000}`));
  for (let seconds = 0; seconds < 40; seconds++) {
    await clock.advance(SECOND);
    expect(leaders()).toEqual(["first"]);
  }
});
