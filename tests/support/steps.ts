// Steps that stall in the same way on the simulated kubelet and on the lab's. It loads outside jest too.
import { BAD_REGISTRY, BUSYBOX } from "../lab/images.ts";

const step = (container: object, rest = {}) => ({
  container: { image: BUSYBOX, command: ["true"], ...container },
  ...rest,
});

export const steps = {
  succeeds: step({}),
  fails: step({ command: ["false"] }),
  runsFor: (seconds: number) => step({ command: ["sleep", String(seconds)] }),
  missingImage: step({ image: `${BAD_REGISTRY}/missing/app:1` }),
  secretVolume: (secretName: string) =>
    step(
      { volumeMounts: [{ name: "keys", mountPath: "/keys" }] },
      { volumes: [{ name: "keys", secret: { secretName } }] },
    ),
  secretVariable: (name: string) => step({ env: [{ name: "KEY", valueFrom: { secretKeyRef: { name, key: "key" } } }] }),
  mainCannotStart: step({ workingDir: "/bin/busybox/x" }),
  initCannotStart: step({}, { initContainers: [{ name: "prepare", image: BUSYBOX, command: ["no-such-program"] }] }),
  /** Its sidecar runs on, and ignores SIGTERM where it is the first process. */
  outlived: (program = "true") =>
    step(
      { command: [program] },
      {
        sidecars: [{ name: "proxy", image: BUSYBOX, command: ["sleep", "3600"] }],
        podSpecPatch: '{"terminationGracePeriodSeconds":5}',
      },
    ),
  unschedulable: step({}, { nodeSelector: { pool: "none" } }),
};

export const oneStep = (template: object, rest = {}) => ({
  entrypoint: "work",
  templates: [{ name: "work", ...template, ...rest }],
});

export const loopOver = (withItems: string[], template: object, rest = {}) => ({
  entrypoint: "loop",
  templates: [
    { name: "loop", steps: [[{ name: "item", template: "work", withItems }]] },
    { name: "work", ...template, ...rest },
  ],
});

/** A step inside two levels of `steps`. */
export const nested = (template: object, rest = {}) => ({
  entrypoint: "outer",
  templates: [
    { name: "outer", steps: [[{ name: "a", template: "inner" }]] },
    { name: "inner", steps: [[{ name: "b", template: "work" }]] },
    { name: "work", ...template },
  ],
  ...rest,
});

export const mainState = (pod) => pod.status.containerStatuses?.find(({ name }) => name === "main")?.state;
