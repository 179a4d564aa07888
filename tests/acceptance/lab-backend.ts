import { labCluster } from "../lab/lab-cluster.ts";
import { run } from "../lab/lab.ts";
import { type Backend, MAX_WORKFLOW_SIZE, POLICY } from "./backend.ts";
import { serveInLab } from "./served-product.ts";

export const labBackend = (argo: "model" | "real", requeueDelay: number): Backend => ({
  cluster: () => labCluster(argo, { requeueDelay, maxWorkflowSize: MAX_WORKFLOW_SIZE }),
  product: (_cluster, parts) => serveInLab(POLICY, parts),
  argoGet: ({ namespace, name }) => run("argo", ["get", "--namespace", namespace, name]),
});
