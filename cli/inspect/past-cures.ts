import { readStopping } from "../../core/argo/sidecars.ts";
import { readMoved } from "../../core/decision/move-note.ts";
import type { Pod } from "../../core/objects/pod.ts";
import type { CureName } from "../../core/policy/cause.ts";

/** A cure that stallwatch has applied to an attempt, or in a replay would have. */
export interface PastCure {
  name: CureName;
  cause: string;
  at: number;
  machine: string;
  isReal: boolean;
  /** For sidecars that really were stopped: their names, and until when they have. Undefined once that is taken back. */
  stopping?: { names: string[]; until: number | undefined };
  /** As in `CurePlan`. */
  isUnchecked?: boolean;
}

/** What a pod's annotations show: the move that it is the result of, and the stopping of its sidecars. */
export function pastCuresOf(pod: Pod): PastCure[] {
  const [move, stopping] = [readMoved(pod.annotations)?.last, readStopping(pod)];
  const cures: PastCure[] = [];
  // A submitter can write the annotation, with a time that is no date.
  if (move && !Number.isNaN(new Date(move.at).getTime()))
    cures.push({ name: "move", cause: move.cause, at: move.at, machine: move.machine, isReal: true });
  if (stopping)
    cures.push({
      name: "stop-sidecars",
      cause: "MainFinished",
      at: Date.parse(stopping.at),
      machine: pod.machine,
      isReal: true,
      stopping: {
        names: Object.keys(stopping.images),
        until: stopping.isUndone ? undefined : Date.parse(stopping.undoAt),
      },
    });
  return cures;
}

/** Every machine that the step has been moved off, in this attempt or an earlier one. */
export function movedOff(pod: Pod): string[] {
  return readMoved(pod.annotations)?.avoids ?? [];
}
