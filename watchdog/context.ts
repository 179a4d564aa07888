import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import { safeText } from "../core/decision/message.ts";
import { messageOf } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { sleep } from "../kube/clock.ts";
import { WorkQueue } from "../kube/work-queue.ts";
import { EventRecorder } from "./report/event-recorder.ts";
import { HistoryWriter } from "./report/history.ts";
import { WatchdogMetrics } from "./report/metrics.ts";
import { NodeEvents } from "./report/node-events.ts";
import { RetryLog } from "./report/retry-log.ts";

/** Each kind of work, with what is logged when it fails and the field that names its key. */
const kinds = {
  step: ["could not judge a step", "pod"],
  failStep: ["could not finish a pass; trying again", "workflow"],
  failTasks: ["could not fail the steps of an agent pod; trying again", "workflow"],
  failPodless: ["could not fail a step that has no pod; trying again", "workflow"],
  latePod: ["could not stop the pod of a step that had been failed", "pod"],
  latePods: ["could not follow a step that was failed with no pod", "workflow"],
  barExpiry: ["could not remove old bars from the state ConfigMap", "key"],
  waits: ["could not follow a workflow's waits", "workflow"],
  survey: ["could not list the Workflows", "key"],
  heal: ["could not try a cure", "workflow"],
  followMove: ["could not follow a move", "pod"],
  followSidecars: ["could not give the sidecars their images back", "pod"],
  noteExpiry: ["could not remove old moves from the state ConfigMap", "key"],
  settings: ["could not apply a change of settings", "key"],
  outages: ["could not judge the steps of an outage", "key"],
  holdsNote: ["could not note the holds in the state ConfigMap", "key"],
  workflowPolicy: ["could not read the Workflow", "workflow"],
  surroundings: ["could not read a step's surroundings", "pod"],
  expiry: ["could not let go of old reads", "key"],
  countdown: ["could not write the countdown", "pod"],
  workflowMessage: ["could not write the Workflow's message", "workflow"],
  oldMessages: ["could not look for the messages of an earlier watchdog", "key"],
  history: ["could not write the Workflow's history", "workflow"],
  retryLog: ["could not read what followed a failure", "workflow"],
  event: ["could not write an Event", "object"],
  missingPods: ["could not look for a lost pod", "workflow"],
  relist: ["could not list a namespace", "key"],
  sweep: ["could not sweep for lost pods", "key"],
} as const;

export type Queue = WorkQueue<keyof typeof kinds>;

const STOP_TIME = 5000;

/** The key of work that there is only one of. */
export const SINGLETON = "/";

/** What every part of the watchdog works with. */
export interface Context {
  /** Its `clock` dates stalls. Its `localClock` times everything else, since the cluster's time can jump. */
  client: KubeClient;
  /** Aborts when the watchdog stops. The process may live on, and another may be leading. */
  stop: AbortSignal;
  queue: Queue;
  log: Logger;
  metrics: WatchdogMetrics;
  events: EventRecorder;
  history: HistoryWriter;
  /** These two see every read of a Workflow. */
  nodeEvents: NodeEvents;
  retryLog: RetryLog;
}

export function openContext(
  { client, log, metrics = new WatchdogMetrics() }: Pick<Context, "client" | "log"> & Partial<Pick<Context, "metrics">>,
  stop: AbortSignal,
): Context {
  setMaxListeners(0, stop);
  const queue: Queue = new WorkQueue(client.localClock, (kind, key, error) => {
    if (stop.aborted) return;
    const [[message, field], [namespace, name]] = [kinds[kind], key.split("/")];
    log.warn(
      { namespace: namespace || undefined, [field]: name || undefined, error: safeText(messageOf(error)) },
      message,
    );
  });
  const events = new EventRecorder(client, queue, log);
  const [history, nodeEvents, retryLog] = [new HistoryWriter(queue), new NodeEvents(events), new RetryLog(log)];
  return { client, stop, queue, log, metrics, events, history, nodeEvents, retryLog };
}

/** Once `stop` has aborted: gives the work under way, and the Events that tell of it, a moment to end. */
export async function closeContext({ client, queue }: Context): Promise<void> {
  const patience = new AbortController();
  await Promise.race([queue.finish("event"), sleep(client.localClock, STOP_TIME, patience.signal)]);
  patience.abort();
  queue.stop();
}
