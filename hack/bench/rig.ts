import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { ServingIdentity } from "../../sandbox/api/https-server.ts";
import type { Remote } from "./worker.ts";
import type { SimulatedCluster } from "./workers/cluster.ts";

export interface Settings {
  /** The production bundle. */
  program: string;
  identity: ServingIdentity;
  fullHour: boolean;
  /** The share of each flood's full size. */
  floodScale: number;
}

export interface Product {
  child: ChildProcess;
  /** From the spawn to the "ready" line. */
  secondsToReady: number;
  /** The webhook's, if it runs one. */
  port: number;
  healthPort: number;
  /** How often it has logged each message so far. */
  logged: Map<string, number>;
}

/** The chart's default memory limits, in MiB, and the heap limits that follow from them. */
export const CHART = {
  webhook: { memory: 192, nodeFlags: ["--max-old-space-size=112"] },
  watchdog: { memory: 384, nodeFlags: ["--max-old-space-size=256"] },
};

export const isUp = (child: ChildProcess): boolean => child.exitCode === null && child.signalCode === null;

export const workerFile = (name: string): string => fileURLToPath(new URL(`${name}.mjs`, import.meta.url));

/** In MiB, since the process began. */
export function peakMemory({ pid }: { pid?: number }): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** Of all its threads. Linux counts in hundredths. */
export function cpuSeconds({ pid }: { pid?: number }): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

/** How many steps a watchdog holds, by its own metrics. */
export async function trackedSteps({ healthPort }: Pick<Product, "healthPort">): Promise<number> {
  const metrics = await (await fetch(`http://127.0.0.1:${healthPort}/metrics`)).text();
  return [...metrics.matchAll(/^stallwatch_tracked_steps\{.*\} (\d+)$/gm)].reduce(
    (sum, [, steps]) => sum + Number(steps),
    0,
  );
}

export async function stop(child: ChildProcess): Promise<void> {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

/** The methods of a process that has called `offer`. */
export function remote<Methods>(child: ChildProcess): Remote<Methods> {
  const waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  let calls = 0;
  child.on("message", ({ id, value }: { id: number; value: unknown }) => waiting.get(id)?.resolve(value));
  child.on("exit", () => waiting.forEach((call) => call.reject(new Error(`${child.spawnargs[1]} has exited`))));
  const call = (method: string, args: unknown[]): Promise<unknown> =>
    new Promise((resolve, reject) => {
      waiting.set(++calls, { resolve, reject });
      child.send({ id: calls, method, args }, (error) => error && reject(error));
    });
  // Without the exception, `await` would take it for a promise.
  const get = (_: object, method: string): unknown =>
    method === "then" ? undefined : (...args: unknown[]) => call(method, args);
  return new Proxy({}, { get }) as Remote<Methods>;
}

/** The processes and files of one benchmark. None outlives `close`. */
export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), "stallwatch-bench-"));
  private readonly children: ChildProcess[] = [];

  constructor(readonly settings: Settings) {
    writeFileSync(join(this.folder, "tls.crt"), settings.identity.cert);
    writeFileSync(join(this.folder, "tls.key"), settings.identity.key);
  }

  worker<Methods>(name: string): { child: ChildProcess; call: Remote<Methods> } {
    const child = spawn(process.execPath, [workerFile(name)], { stdio: ["ignore", 2, 2, "ipc"] });
    this.children.push(child);
    return { child, call: remote<Methods>(child) };
  }

  /** A simulated cluster in a process of its own. */
  async cluster(): Promise<{ call: Remote<SimulatedCluster>; child: ChildProcess; kubeconfig: string }> {
    const worker = this.worker<SimulatedCluster>("cluster");
    const kubeconfig = join(this.folder, `kubeconfig-${worker.child.pid}`);
    await worker.call.listen(this.settings.identity, kubeconfig);
    return { ...worker, kubeconfig };
  }

  /** `stallwatch serve`, with no flags for Node unless some are given. Its warnings are passed on: if it `isQuiet`, each only once. */
  async serve(
    component: "webhook" | "watchdog",
    kubeconfig: string,
    { flags = [], nodeFlags = [], isQuiet = false }: { flags?: string[]; nodeFlags?: string[]; isQuiet?: boolean } = {},
  ): Promise<Product> {
    const places = ["--kubeconfig", kubeconfig, "--tls-dir", this.folder];
    const ports = ["--host", "127.0.0.1", "--port", "0", "--health-port", "0"];
    const args = [...nodeFlags, this.settings.program, "serve", component, ...places, ...ports, ...flags];
    const began = performance.now();
    const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", 2, nodeFlags.length ? "ipc" : "ignore"] });
    this.children.push(child);
    return new Promise((resolve, reject) => {
      let port = 0;
      const logged = new Map<string, number>();
      child.on("exit", (code) => reject(new Error(`stallwatch exited with ${code} before it was ready`)));
      createInterface({ input: child.stdout! }).on("line", (line) => {
        const entry = JSON.parse(line) as { level: string; msg: string; port?: number; healthPort?: number };
        port = entry.port ?? port;
        const { healthPort = 0 } = entry;
        if (entry.msg === "ready")
          resolve({ child, port, healthPort, logged, secondsToReady: (performance.now() - began) / 1000 });
        logged.set(entry.msg, (logged.get(entry.msg) ?? 0) + 1);
        if (isQuiet && logged.get(entry.msg) !== 1) return;
        if (entry.level !== "info" && !entry.msg.startsWith("breaker opened")) console.error(line);
      });
    });
  }

  close(): void {
    for (const child of this.children) child.kill("SIGKILL");
    rmSync(this.folder, { recursive: true, force: true });
  }
}
