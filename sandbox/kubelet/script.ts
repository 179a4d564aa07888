import { type KubeObject, type Pod, type PodStatus, timestamp } from "../objects.ts";
import { readRecording } from "../recordings.ts";

/** One recorded change to a pod's status or to an Event about it. */
export interface Frame {
  /** Since the pod was created. */
  offset: number;
  /** The status or the Event, as JSON. */
  text: string;
  isBound: boolean;
  event?: { id: string; reason: string; isAboutMain: boolean };
}

export interface Script {
  frames: Frame[];
  createdAt: number;
}

interface RecordedEvent extends KubeObject {
  reason: string;
  involvedObject: { uid: string; fieldPath?: string };
}

const scripts = new Map<string, Script>();

/** The story of a recording's first pod. */
export function scriptOf(recording: string): Script {
  const known = scripts.get(recording);
  if (known) return known;
  const changes = readRecording(recording);
  const first = changes.find(({ object }) => object.kind === "Pod")!;
  const { uid, creationTimestamp = "" } = first.object.metadata;
  const frames: Frame[] = [];
  let isBound = false;
  for (const { at, object } of changes) {
    const offset = Math.max(Date.parse(at) - Date.parse(first.at), 0);
    if (object.kind === "Pod" && object.metadata.uid === uid) {
      isBound = Boolean((object as Pod).spec.nodeName);
      frames.push({ offset, isBound, text: JSON.stringify(object.status) });
    } else if (object.kind === "Event" && (object as RecordedEvent).involvedObject.uid === uid) {
      const { metadata, involvedObject, ...rest } = object as RecordedEvent;
      const { fieldPath } = involvedObject;
      const event = {
        id: metadata.name.slice(-8),
        reason: rest.reason,
        isAboutMain: fieldPath === "spec.containers{main}",
      };
      frames.push({ offset, isBound, event, text: JSON.stringify({ ...rest, involvedObject: { fieldPath } }) });
    }
  }
  const script = { frames, createdAt: Date.parse(creationTimestamp) };
  scripts.set(recording, script);
  return script;
}

/** The last statuses that show a failed pull and its back-off, if there are any. */
export const pullStates = (frames: Frame[]): Frame[] =>
  ["ErrImagePull", "ImagePullBackOff"].flatMap(
    (reason) => frames.findLast(({ event, text }) => !event && text.includes(`"reason":"${reason}"`)) ?? [],
  );

/** Not 1970, which is when the runtime says that a container started if it never did. */
const TIME = String.raw`2\d{3}-\d\d-\d\dT[\d:.]+Z`;

/** Gives a function that puts a status's times on a kubelet's clock. A time stays as it was first written. */
export function restamping(): (status: PodStatus, skew: number) => PodStatus {
  const written = new Map<string, string>();
  const pattern = new RegExp(TIME, "g");
  return (status, skew) => {
    const text = JSON.stringify(status).replace(pattern, (time) =>
      written.getOrInsertComputed(time, () => (skew === 0 ? time : timestamp(Date.parse(time) + skew))),
    );
    const restamped = JSON.parse(text) as PodStatus;
    // The API server dates the binding.
    const conditions = restamped.conditions?.map((one, at) =>
      one.type === "PodScheduled" ? status.conditions![at]! : one,
    );
    return conditions ? { ...restamped, conditions } : restamped;
  };
}

/** Gives a function that reads a frame with other words, and with its times moved but never into the future. */
export function retelling(
  words: Record<string, string | undefined>,
  shift: number,
): (frame: Frame, now: number) => unknown {
  const escaped = Object.keys(words).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp([`(${TIME})`, ...escaped].join("|"), "g");
  return ({ text }, now) =>
    JSON.parse(
      text.replace(pattern, (found, time?: string) => {
        if (!time) return words[found] ?? found;
        const moved = Math.min(Date.parse(time) + shift, now);
        return time.includes(".") ? new Date(moved).toISOString().replace("Z", "000Z") : timestamp(moved);
      }),
    ) as unknown;
}
