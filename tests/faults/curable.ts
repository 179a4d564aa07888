// The workflows that a cure is tried on, each with the endings that are right for it.
import { LATE_RESULTS } from "../../sandbox/argo/workflow.ts";
import type { Sickness } from "../../sandbox/kubelet/machines.ts";
import { UPLOAD_SECONDS } from "../../sandbox/kubelet/pod-worker.ts";
import { MINUTE, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/steps.ts";
import type { Workload } from "./workloads.ts";

export const HEAL = 30 * SECOND;
/** The simulated executor reports the path for a main that has run, and otherwise the default. */
export const OUTPUT = { name: "answer", valueFrom: { path: "/tmp/answer", default: "none" } };

export interface Curable extends Workload {
  /** What may be done to it, and after how long. */
  allows: { moved?: number; stopped?: number };
  /** Machines that it has to itself, by what is wrong with each. */
  pool?: (Sickness | "silent" | "healthy")[];
  /** Its first machine is mended just as the watchdog sends its deletion. */
  mendsAsDeleted?: boolean;
}

const outputs = { parameters: [OUTPUT] };
const retried = { retryStrategy: { limit: 1, retryPolicy: "Always" } };
/** Longer than every spell, so that a step which a move can save is never failed. */
const PATIENT = 30 * MINUTE;
/** By then the storm is over, and so is the grace after a pause in it. */
export const CALM_DEADLINE = 9 * MINUTE;
/** A clock that a move restarted would add at least the heal, which is more than a restart of the watchdog does. */
const hopeless = { deadline: CALM_DEADLINE, allows: { moved: 80 * SECOND } };

function inPool(name: string, pool: Curable["pool"], rest: Partial<Curable> = {}, template = {}) {
  const { deadline = PATIENT, allows = { moved: HEAL } } = rest;
  const cause = { sandbox: "SandboxFailed", pull: "ImagePullFailed", silent: "KubeletSilent" }[pool[0]];
  const annotations = {
    [`stallwatch.io/deadline.${cause}`]: `${deadline}ms`,
    ...(allows.moved && { [`stallwatch.io/heal.${cause}`]: `${allows.moved}ms` }),
  };
  const spec = oneStep(steps.runsFor(30), {
    nodeSelector: { pool: name },
    metadata: { annotations },
    outputs,
    ...template,
  });
  return { [name]: { spec, pool, deadline, allows, endings: ["Succeeded"], ...rest } };
}

export const curable: Record<string, Curable> = {
  ...inPool("sick-network", ["sandbox", "healthy"]),
  ...inPool("sick-network-retried", ["sandbox", "healthy"], { staysPending: true }, retried),
  ...inPool("sick-pull", ["pull", "healthy"], { staysPending: true }, retried),
  // Its main outlasts the storm, so there is time to reopen the task result that the first pod's `wait` has sealed.
  ...inPool("sick-pull-late-results", ["pull", "healthy"], { labels: { [LATE_RESULTS]: "true" } }, steps.runsFor(240)),
  ...inPool("all-sick", Array(4).fill("sandbox"), { ...hopeless, endings: ["Failed"] }),
  ...inPool("all-sick-retried", Array(6).fill("pull"), { deadline: 150 * SECOND, endings: ["Failed Failed"] }, retried),
  ...inPool("mended-as-deleted", ["sandbox", "healthy"], { mendsAsDeleted: true }, retried),
  ...inPool("silent-kubelet", ["silent", "healthy"]),
  "outlived-succeeds": {
    spec: oneStep(steps.outlived(), { ...retried, outputs }),
    allows: { stopped: HEAL },
    endings: ["Succeeded"],
  },
  "outlived-uploading": {
    spec: oneStep(steps.outlived(), { ...retried, outputs, metadata: { annotations: { [UPLOAD_SECONDS]: "80" } } }),
    allows: { stopped: HEAL },
    endings: ["Succeeded"],
  },
  "outlived-fails": { spec: oneStep(steps.outlived("false")), allows: { stopped: HEAL }, endings: ["Failed"] },
};
