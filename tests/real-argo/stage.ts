// What the scenarios of one file share: real Argo, and a record of every change to every pod and workflow.
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, test } from "@jest/globals";
import { reportRestaging } from "../acceptance/restaging.ts";
import { systemClock } from "../../kube/clock.ts";
import { labCluster } from "../lab/lab-cluster.ts";
import { labState } from "../lab/lab.ts";
import { argoVersion, startArgo } from "../lab/real-argo.ts";
import { argoIsAtLeast } from "../support/cluster.ts";
import { CONTROLLER_ENV, CONTROLLER_FLAGS, startController, startPostgres, startWatchdog } from "./processes.ts";
import { submitRun } from "./run.ts";
import { S } from "./templates.ts";

const PATIENCE = 900_000;
const version = process.env.LAB_INSIDE && process.env.ARGO_BIN_DIR ? await argoVersion() : undefined;

export type Stage = Awaited<ReturnType<typeof openStage>>;
export type Scene = ReturnType<typeof sceneOn>;
export type Scenarios = Record<string, (scene: Scene) => Promise<void>>;

async function openStage() {
  const argo = await startArgo({ ...CONTROLLER_ENV, RELEASE_CRDS: process.env.RELEASE_CRDS ?? "" }, CONTROLLER_FLAGS);
  const cluster = { ...(await labCluster("none")), argoVersion: argo.version };
  const started = [];
  const owned = (process) => (started.push(process), process);

  /** By UID, oldest state first. */
  const history = { pods: new Map(), workflows: new Map() };
  for (const [plural, states] of Object.entries(history)) {
    const note = (object, isGone = false) => {
      const { uid } = object.metadata;
      delete object.metadata.managedFields;
      states.set(uid, [...(states.get(uid) ?? []), { ...object, isGone, seenAt: Date.now() }]);
    };
    const handlers = { onList: (objects) => objects.forEach((object) => note(object)), onChange: note };
    void cluster.client.follow(systemClock, { plural }, {}, handlers);
  }

  let postgres, offloading;
  return {
    ...cluster,
    history,
    argo,
    /** It is stopped with the stage. */
    owned,
    watchdog: (...args: Parameters<typeof startWatchdog>) => owned(startWatchdog(...args)),
    controller: async (...args: Parameters<typeof startController>) => owned(await startController(...args)),
    /** The controller that keeps every node map in PostgreSQL. */
    offloading: () =>
      (offloading ??= (async () => {
        postgres = owned(await startPostgres());
        const { persistence } = postgres;
        return owned(await startController("offloading", { ALWAYS_OFFLOAD_NODE_STATUS: "true" }, { persistence }));
      })()),
    offloadedNodes: (workflow) => postgres.nodesOf(workflow),
    /** The lines about a namespace in the logs of all watchdogs, or of all controllers. */
    logLines: (program: "watchdog" | "argo", namespace: string) =>
      readdirSync(join(labState, "logs"))
        .filter((name) => name.startsWith(program))
        .flatMap((name) => readFileSync(join(labState, "logs", name), "utf8").split("\n"))
        .filter((line) => line.includes(namespace)),
    async close() {
      for (const process of started.reverse()) await process.stop();
      await cluster.stop();
      await argo.stop();
    },
  };
}

function sceneOn(stage: Stage) {
  const runs = [];
  const withoutExec = new Set();
  const namespace = () => stage.namespace("scenario", { labels: { [`${S}mode`]: "enforce" } });
  return {
    ...stage,
    runs,
    namespace,
    argoIsAtLeast: (version: string) => argoIsAtLeast(stage, version),
    /** In a namespace of its own unless one is given. Exec is refused where a container cannot start. */
    async start(spec: object, { controller, ...metadata } = {}) {
      metadata.namespace ??= await namespace();
      if (JSON.stringify(spec).includes("workingDir") && !withoutExec.has(metadata.namespace)) {
        withoutExec.add(metadata.namespace);
        await stage.refuseExec(metadata.namespace);
      }
      const run = await submitRun(stage, spec, metadata, controller?.instanceId);
      runs.push(run);
      return run;
    },
  };
}

/**
 * A title that ends in `(from 3.6)` names the first Argo that has the feature. In `(from 4.1.4, 4.0.12)` the second
 * version is a backport, which applies to its own minor release only.
 */
function isSupported(title: string) {
  const [first, ...backports] = (/\(from ([\d., ]+)\)$/.exec(title)?.[1] ?? "0").split(", ");
  const applicableBackport = backports.find((backport) => version?.startsWith(backport.replace(/\d+$/, "")));
  return argoIsAtLeast({ argoVersion: version }, applicableBackport ?? first);
}

/** Jest says nothing until a file has ended, so progress goes beside the lab's logs. */
export const note = (text: string) =>
  appendFileSync(join(labState, "logs", "scenarios"), `${new Date().toISOString()} ${text}\n`);

/** Plays the scenarios side by side. A failure says what became of each workflow. */
export function play(scenarios: Scenarios, prepare: (stage: Stage) => unknown = () => {}) {
  let stage: Stage;
  reportRestaging();
  beforeAll(async () => prepare((stage = await openStage())), PATIENCE);
  afterAll(() => stage?.close(), PATIENCE);
  for (const [title, scenario] of Object.entries(scenarios)) {
    const body = async () => {
      const scene = sceneOn(stage);
      try {
        await scenario(scene);
        note(`passed: ${title}`);
      } catch (error) {
        const stories = await Promise.all(scene.runs.map((run) => run.story()));
        const where = String(error.stack).match(/^ +at .*real-argo.*$/gm) ?? [];
        const account = [error.message, ...where.map((line) => line.replace("at", "in")), ...stories].join("\n");
        note(`FAILED: ${title}\n${account}`);
        throw new Error(account, { cause: error });
      }
    };
    (isSupported(title) ? test.concurrent : test.skip)(title, body, PATIENCE);
  }
}
