import type { V1Secret } from "@kubernetes/client-node";
import type { Logger } from "pino";
import { type Json, record } from "../core/json/fields.ts";
import { ignoring } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { secrets } from "../core/objects/resources.ts";
import { issueAuthority, issueServing } from "./issue.ts";
import { fromBase64, toBase64 } from "./pem.ts";
import { renewalOf, type Stored } from "./renewal.ts";
import type { Supply } from "./supply.ts";

/** A later format must keep these four keys as they are, so that two releases can share the Secret in an upgrade. */
const FORMAT = "1";
const RACES = 5;

export interface SecretOptions {
  namespace: string;
  name: string;
  hosts: readonly string[];
}

/**
 * Certificates that the replicas issue themselves and share through one Secret. Whichever first finds them missing,
 * damaged or due writes new ones; the others lose on the resourceVersion and adopt the winner's.
 */
export function secretSupply(client: KubeClient, { namespace, name, hosts }: SecretOptions, log: Logger): Supply {
  const target = { resource: secrets, namespace, name };

  async function save(secret: Json | undefined, stored: Stored): Promise<Json | undefined> {
    const data = encode(stored);
    if (secret) {
      const { resourceVersion } = record(secret.metadata);
      return client.patch(target, { metadata: { resourceVersion }, data }).catch(ignoring(404, 409));
    }
    const fresh = { apiVersion: "v1", kind: "Secret", metadata: { namespace, name }, data } satisfies V1Secret;
    return client.create({ resource: secrets, namespace }, fresh).catch(ignoring(409));
  }

  return {
    watched: target,
    async read() {
      for (let tries = 0; tries < RACES; tries++) {
        const secret = await client.get(target);
        const stored = decode(record(secret?.data));
        const now = client.clock.now();
        const renewal = renewalOf(stored, hosts, now);
        if (renewal.renew === "nothing")
          return { offer: { ...stored.serving, authorities: stored.authority.cert }, freshFor: renewal.until - now };

        if (!secret && !(await client.may("create", { resource: secrets, namespace })))
          throw new Error(`the Secret ${namespace}/${name} is missing; create it empty, as helm upgrade does`);
        const authority = renewal.renew === "authority" ? await issueAuthority(now) : stored.authority;
        const serving = await issueServing(authority, hosts, now);
        if (await save(secret, { authority, serving }))
          log.info({ renewed: renewal.renew, reason: renewal.reason }, "certificate issued");
      }
      throw new Error(`something else keeps changing the Secret ${namespace}/${name}`);
    },
  };
}

function decode(data: Json): Stored {
  return {
    authority: { cert: fromBase64(data["ca.crt"]), key: fromBase64(data["ca.key"]) },
    serving: { cert: fromBase64(data["tls.crt"]), key: fromBase64(data["tls.key"]) },
  };
}

function encode({ authority, serving }: Stored): Record<string, string> {
  return {
    format: toBase64(FORMAT),
    "ca.crt": toBase64(authority.cert),
    "ca.key": toBase64(authority.key),
    "tls.crt": toBase64(serving.cert),
    "tls.key": toBase64(serving.key),
  };
}
