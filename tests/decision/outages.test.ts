import { expect, test } from "@jest/globals";
import { judge, type Judgement } from "../../core/decision/judge.ts";
import { Outages } from "../../core/decision/outages.ts";
import { clearedClocks } from "../../core/decision/recovery.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import { HOUR, MINUTE } from "../../core/policy/duration.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { errors, event, podWith, repeated, running, settingUpPod, stepOf, T0, waiting } from "../support/pods.ts";
import { policyWith } from "./watcher.ts";

type Shows = (index: number, now: number) => Step;

/** 24 steps under the default breaker. `places` says which namespace, workflow and machine each is in. */
function cluster(places = {}) {
  const { namespaces = 1, workflows = 24, machines = 4, steps = 24 } = places as Record<string, number>;
  const outages = new Outages(() => defaultRules);
  const members = Array.from({ length: steps }, (_, index) => ({
    key: `step-${index}`,
    namespace: `team-${index % namespaces}`,
    workflow: `job-${index % workflows}`,
    machine: `machine-${index % machines}`,
    outage: undefined as string | undefined,
  }));
  const judged: Judgement[] = [];
  /** How many are due. The second round lets each see the others. */
  const at = (after: number, shows: Shows) => {
    for (const [index, member] of [...members.entries(), ...members.entries()]) {
      const [now, before] = [T0 + after, judged[index]?.state];
      const step = shows(index, now);
      judged[index] = judge(step, before, { policy: policyWith(), now, holdOf: (one) => outages.holdOf(member, one) });
      const cleared = clearedClocks(before, judged[index].state, step);
      member.outage = outages.file(member, judged[index].stalls, now, cleared).outage;
    }
    return judged.filter(({ verdict }) => verdict.kind === "fail").length;
  };
  const pulled = (image: string, after: number) =>
    outages.notePull({ message: `Successfully pulled image "${image}" in 2s`, lastAt: T0 + after });
  return { at, pulled };
}

const mounting =
  (error: string): Shows =>
  (_index, now) =>
    stepOf(settingUpPod(), repeated(event("FailedMount", error), now));
const serverDown = mounting('MountVolume.SetUp failed for volume "data" : mount.nfs: Connection refused');
const pulling = (error: string, image = "registry.example.com/app:1") =>
  stepOf(podWith({ main: { ...waiting("ErrImagePull", error), image } }));
const notFound =
  (images: number): Shows =>
  (index) =>
    pulling(errors.notFound, `registry.example.com/app:${index % images}`);
const volumeNotFound: Shows = (index, now) => {
  const error = `Failed to pull image "registry.example.com/model:${index % 3}": not found`;
  return stepOf(pulling(error).pod, repeated(event("Failed", error), now));
};

test.each<[string, Shows, object, number]>([
  ["with no subject, several workflows' steps are held", serverDown, {}, 0],
  ["one workflow's are not", serverDown, { workflows: 1 }, 24],
  ["nor those of one machine", serverDown, { machines: 1 }, 24],
  ["nor too few", serverDown, { steps: 19 }, 19],
  ["nor those whose cause seldom clears", mounting(errors.noVolumeSecret), { namespaces: 3 }, 24],
  ['"not found" for three images in three namespaces is held', notFound(3), { namespaces: 3 }, 0],
  ["also when they are the images of volumes", volumeNotFound, { namespaces: 3 }, 0],
  ["for two images it is not", notFound(2), { namespaces: 3 }, 24],
  ["nor in two namespaces", notFound(3), { namespaces: 2 }, 24],
  ["nor on one machine", notFound(3), { namespaces: 3, machines: 1 }, 24],
])("%s", (_name, shows, places, failed) => {
  const { at } = cluster(places);
  at(0, shows);
  expect(at(25 * MINUTE, shows)).toBe(failed);
  expect(at(2 * HOUR, shows)).toBeGreaterThan(0);
});

test('a pull that succeeds from that registry, and from no other, shows that "not found" means it', () => {
  const { at, pulled } = cluster({ namespaces: 3 });
  pulled("registry.example.com/before:1", -MINUTE);
  at(0, notFound(3));
  pulled("elsewhere.example.com/app:1", MINUTE);
  expect(at(10 * MINUTE, notFound(3))).toBe(0);
  pulled("registry.example.com/other:1", 10 * MINUTE);
  pulled("registry.example.com/other:1", 14 * MINUTE);
  // The kubelets may take their longest back-off to try again.
  expect([at(15 * MINUTE, notFound(3)), at(16 * MINUTE, notFound(3))]).toEqual([0, 24]);
});

test("a registry that gives half of the steps one error and half another, in turns, is one outage", () => {
  const { at } = cluster();
  const inTurns = (turn: number) => (index: number) => pulling((index + turn) % 2 ? errors.outage : errors.rateLimited);
  const failed = Array.from({ length: 12 }, (_, turn) => at(turn * 5 * MINUTE, inTurns(turn)));
  expect(Math.max(...failed)).toBe(0);
});

test('a step of an outage stays held when its mirror says "not found", until another gets its image', () => {
  const { at } = cluster();
  const viaMirror = (index: number) => pulling(index === 0 ? errors.notFound : errors.outage);
  at(0, () => pulling(errors.outage));
  at(MINUTE, viaMirror);
  expect(at(10 * MINUTE, viaMirror)).toBe(0);
  const recovered = (index: number) => (index === 0 ? viaMirror(0) : stepOf(podWith({ main: running() })));
  expect([at(11 * MINUTE, recovered), at(17 * MINUTE, recovered)]).toEqual([0, 1]);
});
