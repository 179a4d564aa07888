import { keys } from "../../../core/argo/names.ts";
import { policyOf, stampFor } from "../../../core/policy/policy.ts";
import { defaultRules } from "../../../core/policy/rules.ts";
import type { KubeObject, Pod } from "../../../sandbox/objects.ts";
import { readRecording } from "../../../sandbox/recordings.ts";

/** What differs between copies of a recorded object. */
export interface Blanks {
  /** The pod's, and its Workflow's. */
  name: string;
  namespace: string;
  podUid: string;
  workflowUid: string;
  machine: string;
  time: string;
  version: string;
}

export interface Template {
  type: string;
  /** As it was recorded, to choose by. */
  object: KubeObject;
  /** JSON text. Joining strings is far cheaper than building objects, so the generator keeps ahead of its reader. */
  fill(blanks: Blanks): string;
}

/** Serial numbers: the crowd's begin at 0, then come the sandbox's steps and the traffic's. */
export const [FIRST_STEP, FIRST_PASSING_STEP] = [2 ** 28, 2 ** 32];
export const NAMESPACES = 100;
/** Beside the teams' namespaces, which all enforce: one more that does, and one with no label. */
export const [BYSTANDER, NOT_OPTED_IN] = ["bystander", "outside"];
const MACHINES = 5000;

export const namespaceOf = (serial: number): string => `team-${serial % NAMESPACES}`;

export function blanksOf(serial: number, time: string, version: number, namespace = namespaceOf(serial)): Blanks {
  const tail = serial.toString(16).padStart(12, "0");
  return {
    name: `nightly-report-${tail}`,
    namespace,
    podUid: `10000000-0000-4000-8000-${tail}`,
    workflowUid: `20000000-0000-4000-8000-${tail}`,
    machine: `machine-${serial % MACHINES}`,
    time,
    version: String(version),
  };
}

/** The serial number of the name or the UID that a text holds. */
export function serialIn(text: string): number | undefined {
  const tail = /(?:nightly-report|[12]0000000-0000-4000-8000)-([0-9a-f]{12})/.exec(text)?.[1];
  return tail === undefined ? undefined : parseInt(tail, 16);
}

/** These overrides, and the stamp that the webhook would add to a pod that has them. */
export function stamped(overrides: Record<string, string> = {}): Record<string, string> {
  return { ...overrides, [keys.policy]: stampFor(policyOf(defaultRules, { pod: overrides })) };
}

/** Every change in a recording, with `annotations` added to its pod. `listed` leaves the kind out, as a list does. */
export function templatesOf(
  recording: string,
  annotations: Record<string, string>,
  listed = false,
  reshape = (object: KubeObject): KubeObject[] => [object],
): Template[] {
  const changes = readRecording(recording);
  const { metadata } = changes.find(({ object }) => object.kind === "Pod")!.object as Pod;
  const words: [string | RegExp, string][] = [
    [metadata.uid!, "§podUid§"],
    [metadata.ownerReferences![0]!.uid!, "§workflowUid§"],
    [new RegExp(`(?<=["/])${metadata.name}(?=[". ])`, "g"), "§name§"],
    ['"namespace":"default"', '"namespace":"§namespace§"'],
    ["lab-node", "§machine§"],
    [/2\d{3}-\d\d-\d\dT[\d:.]+Z/g, "§time§"],
  ];
  const reshaped = changes.flatMap(({ type, object }) => reshape(object).map((one) => ({ type, object: one })));
  return reshaped.map(({ type, object }) => {
    const copy = structuredClone(object);
    copy.metadata.resourceVersion = "§version§";
    if (copy.kind === "Pod") Object.assign(copy.metadata.annotations!, annotations);
    const source = JSON.stringify(listed ? { ...copy, kind: undefined, apiVersion: undefined } : copy);
    const marked = words.reduce((text, [word, blank]) => text.replaceAll(word, blank), source);
    // A copy through bytes makes each piece a one-byte string, like the JSON of a real server.
    const pieces = marked.split("§").map((piece) => Buffer.from(piece).toString());
    const fill = (blanks: Blanks): string =>
      pieces.reduce((text, piece, at) => text + (at % 2 === 0 ? piece : blanks[piece as keyof Blanks]));
    return { type, object, fill };
  });
}

export const isPod = ({ object }: Template): boolean => object.kind === "Pod";

export const isPodEvent = ({ object }: Template): boolean =>
  (object as { involvedObject?: { kind: string } }).involvedObject?.kind === "Pod";
