// The workflows that schedules are run against, each with the endings that are right for it.
import { HOLD_UNTIL_WAIT_ENDS } from "../../sandbox/argo/workflow.ts";
import { loopOver, oneStep, steps } from "../support/steps.ts";
import { curable, HEAL } from "./curable.ts";
import { podless } from "./podless.ts";
import { stories, type Story } from "./stories.ts";

export const DEADLINE = 45_000;
export const policyWith = (deadline: number) =>
  `deadlines: { ${["ErrImagePull", "FailedMount", "ConfigMissing", "StartError", "NoMatchingNode", "QuotaTooSmall"].map((name) => `${name}: ${deadline}ms`)} }\n` +
  `heals: { MainFinished: ${HEAL}ms }`;

export interface Workload {
  spec: object;
  labels?: object;
  /** The phases of its attempts, in order. */
  endings: string[];
  /** Also right once an enforcement has been given up: from a stopped pod, Argo can only infer Failed and retry it. */
  fallbackEndings?: string[];
  /** How its pod starts, where no recording shows it. */
  story?: Story;
  /** When its Secret is created: a range of times, or just as the watchdog sends its mark. */
  secret?: [number, number] | "as it is marked";
  /** Argo replaces its pod free of charge, so a schedule may delete it. */
  staysPending?: boolean;
  /** Its own, in place of the policy's. */
  deadline?: number;
}

const retry = (retryPolicy?: string) => ({ retryStrategy: { limit: 1, retryPolicy } });
const twice = ["Failed Failed"];
const atMostOnce = ["Succeeded", "Failed Succeeded"];
const besideHealthy = {
  entrypoint: "both",
  templates: [
    {
      name: "both",
      steps: [
        [
          { name: "a", template: "stalls" },
          { name: "b", template: "works" },
        ],
      ],
    },
    { name: "stalls", ...steps.secretVolume("absent"), ...retry() },
    { name: "works", ...steps.runsFor(100) },
  ],
};

const succeeding = (story: Story, annotations = {}, rest = {}): Workload => ({
  spec: oneStep(steps.succeeds, { ...retry(), metadata: { annotations }, ...rest }),
  story,
  endings: ["Succeeded"],
});

export const workloads: Record<string, Workload> = {
  "missing-image": { spec: oneStep(steps.missingImage, retry()), endings: twice, staysPending: true },
  "missing-volume": { spec: oneStep(steps.secretVolume("absent"), retry()), endings: twice, staysPending: true },
  "on-error": {
    spec: oneStep(steps.secretVolume("absent"), retry("OnError")),
    endings: ["Error Error"],
    fallbackEndings: ["Failed", "Error Failed"],
  },
  unschedulable: { spec: oneStep(steps.unschedulable, retry()), endings: twice, staysPending: true },
  "no-retry": {
    spec: oneStep(steps.unschedulable, {
      ...retry(),
      metadata: { annotations: { "stallwatch.io/outcome": "no-retry" } },
    }),
    endings: ["Failed"],
    fallbackEndings: twice,
  },
  "start-error": { spec: oneStep(steps.mainCannotStart, retry()), endings: twice },
  "start-error-on-error": {
    spec: oneStep(steps.mainCannotStart, retry("OnError")),
    endings: ["Error Error"],
    fallbackEndings: ["Failed", "Error Failed"],
  },
  "init-error": {
    spec: oneStep(steps.initCannotStart, retry()),
    labels: { [HOLD_UNTIL_WAIT_ENDS]: "true" },
    endings: twice,
  },
  loop: {
    spec: loopOver(["a", "b"], steps.secretVolume("absent"), retry()),
    endings: ["Failed Failed Failed Failed"],
    staysPending: true,
  },
  "beside-healthy": { spec: besideHealthy, endings: ["Failed Failed Succeeded"] },
  healthy: { spec: oneStep(steps.runsFor(100), retry()), endings: ["Succeeded"] },
  recovers: { spec: oneStep(steps.secretVariable("recovers"), retry()), secret: [0, 25_000], endings: ["Succeeded"] },
  "recovers-late": {
    spec: oneStep(steps.secretVariable("recovers-late"), retry()),
    secret: [25_000, 70_000],
    endings: atMostOnce,
  },
  "mounts-late": {
    spec: oneStep(steps.secretVolume("mounts-late"), retry()),
    secret: [25_000, 70_000],
    endings: atMostOnce,
  },
  "recovers-as-marked": {
    spec: oneStep(
      { container: { ...steps.secretVariable("recovers-as-marked").container, command: ["sleep", "30"] } },
      retry(),
    ),
    secret: "as it is marked",
    endings: ["Succeeded"],
  },
  "long-pull": succeeding(stories.longPull),
  "long-second-pull": succeeding(stories.longSecondPull),
  "slow-volume": succeeding(stories.slowVolume),
  "slow-volume-after-error": succeeding(stories.slowVolumeAfterError, {
    "stallwatch.io/deadline.VolumeSourceMissing": "5m",
  }),
  "one-error-then-silence": succeeding(stories.oneErrorThenSilence),
  "errors-then-silence": succeeding(stories.errorsThenSilence, { "stallwatch.io/deadline.VolumeSourceMissing": "5m" }),
  "long-init": succeeding(
    stories.longInit,
    { "stallwatch.io/deadline.InitRunning": "3m" },
    { initContainers: [{ name: "download", ...steps.succeeds.container }] },
  ),
  "changes-cause": succeeding(stories.changesCause, { "stallwatch.io/deadline.NoMatchingNode": "3m" }),
  "recovers-unreported": succeeding(stories.recoversUnreported),
  ...curable,
  ...podless,
};
