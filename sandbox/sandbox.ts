import type { WebhookPost } from "./api/admission.ts";
import { ApiServer } from "./api/api-server.ts";
import { ArgoModel, type ArgoOptions } from "./argo/argo-model.ts";
import { Client } from "./client.ts";
import type { Clock } from "./clock.ts";
import { Kubelet } from "./kubelet/kubelet.ts";

export interface SandboxOptions {
  argo?: ArgoOptions;
  machines?: string[];
  /** By default, admission calls go over TLS. */
  postToWebhook?: WebhookPost;
}

export interface Sandbox {
  api: ApiServer;
  kubelet: Kubelet;
  argo: ArgoModel;
  /** For submitting workflows and reading what became of them. */
  client: Client;
  stop(): void;
}

/** A whole simulated cluster in this process. */
export function startSandbox(clock: Clock, options: SandboxOptions = {}): Sandbox {
  const api = new ApiServer(clock, options.postToWebhook);
  const kubelet = new Kubelet(api, clock, options.machines);
  const argo = new ArgoModel(api.transportAs("system:serviceaccount:argo:argo"), clock, options.argo);
  const client = new Client(api.transport);
  return {
    api,
    kubelet,
    argo,
    client,
    stop() {
      argo.stop();
      kubelet.stop();
      client.close();
      api.resetWatches();
    },
  };
}
