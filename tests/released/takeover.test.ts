// The watchdog resumes from annotations that a release stored. Only their identifiers and dates are adapted to the simulated pod.
import { describe, expect, test } from "@jest/globals";
import { argoLabels, keys } from "../../core/argo/names.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { openScene } from "../support/scene.ts";
import { steps } from "../support/steps.ts";
import { RELEASES } from "./release.ts";

function addMetadata(rig, pod, annotations: object, labels = {}): void {
  rig.editPod(pod, ({ metadata, ...rest }) => ({
    ...rest,
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...labels },
      annotations: { ...metadata.annotations, ...annotations },
    },
  }));
}

const shiftDates = (json: string, offsetMs: number) =>
  json.replace(/2\d{3}-[\d-]+T[\d:.]+Z/g, (date) => new Date(Date.parse(date) + offsetMs).toISOString());

describe.each(RELEASES)("after $version", ({ readAllObjects }) => {
  const storedAnnotations = readAllObjects()
    .filter(({ kind }) => kind === "Pod")
    .map(({ metadata }) => metadata.annotations ?? {});

  test.each([
    ["marked", {}],
    ["marked and fenced", { [argoLabels.completed]: "true" }],
  ])("the enforcement on a pod that was %s is finished", async (_state, labels) => {
    // The pod is far from its deadline, so only the stored verdict can fail it.
    const policy = "deadlines: { FailedMount: 5h }";
    const { rig, run, start } = await openScene({ policy, step: steps.secretVolume("absent"), idle: true });
    await rig.advance(MINUTE);
    const [pod] = run.pods();
    const [node] = run.attempts();
    const verdict = {
      ...JSON.parse(storedAnnotations.findLast((annotations) => keys.verdict in annotations)[keys.verdict]),
      at: new Date(rig.clock.now()).toISOString(),
      podUid: pod.metadata.uid,
      nodeId: node.id,
      nodeStartedAt: new Date(node.startedAt).toISOString(),
    };
    addMetadata(rig, pod, { [keys.verdict]: JSON.stringify(verdict) }, { [keys.enforcing]: "true", ...labels });
    start();
    await rig.advance(2 * MINUTE);

    expect([run.phase(), run.attempts()]).toMatchObject(["Failed", [{ phase: "Failed", message: verdict.message }]]);
    const [{ metadata, status }] = run.pods();
    expect([status.phase, metadata.labels[argoLabels.completed], metadata.labels[keys.enforcing]]).toEqual([
      "Failed",
      "true",
      undefined,
    ]);
  });

  test("a stored deadline is kept, although the policy is now shorter and the first Events have expired", async () => {
    const { rig, run, start, show, tell } = await openScene({ policy: "deadlines: { FailedMount: 1m }", idle: true });
    const [pod] = run.pods();
    const stored = storedAnnotations.find((annotations) => annotations[keys.stall]?.includes("VolumeSourceMissing"));
    const offsetMs = Date.parse(pod.metadata.creationTimestamp) - Date.parse(JSON.parse(stored[keys.stall]).firstPodAt);
    const countdown = { ...JSON.parse(shiftDates(stored[keys.stall], offsetMs)), podUid: pod.metadata.uid };
    addMetadata(rig, pod, { [keys.policy]: stored[keys.policy], [keys.stall]: JSON.stringify(countdown) });
    const state = { waiting: { reason: "PodInitializing" } };
    show(
      {
        startTime: pod.metadata.creationTimestamp,
        initContainerStatuses: [{ name: "init", state }],
        containerStatuses: ["wait", "main"].map((name) => ({ name, state })),
      },
      { nodeName: "m" },
    );
    async function repeatErrorUntil(endTime: number): Promise<void> {
      while (rig.clock.now() < endTime) {
        tell("FailedMount", countdown.clocks[0].evidence);
        await rig.advance(Math.min(30 * SECOND, endTime - rig.clock.now()));
      }
    }
    await rig.advance(MINUTE);
    await repeatErrorUntil(rig.clock.now() + MINUTE);

    start();
    const deadline = Date.parse(countdown.deadline);
    await repeatErrorUntil(deadline - SECOND);
    expect(run.countdown()).toMatchObject({
      cause: countdown.cause,
      since: countdown.since,
      deadline: countdown.deadline,
    });
    expect(run.pods()[0].metadata.annotations[keys.verdict]).toBeUndefined();
    await repeatErrorUntil(deadline + 15 * SECOND);
    expect(run.failed()).toMatchObject([{ message: expect.stringMatching(/^stallwatch: VolumeSourceMissing: /) }]);
  });
});
