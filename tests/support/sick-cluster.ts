import { MINUTE, openRig } from "./rig.ts";
import { isPodDeletion } from "./scene.ts";
import { oneStep, steps } from "./steps.ts";
import { installWebhook } from "./webhook.ts";

export const POLICY =
  "deadlines: { SandboxFailed: 5m, ImagePullFailed: 5m }\nheals: { SandboxFailed: 1m, ImagePullFailed: 1m }\n";
export const FOUR = ["m1", "m2", "m3", "m4"];
export const STATE = { plural: "configmaps", namespace: "default", name: "stallwatch-state" } as const;
export const annotated = (annotations: object) => ({ metadata: { annotations } });

/** A cluster in which the scheduler sends pods to the `sick` machines first. */
export async function cluster({
  policy = POLICY,
  mode = "enforce",
  machines = ["m1", "m2"],
  sick = ["m1"],
  sickness = "sandbox",
  argo = {},
} = {}) {
  const rig = openRig(policy, { machines, argo });
  const { kubelet } = rig.sandbox;
  let interference;
  /** Each pod, as it was when it was bound. */
  const bound = [];
  rig.store.subscribe(
    "pods",
    ({ before, object }) => object.spec.nodeName && !before?.spec.nodeName && bound.push(object),
  );
  kubelet.register();
  for (const machine of sick) kubelet.break(machine, sickness);
  rig.setMode("a", mode);
  const webhook = installWebhook(rig);
  const through = (server) => async (request) => (await interference?.(request, server)) ?? server(request);
  const start = () => rig.startWatchdog({ through });
  const watchdog = start();
  // Past the grace that follows a namespace's move to enforce.
  await rig.advance(6 * MINUTE);
  return {
    rig,
    kubelet,
    webhook,
    watchdog,
    start,
    bound,
    submit: (template = {}, name = "job") => rig.submit("a", name, oneStep(steps.runsFor(20), template)),
    interfere: (how) => void (interference = how),
    visited: () => bound.map(({ spec }) => spec.nodeName),
    deletions: () => rig.requests.filter(isPodDeletion),
    notes: () => Object.keys(rig.store.get(STATE).data ?? {}).filter((key) => key.startsWith("move.")),
    results: () => rig.logged("heal ended").map(({ result }) => result),
  };
}

export const phasesOf = (run) => run.attempts().map(({ phase }) => phase);
