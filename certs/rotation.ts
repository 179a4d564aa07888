import type { Logger } from "pino";
import { hasStatus, messageOf } from "../kube/api-error.ts";
import type { KubeClient } from "../kube/client.ts";
import { backoff, sleep } from "../kube/clock.ts";
import { Reflector } from "../kube/reflector.ts";
import type { Target } from "../core/objects/resources.ts";
import type { CaBundle } from "./ca-bundle.ts";
import { type CertificateSource, ServedCertificate } from "./source.ts";
import type { Offer, Supply } from "./supply.ts";

/** The time that every API server gets to hear of a new caBundle. It usually needs milliseconds. */
export const SETTLE = 10_000;
/** In case a watch or a timer was missed. */
const RECHECK = 60_000;
/** Something that keeps undoing our writes is answered no faster than this. */
const PAUSE = 250;
const FIRST_TRIES = 5;

export interface RotationOptions {
  client: KubeClient;
  supply: Supply;
  /** Absent when something else keeps the caBundle. */
  bundle?: CaBundle;
  log: Logger;
}

/**
 * Serves what the supply offers, with no failed handshake: a new authority joins the old one in the caBundle, the API
 * servers get time to see it, and only then does its certificate come into use. Rejects if there is nothing to serve.
 */
export async function startRotation(options: RotationOptions): Promise<CertificateSource> {
  return new Rotation(options, await firstOffer(options)).start();
}

async function firstOffer({ client, supply, bundle, log }: RotationOptions): Promise<Offer> {
  for (let tries = 1; ; tries++) {
    let offer: Offer | undefined;
    try {
      ({ offer } = await supply.read());
      await bundle?.publish(offer.authorities);
      // In the middle of a rotation, leave the calls to the replicas that are already trusted.
      if (bundle?.holdsOthers) await sleep(client.clock, SETTLE);
      return offer;
    } catch (error) {
      if (tries < FIRST_TRIES && hasStatus(error, 0, 409, 429, 500, 502, 503, 504)) {
        await sleep(client.clock, backoff(tries, PAUSE, 5000));
        continue;
      }
      if (!offer) throw error;
      log.warn({ error: messageOf(error) }, "cannot write the caBundle");
      return offer;
    }
  }
}

class Rotation {
  private readonly stopped = new AbortController();
  private readonly source: ServedCertificate;
  private woken = new AbortController();
  private offered: Offer;
  /** A supply may be read every few seconds; the caBundle is read only at this time, or when something has changed. */
  private bundleDueAt = 0;

  constructor(
    private readonly options: RotationOptions,
    private served: Offer,
  ) {
    this.offered = served;
    this.source = new ServedCertificate(served, () => {
      this.stopped.abort();
      this.woken.abort();
    });
  }

  start(): CertificateSource {
    const { supply, bundle } = this.options;
    for (const target of [supply.watched, ...(bundle?.targets ?? [])]) if (target) void this.watch(target);
    void this.run();
    return this.source;
  }

  private async run(): Promise<void> {
    const { client, log } = this.options;
    let failures = 0;
    while (!this.stopped.signal.aborted) {
      this.woken = new AbortController();
      let delay = RECHECK;
      let failed = false;
      // Separately, so that the caBundle is still repaired while the supply is broken.
      for (const step of [() => this.takeOffer(), () => this.tendBundle()]) {
        try {
          delay = Math.min(delay, await step());
        } catch (error) {
          failed = true;
          if (!hasStatus(error, 409)) log.warn({ error: messageOf(error) }, "cannot keep the certificate up to date");
        }
      }
      failures = failed ? failures + 1 : 0;
      await sleep(client.clock, PAUSE, this.stopped.signal);
      await sleep(client.clock, failed ? backoff(failures, PAUSE, 15_000) : delay - PAUSE, this.woken.signal);
    }
  }

  /** Both steps return how soon they want to run again. */
  private async takeOffer(): Promise<number> {
    const { offer, freshFor } = await this.options.supply.read();
    if (offer.cert !== this.offered.cert || offer.authorities !== this.offered.authorities) {
      this.offered = offer;
      this.bundleDueAt = 0;
    }
    return freshFor;
  }

  private async tendBundle(): Promise<number> {
    const { clock } = this.options.client;
    if (this.bundleDueAt <= clock.now()) {
      this.bundleDueAt = Infinity; // A change that is heard of meanwhile brings it forward again.
      let delay = 0;
      try {
        delay = await this.switchWhenTrusted();
      } finally {
        this.bundleDueAt = Math.min(this.bundleDueAt, clock.now() + delay);
      }
    }
    return this.bundleDueAt - clock.now();
  }

  private async switchWhenTrusted(): Promise<number> {
    const { client, bundle } = this.options;
    const { offered, served } = this;
    const nothingToLose = offered.authorities === served.authorities || this.source.expiresAt() <= client.clock.now();
    if (nothingToLose) this.serve(offered);
    await bundle?.publish(`${this.served.authorities}\n${offered.authorities}`);
    if (this.served === offered) return RECHECK;

    const wait = bundle ? bundle.trustedSince(offered.authorities) + SETTLE - client.clock.now() : 0;
    if (wait > 0) return Math.min(wait, SETTLE);
    this.serve(offered);
    return 0;
  }

  private serve(offer: Offer): void {
    const isNew = offer.cert !== this.served.cert;
    this.served = offer;
    if (!isNew) return;
    this.source.replace(offer);
    this.options.log.info({ expires: new Date(this.source.expiresAt()) }, "serving a new certificate");
  }

  /** A watch only shortens the wait: each pass reads what it needs live. */
  private async watch({ name, ...target }: Target): Promise<void> {
    const { client, log } = this.options;
    const onError = (error: unknown): void =>
      log.debug({ resource: target.resource.plural, error: messageOf(error) }, "watch failed");
    const reflector = new Reflector(client, {
      target,
      query: { fieldSelector: `metadata.name=${name}` },
      onObject: () => {
        this.bundleDueAt = 0;
        this.woken.abort();
      },
      onError,
    });
    this.stopped.signal.addEventListener("abort", () => reflector.stop());
    if (!this.stopped.signal.aborted) await reflector.start().catch(onError);
  }
}
