import type { ApiServer } from "../api/api-server.ts";
import type { Change } from "../api/store.ts";
import type { Clock } from "../clock.ts";
import type { Labels, Pod } from "../objects.ts";
import type { Surroundings } from "./casting.ts";
import { bestFor, type Machine, machineNamed, nodeOf, type Sickness } from "./machines.ts";
import { PodWorker } from "./pod-worker.ts";
import type { Script } from "./script.ts";

/** The simulated scheduler and kubelets. Each pod plays the recording that its spec calls for; see casting.ts. */
export class Kubelet {
  /** How far the kubelets' clocks are ahead of the API server's. The scheduler's is right. */
  skew = 0;
  /** Gives a new pod a start that no recording holds. Once its main runs, it goes on as a healthy pod does. */
  scriptFor: (pod: Pod) => Script | undefined = () => undefined;
  private readonly workers = new Map<string | undefined, PodWorker>();
  private readonly machines: Machine[];
  private readonly pushed = new Set<string>();
  private readonly silent = new Set<string>();
  private readonly unsubscribe: () => void;
  private placed = 0;
  private isCutOff = false;

  constructor(
    private readonly api: ApiServer,
    private readonly clock: Clock,
    machines = ["machine-1", "machine-2", "machine-3"],
  ) {
    this.machines = machines.map((name) => machineNamed(name));
    this.unsubscribe = api.store.subscribe<Pod>("pods", (change) => this.observe(change));
  }

  /** Gives each machine a Node. Until then the cluster lists none. */
  register(): void {
    for (const machine of this.machines) this.api.store.put("nodes", nodeOf(machine));
  }

  /** Further machines, with these labels. Only pods that have a nodeSelector are sent there. */
  addPool(labels: Labels, names: string[]): void {
    this.machines.push(...names.map((name) => machineNamed(name, labels)));
  }

  /** The machine stays Ready, and pods that come to it from now on cannot start. */
  break(machine: string, sickness: Sickness = "sandbox"): void {
    this.named(machine)!.sickness = sickness;
  }

  /** Its pods start at their next try. */
  mend(machine: string): void {
    this.named(machine)!.sickness = undefined;
  }

  /** The image can be pulled from each pod's next try on, whatever its name says. */
  pushImage(image: string): void {
    this.pushed.add(image);
  }

  /** The machine says nothing more, for good: its pods stay as they are, and new ones are bound and never acknowledged. */
  silence(machine: string): void {
    this.silent.add(machine);
    for (const [uid, worker] of this.workers) if (worker.machine === machine) this.dismiss(uid);
  }

  /** The pods carry on, but nothing passes between them and the API server until `reconnect`. */
  cutOff(): void {
    this.isCutOff = true;
  }

  reconnect(): void {
    this.isCutOff = false;
    for (const worker of this.workers.values()) worker.catchUp();
  }

  stop(): void {
    this.unsubscribe();
    for (const uid of this.workers.keys()) this.dismiss(uid);
  }

  private observe({ before, object: pod, isGone }: Change<Pod>): void {
    const { uid, namespace } = pod.metadata;
    if (isGone) return this.dismiss(uid);
    if (before) return this.isCutOff ? undefined : this.workers.get(uid)?.observe(pod);

    const best = bestFor(pod.spec, this.machines);
    const machine = pod.spec.nodeName ?? best[this.placed++ % best.length]?.name ?? "";
    const wasSick = this.named(machine)?.sickness !== undefined;
    if (this.silent.has(machine)) return void this.clock.after(0, () => this.bind(pod, machine));
    const around: Surroundings = {
      exists: (plural, name) => this.api.store.get({ plural, namespace, name }) !== undefined,
      canPull: (image) => this.pushed.has(image),
      scriptFor: this.scriptFor,
      hasMachine: machine !== "",
      sickness: () => (wasSick ? this.named(machine)?.sickness : undefined),
      skew: () => this.skew,
      isCutOff: () => this.isCutOff,
    };
    this.workers.set(uid, new PodWorker(this.api, this.clock, around, pod, machine));
  }

  private named(machine: string): Machine | undefined {
    return this.machines.find(({ name }) => name === machine);
  }

  private bind({ metadata: { name, namespace, creationTimestamp } }: Pod, nodeName: string): void {
    const pod = this.api.store.get<Pod>({ plural: "pods", namespace, name });
    if (!pod) return;
    const conditions = [{ type: "PodScheduled", status: "True", lastTransitionTime: creationTimestamp }];
    this.api.store.put("pods", { ...pod, spec: { ...pod.spec, nodeName }, status: { ...pod.status, conditions } });
  }

  private dismiss(uid: string | undefined): void {
    this.workers.get(uid)?.stop();
    this.workers.delete(uid);
  }
}
