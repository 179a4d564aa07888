import { expect, test } from "@jest/globals";
import { withEvent } from "../../core/diagnosis/event-log.ts";
import { isRepeated } from "../../core/diagnosis/history.ts";
import { trimEvent } from "../../core/objects/event.ts";
import { event, T0 } from "../support/pods.ts";

const [S, M] = [1000, 60_000];
const NOW = T0 + 20 * M;
const reported = (firstAt: number, lastAt: number, storedAt: number, count = 1, rest = {}) =>
  event("Failed", "", T0, { firstAt: T0 + firstAt, lastAt: T0 + lastAt, storedAt: T0 + storedAt, count, ...rest });

test.each([
  [
    "a watched Event from a right clock keeps its times",
    reported(20 * M - S, 20 * M - S, 20 * M),
    true,
    [20 * M - S, 20 * M - S],
  ],
  ["one from a clock that is behind has just happened", reported(10 * M, 10 * M, 20 * M), true, [20 * M, 20 * M]],
  ["and one from a clock that is ahead", reported(30 * M, 30 * M, 20 * M), true, [20 * M, 20 * M]],
  ["a repeat began when it was stored", reported(-5 * M, 10 * M, 5 * M, 9), true, [5 * M, 20 * M]],
  ["a listed Event from a right clock keeps its times", reported(M, 5 * M, M, 9), false, [M, 5 * M]],
  ["one from a clock that is behind is corrected", reported(-9 * M, -5 * M, M, 9), false, [M, 5 * M]],
  ["and one from a clock that is ahead", reported(41 * M, 45 * M, M, 9), false, [M, 5 * M]],
  ["none is in the future", reported(M, 50 * M, M, 9), false, [M, 20 * M]],
])("%s", (_name, incoming, isLive, expected) => {
  const [{ firstAt, lastAt }] = withEvent([], incoming, { now: NOW, isLive });
  expect([firstAt - T0, lastAt - T0]).toEqual(expected);
});

test.each([[[0, 1]], [[1, 0]]])(
  "a reporter's later Event is not dated before its earlier one, listed in the order %j",
  (order) => {
    const written = [
      reported(M, 9 * M, M, 2, { name: "first", sequence: 1 }),
      reported(2 * M, 3 * M, 2 * M, 2, { name: "second", sequence: 2 }),
    ];
    const events = order.reduce((all, at) => withEvent(all, written[at], { now: NOW, isLive: false }), []);
    expect(events.map(({ lastAt }) => lastAt - T0)).toEqual([9 * M, 9 * M]);
  },
);

test("a copy that is no newer changes nothing", () => {
  const events = withEvent([], reported(M, M, M, 1, { sequence: 5 }), { now: NOW, isLive: false });
  expect(withEvent(events, reported(M, M, M, 1, { sequence: 5 }), { now: NOW, isLive: true })).toBe(events);
});

test.each([
  ["keeps its time when every clock agrees", 4 * S, 4 * S, true, 4 * S],
  ["has just happened if ours may be off", 4 * S, 4 * S, false, 0],
  ["or if the API server dates it otherwise", 4 * S, 9 * S, true, 0],
  ["or if no watch is that slow", M, M, true, 0],
])("an Event that a watch brings late %s", (_name, reportedAgo, storedAgo, isSurelyNow, age) => {
  const late = reported(20 * M - reportedAgo, 20 * M - reportedAgo, 20 * M - storedAgo);
  expect(withEvent([], late, { now: NOW, isLive: true, isSurelyNow })[0].firstAt).toBe(NOW - age);
});

test.each([-10 * M, 0, 10 * M])("an Event is repeated only if its reporter says so, with a clock %i ms off", (off) => {
  const time = (at: number) => new Date(at).toISOString();
  const isTakenAsRepeated = (span: number) => {
    const incoming = trimEvent({
      metadata: { namespace: "a", name: "e", creationTimestamp: time(NOW - span) },
      involvedObject: { kind: "Pod", name: "p" },
      firstTimestamp: time(NOW + off - span),
      lastTimestamp: time(NOW + off),
    });
    return isRepeated(withEvent([], incoming, { now: NOW + 339, isLive: true }));
  };
  expect([0, M].map(isTakenAsRepeated)).toEqual([false, true]);
});

test("a repeat does not undo the shift of an Event whose clock has gone back", () => {
  const known = reported(15 * M, 19 * M, 15 * M, 8, { sequence: 1 });
  const repeat = reported(70 * M, 75 * M, 70 * M, 9, { name: known.name, sequence: 2 });
  const [{ storedAt, lastAt }] = withEvent([known], repeat, { now: NOW, isLive: true });
  expect([storedAt - T0, lastAt - T0]).toEqual([15 * M, 20 * M]);
});
