import { readFileSync } from "node:fs";
import { describe, expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { diagnose } from "../../core/diagnosis/diagnose.ts";
import type { Step } from "../../core/diagnosis/step.ts";
import { builtInCauses } from "../../core/policy/causes.ts";
import { MINUTE } from "../../core/policy/duration.ts";
import {
  event,
  IMAGE,
  mainEvent,
  podWith,
  refused,
  settingUpPod,
  stepOf,
  T0,
  unscheduledPod,
  waiting,
} from "../support/pods.ts";

interface Entry {
  name: string;
  program: string;
  component: string;
  reason: string;
  message: string;
  cause: string;
  image?: string;
  subject?: string;
  scheduler?: string;
}

/** Each file of the corpus, with every way in which one of its messages can reach us. */
const ways: Record<string, (entry: Entry) => Step[]> = {
  "image-pull": ({ reason, message, image = IMAGE }) => {
    const showing = (why: string, text: string) => podWith({ main: { ...waiting(why, text), image } });
    if (reason !== "ErrImagePull") return [stepOf(showing(reason, message))];
    const backOff = `Back-off pulling image "${image}"`;
    const failed = mainEvent("Failed", `Failed to pull image "${image}": ${message}`);
    return [
      stepOf(showing(reason, message)),
      stepOf(showing("ImagePullBackOff", `${backOff}: ErrImagePull: ${message}`)),
      stepOf(showing("ImagePullBackOff", backOff), failed),
      // A runtime may name the image otherwise than the pod does.
      stepOf(podWith({ main: { ...waiting(), image: "other" } }), failed),
    ];
  },
  "container-config": ({ reason, message }) => [
    stepOf(podWith({ main: waiting(reason, message) })),
    stepOf(podWith({ main: waiting(reason, message) }), mainEvent("Failed", `Error: ${message}`)),
  ],
  volumes: duringSetup,
  sandbox: duringSetup,
  scheduling: ({ reason, message, component }) => [
    stepOf(unscheduledPod(message, {}, reason)),
    stepOf(unscheduledPod("", {}, reason), refused(message, T0, { source: component })),
  ],
  autoscalers: ({ reason, message, component, scheduler = "" }) => [
    stepOf(unscheduledPod(scheduler), refused(scheduler), event(reason, message, T0, { source: component })),
  ],
};

function duringSetup({ reason, message, component }: Entry) {
  return [stepOf(settingUpPod(), event(reason, message, T0, { source: component }))];
}

describe.each(Object.entries(ways))("%s", (file, stepsOf) => {
  const entries: Entry[] = load(readFileSync(new URL(`../fixtures/messages/${file}.yaml`, import.meta.url), "utf8"));

  test.each(entries.map((entry) => [entry.program, entry.name, entry.cause, entry] as const))(
    "%s: %s is %s",
    (_program, _name, cause, entry) => {
      const found = stepsOf(entry).map((step) => diagnose(step, { causes: builtInCauses, now: T0 + MINUTE }).faults[0]);
      expect(found.map((fault) => fault?.cause)).toEqual(found.map(() => cause));
      if (file === "volumes" || file === "sandbox") expect(found[0]?.subject).toBe(entry.subject);
    },
  );
});
