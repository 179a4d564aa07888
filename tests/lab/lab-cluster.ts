import { systemClock } from "../../kube/clock.ts";
import { ArgoModel, type ArgoOptions } from "../../sandbox/argo/argo-model.ts";
import { Client } from "../../sandbox/client.ts";
import type { Cluster } from "../support/cluster.ts";
import { apply, createNamespace, kubectl, labTransport, readKubernetesVersion, removeNamespaces } from "./lab.ts";
import { startArgo } from "./real-argo.ts";

/** The real API server and kubelet, under the model of Argo, the controller in ARGO_BIN_DIR, or neither. */
export async function labCluster(argo: "model" | "real" | "none", options: ArgoOptions = {}): Promise<Cluster> {
  const transport = labTransport();
  const { requeueDelay = 10_000, maxWorkflowSize = 2 ** 20 } = options;
  const env = { DEFAULT_REQUEUE_TIME: `${requeueDelay}ms`, MAX_WORKFLOW_SIZE: String(maxWorkflowSize) };
  const real = argo === "real" ? await startArgo(env) : undefined;
  const model = argo === "model" ? new ArgoModel(transport, systemClock, options) : undefined;
  const client = new Client(transport);
  const namespaces: string[] = [];
  const execPolicies: string[] = [];
  return {
    isSimulated: false,
    argoVersion: real?.version,
    kubernetesVersion: readKubernetesVersion(),
    clock: systemClock,
    transport,
    client,
    async namespace(prefix, metadata) {
      const name = await createNamespace(prefix, metadata);
      namespaces.push(name);
      return name;
    },
    async refuseExec(namespace) {
      execPolicies.push(namespace);
      await refuseExec(namespace);
    },
    async stop() {
      model?.stop();
      client.close();
      await real?.stop();
      await removeNamespaces(...namespaces);
      for (const name of execPolicies) await kubectl("delete", "validatingwebhookconfiguration", name);
    },
  };
}

/** The lab's controller is an administrator, so RBAC cannot refuse it anything. A webhook that is not there can, on any Kubernetes. */
function refuseExec(namespace: string) {
  const webhook = {
    name: "exec-is-refused.test.example",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    failurePolicy: "Fail",
    clientConfig: { service: { namespace, name: "absent" } },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CONNECT"], resources: ["pods/exec"] }],
  };
  const kind = "ValidatingWebhookConfiguration";
  return apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name: namespace },
    webhooks: [webhook],
  });
}
