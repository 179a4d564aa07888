/** Both webhooks fail open, so only a request that goes through the API server shows that they work. Nothing is stored. */
import type { V1Namespace, V1Pod } from "@kubernetes/client-node";
import { argoLabels, keys } from "../../../core/argo/names.ts";
import { type Json, record, stringMap } from "../../../core/json/fields.ts";
import { hasStatus, messageOf } from "../../../kube/api-error.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { namespaces, pods } from "../../../core/objects/resources.ts";
import { fail, ok, type Result, skipped } from "./finding.ts";
import { logsCommand, type Release } from "./release.ts";

const PROBE = "stallwatch-doctor";
export const DRY_RUN = { query: { dryRun: "All" } };
/** A namespace's quota or another admission policy may refuse the pod. */
export const NAMESPACES_TO_TRY = 5;

export async function checkStamping(client: KubeClient, release: Release, optedIn: string[]): Promise<Result[]> {
  let result = skipped("no namespace has opted in, so there is nowhere to try a pod", "opt one in");
  for (const namespace of optedIn.slice(0, NAMESPACES_TO_TRY)) {
    try {
      const pod = await client.create({ resource: pods, namespace }, probePod(), DRY_RUN);
      return stringMap(record(pod.metadata).annotations)[keys.policy]
        ? [ok(`a dry-run pod in ${namespace} was stamped`)]
        : [fail(`a dry-run pod in ${namespace} was not stamped`, reachAdvice(release))];
    } catch (error) {
      if (!hasStatus(error, 400, 403, 404, 422)) throw error;
      const fix = "run stallwatch doctor as someone who may create pods in a namespace that has opted in";
      result = skipped(`a dry-run pod in ${namespace} was refused: ${messageOf(error)}`, fix);
    }
  }
  return [result];
}

export async function checkValidation(client: KubeClient, release: Release): Promise<Result[]> {
  const metadata = { generateName: `${PROBE}-`, labels: { [keys.mode]: "not-a-mode" } };
  try {
    await client.create(
      { resource: namespaces },
      { apiVersion: "v1", kind: "Namespace", metadata } satisfies V1Namespace,
      DRY_RUN,
    );
    return [fail("a dry-run Namespace with a bad mode was let through", reachAdvice(release))];
  } catch (error) {
    if (/admission webhook "[^"]*stallwatch\.io" denied/.test(messageOf(error)))
      return [ok("a dry-run Namespace with a bad mode was refused")];
    if (!hasStatus(error, 400, 403, 422)) throw error;
    const fix = "run stallwatch doctor as someone who may create namespaces";
    return [skipped(`something else refused the dry-run Namespace: ${messageOf(error)}`, fix)];
  }
}

function reachAdvice(release: Release): string {
  return (
    `the API server does not reach or trust the webhook. If its replicas and certificate are in order, open port ` +
    `${release.webhook?.flags.port ?? 10250} to the control plane in firewalls and NetworkPolicies, or set ` +
    `webhook.hostNetwork (on Fargate, a webhook.port other than 10250); and read ${logsCommand(release, release.webhook, "webhook")}`
  );
}

/** It passes the `restricted` level, and a quota that demands requests and limits. */
function probePod(): Json {
  const amounts = { cpu: "100m", memory: "64Mi" };
  const container = {
    name: "main",
    image: "registry.k8s.io/pause:3.10",
    resources: { requests: amounts, limits: amounts },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { generateName: `${PROBE}-`, labels: { [argoLabels.workflow]: PROBE } },
    spec: {
      restartPolicy: "Never",
      automountServiceAccountToken: false,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      containers: [container],
    },
  } satisfies V1Pod;
}
