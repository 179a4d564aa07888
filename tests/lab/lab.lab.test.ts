import { existsSync, globSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { eventually } from "../support/eventually.ts";
import {
  BAD_REGISTRY,
  BUSYBOX,
  createNamespace,
  describeInLab,
  kubectl,
  readKubernetesVersion,
  removeNamespaces,
  request,
  run,
} from "./lab.ts";
import { addMachine } from "./machine.ts";

describeInLab("the lab", () => {
  let namespace;
  beforeAll(async () => void (namespace = await createNamespace("lab")));
  afterAll(() => removeNamespaces(namespace));

  test("reports the release that its API server and kubelet run", async () => {
    const { gitVersion } = await request("GET", "/version");
    const node = await request("GET", "/api/v1/nodes/lab-node");
    for (const version of [gitVersion, node.status.nodeInfo.kubeletVersion])
      expect(/^v([\d.]+)/.exec(version)[1]).toBe(readKubernetesVersion());
  });

  test("its kubelet pulls from the bad registry", async () => {
    await kubectl("run", "-n", namespace, "limited", `--image=${BAD_REGISTRY}/limited/app:1`);
    await eventually(async () => expect(await kubectl("get", "-n", namespace, "pods", "-o=json")).toContain("429 Too"));
  });

  test("a further machine can be broken and mended, and leaves nothing behind", async () => {
    const processes = () => run("ps", ["-eo", "args"]);
    const machine = await addMachine(2, { labels: { pool: "second" } });
    try {
      await machine.break();
      const placed = `--overrides=${JSON.stringify({ spec: { nodeSelector: { pool: "second" } } })}`;
      await kubectl("run", "-n", namespace, "placed", `--image=${BUSYBOX}`, placed, "--command", "--", "sleep", "3602");
      await eventually(async () =>
        expect(await kubectl("get", "events", "-n", namespace)).toContain("is not answering"),
      );
      await machine.mend();
      await kubectl("wait", "-n", namespace, "pod/placed", "--for=condition=Ready", "--timeout=60s");
      expect(await processes()).toMatch(/^sleep 3602$/m);
    } finally {
      await machine.remove();
    }
    expect(await processes()).not.toMatch(/^sleep 3602$|machine-2/m);
    expect(await kubectl("get", "nodes", "-o=name")).toBe("node/lab-node\n");
    expect(await kubectl("get", "-n", namespace, "pods", "-o=name")).not.toContain("placed");
  }, 180_000);

  test("two kubelets keep each other's pods, and removing a machine removes only its cgroups", async () => {
    /** Starts a pod on `nodeName`, and returns its process IDs and its cgroup in the pids hierarchy. */
    async function startPod(nodeName: string) {
      const name = `on-${nodeName}`;
      const overrides = `--overrides=${JSON.stringify({ spec: { nodeName } })}`;
      await kubectl("run", "-n", namespace, name, `--image=${BUSYBOX}`, overrides, "--command", "--", "sleep", "3603");
      await kubectl("wait", "-n", namespace, `pod/${name}`, "--for=condition=Ready", "--timeout=60s");
      const { metadata } = await request("GET", `/api/v1/namespaces/${namespace}/pods/${name}`);
      const cgroups = globSync(`/sys/fs/cgroup/pids/k8s-lab-*/${nodeName}/kubepods/besteffort/pod${metadata.uid}`);
      expect(cgroups).toHaveLength(1);
      const processIds = readProcessIds(cgroups[0]);
      expect(processIds).not.toEqual([]);
      return { cgroup: cgroups[0], processIds };
    }
    const readProcessIds = (podCgroup: string): string[] =>
      globSync(`${podCgroup}/*/cgroup.procs`)
        .flatMap((file) => readFileSync(file, "utf8").match(/\d+/g) ?? [])
        .sort();

    const mainPod = await startPod("lab-node");
    const machine = await addMachine(3);
    try {
      for (const { cgroup, processIds } of [mainPod, await startPod(machine.name)]) {
        // The removal of this orphan shows that the kubelet has run its cleanup of unknown pod cgroups.
        const orphan = join(dirname(cgroup), `pod${crypto.randomUUID()}`);
        mkdirSync(orphan);
        await eventually(() => expect(existsSync(orphan)).toBe(false));
        expect(readProcessIds(cgroup)).toEqual(processIds);
      }
    } finally {
      await machine.remove();
    }
    expect(globSync(`/sys/fs/cgroup/*/k8s-lab-*/${machine.name}`)).toEqual([]);
    expect(readProcessIds(mainPod.cgroup)).toEqual(mainPod.processIds);
  }, 180_000);
});
