import pLimit from "p-limit";
import { type LastMove, lastMoveOf, type MoveNote, readMoveNotes, roomFor } from "../../core/decision/move-note.ts";
import { type Json, record, stringMap, text } from "../../core/json/fields.ts";
import { isOlder } from "../../core/objects/metadata.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { type Context, SINGLETON } from "../context.ts";
import { patchState, type StateLocation } from "../state.ts";
import { stepKey } from "./tracked-step.ts";

/** The notes of moves in the state ConfigMap, as its watch or our own last write shows them. */
export class MoveNotes {
  private notes = new Map<string, MoveNote>();
  private written: Record<string, string> = {};
  private resourceVersion = "";
  /** For each attempt that has been moved, the key of its note. */
  private keyOfStep = new Map<string, string>();
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly context: Context,
    private readonly location: StateLocation,
  ) {}

  all(): Iterable<MoveNote> {
    return this.notes.values();
  }

  get(key: string): MoveNote | undefined {
    return this.notes.get(key);
  }

  ofStep(step: string): { key: string; note: MoveNote } | undefined {
    const key = this.keyOfStep.get(step);
    const note = key && this.notes.get(key);
    return note ? { key, note } : undefined;
  }

  lastMove(pod: Pod): LastMove | undefined {
    const note = this.notes.size > 0 ? this.ofStep(stepKey(pod))?.note : undefined;
    return note?.workflowUid === pod.owner?.uid ? lastMoveOf(note, pod.name) : undefined;
  }

  /** Takes the ConfigMap. Undefined means that there is none. */
  put(raw: Json | undefined): void {
    const resourceVersion = text(record(raw?.metadata).resourceVersion);
    if (isOlder({ resourceVersion }, { resourceVersion: this.resourceVersion })) return;
    const data = stringMap(raw?.data);
    const changed = readMoveNotes(
      Object.fromEntries(Object.entries(data).filter(([key, value]) => value !== this.written[key])),
    );
    const kept = [...this.notes].filter(([key]) => data[key] === this.written[key]);
    Object.assign(this, { notes: new Map([...kept, ...changed]), written: data, resourceVersion });

    const stepsOf = ({ namespace, moves }: MoveNote): string[] =>
      moves.map(({ pod }) => stepKey({ namespace, name: pod }));
    // A workflow that is submitted again under its old name has the same pod names, and the later note.
    const byAge = [...this.notes].sort(([, a], [, b]) => (a.moves.at(-1)?.at ?? 0) - (b.moves.at(-1)?.at ?? 0));
    this.keyOfStep = new Map(byAge.flatMap(([key, note]) => stepsOf(note).map((step) => [step, key])));
    for (const step of [...changed.values()].flatMap(stepsOf)) this.context.queue.add("followMove", step);
    this.context.queue.add("noteExpiry", SINGLETON);
  }

  /** Writes what `change` makes of a note; undefined deletes it. Throws if there is no room for a further move. */
  update(key: string, change: (note: MoveNote | undefined) => MoveNote | undefined): Promise<void> {
    return this.oneAtATime(async () => {
      const known = this.notes.get(key);
      const note = change(known);
      // A move that has been made must be followed to its end, and the ConfigMap has room for what that adds.
      const isFurther = note?.moves.some(({ podUid }) => !known?.moves.some((move) => move.podUid === podUid));
      const evicted = note && isFurther ? roomFor(this.notes, key, note, this.context.client.clock.now()) : [];
      if (!evicted) throw new Error("too many of this namespace's steps are being moved");
      await this.write({ ...removing(evicted), [key]: note ? JSON.stringify(note) : null });
    });
  }

  remove(isSpent: (note: MoveNote) => boolean): Promise<void> {
    return this.oneAtATime(async () => {
      const spent = [...this.notes].filter(([, note]) => isSpent(note)).map(([key]) => key);
      if (spent.length > 0) await this.write(removing(spent));
    });
  }

  private async write(data: Record<string, string | null>): Promise<void> {
    this.put(await patchState(this.context.client, this.location, { data }));
  }
}

function removing(keys: string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
