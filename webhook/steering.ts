import { keys } from "../core/argo/names.ts";
import { expiryOf, lastMoveOf, machinesIn, type MoveNote, noteKeyOf, writeMoved } from "../core/decision/move-note.ts";
import { integer, isRecord, type Json, record, records, text } from "../core/json/fields.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Notes } from "./notes.ts";

/** What the webhook adds to a pod of a step that has been moved. */
export interface Steer {
  /** The value of `stallwatch.io/moved`. */
  moved: string;
  /** JSON Patch operations. None if the pod has the term already. */
  affinity: Json[];
}

const MOST_TERMS = 10;
const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

/** Keeps a moved step's pods off the machines that it has left. */
export class Steering {
  constructor(
    private readonly client: KubeClient,
    private readonly notes: Notes,
  ) {}

  /** Takes a pod's metadata, whose spec need not have been parsed. */
  noteOf(namespace: string, pod: Json): MoveNote | undefined {
    const { moves } = this.notes.current;
    const note = moves.size > 0 ? moves.get(noteKeyOf(pod) ?? "") : undefined;
    return note?.namespace === namespace && this.client.clock.now() < expiryOf(note) ? note : undefined;
  }

  steer(namespace: string, pod: Json): Steer | undefined {
    const note = this.noteOf(namespace, pod);
    const name = text(record(pod.metadata).name);
    return note && { moved: writeMoved(note, name), affinity: avoiding(record(pod.spec), machinesIn(note)) };
  }

  /** Tells the watchdog's dry run the UID of the pod that it knows to be moving. A webhook that cannot see the notes says nothing. */
  answerProbe(request: Json): Json[] | undefined {
    const pod = record(request.object);
    const { labels, annotations, name } = record(pod.metadata);
    const isProbe = request.operation === "UPDATE" && request.dryRun === true && keys.probe in record(labels);
    if (!isProbe || !this.notes.reflector.hasListed || !this.notes.reflector.isUnbroken) return undefined;
    const answer = lastMoveOf(this.noteOf(text(request.namespace), pod), text(name))?.podUid ?? "none";
    return [{ op: "add", path: "/metadata/annotations", value: { ...record(annotations), [keys.probe]: answer } }];
  }
}

/**
 * A preferred term beside the pod's own, which are kept. A required term could leave it no machine. A field selector takes
 * one value, and all those of a term must hold. A weight is at most 100, so the term is repeated to outweigh the pod's own.
 */
function avoiding({ affinity }: Json, machines: string[]): Json[] {
  const matchFields = machines.map((machine) => ({ key: "metadata.name", operator: "NotIn", values: [machine] }));
  const term = { weight: 100, preference: { matchFields } };
  const { nodeAffinity } = record(affinity);
  const preferred = record(nodeAffinity)[PREFERRED];
  const own = records(preferred).reduce((sum, { weight }) => sum + (integer(weight) ?? 0), 0);
  const times = Math.min(1 + Math.floor(Math.max(own, 0) / 50), MOST_TERMS);
  const add = (path: string, value: unknown): Json[] => [{ op: "add", path: `/spec/affinity${path}`, value }];
  if (!isRecord(affinity)) return add("", { nodeAffinity: { [PREFERRED]: [term] } });
  if (!isRecord(nodeAffinity)) return add("/nodeAffinity", { [PREFERRED]: [term] });
  if (!Array.isArray(preferred)) return add(`/nodeAffinity/${PREFERRED}`, [term]);
  // The API server calls again if another webhook has changed the pod.
  if (JSON.stringify(preferred).includes(JSON.stringify(matchFields))) return [];
  return Array.from({ length: times }, () => add(`/nodeAffinity/${PREFERRED}/-`, term)).flat();
}
