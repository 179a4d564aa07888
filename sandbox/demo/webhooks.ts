import { argoLabels, keys } from "../../core/argo/names.ts";

/** The chart's MutatingWebhookConfiguration: new pods are stamped, and the watchdog's dry runs are answered. */
export function mutatingWebhooks(clientConfig: { url: string; caBundle?: string }): {
  metadata: { name: string };
  webhooks: object[];
} {
  const webhook = (name: string, operation: string, label: string): object => ({
    name: `${name}.stallwatch.io`,
    clientConfig,
    rules: [{ operations: [operation], apiGroups: [""], resources: ["pods"] }],
    namespaceSelector: { matchExpressions: [{ key: keys.mode, operator: "In", values: ["enforce", "observe"] }] },
    objectSelector: { matchExpressions: [{ key: label, operator: "Exists" }] },
    failurePolicy: "Ignore",
    timeoutSeconds: 3,
  });
  const webhooks = [webhook("stamp", "CREATE", argoLabels.workflow), webhook("probe", "UPDATE", keys.probe)];
  return { metadata: { name: "stallwatch" }, webhooks };
}
