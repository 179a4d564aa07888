import { events, pods } from "../core/objects/resources.ts";
import { namespaceOf, NEVER, type Reconciler, type Requeue } from "../kube/work-queue.ts";
import { type Coverage, RELIST_EVERY } from "./cache/coverage.ts";
import type { StepCache } from "./cache/step-cache.ts";
import type { StepStore } from "./cache/step-store.ts";
import { POD_EVENTS, UNFINISHED_PODS } from "./cache/watches.ts";
import type { Context } from "./context.ts";

/** Takes up the steps of a namespace that has just opted in, or that were shed. The watches go on meanwhile. */
export class Relist implements Reconciler {
  readonly workers = 1;

  constructor(
    private readonly context: Context,
    private readonly steps: StepCache,
    private readonly coverage: Coverage,
    private readonly store: Pick<StepStore, "hasRoomFor">,
  ) {}

  async reconcile(key: string): Promise<Requeue> {
    const { client, stop: signal } = this.context;
    const { steps, coverage } = this;
    const namespace = namespaceOf(key);
    const gap = coverage.gapIn(namespace);
    if (gap === undefined) return NEVER;
    const hasRoom = gap !== "full" || this.store.hasRoomFor(namespace);
    // Steps that lack their Events are never judged, and so would never make room.
    if (!hasRoom && !steps.all(namespace).some(({ awaitsEvents }) => awaitsEvents)) return RELIST_EVERY;

    let isWhole = false;
    try {
      if (hasRoom) {
        coverage.beginList(namespace);
        await client.list({ resource: pods, namespace }, (raw) => steps.putPod("LISTED", raw), {
          query: UNFINISHED_PODS,
          signal,
        });
      }
      await client.list({ resource: events, namespace }, (raw) => steps.putEvent("LISTED", raw), {
        query: POD_EVENTS,
        signal,
      });
      isWhole = true;
    } finally {
      coverage.endList(namespace, isWhole);
    }
    steps.noteEventsListed(namespace);
    return coverage.gapIn(namespace) === undefined ? NEVER : RELIST_EVERY;
  }
}
