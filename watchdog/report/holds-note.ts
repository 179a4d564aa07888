import { keys } from "../../core/argo/names.ts";
import { writeHoldsNote } from "../../core/decision/holds-note.ts";
import type { Outages } from "../../core/decision/outages.ts";
import { MINUTE } from "../../core/policy/duration.ts";
import { hasStatus, messageOf } from "../../kube/api-error.ts";
import { namespaceOf, NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import type { Controls } from "../cache/controls.ts";
import type { Context } from "../context.ts";
import { patchState, type StateLocation } from "../state.ts";

export interface HoldsNoteParts {
  controls: Controls;
  outages: Outages;
  location: StateLocation;
  /** Whether every step of this namespace has been judged by now. */
  isJudged(namespace: string): boolean;
}

/** Keeps the state ConfigMap's note of the outages and pauses that are holding steps. */
export class HoldsNoteWriter implements Reconciler {
  readonly workers = 1;
  /** Not what the watch shows, or two leaders would take turns to write for ever. */
  private written: string | null | undefined;
  private readonly startedAt: number;

  constructor(
    private readonly context: Context,
    private readonly parts: HoldsNoteParts,
  ) {
    this.startedAt = context.client.localClock.now();
  }

  async reconcile(): Promise<Requeue> {
    const { client, log } = this.context;
    const { controls, outages, location } = this.parts;
    if (controls.firstNote === undefined) return NEVER;
    if (this.written === undefined) this.written = controls.firstNote;
    // What an earlier watchdog noted stands until this one has judged those steps, and holds them itself.
    for (const outage of client.localClock.now() - this.startedAt >= MINUTE ? controls.notedOutages : [])
      if (this.parts.isJudged(namespaceOf(outage))) controls.notedOutages.delete(outage);

    const held = new Set([...controls.notedOutages, ...outages.held()]);
    const note = writeHoldsNote({ outages: [...held], pauses: controls.pauses }, client.clock.now());
    if (note !== this.written) {
      await patchState(client, location, { annotations: { [keys.holds]: note } }).catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        log.warn({ ...location, error: messageOf(error) }, "may not note the holds in the state ConfigMap");
      });
      this.written = note;
    }
    return note === null ? NEVER : MINUTE;
  }
}
