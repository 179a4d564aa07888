import { expect, test } from "@jest/globals";
import { errors, mainEvent, podWith, pullFailed, stepOf, T0, waiting } from "../support/pods.ts";
import { policyWith, summary, watch } from "../decision/watcher.ts";
import { answer, MINUTE, SECOND } from "../support/rig.ts";
import { openScene } from "../support/scene.ts";
import { steps } from "../support/workflows.ts";

async function scene(policy: string, step?: object) {
  const opened = await openScene({ policy, step });
  await opened.rig.advance(17 * SECOND);
  return opened;
}

test("nothing is failed until the kubelets have had a minute to report", async () => {
  const { rig, cut, mend, isMarked } = await scene("deadlines: { FailedMount: 1m }", steps.secretVolume("absent"));
  cut();
  await rig.advance(5 * MINUTE);
  mend();
  await rig.advance(59 * SECOND);
  expect(isMarked()).toBe(false);
  await rig.advance(20 * SECOND);
  expect(isMarked()).toBe(true);
});

test("time that the pod spent in another cause meanwhile is not counted", async () => {
  const { rig, cut, mend, refuse, isMarked } = await scene("");
  async function unschedulable(message: string, span: number) {
    refuse(message, { fresh: true });
    await rig.advance(span);
  }
  await unschedulable(errors.noMatch, 2 * MINUTE);
  cut();
  await unschedulable(errors.full, 26 * MINUTE);
  await unschedulable(errors.noMatch, 2 * MINUTE);
  mend();
  await rig.advance(25 * MINUTE);
  expect(isMarked()).toBe(false);
  await rig.advance(4 * MINUTE);
  expect(isMarked()).toBe(true);
});

test("an old failure that is replayed does not hide a pull that is under way", async () => {
  const { rig, cut, mend, showMain, tell, isMarked } = await scene("deadlines: { ErrImagePull: 15m }");
  async function failPull(span: number) {
    for (const [reason, lasts] of [
      ["ErrImagePull", 12 * SECOND],
      ["ImagePullBackOff", span],
    ]) {
      showMain({ waiting: { reason, message: errors.outage } });
      await rig.advance(lasts);
    }
  }
  // So many Events that the kubelet drops the rest, the next Pulling among them.
  tell("BackOff", errors.backOff, { container: "main", count: 25 });
  for (const seconds of [10, 10, 20, 40, 80, 190]) await failPull(seconds * SECOND);
  cut();
  await failPull(6.5 * MINUTE);
  mend();
  await rig.advance(10 * MINUTE);
  expect(isMarked()).toBe(false);
});

test("a later pull does not inherit the time of one that was under way before a restart", () => {
  const pod = podWith({ main: waiting("ImagePullBackOff", errors.backOff) });
  const pulling = (since: number, failedAt: number) =>
    stepOf(
      pod,
      pullFailed(errors.rateLimited, T0, { lastAt: T0 + failedAt }),
      mainEvent("Pulling", "Pulling image", T0, { lastAt: T0 + since }),
    );
  const looks = [
    [20 * SECOND, pulling(20 * SECOND, SECOND)],
    "restart",
    [11 * MINUTE, pulling(11 * MINUTE, 6 * MINUTE)],
  ];
  expect(summary(watch(looks, policyWith({ ImagePullSlow: "10m" })))).toEqual(["wait", "ImagePullSlow", 21 * MINUTE]);
});

test("a step that is due while pods cannot be listed causes no flood of requests", async () => {
  const { rig, interfereWithWatches } = await scene("deadlines: { FailedMount: 1m }", steps.secretVolume("absent"));
  interfereWithWatches(({ path }) => (path.includes("/workflows/") ? answer(503) : undefined));
  await rig.advance(55 * SECOND);
  interfereWithWatches(({ path }) =>
    /^\/api\/v1\/pods\?.*completed/.test(path) ? answer(path.includes("watch=") ? 410 : 503) : undefined,
  );
  const before = rig.requests.length;
  await rig.advance(40 * SECOND);
  expect(rig.requests.length - before).toBeLessThan(40);
});
