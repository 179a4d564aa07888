// The lab's kubelet is stopped with SIGSTOP: its containers run on, and it says nothing, like a machine that is cut off.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { apply, BUSYBOX, describeOnRealArgo, kubectl, run as runProgram } from "../lab/lab.ts";
import { steps } from "../support/workflows.ts";
import { soon } from "./run.ts";
import { play, type Scene } from "./stage.ts";
import { mutex, overrides, retried, workflow } from "./templates.ts";

const HOSTNAME = "kubernetes.io/hostname";
/** The scheduler stops using a machine that it knows to be silent. */
const ON_LAB_NODE = { podSpecPatch: JSON.stringify({ nodeName: "lab-node", terminationGracePeriodSeconds: 2 }) };
const silentFor = (deadline: string) => ({ metadata: overrides({ "deadline.KubeletSilent": deadline }) });

const hangsOnce = {
  container: { image: BUSYBOX, command: ["sh", "-c", "[ {{retries}} != 0 ] || exec sleep 3601"] },
  ...ON_LAB_NODE,
  ...retried(),
};

async function whileKubeletIsStopped(body: () => Promise<void>) {
  // Tests see only the lab's processes, and its first one started the kubelet.
  const kubelet = Number(await runProgram("pgrep", ["--parent", "1", "--exact", "kubelet"]));
  process.kill(kubelet, "SIGSTOP");
  try {
    await body();
  } finally {
    process.kill(kubelet, "SIGCONT");
  }
}

async function addMachineWithNoKubelet(name: string) {
  const taints = [{ key: "ghost", effect: "NoSchedule" }];
  await apply({ apiVersion: "v1", kind: "Node", metadata: { name, labels: { [HOSTNAME]: name } }, spec: { taints } });
  const capacity = { cpu: "64", memory: "256Gi", pods: "100" };
  const patch = JSON.stringify({ status: { capacity, allocatable: capacity } });
  await kubectl("patch", "node", name, "--subresource=status", "--type=merge", "--patch", patch);
}

const startsOfMain = async (scene: Scene, { metadata }) =>
  (
    await scene.client.list(
      { plural: "events", namespace: metadata.namespace },
      { fieldSelector: `involvedObject.uid=${metadata.uid}` },
    )
  ).filter(({ reason, involvedObject }) => reason === "Started" && involvedObject.fieldPath.includes("{main}"));

describeOnRealArgo("a machine that has gone silent", () =>
  play(
    {
      async "its steps are failed once, and when it returns the retries run and nothing else does"(scene) {
        const controller = await scene.offloading();
        const start = (work: object, options = {}) => scene.start(workflow({ work }), options);
        const evicted = await Promise.all([
          start(hangsOnce),
          start({ ...hangsOnce, ...mutex(scene, "lock") }),
          start(hangsOnce, { controller }),
        ]);
        const [plain, locked] = evicted;
        const working = await start({ ...steps.runsFor(60), ...retried() });
        for (const run of [...evicted, working]) await run.node("job(0)", { phase: "Running" });

        let unheard, unheardPods;
        await whileKubeletIsStopped(async () => {
          // As the node controller does after five minutes, though never in a cluster whose every machine is silent.
          for (const run of evicted) await scene.client.delete(run.podAddress(await run.pod("job(0)")));
          const work = {
            ...steps.succeeds,
            ...ON_LAB_NODE,
            ...silentFor("{{=retries == '0' ? '5s' : 'never'}}"),
            ...retried(),
          };
          unheard = await Promise.all([start(work), start(work, { controller })]);
          for (const run of evicted) await run.reaches("job(0) Failed StuckTerminating", "job(1) Pending");
          for (const run of unheard) await run.reaches("job(0) Failed KubeletSilent", "job(1) Pending");
          unheardPods = await Promise.all(unheard.map((run) => run.pod("job(0)")));
          await soon(() => expect(plain.pods()).toHaveLength(1));
          await sleep(10_000);
          expect(locked.pods()).toHaveLength(2);
          expect(await working.outline()).toEqual(["job(0) Running"]);
        });

        for (const run of evicted) await run.ends("Succeeded", "job(0) Failed StuckTerminating", "job(1) Succeeded");
        for (const run of unheard) await run.ends("Succeeded", "job(0) Failed KubeletSilent", "job(1) Succeeded");
        await working.ends("Succeeded", "job(0) Succeeded");
        for (const pod of unheardPods) expect(await startsOfMain(scene, pod)).toEqual([]);
        await soon(async () => expect(await runProgram("ps", ["-eo", "args"])).not.toMatch(/^sleep 3601$/m));
      },

      async "a step on a Node that never had a kubelet is retried elsewhere under nodeAntiAffinity"(scene) {
        await addMachineWithNoKubelet("ghost");
        try {
          const preference = { matchExpressions: [{ key: HOSTNAME, operator: "In", values: ["ghost"] }] };
          const work = {
            ...steps.succeeds,
            ...silentFor("{{=retries == '0' ? '5s' : 'never'}}"),
            ...retried({ affinity: { nodeAntiAffinity: {} } }),
            tolerations: [{ operator: "Exists" }],
            affinity: {
              nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
            },
          };
          const run = await scene.start(workflow({ work }));
          await run.ends("Succeeded", "job(0) Failed KubeletSilent", "job(1) Succeeded");
          await run.node("job(0)", { hostNodeName: "ghost" });
          await run.node("job(1)", { hostNodeName: "lab-node" });
        } finally {
          await kubectl("delete", "node", "ghost");
        }
      },
    },
    (stage) => void stage.watchdog("silence", { StuckTerminating: "5s" }),
  ),
);
