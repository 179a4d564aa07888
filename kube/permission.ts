import type { V1ResourceAttributes } from "@kubernetes/client-node";
import type { Target } from "../core/objects/resources.ts";

export interface Permission extends Target {
  verb: string;
}

export function permissionsTo(verbs: string[], target: Target): Permission[] {
  return verbs.map((verb) => ({ verb, ...target }));
}

/** How an access review names it. */
export function resourceAttributes({ verb, resource, subresource, namespace, name }: Permission): V1ResourceAttributes {
  return {
    verb,
    group: resource.apiVersion.split("/").at(-2) ?? "",
    resource: resource.plural,
    subresource,
    namespace,
    name,
  };
}

export function describePermission({ verb, resource, subresource, name, namespace }: Permission): string {
  const what = [resource.plural, subresource ?? name].filter(Boolean).join("/");
  return `${verb} ${what}${namespace ? ` in ${namespace}` : ""}`;
}
