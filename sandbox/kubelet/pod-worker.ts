import type { ApiServer } from "../api/api-server.ts";
import type { Clock } from "../clock.ts";
import {
  type Container,
  hasEnded,
  isSame,
  type KubeObject,
  type Pod,
  type PodStatus,
  stateOf,
  timestamp,
} from "../objects.ts";
import type { Address } from "../resources.ts";
import { commandOf, mainOf, type Part, partFor, sidecarsOf, type Surroundings } from "./casting.ts";
import { type Frame, pullStates, restamping, retelling, scriptOf } from "./script.ts";
import { continued, ended, exited, withSidecars } from "./statuses.ts";

// Measured on a real kubelet.
const KILL = 1500;
const KILL_WHILE_MOUNTING = 120_000;
const STATUS_RESYNC = 10_000;
const NEXT_SYNC = 12_000;

const DEADLINE = {
  reason: "DeadlineExceeded",
  message: "Pod was active on the node longer than the specified deadline",
};

/** With this annotation on a pod, `wait` runs on for so many seconds after main, as it does while it saves outputs. */
export const UPLOAD_SECONDS = "sandbox.stallwatch.io/upload-seconds";

type Task = "play" | "retry" | "back off" | "deadline" | "kill" | "resync" | "delete" | `stop ${string}`;

/** Plays the scheduler and the kubelet for one pod. */
export class PodWorker {
  private readonly address: Address;
  private readonly timers = new Map<Task, () => void>();
  /** The latest of each write that waits for the API server, oldest first. */
  private readonly unsent = new Map<string, () => void>();
  /** As they were started. */
  private readonly sidecars: Container[];
  private readonly restamp = restamping();
  /** What the kubelet believes, whatever the API server says. */
  private status: PodStatus;
  private part!: Part;
  private isDying = false;

  constructor(
    private readonly api: ApiServer,
    private readonly clock: Clock,
    private readonly around: Surroundings,
    private pod: Pod,
    readonly machine: string,
  ) {
    this.address = { plural: "pods", namespace: pod.metadata.namespace, name: pod.metadata.name };
    this.status = pod.status;
    this.sidecars = sidecarsOf(pod);
    this.play(partFor(pod, around));
  }

  /** Told of each change to the pod, its own included. */
  observe(pod: Pod): void {
    const wasGated = Boolean(this.pod.spec.schedulingGates?.length);
    this.pod = pod;
    const { nodeName, activeDeadlineSeconds, schedulingGates } = pod.spec;
    if (!nodeName) {
      if (hasEnded(pod.status) || pod.metadata.deletionTimestamp) this.stop();
      else if (wasGated && !schedulingGates?.length) this.play(partFor(pod, this.around));
      return;
    }
    if (pod.metadata.deletionTimestamp) {
      if (hasEnded(this.status))
        this.once("delete", 50, () =>
          this.send("delete", () => this.api.writes.delete(this.address, { gracePeriodSeconds: 0 })),
        );
      else this.kill({});
    }
    if (activeDeadlineSeconds && this.status.startTime && !hasEnded(this.status)) {
      const isMounting = this.part.retry?.reason === "FailedMount" && !hasEnded(pod.status);
      const left = Math.max(Date.parse(this.status.startTime) + activeDeadlineSeconds * 1000 - this.clock.now(), 0);
      if (isMounting) this.once("deadline", left + KILL_WHILE_MOUNTING, () => this.kill(DEADLINE));
      else if (left > 0) this.schedule("deadline", left, () => this.kill(DEADLINE));
      else this.kill(DEADLINE);
    }
    if (this.sidecars.length > 0 && !this.isDying) this.stopChangedSidecars();
    if (pod.status.phase !== this.status.phase) this.once("resync", STATUS_RESYNC, () => this.report(this.status));
  }

  /** Sends what it could not while it was cut off, and reads what it has missed. */
  catchUp(): void {
    const current = (): Pod | undefined => this.api.store.get<Pod>(this.address);
    this.pod = current() ?? this.pod;
    for (const write of this.unsent.values()) if (current()) write();
    this.unsent.clear();
    if (current()) this.observe(this.pod);
  }

  stop(): void {
    for (const cancel of this.timers.values()) cancel();
    this.timers.clear();
  }

  private play(part: Part, resumeAt?: "pod" | "main"): void {
    this.part = part;
    const { frames, createdAt } = part.script ?? scriptOf(part.recording);
    const isStart = (frame: Frame): boolean =>
      resumeAt === "main" ? Boolean(frame.event?.isAboutMain) : !resumeAt || frame.text.includes('"startTime"');
    const start = Math.max(frames.findIndex(isStart), 0);
    const origin = this.clock.now() - frames[start]!.offset;
    const { name, namespace } = this.pod.metadata;
    const words = {
      "lab-node": this.machine,
      "lab.test/busybox:1": mainOf(this.pod).image,
      [`default/${part.recording}`]: `${namespace}/${name}`,
      ...part.words,
    };
    const retell = retelling(words, Math.floor(origin / 1000) * 1000 - createdAt);

    const cue = (index: number): void => {
      const frame = frames[index];
      if (!frame) {
        const error = frames.findLast(
          ({ event }) => part.retry?.stage === "pod" && event?.reason === part.retry.reason,
        );
        const last = error?.event && { id: error.event.id, event: retell(error, Infinity) as KubeObject };
        return this.afterRecording(
          pullStates(frames).map((status) => withSidecars(retell(status, Infinity) as PodStatus, this.sidecars)),
          last,
        );
      }
      this.schedule("play", origin + frame.offset - this.clock.now(), () => {
        if (frame.event && frame.event.reason === part.retry?.reason && this.triesAgain()) return;
        const told = retell(frame, this.clock.now());
        cue(index + 1);
        if (frame.event) return this.announce(frame.event.id, told as KubeObject);
        const status = withSidecars(told as PodStatus, this.sidecars);
        this.report(resumeAt ? continued(this.status, status) : status, frame.isBound);
        if (part.recording === "healthy" && stateOf(this.status, "main")?.running) this.runMain();
      });
    };
    cue(start);
  }

  /**
   * The kubelet goes on trying. Each failed pull still shows in the status, though its Events are throttled by now. An
   * error that only an Event shows is repeated.
   */
  private afterRecording(encore: PodStatus[], error?: { id: string; event: KubeObject }): void {
    const { retry } = this.part;
    if (!retry) return;
    this.schedule("play", retry.every, () => {
      if (this.recovers()) return;
      const [failed, backingOff] = encore;
      const again = error && { ...error, event: { ...error.event, count: Number(error.event.count) + 1 } };
      if (again?.event.count) this.announce(again.id, again.event);
      this.afterRecording(encore, again);
      if (!failed || !backingOff) return;
      this.report(continued(this.status, failed));
      this.schedule("back off", NEXT_SYNC, () => this.report(continued(this.status, backingOff)));
    });
  }

  /** Whether this try succeeds. Where a recording's Events are throttled, the tries go on without them. */
  private triesAgain(): boolean {
    const longestGap = this.part.retry?.longestGap;
    if (longestGap) this.schedule("retry", longestGap, () => this.triesAgain());
    return this.recovers();
  }

  private recovers(): boolean {
    const next = partFor(this.pod, this.around);
    if (isSame(next, this.part)) return false;
    this.timers.get("retry")?.();
    this.play(next, this.part.retry?.stage);
    return true;
  }

  /** `sleep N` takes N seconds, `false` fails, and anything else succeeds at once. Sidecars run on. */
  private runMain(): void {
    if (this.isDying) return;
    const [program, seconds] = commandOf(mainOf(this.pod));
    const duration = 1000 * (program === "sleep" ? Number(seconds) : 1);
    const upload = 1000 * Number(this.pod.metadata.annotations?.[UPLOAD_SECONDS] ?? 0);
    const main = Number(program === "false");
    this.schedule("play", duration, () => {
      if (upload === 0) return this.exit({ main, wait: 0 });
      this.schedule("play", upload, () => this.exit({ wait: 0 }));
      this.exit({ main });
    });
  }

  /** A container whose image has changed is stopped. These ignore SIGTERM, and the new image is taken not to start. */
  private stopChangedSidecars(): void {
    const { containers, terminationGracePeriodSeconds = 30 } = this.pod.spec;
    for (const { name, image } of this.sidecars) {
      const hasChanged = containers.some((one) => one.name === name && one.image !== image);
      if (!hasChanged || !stateOf(this.status, name)?.running) continue;
      this.once(`stop ${name}`, terminationGracePeriodSeconds * 1000, () => this.exit({ [name]: 137 }));
    }
  }

  private exit(exitCodes: Record<string, number>): void {
    this.report(exited(this.status, exitCodes, this.clock.now()));
  }

  private kill(why: Partial<PodStatus>): void {
    if (this.isDying) return;
    this.isDying = true;
    this.stop();
    this.schedule("kill", KILL, () => this.report({ ...ended(this.status, 143, this.clock.now()), ...why }));
  }

  private report(status: PodStatus, isBound = true): void {
    this.status = status;
    const restamped = this.restamp(status, this.around.skew());
    this.send("status", () => this.writeStatus(restamped, isBound));
    // No write comes back to make it look at the pod's deadline again.
    if (this.around.isCutOff()) this.observe(this.pod);
  }

  private writeStatus(status: PodStatus, isBound: boolean): void {
    const { pod } = this;
    // A condition that someone else added survives.
    const foreign = pod.status.conditions?.filter(({ type }) => /[./]/.test(type)) ?? [];
    const shown = foreign.length > 0 ? { ...status, conditions: [...(status.conditions ?? []), ...foreign] } : status;
    const spec = isBound && !pod.spec.nodeName ? { ...pod.spec, nodeName: this.machine } : pod.spec;
    if (spec !== pod.spec || !isSame(shown, pod.status)) this.api.store.put("pods", { ...pod, spec, status: shown });
  }

  /** A kubelet dates an Event as it sends it, however far behind the recording a busy machine has fallen. */
  private announce(id: string, event: KubeObject): void {
    const { name, namespace, uid = "" } = this.pod.metadata;
    const metadata = { name: `${name}.${uid.slice(-8)}${id}`, namespace };
    const isKubelets = (event.source as { component?: string } | undefined)?.component === "kubelet";
    const lastTimestamp = timestamp(this.clock.now() + (isKubelets ? this.around.skew() : 0));
    const involvedObject = { kind: "Pod", apiVersion: "v1", namespace, name, uid, ...(event.involvedObject as object) };
    this.send(id, () => {
      const firstTimestamp = this.api.store.get({ plural: "events", ...metadata })?.firstTimestamp ?? lastTimestamp;
      const times = Boolean(event.firstTimestamp) && { firstTimestamp, lastTimestamp };
      this.api.store.put("events", { ...event, ...times, metadata, involvedObject });
    });
  }

  private send(key: string, write: () => unknown): void {
    if (!this.around.isCutOff()) return void write();
    this.unsent.delete(key);
    this.unsent.set(key, write);
  }

  private schedule(task: Task, delay: number, work: () => unknown): void {
    this.timers.get(task)?.();
    const cancel = this.clock.after(delay, () => {
      this.timers.delete(task);
      work();
    });
    this.timers.set(task, cancel);
  }

  private once(task: Task, delay: number, work: () => unknown): void {
    if (!this.timers.has(task)) this.schedule(task, delay, work);
  }
}
