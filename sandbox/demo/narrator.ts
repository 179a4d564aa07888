import { keys } from "../../core/argo/names.ts";
import type { Change, Store } from "../api/store.ts";
import { isFinal, nodesOf, W, type Workflow } from "../argo/workflow.ts";
import type { Clock } from "../clock.ts";
import { type Pod, stateOf } from "../objects.ts";
import { minutesAndSeconds, type Screen, type Style } from "./screen.ts";

interface Countdown {
  cause: string;
  deadline: string | null;
}

interface Event {
  reason: string;
  /** On a Workflow, it begins with the pod's name. */
  message: string;
  involvedObject: { kind: string; name: string };
}

/** Tells what happens. It knows only what is written on the cluster's objects, as a user with kubectl would. */
export class Narrator {
  private readonly startedAt: number;
  /** By pod UID. */
  private readonly countdowns = new Map<string | undefined, { subject: string; due: number }>();
  private readonly explained = new Set<string>();
  private readonly nodesWithPods = new Set<string>();
  /** By node, the machine of its last pod that has gone. */
  private readonly left = new Map<string, string>();

  constructor(
    private readonly screen: Screen,
    private readonly clock: Clock,
    store: Store,
  ) {
    this.startedAt = clock.now();
    store.subscribe<Pod>("pods", (change) => this.podChanged(change));
    store.subscribe<Workflow>("workflows", (change) => this.workflowChanged(change));
    store.subscribe<Event>("events", ({ before, object: { reason, message, involvedObject } }) => {
      if (!before && reason === "StepHealed" && involvedObject.kind === "Workflow") {
        this.say(involvedObject.name, message.slice(message.indexOf(" ") + 1), "cyan");
      }
    });
  }

  say(subject: string, text: string, style?: Style): void {
    this.screen.row(minutesAndSeconds(this.clock.now() - this.startedAt), subject, text, style);
  }

  sayCountdowns(): void {
    const now = this.clock.now();
    const running = [...this.countdowns.values()].filter(({ due }) => due > now).sort((a, b) => a.due - b.due);
    // A no-break space keeps each name beside its time when the line wraps.
    const times = running.map(({ subject, due }) => `${subject}\u00a0${minutesAndSeconds(due - now)}`);
    if (times.length > 0) this.say("", `time left: ${times.join(", ")}`, "dim");
  }

  private podChanged({ before, object: pod, isGone }: Change<Pod>): void {
    const { uid, labels = {}, annotations = {}, deletionTimestamp } = pod.metadata;
    const node = annotations[`${W}node-name`] ?? "";
    const subject = subjectOf(node);
    if (!before) {
      if (this.nodesWithPods.has(node)) this.say(subject, "Argo re-creates the pod, using no attempt", "cyan");
      else if (attemptOf(node) > 1) this.say(subject, `Argo retries: attempt ${attemptOf(node)}`, "cyan");
      this.nodesWithPods.add(node);
    }
    const [left, { nodeName }] = [this.left.get(node), pod.spec];
    if (isGone && nodeName) this.left.set(node, nodeName);
    else if (left && nodeName && !before?.spec.nodeName && annotations[keys.moved]) {
      this.say(subject, `moved: the new pod is on ${nodeName}, not ${left}`, "green");
    }
    const isRunning = stateOf(pod.status, "main")?.running !== undefined;
    if (isGone || deletionTimestamp || isRunning || labels[`${W}completed`] === "true") {
      if (this.countdowns.delete(uid) && isRunning) this.say(subject, "recovered in time, and is left alone", "green");
      return;
    }
    const { cause, deadline } = JSON.parse(annotations[keys.stall] ?? "{}") as Partial<Countdown>;
    if (!deadline) return;
    const due = Date.parse(deadline);
    if (!this.countdowns.has(uid) && due > this.clock.now()) {
      this.say(subject, `stalled: ${cause}, ${minutesAndSeconds(due - this.clock.now())} left`, "yellow");
    }
    this.countdowns.set(uid, { subject, due });
  }

  private workflowChanged({ before, object: workflow }: Change<Workflow>): void {
    const { name } = workflow.metadata;
    const earlier = before ? nodesOf(before) : {};
    for (const { id, type, name: node, phase, message = "" } of Object.values(nodesOf(workflow))) {
      if (type !== "Pod" || !isFinal(phase) || phase === "Succeeded" || isFinal(earlier[id]?.phase)) continue;
      const cause = causeIn(message);
      this.say(subjectOf(node), `attempt ${attemptOf(node)} ${phase}${cause ? `: ${cause}` : ""}`, "red");
      if (!this.explained.has(name)) this.screen.row("", "", `Argo shows: ${message}`, "dim");
      this.explained.add(name);
    }
    const phase = workflow.status?.phase;
    if (isFinal(phase) && !isFinal(before?.status?.phase)) {
      this.say(name, `workflow ${phase}`, phase === "Succeeded" ? "green" : undefined);
    }
  }
}

export const causeIn = (message = ""): string | undefined => /^stallwatch: (\w+):/.exec(message)?.[1];

const attemptOf = (node: string): number => Number(/\((\d+)\)$/.exec(node)?.[1]) + 1;

/** `bad-image[0].item(1:us)(0)` is shown as `bad-image/us`. */
function subjectOf(node: string): string {
  return [/^[\w-]+/.exec(node)?.[0], /:(\w+)\)/.exec(node)?.[1]].filter(Boolean).join("/");
}
