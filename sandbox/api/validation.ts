import { isSame, type KubeObject, type Pod, type PodSpec, preferredTermsOf } from "../objects.ts";
import { type Plural, resources } from "../resources.ts";
import { StatusError } from "../transport.ts";

const NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const KEY = /^([a-z0-9][-a-z0-9.]*\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/;
const LABEL_VALUE = /^([a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?)?$/;
const MICRO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)$/;
const ANNOTATIONS_LIMIT = 256 * 1024;
const OBJECT_LIMIT = 1.5 * 1024 * 1024;

export const invalid = (plural: Plural, name: string, problem: string): StatusError =>
  new StatusError(422, "Invalid", `${resources[plural].kind} "${name}" is invalid: ${problem}`);

/** The refusals of a real API server that a mistake of ours could meet. */
export function validate(plural: Plural, object: KubeObject, before?: KubeObject): void {
  const problem = metadataProblem(object, before) ?? kindProblem(plural, object, before);
  if (problem) throw invalid(plural, object.metadata.name, problem);
  if (plural === "leases") {
    const { acquireTime, renewTime } = (object.spec ?? {}) as Record<string, string | undefined>;
    const bad = [acquireTime, renewTime].find((time) => time && !MICRO_TIME.test(time));
    if (bad) throw new StatusError(400, "BadRequest", `parsing time "${bad}" as "2006-01-02T15:04:05.000000Z07:00"`);
  }
  if (Buffer.byteLength(JSON.stringify(object)) > OBJECT_LIMIT) {
    throw new StatusError(500, "", "etcdserver: request is too large");
  }
}

function metadataProblem({ metadata }: KubeObject, before?: KubeObject): string | undefined {
  const labels = Object.entries(metadata.labels ?? {});
  const annotations = Object.entries(metadata.annotations ?? {});
  if (!NAME.test(metadata.name)) return "metadata.name: must be a lowercase RFC 1123 subdomain";
  if (before && metadata.uid !== before.metadata.uid) return "metadata.uid: field is immutable";
  if (labels.some(([key, value]) => !KEY.test(key) || typeof value !== "string" || !LABEL_VALUE.test(value))) {
    return "metadata.labels: Invalid value";
  }
  if (annotations.some(([key, value]) => !KEY.test(key.toLowerCase()) || typeof value !== "string")) {
    return "metadata.annotations: Invalid value";
  }
  if (Buffer.byteLength(annotations.flat().join("")) > ANNOTATIONS_LIMIT) return "metadata.annotations: Too long";
  return undefined;
}

function kindProblem(plural: Plural, object: KubeObject, before?: KubeObject): string | undefined {
  if (plural === "events") {
    const { namespace } = (object.involvedObject ?? {}) as { namespace?: string };
    if ((namespace || "default") !== object.metadata.namespace)
      return "involvedObject.namespace: does not match event.namespace";
  }
  if (plural !== "pods") return undefined;
  const { spec } = object as Partial<Pod>;
  if (!spec?.containers?.length) return "spec.containers: Required value";
  const deadline = spec.activeDeadlineSeconds ?? Infinity;
  const old = (before as Pod | undefined)?.spec ?? spec;
  if (deadline < 1 || deadline > (old.activeDeadlineSeconds ?? Infinity)) {
    return "spec.activeDeadlineSeconds: must be at least 1, and no more than its previous value";
  }
  const fields = preferredTermsOf(spec).flatMap(({ preference }) => preference.matchFields ?? []);
  if (fields.some(({ values }) => values?.length !== 1)) return "spec.affinity: matchFields take exactly one value";
  if (!isSame(immutablePartOf(spec), immutablePartOf(old))) return "spec: pod updates may not change this field";
  return undefined;
}

function immutablePartOf(spec: PodSpec): object {
  const containers = spec.containers.map((container) => ({ ...container, image: undefined }));
  return { ...spec, containers, activeDeadlineSeconds: undefined, schedulingGates: undefined };
}
