// The real webhook on the rig, with no socket between it and the simulated API server.
import { KubeClient } from "../../kube/client.ts";
import { mutatingWebhooks } from "../../sandbox/demo/webhooks.ts";
import { DEFAULT_STATE } from "../../watchdog/state.ts";
import { openMutation } from "../../webhook/mutate.ts";
import type { Rig } from "./rig.ts";

const URL = "https://webhook.test/mutate";

/** Installs it, and the state ConfigMap, as the chart does. Time must pass for it to finish starting. */
export function installWebhook(rig: Rig, { through = (transport) => transport } = {}) {
  const { clock, log, rules, sandbox, store } = rig;
  let replica;
  if (!store.get({ plural: "configmaps", ...DEFAULT_STATE })) store.put("configmaps", { metadata: DEFAULT_STATE });
  store.put("mutatingwebhookconfigurations", mutatingWebhooks({ url: URL }));
  rig.endpoints.set(URL, async (body) => {
    if (!replica?.isReady) throw new Error("connect ECONNREFUSED");
    const { request } = replica.mutation.parse(body);
    const { response } = await replica.mutation.answer(request);
    const envelope = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" };
    return JSON.stringify({ ...envelope, response: { uid: request.uid, ...response } });
  });

  const webhook = {
    /** A new process, which knows nothing of the last. */
    start() {
      webhook.stop();
      const client = new KubeClient(through(sandbox.api.transport), clock);
      const started = (replica = {
        mutation: openMutation({ client, log, rules, state: DEFAULT_STATE }),
        isReady: false,
      });
      started.mutation.start().then(
        () => (started.isReady = true),
        (error) => (started === replica ? Promise.reject(error) : undefined),
      );
    },
    /** Pods are then admitted unchanged. */
    stop() {
      replica?.mutation.stop();
      replica = undefined;
    },
  };
  webhook.start();
  return webhook;
}
