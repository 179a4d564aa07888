import { isDeepStrictEqual } from "node:util";
import { type Destination, destinationOf } from "../../core/diagnosis/destination.ts";
import { Fleet, SETTLING_TIME } from "../../core/diagnosis/fit.ts";
import {
  type ClaimUse,
  claimUseOf,
  type ClaimUses,
  endOfHolder,
  noteClaimUse,
  type Surroundings,
  surroundingsOf,
  type Wants,
} from "../../core/diagnosis/surroundings.ts";
import { type Json, record, text } from "../../core/json/fields.ts";
import { type ClaimEvent, laterOf, trimClaimEvent } from "../../core/objects/claim.ts";
import type { Mobility } from "../../core/objects/mobility.ts";
import { type Machine, trimMachine } from "../../core/objects/machine.ts";
import type { Pod } from "../../core/objects/pod.ts";

/** What a command has seen of the objects around its steps: Nodes, pods that may hold a volume, and claims' Events. */
export class Neighbours {
  /** Every Node was listed, so one that is not here does not exist. */
  hasEveryMachine = false;
  private readonly machines = new Map<string, Machine>();
  private readonly shared = new Map<string, unknown>();
  private fleet: Fleet | undefined;
  private readonly destinations = new Map<string, Destination>();
  private readonly holders = new Map<string, ClaimUse & { endsAt: number; namespace: string }>();
  private readonly claims = new Map<string, ClaimEvent>();

  /**
   * Takes any object, and ignores those that say nothing of a step's surroundings. Undefined if no answer can have changed.
   * Otherwise it gives the time at which one may change again by itself, which may be past or Infinity.
   */
  put(kind: string, raw: Json, isGone = false): number | undefined {
    const { namespace, name } = record(raw.metadata);
    if (kind === "Node") return this.putMachine(text(name), isGone ? undefined : trimMachine(raw, this.shared));
    if (kind === "Pod") {
      const [key, endsAt] = [`${text(namespace)}/${text(name)}`, isGone ? 0 : endOfHolder(raw)];
      const holder = { endsAt, namespace: text(namespace), ...claimUseOf(raw) };
      if (isDeepStrictEqual(this.holders.get(key), holder)) return undefined;
      this.holders.set(key, holder);
      return endsAt;
    }
    const event = kind === "Event" && !isGone ? trimClaimEvent(raw) : undefined;
    if (!event) return undefined;
    const key = `${event.namespace}/${event.claim}`;
    this.claims.set(key, laterOf(this.claims.get(key), event));
    return Infinity;
  }

  surroundingsOf(pod: Pod, wants: Wants | undefined, now: number): Surroundings | undefined {
    const { machines } = this;
    return surroundingsOf(
      wants,
      {
        fit: () => (machines.size > 0 ? (this.fleet ??= new Fleet([...machines.values()])).fit(pod, now) : undefined),
        ownMachine: () => machines.get(pod.machine),
        holderEndsAt: (name) => this.holders.get(`${pod.namespace}/${name}`)?.endsAt,
        isMounted: (claim) => this.claimUses(pod.namespace, now).has(claim),
        claimEvent: (name) => this.claims.get(`${pod.namespace}/${name}`),
      },
      now,
    );
  }

  claimUses(namespace: string, now: number): ClaimUses {
    const uses: ClaimUses = new Map();
    for (const holder of this.holders.values())
      if (holder.namespace === namespace && holder.endsAt > now) noteClaimUse(uses, holder);
    return uses;
  }

  /** Undefined if the Nodes are not at hand. Where the pod's own is, those that are here are taken for all. */
  destinationOf(mobility: Mobility, own: string, avoided: readonly string[]): Destination | undefined {
    if (!this.hasEveryMachine && !this.machines.has(own)) return undefined;
    const key = JSON.stringify([mobility, own, avoided]);
    return this.destinations.getOrInsertComputed(key, () =>
      destinationOf([...this.machines.values()], mobility, own, avoided),
    );
  }

  private putMachine(name: string, machine: Machine | undefined): number | undefined {
    if (isDeepStrictEqual(machine, this.machines.get(name))) return undefined;
    if (machine) this.machines.set(name, machine);
    else this.machines.delete(name);
    this.fleet = undefined;
    this.destinations.clear();
    return (machine?.createdAt ?? Infinity) + SETTLING_TIME;
  }
}
