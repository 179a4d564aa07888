import { LRUCache } from "lru-cache";
import { type Arrival, withEvent } from "../../core/diagnosis/event-log.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import { MINUTE } from "../../core/policy/duration.ts";

const MOST_PODS = 2000;
const MOST_BYTES = 6 * 2 ** 20;
const EVENT_OVERHEAD = 300;
/** Most are about running pods, and are never asked for. A watch further behind than this has to list again. */
const LIFE = 5 * MINUTE;

/** The two watches are not ordered, so an Event can come before its pod. */
export class EarlyEvents {
  private readonly byPodUid = new LRUCache<string, { events: readonly PodEvent[]; heardAt: number }>({
    max: MOST_PODS,
    maxSize: MOST_BYTES,
    sizeCalculation: ({ events }) => events.reduce((sum, event) => sum + sizeOf(event), 1),
  });

  keep(event: PodEvent, arrival: Arrival): void {
    const { byPodUid } = this;
    const events = withEvent(byPodUid.get(event.podUid)?.events ?? [], event, arrival);
    byPodUid.set(event.podUid, { events, heardAt: arrival.now });
    while ((byPodUid.rvalues().next().value?.heardAt ?? Infinity) < arrival.now - LIFE) byPodUid.pop();
  }

  take(podUid: string): readonly PodEvent[] {
    const events = this.byPodUid.get(podUid)?.events ?? [];
    this.byPodUid.delete(podUid);
    return events;
  }
}

function sizeOf({ name, podName, podUid, reason, message, source }: PodEvent): number {
  return [name, podName, podUid, reason, message, source].reduce((sum, { length }) => sum + length, EVENT_OVERHEAD);
}
