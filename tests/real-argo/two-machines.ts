// The installed chart, and a second machine that only the steps which ask for it are drawn to.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { createHome, install, logsOf, uninstall } from "../install/release.ts";
import { BUSYBOX, labState, removeNamespaces } from "../lab/lab.ts";
import { addMachine } from "../lab/machine.ts";
import { soon } from "./run.ts";
import type { Scene, Stage } from "./stage.ts";
import { DEADLINES } from "./templates.ts";

export const [HEALTHY, SICK] = ["lab-node", "lab-node-1"];
export const HOSTNAME = "kubernetes.io/hostname";
/** Enough runs to judge a race by. */
export const RUNS = 30;

export const OWN_PREFERENCE = {
  weight: 100,
  preference: { matchExpressions: [{ key: HOSTNAME, operator: "In", values: [SICK] }] },
};
export const MAY_USE_BOTH = { tolerations: [{ key: "second", operator: "Exists" }] };
export const DRAWN_TO_SICK = {
  ...MAY_USE_BOTH,
  affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [OWN_PREFERENCE] } },
};

export const lab = { home: undefined, machine: undefined };
const tally = () => join(labState, "runs");

/** Argo's executor image must be loaded first, so this follows the opening of the stage. */
export async function installBesideSecondMachine(stage: Stage) {
  lab.machine = await addMachine(1, { taints: ["second=true:NoSchedule"] });
  stage.owned({ stop: () => lab.machine.remove() });
  const heals = { FailedCreatePodSandBox: "10s", ErrImagePull: "10s", FailedMount: "10s", MainFinished: "10s" };
  await installChart(stage, { deadlines: DEADLINES, heals });
}

export async function installChart(stage: Stage, policy: object) {
  mkdirSync(tally(), { recursive: true });
  lab.home = await createHome();
  stage.owned({ stop: () => uninstall(lab.home).then(() => removeNamespaces(lab.home)) });
  await install(lab.home, { policy });
}

/** A step that leaves a line on the host each time that it runs, and whose real output differs from its default. */
export const counted = (image = BUSYBOX, then = "true") => ({
  container: {
    image,
    imagePullPolicy: "IfNotPresent",
    command: ["sh", "-c", `echo >>/runs/{{workflow.uid}}; echo real >/tmp/out; echo did the work; ${then}`],
    volumeMounts: [{ name: "runs", mountPath: "/runs" }],
  },
  volumes: [{ name: "runs", hostPath: { path: tally() } }],
  outputs: { parameters: [{ name: "out", valueFrom: { path: "/tmp/out", default: "default" } }] },
});

export const timesRun = (run) =>
  readFileSync(join(tally(), run.workflow().metadata.uid), { encoding: "utf8", flag: "a+" }).length;

/** The machine of each pod that the workflow has had, in order. */
export const machinesOf = (run) => run.podStories().map((states) => states.at(-1).spec.nodeName);

export async function startMany(scene: Scene, count: number, specOf: (index: number) => object, options = {}) {
  const namespace = options["namespace"] ?? (await scene.namespace());
  const start = (index) => scene.start(specOf(index), { namespace, name: `job-${index}`, ...options });
  return Promise.all(Array.from({ length: count }, (_, index) => start(index)));
}

export const eventsOf = (scene: Scene, namespace: string, reason: string, kind = "Pod") =>
  scene.client.list({ plural: "events", namespace }, { fieldSelector: `reason=${reason},involvedObject.kind=${kind}` });

export const isReported = (scene: Scene, { namespace }, reason: string, words: RegExp) =>
  soon(async () =>
    expect((await eventsOf(scene, namespace, reason)).map(({ message }) => message)).toContainEqual(
      expect.stringMatching(words),
    ),
  );

/** The release's log lines about a namespace. */
export async function logged(namespace: string, msg: string) {
  const lines = (await logsOf(lab.home)).split("\n").filter((line) => line.includes(`"namespace":"${namespace}"`));
  return lines.map((line) => JSON.parse(line)).filter((line) => line.msg === msg);
}
