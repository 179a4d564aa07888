import { expect, test } from "@jest/globals";
import { NOT_SELECTED } from "../support/machines.ts";
import { event, newPod, stepOf, T0, unscheduledPod } from "../support/pods.ts";
import { watch } from "./watcher.ts";

const refusal = event("FailedScheduling", NOT_SELECTED, T0, { source: "default-scheduler" });

// An answer about a pod whose placement is not known would stand for minutes.
test.each([
  ["are not wanted while only an Event shows the refusal", newPod(), undefined],
  ["are wanted once the status does", unscheduledPod(NOT_SELECTED), { machines: true }],
])("the Nodes %s", (_name, pod, expected) => {
  expect(watch([[0, stepOf(pod, refusal)]]).wants).toEqual(expected);
});
