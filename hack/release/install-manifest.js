import { dump, loadAll } from "js-yaml";
import { run } from "./run.js";

const NAME = "stallwatch";
/** The first with the webhooks' matchConditions, without which each of Argo's status updates would call the webhook. */
const KUBERNETES = "1.28";

const HEADER = `# stallwatch with the chart's defaults, in the namespace ${NAME}, for Kubernetes ${KUBERNETES} or later.
#
# Install and upgrade with \`kubectl apply -f\`. That keeps the certificates, the caBundles and a pause, which this file
# leaves unset. \`kubectl replace\` would wipe them. Whatever the file does set is put back, the ConfigMap
# ${NAME}-policy included, so make your changes in a copy of the file and not on the cluster.
#
# To uninstall, run \`stallwatch drain\` and then \`kubectl delete -f\`, which deletes the namespace too.
`;

/** @type {(metadata?: { labels?: Record<string, string> }) => void} Helm does not manage these objects. */
function dropHelmLabels(metadata) {
  delete metadata?.labels?.["app.kubernetes.io/managed-by"];
  delete metadata?.labels?.["helm.sh/chart"];
}

/** @type {(chart: string) => string} The chart's objects in Helm's order of installation, after their Namespace. */
export function installManifest(chart) {
  const flags = ["--namespace", NAME, "--kube-version", `${KUBERNETES}.0`, "--no-hooks"];
  const objects = loadAll(run("helm", ["template", NAME, chart, ...flags])).filter(Boolean);
  for (const { metadata, spec } of objects) [metadata, spec?.template?.metadata].forEach(dropHelmLabels);
  const namespace = { apiVersion: "v1", kind: "Namespace", metadata: { name: NAME } };
  return [HEADER, ...[namespace, ...objects].map((one) => dump(one, { lineWidth: -1 }))].join("---\n");
}
