import { taskResults, taskSets, workflows } from "../core/argo/names.ts";
import { ignoring } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { describePermission, type Permission, permissionsTo } from "../kube/permission.ts";
import { events, namespaces, pods } from "../core/objects/resources.ts";
import { sharedRead } from "../kube/shared-read.ts";

/** Without all of these an enforcement could be left half done. */
export const toFailAStep: Permission[] = [
  ...permissionsTo(["get", "patch"], { resource: pods }),
  ...permissionsTo(["patch"], { resource: pods, subresource: "status" }),
  ...permissionsTo(["patch"], { resource: workflows }),
  ...permissionsTo(["create", "patch"], { resource: taskResults }),
];

/** For a step with no pod. Argo may create one at the last moment, which is then stopped like any other. */
export const toFailPodless: Permission[] = [...toFailAStep, ...permissionsTo(["list"], { resource: pods })];

const onTaskSets: Permission[] = permissionsTo(["get", "patch"], { resource: taskSets });
export const toFailTasks: Permission[] = [
  ...permissionsTo(["get", "patch", "delete"], { resource: pods }),
  ...permissionsTo(["patch"], { resource: workflows }),
  ...onTaskSets,
];

export const toPatchAPod: Permission[] = permissionsTo(["get", "patch"], { resource: pods });
export const toMoveAPod: Permission[] = [
  ...permissionsTo(["get", "patch", "delete"], { resource: pods }),
  ...permissionsTo(["patch"], { resource: taskResults }),
];

/** What the watchdog needs wherever it watches. */
export const readPermissions: Permission[] = [
  ...permissionsTo(["list", "watch"], { resource: pods }),
  ...permissionsTo(["list", "watch"], { resource: events }),
  ...permissionsTo(["list", "watch"], { resource: namespaces }),
  ...permissionsTo(["get", "list"], { resource: workflows }),
];

/** What it needs in each namespace that has opted in. */
export const writePermissions: Permission[] = [
  ...toFailAStep,
  ...onTaskSets,
  ...permissionsTo(["delete"], { resource: pods }),
  ...permissionsTo(["create", "patch"], { resource: events }),
];

/** A full set is remembered for longer: a permission that is then taken away ends in an undo like any other error. */
const ANSWER_LIFE = { complete: 600_000, lacking: 1000 };

/** Gives the permissions that are lacking in a namespace. It is asked before the first write, which leaves the workflow as it was. */
export function permissionCheck(client: KubeClient, needed: Permission[]): (namespace: string) => Promise<string[]> {
  const life = (lacking: string[]): number => (lacking.length > 0 ? ANSWER_LIFE.lacking : ANSWER_LIFE.complete);
  return sharedRead(client.localClock, life, async (namespace) => {
    const asked = needed.map(({ verb, ...target }) => client.may(verb, { ...target, namespace }));
    // A cluster that will not answer the question may still allow the writes.
    const allowed = await Promise.all(asked).catch(ignoring(403, 404, 405, 501));
    return needed.filter((_, index) => allowed?.[index] === false).map(describePermission);
  });
}
