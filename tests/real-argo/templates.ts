// The pieces that scenarios build workflows from.
import { steps } from "../support/workflows.ts";

export const S = "stallwatch.io/";

export const DEADLINES = {
  NoMatchingNode: "3s",
  VolumeSourceMissing: "5s",
  ImageNotFound: "5s",
  ContainerStartFailed: "5s",
};

/** A stall that costs the machine nothing, for scenarios where its kind does not matter. */
export const stalls = steps.unschedulable;
export const STALLED = "Failed NoMatchingNode";

/** Stalls at its first attempt and runs at its second. */
export const stallsOnce = {
  ...steps.succeeds,
  nodeSelector: { "kubernetes.io/os": "{{=retries == '0' ? 'none' : 'linux'}}" },
};

export const retried = (strategy = {}) => ({ retryStrategy: { limit: 1, ...strategy } });
export const overrides = (entries: object) => ({
  annotations: Object.fromEntries(Object.entries(entries).map(([key, value]) => [S + key, value])),
});

/** Stalls, and is never due. */
export const patient = { ...stalls, metadata: overrides({ "deadline.NoMatchingNode": "never" }) };

/** A step that needs no pod. Its node shows the values that it was given. */
export const note = (...names: string[]) => ({
  suspend: { duration: "1" },
  inputs: { parameters: names.map((name) => ({ name })) },
});

export const given = (values: object) => ({
  arguments: { parameters: Object.entries(values).map(([name, value]) => ({ name, value })) },
});

/** A step or task named after its template. */
export const call = (name: string, rest = {}) => ({ name, template: name, ...rest });
export const inTurn = (...calls: object[]) => ({ steps: calls.map((one) => [one]) });
export const together = (...calls: object[]) => ({ steps: [calls] });
export const CARRY_ON = { continueOn: { failed: true } };

export const named = (templates: object) =>
  Object.entries(templates).map(([name, template]) => ({ name, ...template }));

/** The first template is the entry point. */
export const workflow = (templates: object, rest = {}) => ({
  entrypoint: Object.keys(templates)[0],
  templates: named(templates),
  ...rest,
});

/** Both attempts of a step, ended in the same way. */
export const twice = (name: string, ending = STALLED) => [`${name}(0) ${ending}`, `${name}(1) ${ending}`];

export const mutex = ({ argoIsAtLeast }, name: string) => ({
  synchronization: argoIsAtLeast("3.6") ? { mutexes: [{ name }] } : { mutex: { name } },
});
