import { expect, test } from "@jest/globals";
import { ClusterClock } from "../../kube/cluster-clock.ts";
import { MINUTE, SECOND } from "../support/rig.ts";

const T0 = Date.parse("2030-01-01T00:00:00Z");
const OFF = 10 * MINUTE;
const times = (count: number, error: number) => Array(count).fill(error);

/** One answer every two seconds, each with its Date off by so much. */
function after(errors: number[]) {
  let now = T0;
  const clock = new ClusterClock({ now: () => now, after: () => () => undefined });
  const hear = (more: number[]) => more.forEach((error) => clock.align((now += 2 * SECOND) + error, 0));
  hear(errors);
  return { clock, hear, offset: () => clock.now() - now };
}

test.each([
  ["a wrong first answer is outvoted", [OFF, 0, 0], 0],
  ["a wrong answer later moves nothing", [...times(20, 0), OFF], 0],
  ["nor does one that is behind", [...times(20, 0), -OFF], 0],
  ["nor do 50 seconds of them", [...times(20, 0), ...times(25, OFF)], 0],
  ["a change that lasts is followed", [...times(20, 0), ...times(40, OFF)], OFF],
  ["backwards too", [...times(20, 0), ...times(40, -OFF)], -OFF],
])("%s", (_name, errors, expected) => {
  const { clock, offset } = after(errors);
  expect([offset(), clock.jumped]).toEqual([expected, expected && expected + SECOND]);
});

test.each([
  ["forward would shorten a running wait, and is not made", 700, 0],
  ["back is made", -1500, -1500],
])("a small step %s", (_name, error, expected) => {
  const { clock, offset } = after([...times(20, 0), ...times(40, error)]);
  expect([offset(), clock.jumped]).toEqual([expected, 0]);
});

test("a time that had passed is as long ago after a jump, and one that had not stays as it was written", () => {
  const { clock, hear } = after(times(20, 0));
  const [ended, ends] = [T0, T0 + 60 * MINUTE];
  expect([clock.past(ended), clock.past(ends)]).toEqual([ended, ends]);
  hear(times(40, OFF));
  expect([clock.past(ended), clock.past(ends)]).toEqual([ended + OFF + SECOND, ends]);
});
