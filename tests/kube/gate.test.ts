import { createServer } from "node:http";
import { once } from "node:events";
import { expect, test } from "@jest/globals";
import { Gate } from "../../kube/gate.ts";
import { httpsTransport } from "../../kube/https-transport.ts";
import { VirtualClock } from "../../sandbox/clock.ts";
import { readAll } from "../../sandbox/transport.ts";

function queueOf(count: number) {
  const clock = new VirtualClock();
  const gate = new Gate(clock);
  const admitted = [];
  const controllers = Array.from({ length: count }, () => new AbortController());
  const turns = controllers.map(({ signal }, at) => gate.turn(signal).then((end) => admitted.push({ at, end })));
  return { clock, admitted, controllers, turns };
}

test("four requests look for a connection at once, and the next when one has found it", async () => {
  const { clock, admitted } = queueOf(10);
  await clock.advance(999);
  expect(admitted).toHaveLength(4);
  admitted[0].end();
  admitted[0].end();
  await clock.advance(0);
  expect(admitted).toHaveLength(5);
});

test("connections that hang hold the others up for a second", async () => {
  const { clock, admitted } = queueOf(10);
  await clock.advance(1000);
  expect(admitted).toHaveLength(8);
});

test("a request that is cancelled in the queue fails at once and takes no turn", async () => {
  const { clock, admitted, controllers, turns } = queueOf(6);
  controllers[4].abort(new Error("cancelled"));
  await expect(turns[4]).rejects.toThrow("cancelled");
  await clock.advance(0);
  admitted[0].end();
  await clock.advance(0);
  expect(admitted.map(({ at }) => at)).toEqual([0, 1, 2, 3, 5]);
});

test("requests that wait for their answers keep no other from being sent", async () => {
  const waiting = [];
  const server = createServer((_request, response) => {
    if (waiting.push(response) === 200) for (const one of waiting) one.end("ok");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = new URL(`http://127.0.0.1:${server.address().port}`);
  const transport = httpsTransport({ url }, { isRenewable: false, fetch: () => ({}) });
  const ask = async () =>
    readAll((await transport({ method: "GET", path: "/", headers: {}, signal: AbortSignal.timeout(30_000) })).body);
  try {
    expect(await Promise.all(Array.from({ length: 200 }, ask))).toEqual(Array(200).fill("ok"));
  } finally {
    server.close().closeAllConnections();
  }
}, 60_000);
