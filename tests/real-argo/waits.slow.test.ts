// What the commands say of the real controller's waits. No watchdog runs.
import { expect } from "@jest/globals";
import { timestamp } from "../../core/json/fields.ts";
import { HOUR } from "../../core/policy/duration.ts";
import { BUSYBOX, describeOnRealArgo, kubeconfig, run as runProgram } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import { underQuota } from "./quotas.ts";
import { soon } from "./run.ts";
import { play } from "./stage.ts";
import { call, inTurn, mutex, retried, stalls, together, workflow } from "./templates.ts";

/** As it would be said in an hour if nothing changed. */
async function explain({ namespace, name }, ...flags: string[]) {
  const where = ["-n", namespace, "--kubeconfig", kubeconfig, "--at", timestamp(Date.now() + HOUR)];
  return runProgram(process.execPath, ["dist/stallwatch.js", "explain", name, ...where, ...flags]);
}
const causesOf = async (run) => JSON.parse(await explain(run, "-o", "json")).steps.flatMap(({ cause }) => cause ?? []);
const says = (run, words: RegExp) => soon(async () => expect(await explain(run)).toMatch(words));

const running = steps.runsFor(3600);
const daemon = { ...running, daemon: true };
const failing = { container: { image: BUSYBOX, command: ["false"] } };

describeOnRealArgo("waits with no pod", () =>
  play({
    async "a quota that is full is told from one that is too small"(scene) {
      const [full, small] = await Promise.all([underQuota(scene, { pods: "1" }), underQuota(scene, { pods: "0" })]);
      const both = workflow({ main: together(call("work"), call("more")), work: running, more: running });
      await says(await scene.start(both, { namespace: full }), /QuotaFull/);
      await says(
        await scene.start(workflow({ work: { ...running, ...retried() } }), { namespace: small }),
        /QuotaTooSmall/,
      );
    },

    async "a lock is followed to its stalled holder, and back to its waiters"(scene) {
      const [namespace, lock] = [await scene.namespace(), mutex(scene, "db")];
      const holder = await scene.start(workflow({ main: inTurn(call("work")), work: { ...stalls, ...lock } }), {
        namespace,
        name: "holder",
      });
      await holder.node("work");
      const waiters = await Promise.all([
        scene.start(workflow({ work: running }, lock), { namespace, name: "whole" }),
        scene.start(workflow({ work: { ...running, ...lock, ...retried() } }), { namespace, name: "step" }),
      ]);
      for (const waiter of waiters)
        await says(waiter, /held by \S+\/holder \(step work\), which is stalled: NoMatchingNode/);
      await says(holder, /2 workflows wait behind this one/);
    },

    async "daemons that use up the parallelism make a workflow idle"(scene) {
      const templates = { main: inTurn(call("daemon"), call("work")), daemon, work: running };
      await says(await scene.start(workflow(templates, { parallelism: 1 })), /WorkflowIdle[^]*use up the parallelism/);
    },

    async "a suspension, a back-off, and a daemon or a limit beside running work do not"(scene) {
      const pair = together(call("work"), call("more"));
      const cases = [
        [workflow({ main: inTurn(call("work")), work: { suspend: {} } }), "work", "Running"],
        [
          workflow({ main: inTurn(call("work")), work: { ...failing, ...retried({ backoff: { duration: "2h" } }) } }),
          "work(0)",
          "Failed",
        ],
        [workflow({ main: inTurn(call("daemon"), call("work")), daemon, work: running }), "work", "Running"],
        [workflow({ main: pair, work: running, more: running }, { parallelism: 1 }), "work", "Running"],
      ] as const;
      const suspended = await scene.start(workflow({ main: inTurn(call("work")), work: running }, { suspend: true }));
      await Promise.all(
        cases.map(async ([spec, step, phase]) => {
          const run = await scene.start(spec);
          await run.node(step, { phase });
          expect(await causesOf(run)).toEqual([]);
        }),
      );
      expect([suspended.workflow().status.phase, await causesOf(suspended)]).toEqual(["Running", []]);
    },
  }),
);
