import { StatusError } from "./transport.ts";

const ARGO = "argoproj.io/v1alpha1";
const ADMISSION = "admissionregistration.k8s.io/v1";

/** Every kind that the simulated API server knows. */
export const resources = {
  pods: { apiVersion: "v1", kind: "Pod", namespaced: true },
  events: { apiVersion: "v1", kind: "Event", namespaced: true },
  namespaces: { apiVersion: "v1", kind: "Namespace", namespaced: false },
  nodes: { apiVersion: "v1", kind: "Node", namespaced: false },
  resourcequotas: { apiVersion: "v1", kind: "ResourceQuota", namespaced: true },
  configmaps: { apiVersion: "v1", kind: "ConfigMap", namespaced: true },
  secrets: { apiVersion: "v1", kind: "Secret", namespaced: true },
  leases: { apiVersion: "coordination.k8s.io/v1", kind: "Lease", namespaced: true },
  workflows: { apiVersion: ARGO, kind: "Workflow", namespaced: true },
  workflowtasksets: { apiVersion: ARGO, kind: "WorkflowTaskSet", namespaced: true },
  workflowtaskresults: { apiVersion: ARGO, kind: "WorkflowTaskResult", namespaced: true },
  mutatingwebhookconfigurations: { apiVersion: ADMISSION, kind: "MutatingWebhookConfiguration", namespaced: false },
  validatingwebhookconfigurations: { apiVersion: ADMISSION, kind: "ValidatingWebhookConfiguration", namespaced: false },
  selfsubjectaccessreviews: {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SelfSubjectAccessReview",
    namespaced: false,
  },
};

export type Plural = keyof typeof resources;

export interface Address {
  plural: Plural;
  namespace?: string;
  name?: string;
  subresource?: string;
}

export const isCustom = (plural: Plural): boolean => resources[plural].apiVersion === ARGO;

/** Its status is written through a subresource, and only there. */
export const hasStatus = (plural: Plural): boolean => plural === "pods" || plural === "workflowtasksets";

export function pathOf({ plural, namespace, name, subresource }: Address): string {
  const { apiVersion } = resources[plural];
  const root = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
  return [root, namespace && `namespaces/${namespace}`, plural, name, subresource].filter(Boolean).join("/");
}

export const notSimulated = (what: string): StatusError =>
  new StatusError(501, "NotImplemented", `the simulated API server does not serve ${what}`);

const PATH = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;

export function addressOf(path: string): Address {
  const [, core, grouped, namespace, plural = "", name, subresource] = PATH.exec(path) ?? [];
  const resource = Object.hasOwn(resources, plural) ? resources[plural as Plural] : undefined;
  const isServed =
    resource !== undefined &&
    resource.apiVersion === (core ?? grouped) &&
    (resource.namespaced ? namespace !== undefined || name === undefined : namespace === undefined) &&
    (subresource === undefined || (hasStatus(plural as Plural) && subresource === "status"));
  if (!isServed) throw notSimulated(path);
  const decode = (segment?: string): string | undefined => segment && decodeURIComponent(segment);
  return { plural: plural as Plural, namespace: decode(namespace), name: decode(name), subresource };
}
