import https from "node:https";
import type { Clock } from "../clock.ts";
import type { KubeObject } from "../objects.ts";
import { type Address, resources } from "../resources.ts";
import { readAll, StatusError } from "../transport.ts";
import { jsonPatch, type Operation } from "./patches.ts";
import { type LabelSelector, selects } from "./selectors.ts";
import type { Store } from "./store.ts";

interface Webhook {
  name: string;
  clientConfig: { url?: string; caBundle?: string };
  rules?: { operations: string[]; apiGroups: string[]; resources: string[] }[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  failurePolicy?: string;
  timeoutSeconds?: number;
}

interface Verdict {
  uid: string;
  allowed: boolean;
  status?: { code?: number; reason?: string; message?: string };
  patch?: string;
  patchType?: string;
  warnings?: string[];
}

/** Who is writing, and what the webhooks have to tell them. */
export interface Caller {
  username: string;
  dryRun: boolean;
  warnings: string[];
}

/** Posts an AdmissionReview and gives the answer's body. One that calls a function keeps a run free of sockets. */
export type WebhookPost = (to: Webhook["clientConfig"], review: string, signal: AbortSignal) => Promise<string>;

/** Like a real API server, it keeps its connections open. They are pooled by address and CA. */
const agent = new https.Agent({ keepAlive: true });

export const postOverTls =
  (clock: Clock): WebhookPost =>
  ({ url, caBundle }, review, signal) => {
    const answer = new Promise<string>((resolve, reject) => {
      if (!url) throw new Error("the simulated cluster has no Services; give the webhook a url");
      const ca = caBundle && Buffer.from(caBundle, "base64");
      const headers = { "content-type": "application/json" };
      const request = https.request(url, { method: "POST", headers, ca, signal, agent }, (response) => {
        if (response.statusCode !== 200) reject(new Error(`the server answered ${response.statusCode}`));
        readAll(response.setEncoding("utf8")).then(resolve, reject);
      });
      request.on("error", reject).end(review);
    });
    return clock.during?.(answer) ?? answer;
  };

/** Calls the configured webhooks for a create or an update. Match conditions are not evaluated. */
export class Admission {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly post: WebhookPost,
  ) {}

  async review(
    stage: "mutating" | "validating",
    address: Address,
    caller: Caller,
    object: KubeObject,
    oldObject?: KubeObject,
  ): Promise<KubeObject> {
    const configurations = this.store.list<{ webhooks?: Webhook[] }>({ plural: `${stage}webhookconfigurations` });
    for (const webhook of configurations.flatMap(({ webhooks = [] }) => webhooks)) {
      const request = requestFor(address, caller, object, oldObject);
      if (!this.applies(webhook, address, request)) continue;
      const verdict = await this.call(webhook, request).catch((error: Error) => {
        if (webhook.failurePolicy === "Ignore") return undefined;
        throw new StatusError(500, "InternalError", `failed calling webhook "${webhook.name}": ${error.message}`);
      });
      if (!verdict) continue;
      caller.warnings.push(...(verdict.warnings ?? []));
      if (!verdict.allowed) {
        const { code = 400, reason = "", message } = verdict.status ?? {};
        const denial = `admission webhook "${webhook.name}" denied the request: ${message}`;
        throw new StatusError(Math.max(code, 400), reason, denial);
      }
      // A patch that does not apply fails the request even under failurePolicy Ignore.
      if (verdict.patch) object = patched(object, verdict.patch);
    }
    return object;
  }

  private applies(webhook: Webhook, { plural, namespace, subresource }: Address, request: Request): boolean {
    const has = (list: string[], value: string): boolean => list.includes(value) || list.includes("*");
    const home = plural === "namespaces" ? request.object : this.store.get({ plural: "namespaces", name: namespace });
    return (
      (webhook.rules ?? []).some(
        (rule) =>
          has(rule.operations, request.operation) &&
          has(rule.apiGroups, request.resource.group) &&
          (subresource ? rule.resources.includes(`${plural}/${subresource}`) : has(rule.resources, plural)),
      ) &&
      (!home || selects(webhook.namespaceSelector, home.metadata.labels)) &&
      [request.object, request.oldObject].some((one) => one && selects(webhook.objectSelector, one.metadata.labels))
    );
  }

  private async call({ clientConfig, timeoutSeconds = 10 }: Webhook, request: Request): Promise<Verdict> {
    const uid = this.store.newUid();
    const review = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request: { uid, ...request } };
    const timeout = new AbortController();
    const cancel = this.clock.after(timeoutSeconds * 1000, () => timeout.abort());
    const answer = await new Promise<string>((resolve, reject) => {
      timeout.signal.addEventListener("abort", () => reject(new Error("context deadline exceeded")));
      this.post(clientConfig, JSON.stringify(review), timeout.signal).then(resolve, reject);
    }).finally(cancel);
    const { apiVersion, kind, response } = JSON.parse(answer) as typeof review & { response?: Verdict };
    if (apiVersion !== review.apiVersion || kind !== review.kind || response?.uid !== uid) {
      throw new Error("the answer is not an AdmissionReview for this request");
    }
    if (response.patch && response.patchType !== "JSONPatch") throw new Error("the answer has no patchType");
    return response;
  }
}

interface Request {
  operation: string;
  resource: { group: string; version: string; resource: string };
  object: KubeObject;
  oldObject: KubeObject | null;
  [field: string]: unknown;
}

function requestFor(address: Address, caller: Caller, object: KubeObject, oldObject?: KubeObject): Request {
  const { apiVersion, kind } = resources[address.plural];
  const [version = "", group = ""] = apiVersion.split("/").reverse();
  return {
    kind: { group, version, kind },
    resource: { group, version, resource: address.plural },
    subResource: address.subresource,
    name: object.metadata.name,
    namespace: address.plural === "namespaces" ? object.metadata.name : address.namespace,
    operation: oldObject ? "UPDATE" : "CREATE",
    userInfo: { username: caller.username },
    object,
    oldObject: oldObject ?? null,
    dryRun: caller.dryRun,
  };
}

function patched(object: KubeObject, patch: string): KubeObject {
  try {
    return jsonPatch(object, JSON.parse(Buffer.from(patch, "base64").toString()) as Operation[]);
  } catch (error) {
    throw new StatusError(500, "InternalError", `Internal error occurred: ${(error as Error).message}`);
  }
}
