import { MESSAGE_PREFIX } from "../../../core/argo/mark.ts";
import { keys } from "../../../core/argo/names.ts";
import type { Store } from "../../../sandbox/api/store.ts";
import { nodesOf, podName, type Workflow } from "../../../sandbox/argo/workflow.ts";
import type { KubeObject } from "../../../sandbox/objects.ts";

/** Times by the simulated API server's clock. */
export interface Timing {
  pod: string;
  /** When the kubelet first reported a failed pull, which a deadline counts from. */
  stalledAt?: number;
  /** The first write of an enforcement: the verdict on the pod. */
  markedAt?: number;
  /** When the node was stored as Failed with stallwatch's message. */
  failedAt?: number;
}

type Event = KubeObject & { reason: string; firstTimestamp: string; involvedObject: { name: string } };

/** Times each step from what reaches the store, taking the watchdog's word for nothing. */
export class Stopwatch {
  readonly timings = new Map<string, Timing>();

  constructor(store: Store) {
    store.subscribe<Event>("events", ({ object }) => {
      if (object.reason === "Failed")
        this.of(object.involvedObject.name).stalledAt ??= Date.parse(object.firstTimestamp);
    });
    store.subscribe("pods", ({ object: { metadata } }) => {
      if (metadata.annotations?.[keys.verdict]) this.of(metadata.name).markedAt ??= Date.now();
    });
    store.subscribe<Workflow>("workflows", ({ object }) => {
      for (const node of Object.values(nodesOf(object))) {
        if (node.type === "Pod" && node.phase === "Failed" && node.message?.startsWith(MESSAGE_PREFIX))
          this.of(podName(object.metadata.name, node)).failedAt ??= Date.now();
      }
    });
  }

  private of(pod: string): Timing {
    if (!this.timings.has(pod)) this.timings.set(pod, { pod });
    return this.timings.get(pod)!;
  }
}
