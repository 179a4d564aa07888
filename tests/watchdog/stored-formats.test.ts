// What a release has written on a cluster must open in every later one. Add samples here; never edit one.
import { expect, test } from "@jest/globals";
import { readMark } from "../../core/argo/mark.ts";
import { stateOf, readCountdown } from "../../core/decision/countdown.ts";
import { readPauses } from "../../core/decision/pause.ts";
import { readStamp } from "../../core/policy/stamp.ts";
import { newPod, T0 } from "../support/pods.ts";

const podWith = (key: string, value: string) => newPod({ uid: "u", annotations: { [`stallwatch.io/${key}`]: value } });

test("a version 1 stamp", () => {
  const stamp = readStamp(
    '{"version":1,"mode":"observe","deadlines":{"ImageNotFound":"1h30m","Queued":"never"},"sources":{"ImageNotFound":"workflow"},"outcomes":{"ImageNotFound":"no-retry"}}',
  );
  expect([stamp.mode, stamp.terms("ImageNotFound"), stamp.terms("Queued")]).toEqual([
    "observe",
    { deadline: 5_400_000, source: "workflow", outcome: "no-retry" },
    { deadline: Infinity, source: "default", outcome: "auto" },
  ]);
});

test("a version 1 countdown", () => {
  const countdown =
    '{"version":1,"cause":"ImagePullFailed","since":"2026-01-01T00:00:01.000Z","deadline":"2026-01-01T01:15:01.000Z","hold":{"reason":"outage","until":"2026-01-01T01:15:01.000Z"},"podUid":"u","at":"2026-01-01T00:00:20.000Z","firstPodAt":"2026-01-01T00:00:00.000Z","recreated":true,"userCodeStarted":false,"clocks":[{"cause":"ImagePullFailed","stage":"image/main","running":true,"at":"2026-01-01T00:00:05.000Z","spent":4000,"evidence":"503","subject":"r.test","seenAt":"2026-01-01T00:00:20.000Z"}],"outage":"ImagePullFailed r.test"}';
  const read = readCountdown(podWith("stall", countdown));
  expect(read.outage).toBe("ImagePullFailed r.test");
  expect(stateOf(read)).toMatchObject({
    recreated: true,
    clocks: [{ stage: "image/main", running: true, at: T0 + 5000, spent: 4000 }],
  });
});

test("a version 1 verdict", () => {
  const verdict =
    '{"version":1,"cause":"ImageNotFound","phase":"Error","message":"stallwatch: ImageNotFound: x","at":"2026-01-01T00:03:00.000Z","podUid":"u","nodeId":"build-1","nodeStartedAt":"2026-01-01T00:00:00.000Z","order":"fence-first","exitCode":"-1","endRetries":false,"machineLost":false}';
  expect(readMark(podWith("verdict", verdict))).toEqual(JSON.parse(verdict));
});

test("a version 1 pause", () => {
  const data = {
    pause: '{"version":1,"until":"2026-01-01T00:00:00Z","reason":"upgrade"}',
    "pause.team-a": '{"version":1,"until":null}',
  };
  expect(readPauses(data)).toEqual({ pause: T0, "pause.team-a": Infinity });
});
