import type { X509Certificate } from "node:crypto";
import type { Logger } from "pino";
import { type Json, record, records } from "../core/json/fields.ts";
import { ignoring } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { USER_AGENT } from "../kube/transport.ts";
import { mutatingWebhooks, type Target, validatingWebhooks } from "../core/objects/resources.ts";
import { certificatesIn, fromBase64, toBase64 } from "./pem.ts";

/** How long an authority that this replica has no use for stays. Another may need it: mounted Secrets lag by minutes. */
export const OVERLAP = 10 * 60_000;

type Since = Map<string, number>;

/** Keeps the caBundle of the mutating and the validating webhook configuration of one name. */
export class CaBundle {
  readonly targets: Target[];
  /** By fingerprint: since when every webhook has been seen to hold an authority. */
  private trusted: Since = new Map();
  /** By fingerprint: since when an authority has been held and not wanted. */
  private unwanted: Since = new Map();

  constructor(
    private readonly client: KubeClient,
    name: string,
    private readonly log: Logger,
  ) {
    this.targets = [mutatingWebhooks, validatingWebhooks].map((resource) => ({ resource, name }));
  }

  /** Whether the bundle holds more than was last published, as it does during a rotation. */
  get holdsOthers(): boolean {
    return this.unwanted.size > 0;
  }

  /** Since when all of these have been in every caBundle; Infinity if one is not. */
  trustedSince(authorities: string): number {
    return Math.max(0, ...certificatesIn(authorities).map((one) => this.trusted.get(one.fingerprint256) ?? Infinity));
  }

  /** Adds what is missing and drops what is long unwanted. Rejects with 409 when another replica wrote first. */
  async publish(authorities: string): Promise<void> {
    const wanted = distinct(certificatesIn(authorities));
    if (wanted.length === 0) return;
    // A configuration that does not exist makes no calls, so it need trust nothing.
    const found = await Promise.all(this.targets.map((target) => this.client.get(target)));
    const bundles = found.flatMap((configuration) => records(configuration?.webhooks).map(bundleOf));
    const now = this.client.clock.now();

    const others = bundles.flat().filter((held) => !includes(wanted, held));
    this.unwanted = carriedOver(this.unwanted, others, now);
    for (const one of wanted)
      if (!bundles.every((held) => includes(held, one))) this.trusted.delete(one.fingerprint256);

    const stays = (one: X509Certificate): boolean => now - (this.unwanted.get(one.fingerprint256) ?? now) < OVERLAP;
    for (const [index, target] of this.targets.entries())
      await this.write(target, found[index], (held) => distinct([...held.filter(stays), ...wanted]));
    this.trusted = carriedOver(this.trusted, wanted, this.client.clock.now());
  }

  private async write(
    target: Target,
    configuration: Json | undefined,
    revise: (held: X509Certificate[]) => X509Certificate[],
  ): Promise<void> {
    let changed = false;
    const webhooks = records(configuration?.webhooks).map((webhook) => {
      const clientConfig = record(webhook.clientConfig);
      const caBundle = toBase64(revise(bundleOf(webhook)).join(""));
      changed ||= caBundle !== clientConfig.caBundle;
      return { ...webhook, clientConfig: { ...clientConfig, caBundle } };
    });
    if (!changed) return this.disown(target, configuration);
    const { resourceVersion } = record(configuration?.metadata);
    const written = await this.client.patch(target, { metadata: { resourceVersion }, webhooks });
    this.log.info({ resource: target.resource.plural, configuration: target.name }, "caBundle written");
    await this.disown(target, written);
  }

  /**
   * The API server notes who wrote each field, and refuses a server-side apply that would change another's. Helm 4 could
   * then never take the caBundle over. A field that nobody owns is left alone by an apply that does not set it.
   */
  private async disown(target: Target, configuration: Json | undefined): Promise<void> {
    const { resourceVersion, managedFields } = record(configuration?.metadata);
    const others = records(managedFields).filter((one) => one.manager !== USER_AGENT || one.operation !== "Update");
    // An empty list means "no change".
    if (others.length === 0 || others.length === records(managedFields).length) return;
    // The caBundle is in place either way, and the next round tries again.
    await this.client
      .patch(target, { metadata: { resourceVersion, managedFields: others } })
      .catch(ignoring(400, 403, 404, 409, 422));
  }
}

function bundleOf(webhook: Json): X509Certificate[] {
  return certificatesIn(fromBase64(record(webhook.clientConfig).caBundle));
}

function includes(certificates: X509Certificate[], one: X509Certificate): boolean {
  return certificates.some((other) => other.fingerprint256 === one.fingerprint256);
}

/** Keeps the order, so that replicas that want different authorities still agree on the bundle. */
function distinct(certificates: X509Certificate[]): X509Certificate[] {
  return [...new Map(certificates.map((one) => [one.fingerprint256, one])).values()];
}

function carriedOver(before: Since, certificates: X509Certificate[], now: number): Since {
  return new Map(certificates.map(({ fingerprint256 }) => [fingerprint256, before.get(fingerprint256) ?? now]));
}
