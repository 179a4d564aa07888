import { imageIn } from "../diagnosis/history.ts";
import { registryOf } from "../diagnosis/image.ts";
import type { PodEvent } from "../objects/event.ts";
import type { Rules } from "../policy/rules.ts";
import { type Counts, isOutage, outageHold, outageKey, type OutageRule, type Share, sharesOf } from "./breaker.ts";
import { longest } from "./grace.ts";
import type { ClearedClocks } from "./recovery.ts";
import type { Hold, Stall } from "./verdict.ts";

/** A step, as the breaker knows it. */
export interface Member {
  key: string;
  namespace: string;
  workflow: string;
  machine: string;
  /** The outage that it has been part of. */
  outage: string | undefined;
}

/** The steps that share a cause and a subject. */
interface Group {
  key: string;
  cause: string;
  rule: OutageRule;
  /** By namespace. */
  tally: Map<string, Counts>;
  places: Set<Place>;
  /** When a member last recovered, or the group last shrank out of being an outage after one had. */
  endedAt: number | undefined;
  isOpen: boolean;
}

/** All that a member's hold takes from its group: the outage is on, or when it ended, if it is known to have. */
type Standing = "covered" | "open-ended" | number;

interface Place extends Member {
  group: Group;
  /** Its workflow or image, where the group's rule asks for several. */
  kind: string;
  /** When its stall began. */
  since: number;
  /** When a pull succeeded that shows its error to be its own. From then on it is not counted. */
  disprovedAt: number | undefined;
  /** When it was last judged, if it was in the group by then. */
  standing: Standing | undefined;
}

export interface Filing {
  /** For the member's next judgement. */
  outage: string | undefined;
  /** Set if this step has opened the breaker. */
  opened?: { outage: string; steps: number };
}

/** Anyone can write an Event that names a registry. */
const MOST_REGISTRIES = 1000;
const LONGEST_REGISTRY = 260;

/** The breaker's books: which stalled steps share a cause and a subject. Time is an argument. */
export class Outages {
  private readonly groups = new Map<string, Group>();
  private readonly places = new Map<string, Place[]>();
  private readonly changed = new Set<Group>();
  /** When a pull from each registry last succeeded, the latest last. */
  private readonly pulledAt = new Map<string, number>();

  constructor(private readonly rules: () => Rules) {}

  /** Whether `takeChanged` may have something. */
  get hasChanged(): boolean {
    return this.changed.size > 0;
  }

  /** A step that has been in an outage stays held until something shows that it is over, however few are left. */
  holdOf(
    { key, namespace, outage }: Pick<Member, "key" | "namespace" | "outage">,
    stall: Stall,
    breaker = this.rules().breaker,
  ): Hold | undefined {
    const holds = sharesOf(stall).map((share) => {
      const group = this.groups.get(share.key);
      const place = this.places.get(key)?.find((one) => one.group === group);
      const disprovedAt = place?.disprovedAt ?? this.disprovedAt(share, stall);
      const isCovered = group && disprovedAt === undefined && this.covers(group, namespace);
      if (isCovered) return outageHold(stall, breaker);
      return outage === share.key ? outageHold(stall, breaker, disprovedAt ?? group?.endedAt) : undefined;
    });
    return longest(...holds);
  }

  /** No other machine is better during an outage, so a cure is held for as long as it lasts, unless the breaker is off. */
  cureHoldOf(member: Pick<Member, "key" | "namespace" | "outage">, stall: Stall): Hold | undefined {
    const { steps, hold } = this.rules().breaker;
    const unlimited = { ...stall, terms: { ...stall.terms, ceiling: Infinity } };
    return hold === 0 ? undefined : this.holdOf(member, unlimited, { steps, hold: Infinity });
  }

  /** Files a step under its present stalls. `cleared` is what its last judgement cleared, and says why it leaves a group. */
  file(member: Member, stalls: readonly Stall[], now: number, cleared?: ClearedClocks): Filing {
    const shares = stalls
      .flatMap((stall) => sharesOf(stall).map((share) => ({ share, stall })))
      .filter(({ share }) => share.isSign || share.key === member.outage);
    const kept = (this.places.get(member.key) ?? []).filter((place) => {
      const { key, cause } = place.group;
      if (place.machine === member.machine && shares.some(({ share }) => share.key === key)) return true;
      // Only getting past the stage is a recovery. A change of error, or the end of one pull, is not.
      this.leave(place, now, cleared?.recovered === true && cleared.clocks.some((clock) => clock.cause === cause));
      return false;
    });
    const places = [...kept];
    for (const { share, stall } of shares)
      if (!places.some(({ group }) => group.key === share.key)) places.push(this.join(member, share, stall));
    if (places.length > 0) this.places.set(member.key, places);
    else this.places.delete(member.key);

    const covered = places.filter((place) => this.standingOf(place) === "covered").map(({ group }) => group);
    const outage = (covered.find(({ key }) => key === member.outage) ?? covered[0])?.key ?? member.outage;
    const opened = covered.filter(({ isOpen }) => !isOpen);
    for (const group of opened) this.changed.add(Object.assign(group, { isOpen: true, endedAt: undefined }));
    for (const place of places) {
      const isNew = !kept.includes(place);
      if (outage !== place.outage || (isNew && outage === place.group.key)) this.changed.add(place.group);
      Object.assign(place, { outage, standing: isNew ? undefined : this.standingOf(place) });
    }
    return { outage, opened: opened[0] && { outage: opened[0].key, steps: opened[0].places.size } };
  }

  /** Takes any pod's Pulled Event. A registry that serves an image is not down, so its "not found" means that. */
  notePull({ message, lastAt }: Pick<PodEvent, "message" | "lastAt">): void {
    const image = message.includes("Successfully pulled") ? imageIn({ message }) : undefined;
    const registry = image && registryOf(image);
    if (!registry || registry.length > LONGEST_REGISTRY || lastAt <= (this.pulledAt.get(registry) ?? 0)) return;
    this.pulledAt.delete(registry);
    // Joining copies the name, where a slice would keep the whole message alive.
    this.pulledAt.set([...registry].join(""), lastAt);
    if (this.pulledAt.size > MOST_REGISTRIES) this.pulledAt.delete(this.pulledAt.keys().next().value ?? "");

    for (const { name, outageIf } of this.rules().causes) {
      const group = outageIf && this.groups.get(outageKey(name, registry));
      if (!group?.rule.endedByPull || group.tally.size === 0) continue;
      for (const place of group.places) {
        if (place.disprovedAt !== undefined || place.since >= lastAt) continue;
        count(place, -1);
        place.disprovedAt = lastAt;
        if (place.outage === group.key) this.changed.add(Object.assign(group, { isOpen: false }));
      }
    }
  }

  /** The keys of the steps whose hold may have changed since they were judged. That is not all of a large outage's. */
  takeChanged(): string[] {
    const places = [...this.changed].flatMap((group) => [...group.places]);
    this.changed.clear();
    return places.filter((place) => place.standing !== this.standingOf(place)).map(({ key }) => key);
  }

  /** Each namespace and outage that has a held step, as `namespace/outage`. */
  held(): Set<string> {
    const held = new Set<string>();
    for (const places of this.places.values())
      for (const { namespace, outage, group } of places) if (outage === group.key) held.add(`${namespace}/${outage}`);
    return held;
  }

  /** For when the clock has jumped. */
  shift(by: number): void {
    for (const group of this.groups.values()) {
      group.endedAt &&= group.endedAt + by;
      for (const place of group.places)
        Object.assign(place, { since: place.since + by, disprovedAt: place.disprovedAt && place.disprovedAt + by });
    }
    for (const [registry, at] of this.pulledAt) this.pulledAt.set(registry, at + by);
  }

  private disprovedAt({ rule }: Share, { subject = "", since }: Stall): number | undefined {
    const pulledAt = rule.endedByPull ? this.pulledAt.get(subject) : undefined;
    return pulledAt !== undefined && pulledAt > since ? pulledAt : undefined;
  }

  private standingOf({ group, namespace, disprovedAt }: Place): Standing {
    return disprovedAt ?? (this.covers(group, namespace) ? "covered" : (group.endedAt ?? "open-ended"));
  }

  private covers({ rule, tally }: Group, namespace: string): boolean {
    return isOutage(rule, tally, namespace, this.rules().breaker);
  }

  private join(member: Member, share: Share, stall: Stall): Place {
    const { key, cause, rule } = share;
    const group: Group = this.groups.get(key) ?? {
      key,
      cause,
      rule,
      tally: new Map(),
      places: new Set(),
      endedAt: undefined,
      isOpen: false,
    };
    const kind = rule.differ ? { workflow: member.workflow, image: stall.image ?? "" }[rule.differ.in] : "";
    const disprovedAt = this.disprovedAt(share, stall);
    const place: Place = { group, kind, since: stall.since, disprovedAt, standing: undefined, ...member };
    this.groups.set(key, group);
    group.places.add(place);
    count(place, 1);
    return place;
  }

  private leave(place: Place, now: number, recovered: boolean): void {
    const { group, namespace } = place;
    const wasCovered = this.covers(group, namespace);
    group.places.delete(place);
    count(place, -1);
    if (recovered || (wasCovered && group.endedAt !== undefined)) group.endedAt = now;
    if (wasCovered && !this.covers(group, namespace)) group.isOpen = false;
    if (group.places.size === 0) this.groups.delete(group.key);
    if (wasCovered || place.outage === group.key || (recovered && group.places.size > 0)) this.changed.add(group);
  }
}

function count({ group: { tally }, namespace, machine, kind, disprovedAt }: Place, change: number): void {
  if (disprovedAt !== undefined) return;
  const counts: Counts = tally.get(namespace) ?? { steps: 0, machines: new Map(), kinds: new Map() };
  const add = (to: Map<string, number>, name: string): void => {
    const steps = (to.get(name) ?? 0) + change;
    if (steps > 0) to.set(name, steps);
    else to.delete(name);
  };
  add(counts.machines, machine);
  add(counts.kinds, kind);
  counts.steps += change;
  if (counts.steps > 0) tally.set(namespace, counts);
  else tally.delete(namespace);
}
