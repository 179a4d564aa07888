import * as z from "zod";
import { type Json, parseJson } from "../json/fields.ts";
import type { Container, Pod } from "../objects/pod.ts";
import { keys } from "./names.ts";

/**
 * Argo ends a sidecar by running `kill` in it, and gives up in silence if it cannot. A kubelet stops any container whose
 * image has changed, and cannot start one whose image has no valid name. Argo then judges the pod as it would have.
 */
export const STOPPED_IMAGE = "stallwatch.invalid/MainFinished";

const VERSION = 1;
/** On top of the grace periods. */
const STOP_TIME = 3 * 60_000;

/** `stallwatch.io/cure`. It goes in the same write as the images, so there is nothing to finish after a crash. */
const stoppingSchema = z.object({
  version: z.literal(VERSION),
  podUid: z.string(),
  at: z.iso.datetime(),
  /** If the pod has not ended by then, the sidecars that still run get their images back. */
  undoAt: z.iso.datetime(),
  images: z.record(z.string(), z.string()),
  isUndone: z.boolean().optional(),
});

export type Stopping = z.infer<typeof stoppingSchema>;

/** Undefined unless stallwatch has begun to stop this very pod's sidecars. */
export function readStopping(pod: Pod): Stopping | undefined {
  const annotation = pod.annotations[keys.cure];
  const stopping = annotation === undefined ? undefined : stoppingSchema.safeParse(parseJson(annotation)).data;
  return stopping?.podUid === pod.uid ? stopping : undefined;
}

/** Once main and `wait` have ended, what keeps the pod going. The kubelet stops native sidecars itself. */
export function lingeringSidecars({ containers }: Pod): Container[] {
  return containers.filter(({ kind, state }) => kind === "regular" && state !== "terminated");
}

/** A strategic merge patch. The kubelet stops one container at a time, and gives each the pod's grace period. */
export function stopSidecarsPatch(pod: Pod, now: number): Json {
  const sidecars = lingeringSidecars(pod);
  const stopping: Stopping = {
    version: VERSION,
    podUid: pod.uid,
    at: new Date(now).toISOString(),
    undoAt: new Date(now + sidecars.length * pod.gracePeriod + STOP_TIME).toISOString(),
    images: Object.fromEntries(sidecars.map(({ name, image }) => [name, image])),
  };
  return imagesPatch(
    pod,
    stopping,
    sidecars.map(({ name }) => ({ name, image: STOPPED_IMAGE })),
  );
}

/** Likewise. A sidecar that has stopped keeps the invalid name, or the kubelet would start it again. */
export function restoreSidecarsPatch(pod: Pod, stopping: Stopping): Json {
  const running = lingeringSidecars(pod).filter(({ state, image }) => state === "running" && image === STOPPED_IMAGE);
  const containers = running.map(({ name }) => ({ name, image: stopping.images[name] }));
  return imagesPatch(pod, { ...stopping, isUndone: true }, containers);
}

function imagesPatch({ uid, resourceVersion }: Pod, stopping: Stopping, containers: Json[]): Json {
  const metadata = { uid, resourceVersion, annotations: { [keys.cure]: JSON.stringify(stopping) } };
  return containers.length > 0 ? { metadata, spec: { containers } } : { metadata };
}
