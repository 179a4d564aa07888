import * as z from "zod";
import { owningWorkflow } from "../argo/identity.ts";
import { argoAnnotations, keys } from "../argo/names.ts";
import { nodeIdOf, stepNameOf } from "../argo/node.ts";
import { type Json, parseJson, record, text } from "../json/fields.ts";
import { trimOwner } from "../objects/pod.ts";
import { HOUR, MINUTE } from "../policy/duration.ts";

/**
 * A step's moves, under a key of the state ConfigMap. The watchdog writes the note before it deletes a pod. From it the
 * webhook steers the step's next pods, and a watchdog that has restarted carries on. Times are milliseconds since 1970.
 */

const VERSION = 1;
const KEY_PREFIX = "move.";
/** Long enough for an attempt's default deadline and the retry that follows it. */
const NOTE_LIFE = 2 * HOUR;
/** For one that is still followed: the new pod may wait days for room, and its task result must then be reopened. */
const OPEN_NOTE_LIFE = 7 * 24 * HOUR;
/** A note keeps so many moves. Past that a step has been round more machines than are worth avoiding. */
const MOST_MOVES = 4;
/** In characters. A ConfigMap holds 1 MiB, and a note of one move takes about 450. */
const ALL_NOTES = 384 * 1024;
/** No note gives way to another before its replacement has had time to be created. */
const PROTECTED_FOR = 2 * MINUTE;

const SICK = { steps: 3, within: HOUR };

/** `noted` until the pod is gone, `moved` until its replacement has come to something, and then what that was. */
const progress = ["noted", "moved", "started", "moved-again", "failed", "vanished"] as const;

const moveSchema = z.object({
  pod: z.string(),
  podUid: z.string(),
  /** With the pod's name, it tells the attempt. */
  firstPodAt: z.number(),
  machine: z.string(),
  at: z.number(),
  /** The clock that the replacement inherits. */
  cause: z.string(),
  stage: z.string(),
  spent: z.number().nonnegative(),
  progress: z.enum(progress),
  /** The pod had Argo's status finalizer, which an undo puts back. */
  hadFinalizer: z.boolean().optional(),
  /** Its `wait` was running, and seals the task result as it is killed. `reopened` is when that was taken back. */
  taskResult: z.union([z.enum(["sealed", "reopening"]), z.object({ reopened: z.number() })]).optional(),
});

const noteSchema = z.object({
  version: z.literal(VERSION),
  namespace: z.string(),
  workflow: z.string(),
  workflowUid: z.string(),
  /** Oldest first. */
  moves: z.array(moveSchema).min(1),
});

export type PodMove = z.infer<typeof moveSchema>;
export type MoveNote = z.infer<typeof noteSchema>;

const lastMoveSchema = moveSchema
  .pick({ podUid: true, firstPodAt: true, machine: true, at: true, cause: true, stage: true, spent: true })
  .extend({
    /** Of its attempt, this one included. */
    count: z.int(),
    /** Its replacement has not yet started or ended. */
    isOpen: z.boolean(),
  });

export type LastMove = z.infer<typeof lastMoveSchema>;

/**
 * The same for every attempt of a step. Undefined for a pod that no Workflow owns. Two steps whose 32-bit hashes collide
 * share a note: both avoid the same Kubernetes nodes, but each move is counted and followed by its pod's name and UID.
 */
export function noteKeyOf(rawPod: Json): string | undefined {
  const { annotations, name } = record(rawPod.metadata);
  const owner = owningWorkflow({ owner: trimOwner(rawPod) });
  const step = stepNameOf(text(record(annotations)[argoAnnotations.nodeName]) || text(name));
  return owner && KEY_PREFIX + nodeIdOf(owner.uid, step);
}

/** From a ConfigMap's data. A note that this release does not understand is left out. */
export function readMoveNotes(data: Record<string, string>): Map<string, MoveNote> {
  const notes = new Map<string, MoveNote>();
  for (const [key, value] of Object.entries(data)) {
    const note = key.startsWith(KEY_PREFIX) ? noteSchema.safeParse(parseJson(value)).data : undefined;
    if (note) notes.set(key, note);
  }
  return notes;
}

/** A move of the same pod that was noted and not made is replaced. */
export function withMove(
  note: MoveNote | undefined,
  about: Omit<MoveNote, "version" | "moves">,
  move: PodMove,
): MoveNote {
  const earlier = (note?.moves ?? []).filter(({ podUid }) => podUid !== move.podUid);
  return { version: VERSION, ...about, moves: [...earlier, move].slice(-MOST_MOVES) };
}

/** Changes one move, or with undefined takes it out. A note with none is no note. */
export function withChange(note: MoveNote, podUid: string, change: Partial<PodMove> | undefined): MoveNote | undefined {
  const moves = note.moves.flatMap((move) =>
    move.podUid !== podUid ? [move] : change ? [{ ...move, ...change }] : [],
  );
  return moves.length > 0 ? { ...note, moves } : undefined;
}

function latestAt({ moves }: MoveNote): number {
  return Math.max(...moves.map(({ at }) => at));
}

export function expiryOf(note: MoveNote): number {
  return latestAt(note) + (isFollowed(note) ? OPEN_NOTE_LIFE : NOTE_LIFE);
}

function isFollowed({ moves }: MoveNote): boolean {
  return moves.some((move) => isOpen(move) || move.taskResult);
}

export function machinesIn(note: MoveNote | undefined): string[] {
  return [...new Set(note?.moves.map(({ machine }) => machine))];
}

export function isOpen({ progress }: PodMove): boolean {
  return progress === "noted" || progress === "moved";
}

export function lastMoveOf(note: MoveNote | undefined, podName: string): LastMove | undefined {
  const ofName = note?.moves.filter(({ pod }) => pod === podName) ?? [];
  const last = ofName.at(-1);
  if (!last) return undefined;
  const { podUid, firstPodAt, machine, at, cause, stage, spent } = last;
  const count = ofName.filter((move) => move.firstPodAt === firstPodAt).length;
  return { podUid, firstPodAt, machine, at, cause, stage, spent, count, isOpen: isOpen(last) };
}

/**
 * The keys to delete so that a note fits: the oldest of whichever namespace has the most, those that are still followed
 * last. Undefined if that namespace is the note's own and has none to spare.
 */
export function roomFor(
  notes: ReadonlyMap<string, MoveNote>,
  key: string,
  note: MoveNote,
  now: number,
): string[] | undefined {
  const sized = [...new Map(notes).set(key, note)]
    .map(([name, one]) => ({
      name,
      namespace: one.namespace,
      at: latestAt(one),
      isFollowed: isFollowed(one),
      size: name.length + JSON.stringify(one).length,
    }))
    .sort((a, b) => Number(a.isFollowed) - Number(b.isFollowed) || a.at - b.at);
  const shares = new Map<string, number>();
  for (const { namespace, size } of sized) shares.set(namespace, (shares.get(namespace) ?? 0) + size);
  const evicted: string[] = [];
  while ([...shares.values()].reduce((sum, size) => sum + size, 0) > ALL_NOTES) {
    const [largest, share] = [...shares].reduce((most, next) => (next[1] > most[1] ? next : most));
    const oldest = sized.find(
      ({ name, namespace }) => namespace === largest && name !== key && !evicted.includes(name),
    );
    if (!oldest || (largest === note.namespace && (oldest.isFollowed || now < oldest.at + PROTECTED_FOR)))
      return undefined;
    evicted.push(oldest.name);
    shares.set(largest, share - oldest.size);
  }
  return evicted;
}

/** The machines that several steps have been moved off lately, with how many. */
export function sickMachines(notes: Iterable<MoveNote>, now: number): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { moves } of notes) {
    const made = moves.filter((move) => move.progress !== "noted" && move.at >= now - SICK.within);
    for (const machine of new Set(made.map((move) => move.machine)))
      counts.set(machine, (counts.get(machine) ?? 0) + 1);
  }
  return new Map([...counts].filter(([, steps]) => steps >= SICK.steps));
}

const movedSchema = z.object({
  version: z.literal(VERSION),
  avoids: z.array(z.string()),
  last: lastMoveSchema.optional(),
});

/** `stallwatch.io/moved`, which the webhook puts on a steered pod. `last` is the move that this pod is the result of. */
export function writeMoved(note: MoveNote, podName: string): string {
  const last = lastMoveOf(note, podName);
  return JSON.stringify({ version: VERSION, avoids: machinesIn(note), last: last?.isOpen ? last : undefined });
}

/** For the commands. The watchdog goes by the note, which no submitter can write. */
export function readMoved(annotations: Record<string, string>): z.infer<typeof movedSchema> | undefined {
  return movedSchema.safeParse(parseJson(annotations[keys.moved])).data;
}
