/** RBAC may allow a patch that admission then refuses: OpenShift checks the SCC again, and a quota may charge for it. */
import { enforcing } from "../../../core/argo/mark.ts";
import { argoLabels, keys } from "../../../core/argo/names.ts";
import { type Json, record, records, text } from "../../../core/json/fields.ts";
import { pods, type Target } from "../../../core/objects/resources.ts";
import { hasStatus, messageOf } from "../../../kube/api-error.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { DRY_RUN, NAMESPACES_TO_TRY } from "./admission.ts";
import { fail, ok, type Result, skipped, warn } from "./finding.ts";
import type { Release } from "./release.ts";

export interface Clients {
  client: KubeClient;
  /** A client whose requests impersonate that user. */
  as: (user: string) => KubeClient;
}

/** The same fields as the watchdog's own writes. */
const MARK = {
  metadata: {
    labels: { [keys.enforcing]: enforcing.active, [argoLabels.completed]: "true" },
    annotations: { [keys.verdict]: "{}" },
  },
};
const STOP = { spec: { activeDeadlineSeconds: 1 } };

/** One result for each namespace that has a pod to try. Every patch is a dry run. */
export async function checkMarking(clients: Clients, release: Release, optedIn: string[]): Promise<Result[]> {
  if (!release.watchdog) return [];
  const account = `system:serviceaccount:${release.namespace}:${release.watchdog.account}`;
  const results: Result[] = [];
  for (const namespace of optedIn) {
    if (results.length === NAMESPACES_TO_TRY) break;
    const pod = await workflowPodIn(clients.client, namespace);
    if (!pod) continue;
    const result = await tryPatches(clients.as(account), pod, "as the watchdog's account").catch((error: unknown) => {
      if (!isAboutRights(error, "impersonate")) throw error;
      return tryPatches(clients.client, pod, "with your own rights, since you may not impersonate the watchdog");
    });
    if (result) results.push(result);
  }
  const none = "no namespace that has opted in has an unfinished workflow pod to try a patch on";
  return results.length > 0 ? results : [skipped(none, "run stallwatch doctor again while a workflow runs")];
}

/** A pending one if there is any, since those are the ones that the watchdog marks. */
async function workflowPodIn(client: KubeClient, namespace: string): Promise<Target | undefined> {
  const labelSelector = `${argoLabels.workflow},${argoLabels.completed}!=true`;
  for (const phase of ["Pending", "Running"]) {
    const query = { labelSelector, fieldSelector: `status.phase=${phase}`, limit: 1 };
    const [pod] = records((await client.get({ resource: pods, namespace }, { query }))?.items);
    if (pod) return { resource: pods, namespace, name: text(record(pod.metadata).name) };
  }
  return undefined;
}

/** Undefined if the pod has gone meanwhile. A refusal by RBAC is thrown: it says nothing of admission. */
async function tryPatches(client: KubeClient, pod: Target, how: string): Promise<Result | undefined> {
  const subject = (what: string): string => `a dry-run patch of ${what} on ${pod.namespace}/${pod.name}, ${how},`;
  const fix = "have the policy, quota or SCC that it names admit the watchdog's updates of workflow pods";
  const tries: [string, Json, typeof fail][] = [
    ["labels and annotations", MARK, fail],
    // The watchdog can fail a step without it, but then cannot keep the pod from starting later.
    ["activeDeadlineSeconds", STOP, warn],
  ];
  for (const [what, patch, report] of tries) {
    try {
      await client.patch(pod, patch, DRY_RUN);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      if (!hasStatus(error, 400, 403, 422) || isAboutRights(error, "impersonate") || isAboutRights(error, "patch"))
        throw error;
      return report(`${subject(what)} was refused: ${messageOf(error)}`, fix);
    }
  }
  return ok(`${subject("the watchdog's fields")} was admitted`);
}

function isAboutRights(error: unknown, verb: string): boolean {
  return hasStatus(error, 403) && error.message.includes(`cannot ${verb} resource`);
}
