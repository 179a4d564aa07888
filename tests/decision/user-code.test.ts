import { expect, test } from "@jest/globals";
import { HOUR, MINUTE as M, SECOND as S } from "../../core/policy/duration.ts";
import { containerSet, errors, mainEvent, podWith, running, stepOf, T0, waiting } from "../support/pods.ts";
import { never, promises, sidecarEvent, withSidecar } from "./situations.ts";
import { type Look, summary, watch } from "./watcher.ts";

const badImage = waiting("ErrImagePull", errors.notFound);
const inSet = (states: Parameters<typeof podWith>[0]): Look[] => [
  [0, { ...stepOf(podWith(states)), template: containerSet({ first: [], main: ["first"] }) }],
  [HOUR],
];
const hangingSidecar: Look[] = [
  [0, stepOf(withSidecar, mainEvent("Started", ""), sidecarEvent("Pulling", T0))],
  [HOUR, stepOf(withSidecar)],
];
const configError = mainEvent("Failed", `Error: ${errors.noSecret}`);

promises("once user code has started", [
  [
    "a sidecar's fault is reported and not enforced",
    [[0, stepOf(podWith({ main: running(), data: badImage }))], [HOUR]],
    ["wait", "ImageNotFound", never],
  ],
  [
    "a sidecar that runs is not user code",
    [[0, stepOf(podWith({ main: badImage, data: running() }))], [HOUR]],
    ["fail", "ImageNotFound"],
  ],
  [
    "a containerSet member with no dependency is",
    inSet({ first: running(), main: badImage }),
    ["wait", "ImageNotFound", never],
  ],
  ["one that waits for its dependency is not", inSet({ first: badImage, main: running() }), ["fail", "ImageNotFound"]],
  [
    "main is known to run after its Started Event has expired",
    [...hangingSidecar, [3 * HOUR]],
    ["wait", "ImagePullSlow", never],
  ],
  ["and after a restart", [...hangingSidecar, "restart", [3 * HOUR]], ["wait", "ImagePullSlow", never]],
  [
    "a main that the kubelet has only passed over is still failed",
    [
      [0, stepOf(withSidecar, configError, sidecarEvent("Started", T0))],
      [
        10 * S,
        stepOf(podWith({ main: waiting("CreateContainerConfigError", errors.noSecret), data: running() }), configError),
      ],
      [5 * M],
    ],
    ["fail", "ConfigMissing"],
  ],
]);

test("a start that only an Event shows is followed, and reported before that Event can expire", () => {
  const [started, silent] = [[mainEvent("Started", "")], []].map((events) =>
    stepOf(podWith({ main: waiting() }), ...events),
  );
  expect(watch([[S, started]])).toMatchObject({ verdict: { kind: "ok" }, reviewAt: T0 + 10 * M });
  const looks: Look[] = [[S, started], [10 * M], "restart", [2 * HOUR, silent], [5 * HOUR]];
  expect(summary(watch(looks))).toEqual(["wait", "NoProgress", never]);
});
