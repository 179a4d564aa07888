// A webhook of the test's own, which can hold up or refuse a write to a Workflow.
import { once } from "node:events";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { apply, kubectl } from "../lab/lab.ts";
import { loopbackIdentity } from "../support/identity.ts";
import type { Scene } from "./stage.ts";

export async function judgeWorkflowWrites(scene: Scene, namespaces: string[], isAllowed: (workflow) => unknown) {
  const identity = await loopbackIdentity();
  const server = createServer(identity, async (incoming, response) => {
    const { request: review, ...envelope } = (await json(incoming)) as { request };
    const allowed = await isAllowed(review.object);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ ...envelope, response: { uid: review.uid, allowed } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const name = `judge-${server.address().port}.test.example`;
  const selected = { key: "kubernetes.io/metadata.name", operator: "In", values: namespaces };
  const webhook = {
    name,
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(identity.ca) },
    namespaceSelector: { matchExpressions: [selected] },
    rules: [{ apiGroups: ["argoproj.io"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["workflows"] }],
  };
  const kind = "ValidatingWebhookConfiguration";
  await apply({ apiVersion: "admissionregistration.k8s.io/v1", kind, metadata: { name }, webhooks: [webhook] });
  scene.owned({ stop: () => kubectl("delete", kind, name).finally(() => server.close()) });
}
