import { claimUseOf, type ClaimUses, endOfHolder, noteClaimUse } from "../../core/diagnosis/surroundings.ts";
import type { Json } from "../../core/json/fields.ts";
import { CLAIM_KIND, type ClaimEvent, laterOf, trimClaimEvent } from "../../core/objects/claim.ts";
import { events, pods, UNFINISHED } from "../../core/objects/resources.ts";
import { type Read, RecentReads } from "../../kube/recent-reads.ts";
import type { Context } from "../context.ts";

/** What is held at once. A claim past the limit only goes without its error in the message. */
const MOST = { holders: 5000, namespaces: 16, claims: 1000, mounted: 10_000 };

/** The pods that hold a step's volumes, and the Events of its claims. `notBefore` is the oldest read that will do. */
export class VolumeReads {
  private readonly holders: RecentReads<number>;
  private readonly mounted: RecentReads<ClaimUses | undefined>;
  private readonly claims: RecentReads<Map<string, ClaimEvent>>;

  constructor(private readonly context: Context) {
    this.holders = new RecentReads(context.client.localClock, MOST.holders);
    this.mounted = new RecentReads(context.client.localClock, MOST.namespaces);
    this.claims = new RecentReads(context.client.localClock, MOST.namespaces);
  }

  holderEndsAt(namespace: string, name: string, notBefore: number, canWait: boolean): Promise<Read<number>> {
    const { client, stop } = this.context;
    return this.holders.get(`${namespace}/${name}`, notBefore, async () => {
      const raw = await client.get({ resource: pods, namespace, name }, { canWait, signal: stop });
      return raw ? endOfHolder(raw) : 0;
    });
  }

  /** The claims that a namespace's live pods have mounted. Undefined if there are too many to hold. */
  mountedClaims(namespace: string, notBefore: number, canWait: boolean): Promise<Read<ClaimUses | undefined>> {
    const { client, stop } = this.context;
    return this.mounted.get(namespace, notBefore, async () => {
      const claims: ClaimUses = new Map();
      const take = (raw: Json): void => {
        if (claims.size <= MOST.mounted && endOfHolder(raw) > client.clock.now()) noteClaimUse(claims, claimUseOf(raw));
      };
      await client.turn(namespace, canWait);
      await client.list({ resource: pods, namespace }, take, { query: { fieldSelector: UNFINISHED }, signal: stop });
      return claims.size > MOST.mounted ? undefined : claims;
    });
  }

  /** By the claim's name. The API server scans a namespace's Events for any selector, so one list serves every claim. */
  claimEvents(namespace: string, notBefore: number): Promise<Read<Map<string, ClaimEvent>>> {
    const { client, stop } = this.context;
    return this.claims.get(namespace, notBefore, async () => {
      const latest = new Map<string, ClaimEvent>();
      const take = (raw: Json): void => {
        const event = trimClaimEvent(raw);
        const known = event && latest.get(event.claim);
        if (event && (known || latest.size < MOST.claims)) latest.set(event.claim, laterOf(known, event));
      };
      await client.turn(namespace, true);
      const query = { fieldSelector: `involvedObject.kind=${CLAIM_KIND}` };
      await client.list({ resource: events, namespace }, take, { query, signal: stop });
      return latest;
    });
  }

  forget(before: number): void {
    this.holders.forget(before);
    this.mounted.forget(before);
    this.claims.forget(before);
  }

  get isEmpty(): boolean {
    return this.holders.isEmpty && this.mounted.isEmpty && this.claims.isEmpty;
  }
}
