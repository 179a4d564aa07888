import { join } from "node:path";
import { kubeconfigTransport } from "../../../cli/kubeconfig/transport.ts";
import { argoLabels } from "../../../core/argo/names.ts";
import { type KubeObject, type Pod, timestamp } from "../../../sandbox/objects.ts";
import { readAll, StatusError, type Transport } from "../../../sandbox/transport.ts";
import { newPods } from "../cluster/new-pod.ts";
import { blanksOf } from "../cluster/template.ts";
import { waitFor } from "../waiting.ts";

/** The lab's real API server, as its administrator. No other kubeconfig is ever read. */
export class LabApi {
  readonly state = join(process.env.LAB ?? "", "state");
  readonly kubeconfig = join(this.state, "kubeconfig");
  private readonly transport: Transport;
  private readonly undoings: (() => Promise<unknown>)[] = [];

  constructor() {
    if (!process.env.LAB_INSIDE) throw new Error("this runs only inside the lab");
    this.transport = kubeconfigTransport(this.kubeconfig);
  }

  async send(method: "GET" | "POST" | "DELETE", path: string, body?: string): Promise<string> {
    const headers = { "content-type": "application/json" };
    const response = await this.transport({ method, path, headers, body, signal: AbortSignal.timeout(120_000) });
    const answer = await readAll(response.body);
    if (response.status >= 300) throw new StatusError(response.status, "", `${method} ${path}: ${answer}`);
    return answer;
  }

  /** `tidy` deletes it again. */
  async create(collection: string, object: object): Promise<KubeObject> {
    const made = JSON.parse(await this.send("POST", collection, JSON.stringify(object))) as KubeObject;
    this.undoings.push(() => this.send("DELETE", `${collection}/${made.metadata.name}`));
    return made;
  }

  /** Argo's kinds have no status subresource, so a status is stored as it is given. */
  createWorkflow(namespace: string, rest: object): Promise<KubeObject> {
    const spec = { entrypoint: "wait", templates: [{ name: "wait", suspend: {} }] };
    const workflow = { apiVersion: "argoproj.io/v1alpha1", kind: "Workflow", spec, ...rest };
    return this.create(`/apis/argoproj.io/v1alpha1/namespaces/${namespace}/workflows`, workflow);
  }

  /**
   * A namespace, and a maker of pods for it as Argo made them. A gate keeps the scheduler and the kubelet out of the
   * measurement. Their Workflow keeps the garbage collector away, and is labelled so that Argo leaves it alone.
   */
  async namespace(labels: Record<string, string>): Promise<{ name: string; podsPath: string; nextPod: () => Pod }> {
    const { name } = (await this.create("/api/v1/namespaces", { metadata: { generateName: "bench-", labels } }))
      .metadata;
    const path = `/api/v1/namespaces/${name}`;
    await waitFor("a service account", 60, () => this.send("GET", `${path}/serviceaccounts/default`).catch(() => ""));
    const metadata = { name: "owner", labels: { [argoLabels.completed]: "true" } };
    const owner = (await this.createWorkflow(name, { metadata, status: { phase: "Running" } })).metadata;
    const newPod = newPods("scheduling-gated");
    let serial = 0;
    const nextPod = (): Pod => {
      const pod = newPod({ ...blanksOf(serial++, timestamp(Date.now()), 0), namespace: name, workflowUid: owner.uid! });
      pod.metadata.labels![argoLabels.workflow] = pod.metadata.ownerReferences![0]!.name = owner.name;
      return pod;
    };
    this.undoings.push(() => this.send("DELETE", `${path}/pods`));
    return { name, podsPath: `${path}/pods`, nextPod };
  }

  async tidy(): Promise<void> {
    for (const undo of this.undoings.splice(0).reverse()) await undo();
  }
}
