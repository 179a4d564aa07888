// What the lab needs of the machine. Each function gives the first thing that is missing, or undefined.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const labFolder = process.env.LAB ?? join(process.env.TMPDIR ?? "/tmp", "k8s-lab");

const succeeds = (command) => spawnSync("sh", ["-c", `PATH=$PATH:/usr/sbin; ${command}`]).status === 0;

/** KUBERNETES_BIN_DIR is not checked here: if it lacks a binary, `cluster up` fails, so that no test is skipped. */
export function missingForLab() {
  if (process.platform !== "linux") return "the lab needs Linux";
  if (process.getuid() !== 0) return "the lab needs root";
  const tools = join(labFolder, `tools-${process.env.KUBERNETES ?? "1.34"}`, "bin");
  const programs = ["containerd", "runc", "busybox", "ip", "iptables", "jq", "openssl"];
  if (!existsSync(join(tools, "kube-apiserver")) || !programs.every((name) => succeeds(`command -v ${name}`))) {
    return "the lab's tools are not installed (run tests/lab/cluster install)";
  }
  if (!succeeds("unshare --net --mount true")) return "the lab needs the right to create namespaces (CAP_SYS_ADMIN)";
  if (!/^\d+:[^:]*memory/m.test(readFileSync("/proc/self/cgroup", "utf8"))) return "the lab needs cgroup v1";
  return undefined;
}

/** A folder that is named and lacks the binaries is a mistake, so it fails where it is used and is never a skip. */
export function missingForArgo() {
  return process.env.ARGO_BIN_DIR ? undefined : "ARGO_BIN_DIR is not set";
}
