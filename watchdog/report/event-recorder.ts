import type { CoreV1Event } from "@kubernetes/client-node";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { WorkflowRef } from "../../core/argo/identity.ts";
import { workflows } from "../../core/argo/names.ts";
import { safeText } from "../../core/decision/message.ts";
import { timestamp } from "../../core/json/fields.ts";
import { shorten } from "../../core/json/plain-text.ts";
import { events, type Serialized } from "../../core/objects/resources.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { ifGone, messageOf } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { NEVER, type Reconciler, type Requeue, type WorkQueue } from "../../kube/work-queue.ts";

/** The reasons of our Events. They are public interface. */
export type Reason =
  | "StepStalled"
  | "StallCleared"
  | "StepFailed"
  | "StepWouldFail"
  | "StepNotFailed"
  | "BadOverride"
  | "StepHealed"
  | "StepWouldHeal"
  | "StepNotHealed"
  | "HealEnded"
  | "StepsMovedOff"
  | "WorkflowNodeFailed"
  | "WorkflowNodeError";

export interface Notice {
  reason: Reason;
  /** Notices of one reason and topic share one Event on the Workflow. */
  topic: string;
  message: string;
  /** It is good news. */
  isNormal?: boolean;
  annotations?: Record<string, string>;
}

type Subject = WorkflowRef;

/** One Event object, and the notices that it counts. */
interface Series {
  about: Subject & { apiVersion: string; kind: "Pod" | "Workflow" | "Node" };
  reason: Reason;
  isNormal: boolean | undefined;
  annotations: Notice["annotations"];
  /** It counts nothing, and is forgotten once it is written. */
  isSingle: boolean;
  message: string;
  count: number;
  written: { count: number; at: number; name?: string };
}

export const EVENT_SOURCE = "stallwatch";
const LONGEST_MESSAGE = 1000;
/** Past it the Event that has waited longest is dropped. */
const MOST_SERIES = 5000;
/** A Workflow's Event is rewritten at most this often, and after `FORGET` a new one is begun. */
const GATHER = 5 * SECOND;
const FORGET = 10 * MINUTE;

/** Writes Events. They are a courtesy: one that fails is logged and dropped. */
export class EventRecorder implements Reconciler {
  /** Twice the countdowns', each of which makes two Events. */
  readonly workers = 64;
  private readonly series: LRUCache<string, Series>;
  private serial = 0;

  constructor(
    private readonly client: KubeClient,
    private readonly queue: Pick<WorkQueue<"event">, "add">,
    private readonly log: Logger,
  ) {
    this.series = new LRUCache({ max: MOST_SERIES, ttl: FORGET, ttlResolution: 0, perf: client.localClock });
  }

  /** One Event on the pod, and one on its Workflow that counts the steps. */
  record(pod: Subject, workflow: WorkflowRef, notice: Notice): void {
    if (pod.uid !== "") this.note({ apiVersion: "v1", kind: "Pod", ...identify(pod) }, notice, true);
    if (workflow.uid !== "") this.note(involved(workflow), { ...notice, message: `${pod.name}: ${notice.message}` });
  }

  /** One Event on the Workflow, for this notice alone. */
  recordAsArgo(workflow: WorkflowRef, notice: Notice): void {
    this.note(involved(workflow), notice, true);
  }

  /** `kubectl describe node` looks for a Node's Events under its name as the UID, which is how the kubelet writes them. */
  recordOnMachine(name: string, notice: Notice): void {
    this.note({ apiVersion: "v1", kind: "Node", namespace: "", name, uid: name }, notice);
  }

  async reconcile(key: string): Promise<Requeue> {
    const series = this.series.peek(key);
    if (!series) return NEVER;
    const { count, written, about } = series;
    const now = this.client.localClock.now();
    if (count === written.count) return NEVER;
    if (now < written.at + GATHER) return written.at + GATHER - now;

    if (series.isSingle) this.series.delete(key);
    Object.assign(written, { count, at: now });
    await this.write(series).catch((error: unknown) =>
      this.log.warn({ namespace: about.namespace, error: safeText(messageOf(error)) }, "could not write an Event"),
    );
    return NEVER;
  }

  private note(
    about: Series["about"],
    { reason, topic, message, isNormal, annotations }: Notice,
    isSingle = false,
  ): void {
    const key = [about.namespace, about.name, about.uid, reason, topic].join("/");
    const series = this.series.get(key) ?? {
      about,
      reason,
      isNormal,
      annotations,
      isSingle,
      message,
      count: 0,
      written: { count: 0, at: -Infinity },
    };
    series.count = isSingle ? 1 : series.count + 1;
    series.message = shorten(
      safeText(
        series.count === 1 || about.kind === "Node" ? message : `${series.count} steps; the latest is ${message}`,
      ),
      LONGEST_MESSAGE,
    );
    this.series.set(key, series);
    this.queue.add("event", key);
  }

  private async write({ about, reason, isNormal, annotations, message, count, written }: Series): Promise<void> {
    const { client } = this;
    const now = client.clock.now();
    const collection = { resource: events, namespace: about.namespace || "default" };
    const change = { count, message, lastTimestamp: timestamp(now) };
    const existing = { ...collection, name: written.name };
    if (existing.name && (await client.patch(existing, change, { canWait: true }).catch(ifGone(existing)))) return;

    const name = `${about.name.slice(0, 200).replace(/[.-]+$/, "")}.${Math.floor(now).toString(16)}${(this.serial++ % 0x100000).toString(16)}`;
    const event = {
      apiVersion: "v1",
      kind: "Event",
      metadata: { name, annotations },
      type: isNormal ? "Normal" : "Warning",
      involvedObject: about,
      reason,
      ...change,
      firstTimestamp: timestamp(now),
      source: { component: EVENT_SOURCE },
      reportingComponent: EVENT_SOURCE,
    } satisfies Serialized<CoreV1Event>;
    await client.create(collection, event, { canWait: true });
    written.name = name;
  }
}

function involved(workflow: WorkflowRef): Series["about"] {
  return { apiVersion: workflows.apiVersion, kind: "Workflow", ...identify(workflow) };
}

function identify({ namespace, name, uid }: Subject): Subject {
  return { namespace, name, uid };
}
