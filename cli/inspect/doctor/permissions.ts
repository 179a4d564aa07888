import type { V1SubjectAccessReview } from "@kubernetes/client-node";
import { record } from "../../../core/json/fields.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { describePermission, type Permission, permissionsTo, resourceAttributes } from "../../../kube/permission.ts";
import { workflows } from "../../../core/argo/names.ts";
import {
  configMaps,
  leases,
  machines,
  mutatingWebhooks,
  namespaces,
  type Resource,
  secrets,
  validatingWebhooks,
} from "../../../core/objects/resources.ts";
import { fail, listOf, ok, type Result, warn } from "./finding.ts";
import { type Component, type Release, restoreAdvice, scopeOf } from "./release.ts";

const subjectAccessReviews: Resource = { apiVersion: "authorization.k8s.io/v1", plural: "subjectaccessreviews" };

/** Of the watchdog, in each namespace where workflows run. */
export interface Needs {
  permissions: readonly Permission[];
}

export async function checkPermissions(
  client: KubeClient,
  release: Release,
  { permissions: work }: Needs,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const name of ["webhook", "watchdog"] as const) {
    const component = release[name];
    if (!component) continue;
    const needed = neededBy(
      release,
      component,
      name === "watchdog" ? work : permissionsTo(["get"], { resource: workflows }),
    );
    const lacking = await lackingOf(client, release.namespace, component, needed);
    results.push(
      lacking.length === 0
        ? ok(`the ${name}'s account has all ${needed.length} permissions that it needs`)
        : fail(`the ${name}'s account, ${component.account}, may not ${listOf(lacking)}`, restoreAdvice(release)),
    );
  }
  return [...results, ...(await checkMachines(client, release))];
}

function inScope(release: Release, permissions: readonly Permission[]): Permission[] {
  return (scopeOf(release) ?? [undefined]).flatMap((namespace) => permissions.map((one) => ({ ...one, namespace })));
}

/** The watchdog works without them, and says less. */
async function checkMachines(client: KubeClient, { watchdog, namespace }: Release): Promise<Result[]> {
  if (!watchdog) return [];
  const wanted = permissionsTo(["get", "list"], { resource: machines });
  const lacking = await lackingOf(client, namespace, watchdog, wanted);
  if (lacking.length === 0) return [];
  return [
    warn(
      `the watchdog's account, ${watchdog.account}, may not ${listOf(lacking)}, so a pod that no Kubernetes node could hold may wait for ever, and none is moved`,
      "upgrade the release with watchdog.readNodes=true",
    ),
  ];
}

function neededBy(release: Release, component: Component, work: readonly Permission[]): Permission[] {
  const { flags } = component;
  const named = (flag: string, verbs: string[], resource: Resource, namespace?: string): Permission[] =>
    flags[flag] ? permissionsTo(verbs, { resource, namespace, name: flags[flag] }) : [];
  const keep = ["get", "list", "watch", "patch"];
  const namespaced = work.filter(({ resource }) => resource !== namespaces);
  return [
    ...inScope(release, namespaced),
    ...permissionsTo(["list", "watch"], { resource: namespaces }),
    ...named("lease", ["get", "patch"], leases, release.namespace),
    // The webhook reads it only for moves, which steering.ts checks.
    ...named("state", component === release.watchdog ? ["list", "watch", "patch"] : [], configMaps, release.namespace),
    ...named("tls-secret", keep, secrets, release.namespace),
    ...named("webhook-configuration", keep, mutatingWebhooks),
    ...named("webhook-configuration", keep, validatingWebhooks),
  ];
}

/** In words. `home` is the namespace of the component's account. */
export async function lackingOf(
  client: KubeClient,
  home: string,
  component: Component,
  needed: readonly Permission[],
): Promise<string[]> {
  const granted = await Promise.all(needed.map((one) => isGranted(client, home, component, one)));
  return needed.filter((_, index) => !granted[index]).map(describePermission);
}

async function isGranted(
  client: KubeClient,
  home: string,
  { account }: Component,
  permission: Permission,
): Promise<boolean> {
  const spec = {
    user: `system:serviceaccount:${home}:${account}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${home}`, "system:authenticated"],
    resourceAttributes: resourceAttributes(permission),
  };
  const review = {
    apiVersion: subjectAccessReviews.apiVersion,
    kind: "SubjectAccessReview",
    spec,
  } satisfies V1SubjectAccessReview;
  return record((await client.create({ resource: subjectAccessReviews }, review)).status).allowed === true;
}
