import { type Json, record, records, text } from "../json/fields.ts";
import { placementOf } from "./placement.ts";

/** What ties a bound pod to its machine. It is read only from a pod that is about to be moved. */
export interface Mobility {
  placement: string;
  /** Its creator set `nodeName`. */
  isPinned: boolean;
  /** The scheduler or label that shows a queue or a gang to have admitted it. */
  queue: string | undefined;
  /** Labels in which another machine must agree with its own. */
  topology: string[];
}

/** Those of Kueue, Volcano, coscheduling, YuniKorn, Koordinator, Run:ai, KAI and Armada. */
const QUEUE_KEY =
  /kueue\.x-k8s\.io|volcano\.sh|scheduling\.(x-|sigs\.)?k8s\.io|yunikorn|gang\.|pod-?group|run\.?ai|kai\.scheduler|armada/i;
/** GKE's are profiles of the default one. Any other may keep a queue. */
const PLAIN_SCHEDULER = /^(|default-scheduler|gke\.io\/.*)$/;
const ZONE = "topology.kubernetes.io/zone";

export function mobilityOf(rawPod: Json): Mobility {
  const [metadata, spec] = [record(rawPod.metadata), record(rawPod.spec)];
  const keys = [...Object.keys(record(metadata.labels)), ...Object.keys(record(metadata.annotations))];
  const scheduler = text(spec.schedulerName);
  const gang = ["workloadRef", "schedulingGroup"].find((field) => spec[field]);
  const together = records(record(record(spec.affinity).podAffinity).requiredDuringSchedulingIgnoredDuringExecution);
  const hasClaim = records(spec.volumes).some((volume) => volume.persistentVolumeClaim);
  return {
    placement: placementOf(spec),
    // A binding records no manager for the field.
    isPinned: records(metadata.managedFields).some(
      ({ fieldsV1 }) => "f:nodeName" in record(record(fieldsV1)["f:spec"]),
    ),
    queue: (PLAIN_SCHEDULER.test(scheduler) ? gang : scheduler) ?? keys.find((key) => QUEUE_KEY.test(key)),
    topology: [...together.map(({ topologyKey }) => text(topologyKey)), ...(hasClaim ? [ZONE] : [])],
  };
}
