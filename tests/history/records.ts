// What `history` reads: lines of the watchdog's log, and Workflows.
import { nodeIdOf } from "../../core/argo/node.ts";
import { stallwatch } from "../cli/command-line.ts";

export const atMinute = (minute: number) => new Date(Date.UTC(2026, 0, 1) + minute * 60_000).toISOString();
export const MESSAGE = "stallwatch: ImageNotFound: app:1: not found (waited 3m; check the tag)";
const idOf = (name: string) => nodeIdOf("job", name);
const podOf = (name: string) => idOf(name).replace("job-", "job-work-");

export async function historyOf(...args: string[]) {
  const { out, err, status } = await stallwatch("history", ...args, "-o", "json");
  if (status !== 0) throw new Error(err);
  return JSON.parse(out);
}

export const actionsOf = async (...args: string[]) => (await historyOf(...args)).actions;

function line(msg: string, minute: number, step: string, fields: object) {
  const about = { namespace: "team", workflow: "job", workflowUid: "u1", pod: podOf(step) };
  return JSON.stringify({ level: "info", time: atMinute(minute), ...about, ...fields, msg });
}

export const lines = {
  failed: (minute: number, step = "job(0)", more = {}) =>
    line("step failed", minute, step, {
      nodeId: idOf(step),
      step,
      cause: "ImageNotFound",
      seconds: 180,
      message: MESSAGE,
      ...more,
    }),
  retried: (minute: number, result: string, step = "job(0)", more = {}) =>
    line("retry ended", minute, step, { nodeId: idOf(step), result, ...more }),
  healed: (minute: number, node = "m1", cure = "move") =>
    line("step healed", minute, "job(0)", { nodeId: idOf("job(0)"), cause: "SandboxFailed", cure, node, seconds: 60 }),
  healEnded: (minute: number, result: string, cure = "move") => line("heal ended", minute, "job(0)", { cure, result }),
};

export const action = (minute: number, step = "job(0)", remedy = "fail") => ({
  at: atMinute(minute),
  remedy,
  cause: remedy === "fail" ? "ImageNotFound" : "SandboxFailed",
  nodeId: idOf(step),
  pod: podOf(step),
  seconds: 180,
});

export const node = (name: string, phase: string, started: number, more = {}) => ({
  id: idOf(name),
  name,
  type: "Pod",
  templateName: "work",
  phase,
  startedAt: atMinute(started),
  ...more,
});

/** An attempt that stallwatch failed three minutes after its start. */
export const failedNode = (name: string, started: number, more = {}) =>
  node(name, "Failed", started, { message: MESSAGE, finishedAt: atMinute(started + 3), ...more });

/** Without `actions` it has no history, as under 0.1.0. */
export function workflow(
  nodes,
  actions?,
  { phase = "Failed", started = 0, history = {}, metadata = {}, ...more } = {},
) {
  const written = { version: 1, workflowUid: "u1", actions, leftOut: { failures: 0, cures: 0 }, ...history };
  const annotations = actions && { "stallwatch.io/history": JSON.stringify(written) };
  const { spec = {}, status = {} } = more as { spec?: object; status?: object };
  return {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Workflow",
    metadata: { namespace: "team", name: "job", uid: "u1", creationTimestamp: atMinute(0), annotations, ...metadata },
    spec: { entrypoint: "work", ...spec },
    status: {
      phase,
      startedAt: atMinute(started),
      nodes: Object.fromEntries(nodes.map((one) => [one.id, one])),
      ...status,
    },
  };
}
