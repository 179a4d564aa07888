// The baseline for stamping: Fastify over TLS, parsing each review and admitting it unchanged.
import type { AddressInfo } from "node:net";
import Fastify from "fastify";
import type { ServingIdentity } from "../../../sandbox/api/https-server.ts";
import { offer } from "../worker.ts";

const server = {
  /** With `patch`, in base64, every answer carries it. */
  async listen({ key, cert }: ServingIdentity, patch?: string): Promise<number> {
    const app = Fastify({ https: { key, cert }, onProtoPoisoning: "ignore", onConstructorPoisoning: "ignore" });
    app.post<{ Body: { request: { uid: string } } }>("/mutate", ({ body }) => ({
      apiVersion: "admission.k8s.io/v1",
      kind: "AdmissionReview",
      response: { uid: body.request.uid, allowed: true, patchType: patch && "JSONPatch", patch },
    }));
    await app.listen({ host: "127.0.0.1", port: 0 });
    return (app.server.address() as AddressInfo).port;
  },
};

export type BareFastify = typeof server;
offer(server);
