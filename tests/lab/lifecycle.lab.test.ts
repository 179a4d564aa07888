// `cluster up` and `down`, on a second lab that runs inside the first with a LAB directory of its own.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test } from "@jest/globals";
import { eventually } from "../support/eventually.ts";
import { describeInLab, kubectlPath, labScript, run } from "./lab.ts";
import { labFolder } from "./preconditions.js";

describeInLab("a second lab", () => {
  let labDirectory: string;
  let binDirectory: string;

  /** Runs `command` with the cgroups mounted from this process's own cgroup, which the first lab's mounts may not contain. */
  function runOutsideLab(command: string[], env: Record<string, string> = {}): Promise<string> {
    const script = 'set -e; . "$0"; mount_cgroups; exec "$@"';
    return run("unshare", ["--cgroup", "--mount", "bash", "-c", script, labScript("cgroups.sh"), ...command], {
      env: { LAB: labDirectory, LAB_INSIDE: "", KUBERNETES_BIN_DIR: binDirectory, ...env },
    });
  }
  const runCluster = (...args: string[]) => runOutsideLab([labScript("cluster"), ...args]);

  /** Lists the cgroups of both labs down to `kubepods`, below which a kubelet adds and removes cgroups at any time. */
  async function listCgroups(): Promise<string[]> {
    const script =
      '. "$0"; find_cgroups kubepods | grep -e "/$LAB_CGROUP/" -e "^/sys/fs/cgroup/[^/]*/kubepods$"; find_cgroups "$LAB_CGROUP"';
    const listings = [labFolder, labDirectory].map((LAB) =>
      runOutsideLab(["bash", "-c", script, labScript("cgroups.sh")], { LAB: realpathSync(LAB) }),
    );
    return (await Promise.all(listings)).join("").split("\n").filter(Boolean).sort();
  }

  beforeEach(() => {
    labDirectory = mkdtempSync(join(tmpdir(), "second-lab-"));
    const toolsName = `tools-${process.env.KUBERNETES}`;
    symlinkSync(join(labFolder, toolsName), join(labDirectory, toolsName));
    binDirectory = join(labDirectory, "kubernetes-bin");
    mkdirSync(binDirectory);
    const sourceDirectory = dirname(readlinkSync(kubectlPath));
    for (const name of [
      "kube-apiserver",
      "kube-controller-manager",
      "kube-scheduler",
      "kubelet",
      "kube-proxy",
      "kubectl",
    ])
      symlinkSync(join(sourceDirectory, name), join(binDirectory, name));
  });
  afterEach(async () => {
    await runCluster("down");
    rmSync(labDirectory, { recursive: true });
  });

  test("up names each binary that KUBERNETES_BIN_DIR lacks, and starts nothing", async () => {
    for (const name of ["kube-proxy", "kubectl"]) rmSync(join(binDirectory, name));
    await expect(runCluster("up")).rejects.toThrow(
      `missing or not executable in ${binDirectory}: kube-proxy kubectl\n`,
    );
    expect(existsSync(join(labDirectory, "state"))).toBe(false);
  });

  test("up rejects a kube-apiserver that prints no release", async () => {
    rmSync(join(binDirectory, "kube-apiserver"));
    writeFileSync(join(binDirectory, "kube-apiserver"), "#!/bin/sh\necho Kubernetes v0.0.0-master\n", { mode: 0o755 });
    await expect(runCluster("up")).rejects.toThrow("printed 'Kubernetes v0.0.0-master', expected");
  });

  test("exec runs only with the binaries that up used, and down removes the lab's cgroups and no others", async () => {
    const cgroupsBefore = await listCgroups();
    expect(cgroupsBefore).not.toEqual([]);
    await runCluster("up");
    expect((await listCgroups()).length).toBeGreaterThan(cgroupsBefore.length);

    const execTrue = [labScript("cluster"), "exec", "true"];
    await expect(runOutsideLab(execTrue, { KUBERNETES_BIN_DIR: labDirectory })).rejects.toThrow("the lab is up with");
    // Without this check, `exec kubectl` would run the next kubectl on the PATH.
    rmSync(join(binDirectory, "kubectl"));
    await expect(runOutsideLab(execTrue)).rejects.toThrow(/missing or not executable in \S+: kubectl\n/);

    await runCluster("down");
    expect(await listCgroups()).toEqual(cgroupsBefore);
  }, 240_000);

  test("down removes the cgroups of a lab that was killed", async () => {
    const cgroupsBefore = await listCgroups();
    await runCluster("up");
    process.kill(Number(readFileSync(join(labDirectory, "state", "pid"), "utf8")), "SIGKILL");
    await eventually(() => expect(runCluster("is-up")).rejects.toThrow());
    expect((await listCgroups()).length).toBeGreaterThan(cgroupsBefore.length);

    await runCluster("down");
    expect(await listCgroups()).toEqual(cgroupsBefore);
  }, 240_000);
});
