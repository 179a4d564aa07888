export interface Resource {
  /** `v1`, or a group and version. */
  apiVersion: string;
  plural: string;
}

/** Names a collection, one object or a subresource. Without a namespace it is cluster-wide. */
export interface Target {
  resource: Resource;
  namespace?: string;
  name?: string;
  subresource?: string;
}

export type Query = Record<string, string | number | boolean | undefined>;

/** A model of @kubernetes/client-node as JSON. The models type timestamps as `Date`, and JSON has strings. */
export type Serialized<Model> = Model extends Date ? string : { [Key in keyof Model]: Serialized<Model[Key]> };

export const pods: Resource = { apiVersion: "v1", plural: "pods" };
export const events: Resource = { apiVersion: "v1", plural: "events" };
export const namespaces: Resource = { apiVersion: "v1", plural: "namespaces" };
export const machines: Resource = { apiVersion: "v1", plural: "nodes" };
export const configMaps: Resource = { apiVersion: "v1", plural: "configmaps" };
export const secrets: Resource = { apiVersion: "v1", plural: "secrets" };
export const leases: Resource = { apiVersion: "coordination.k8s.io/v1", plural: "leases" };
export const accessReviews: Resource = { apiVersion: "authorization.k8s.io/v1", plural: "selfsubjectaccessreviews" };
export const mutatingWebhooks: Resource = {
  apiVersion: "admissionregistration.k8s.io/v1",
  plural: "mutatingwebhookconfigurations",
};
export const validatingWebhooks: Resource = {
  apiVersion: "admissionregistration.k8s.io/v1",
  plural: "validatingwebhookconfigurations",
};

export function pathOf({ resource, namespace, name, subresource }: Target, query: Query = {}): string {
  const root = resource.apiVersion === "v1" ? "/api/v1" : `/apis/${resource.apiVersion}`;
  const segments = [...(namespace ? ["namespaces", namespace] : []), resource.plural, name, subresource];
  const path = [root, ...segments.filter((segment) => segment !== undefined).map(encodeSegment)].join("/");
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    value === undefined || value === "" ? [] : [`${key}=${encodeURIComponent(value)}`],
  );
  return pairs.length === 0 ? path : `${path}?${pairs.join("&")}`;
}

/** Names can come from fields that a submitter wrote, and must not lead to another object or to the collection. */
function encodeSegment(segment: string): string {
  if (/^\.{0,2}$/.test(segment)) throw new Error(`"${segment}" cannot be the name of an object`);
  return encodeURIComponent(segment);
}

/** A field selector for pods. */
export const UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed";
