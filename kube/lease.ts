import type { V1Lease } from "@kubernetes/client-node";
import { integer, type Json, record, text, time } from "../core/json/fields.ts";
import { hasStatus } from "./api-error.ts";
import { settlingTime } from "./reflector.ts";
import type { CallOptions, KubeClient } from "./client.ts";
import { type Clock, sleep } from "./clock.ts";
import { leases, type Serialized, type Target } from "../core/objects/resources.ts";

export interface ElectionOptions {
  namespace: string;
  name: string;
  identity: string;
  /** Local and monotonic: a lease is timed by how long it has gone unchanged, never by the times written in it. */
  clock: Clock;
  /**
   * Works until the signal aborts. The lease is kept until the promise settles. The API server may have been away for as
   * long as nobody had renewed it, and `settlesIn` is what is left of the settling time after that.
   */
  lead(signal: AbortSignal, settlesIn: number): Promise<void>;
  onError(error: unknown): void;
}

// As in client-go: the leader gives up well before anyone else may take over.
const LEASE_SECONDS = 15;
const RENEW_DEADLINE = 10_000;
const RETRY = 2000;
/** An annotation: when the settling time ends, so that the next leader waits out the rest of it too. */
const SETTLED_AT = "stallwatch.io/settled-at";
/** Past the rate limit: a leader that queued behind its own work would lose the lease when it is busiest. */
const CALL: CallOptions = { timeout: RETRY * 2, urgent: true };

/**
 * Leads whenever it holds the Lease, until the signal aborts. Like any lease this makes two leaders rare and not
 * impossible, so the work must be safe with two.
 */
export async function runElection(client: KubeClient, options: ElectionOptions, stop: AbortSignal): Promise<void> {
  const lease = new Lease(client, options);
  while (!stop.aborted) {
    const triedAt = options.clock.now();
    if ((await lease.claim()) === "held") await holdOffice(lease, options, triedAt, stop);
    await sleep(options.clock, lease.nextTry(), stop);
  }
}

async function holdOffice(lease: Lease, options: ElectionOptions, electedAt: number, stop: AbortSignal): Promise<void> {
  const { clock } = options;
  const term = new AbortController();
  const end = (): void => term.abort();
  const expireFrom = (renewedAt: number): (() => void) => clock.after(renewedAt + RENEW_DEADLINE - clock.now(), end);
  let cancelExpiry = expireFrom(electedAt);
  stop.addEventListener("abort", end);
  if (stop.aborted) end();
  const work = options.lead(term.signal, lease.settlesIn).finally(end);
  work.catch(() => undefined); // Thrown below, once the lease is given up.

  while (!term.signal.aborted) {
    await sleep(clock, RETRY, term.signal);
    const triedAt = clock.now();
    const result = term.signal.aborted ? "unknown" : await lease.claim();
    if (result === "taken") end();
    if (result !== "held") continue;
    cancelExpiry();
    cancelExpiry = expireFrom(triedAt);
  }
  cancelExpiry();
  stop.removeEventListener("abort", end);
  await work.finally(() => lease.release());
}

class Lease {
  settlesIn = 0;
  private readonly target: Target;
  private seen = { spec: "", expires: 0 };

  constructor(
    private readonly client: KubeClient,
    private readonly options: ElectionOptions,
  ) {
    this.target = { resource: leases, namespace: options.namespace, name: options.name };
  }

  /** Takes or renews the lease. */
  async claim(): Promise<"held" | "taken" | "unknown"> {
    const { identity, name, namespace, clock } = this.options;
    try {
      const lease = await this.client.get(this.target, CALL);
      const spec = record(lease?.spec);
      const holder = text(spec.holderIdentity);
      if (JSON.stringify(spec) !== this.seen.spec) {
        const seconds = integer(spec.leaseDurationSeconds) ?? LEASE_SECONDS;
        this.seen = { spec: JSON.stringify(spec), expires: clock.now() + seconds * 1000 };
      }
      if (holder !== "" && holder !== identity && clock.now() < this.seen.expires) return "taken";

      const at = this.client.clock.now();
      const noted = (time(record(record(lease?.metadata).annotations)[SETTLED_AT]) ?? 0) - at;
      // A renewal that lies ahead shows that one of the clocks is wrong, and so proves nothing.
      const own = settlingTime(Math.abs(at - (time(spec.renewTime) ?? at)));
      this.settlesIn = Math.max(own, Math.min(noted, settlingTime(Infinity)));
      const annotations = own > Math.max(noted, 0) ? { [SETTLED_AT]: new Date(at + own).toISOString() } : undefined;

      const now = new Date(at).toISOString().replace("Z", "000Z"); // Six digits are required.
      const handover = { acquireTime: now, leaseTransitions: (integer(spec.leaseTransitions) ?? -1) + 1 };
      const claim = { holderIdentity: identity, leaseDurationSeconds: LEASE_SECONDS, renewTime: now };
      const next = holder === identity ? claim : { ...claim, ...handover };
      const fresh = {
        apiVersion: leases.apiVersion,
        kind: "Lease",
        metadata: { name },
        spec: next,
      } satisfies Serialized<V1Lease>;
      await (lease
        ? this.write(lease, next, annotations)
        : this.client.create({ resource: leases, namespace }, fresh, CALL));
      return "held";
    } catch (error) {
      if (!hasStatus(error, 409)) this.options.onError(error);
      return "unknown";
    }
  }

  /** A follower looks again just as the lease runs out, if that is sooner than usual. */
  nextTry(): number {
    const left = this.seen.expires - this.options.clock.now();
    return left > 0 ? Math.min(left, RETRY) : RETRY;
  }

  /** Lets a follower take over at once. If this fails the lease runs out by itself. */
  async release(): Promise<void> {
    try {
      const lease = await this.client.get(this.target, { ...CALL, timeout: RETRY });
      if (lease && record(lease.spec).holderIdentity === this.options.identity)
        await this.write(lease, { holderIdentity: "" });
    } catch (error) {
      this.options.onError(error);
    }
  }

  private write(lease: Json, spec: Json, annotations?: Json): Promise<Json> {
    const { resourceVersion } = record(lease.metadata);
    return this.client.patch(this.target, { metadata: { resourceVersion, annotations }, spec }, CALL);
  }
}
