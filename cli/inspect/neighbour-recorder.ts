import { LRUCache } from "lru-cache";
import { OFTEN, PATIENCE } from "../../core/decision/looking.ts";
import { nearestKey } from "../../core/diagnosis/fit.ts";
import { isPlainlyHealthy } from "../../core/diagnosis/step.ts";
import { endOfHolder } from "../../core/diagnosis/surroundings.ts";
import { type Json, record, stringMap, text } from "../../core/json/fields.ts";
import { isExtended, isVirtualLabel, type Machine, trimMachine } from "../../core/objects/machine.ts";
import { readPlacement, requirementsOf } from "../../core/objects/placement.ts";
import { messageOf } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { sleep } from "../../kube/clock.ts";
import { readNeighbours, type Wanted, wantedBy } from "./live-neighbours.ts";
import { redact, redactHolder } from "./redaction.ts";
import { keyOf, Snapshot } from "./snapshot.ts";

interface Output {
  write(type: string, object: Json): void;
  warn(message: string): void;
}

const MOST_REMEMBERED = 20_000;

/** Adds to a recording the Nodes, holders and claims' Events that its steps want, as the watchdog would read them. */
export class NeighbourRecorder {
  /** The recorded pods that have not started, with their Events. */
  private steps: Snapshot;
  /** By name, with every label. Only those that a recorded pod asks about are written. */
  private readonly machines = new Map<string, Json>();
  private readonly asked = { labels: new Set<string>(), resources: new Set<string>() };
  private readonly lastWritten = new LRUCache<string, string>({ max: MOST_REMEMBERED });
  /** The live holders that have been written. One that was found by its claim must be followed to its end as well. */
  private readonly holders = new Set<string>();
  private readonly problems = new Set<string>();
  private lastRead = { at: -Infinity, keys: new Set<string>() };
  private readonly stopping = new AbortController();

  constructor(
    private readonly client: KubeClient,
    private readonly output: Output,
  ) {
    this.steps = new Snapshot(client.clock);
  }

  async start(): Promise<void> {
    await this.look();
    void this.keepLooking();
  }

  stop(): void {
    this.stopping.abort();
  }

  /** Call it before a line is written: a replay must not meet a pod while the Nodes lack the labels that it asks about. */
  see(type: string, object: Json): void {
    const { namespace, name } = record(object.metadata);
    const key = keyOf(text(namespace), text(name));
    if (object.kind === "Event" && type !== "DELETED") this.steps.add("Event", object);
    if (object.kind !== "Pod") return;
    this.steps.add("Pod", object);
    const { pod, mobility } = this.steps.pods.get(key) ?? {};
    if (!pod || type === "DELETED" || isPlainlyHealthy(pod)) return void this.steps.pods.delete(key);

    const placement = readPlacement(pod.placement ?? mobility?.placement);
    if (!placement) return;
    const { labels, resources } = this.asked;
    const before = labels.size + resources.size;
    for (const requirement of requirementsOf(placement)) labels.add(requirement.key);
    for (const label of mobility?.topology ?? []) labels.add(label);
    for (const [resource] of placement.requests) if (isExtended(resource)) resources.add(resource);
    if (labels.size + resources.size > before) this.writeMachines();
  }

  private async keepLooking(): Promise<void> {
    const { signal } = this.stopping;
    for (;;) {
      await sleep(this.client.localClock, PATIENCE, signal);
      if (signal.aborted) return;
      await this.look().catch((error: unknown) => this.note(messageOf(error)));
    }
  }

  private async look(): Promise<void> {
    this.forgetOtherPods();
    const now = this.client.clock.now();
    const wanted = wantedBy(this.steps, now);
    const keys = keysOf(wanted);
    if (now < this.lastRead.at + OFTEN && keys.every((key) => this.lastRead.keys.has(key))) return;
    this.lastRead = { at: now, keys: new Set(keys) };

    if (wanted.holders.size + wanted.heldClaims.size === 0) this.holders.clear();
    for (const key of this.holders) wanted.holders.add(key);

    const unlisted = new Set(this.machines.keys());
    const gone: string[] = [];
    await readNeighbours(this.client, wanted, {
      take: (kind, raw, isGone) => {
        const name = text(record(raw.metadata).name);
        if (kind === "Pod") {
          const isLive = !isGone && endOfHolder(raw) > now;
          this.holders[isLive ? "add" : "delete"](keyOf(text(record(raw.metadata).namespace), name));
        }
        if (kind !== "Node") return this.write(kind === "Pod" ? redactHolder(raw) : redact(kind, raw), isGone);
        this.machines.set(name, redact(kind, raw));
        unlisted.delete(name);
      },
      onListed: () => void gone.push(...unlisted),
      note: (problem) => this.note(problem),
    });
    for (const name of gone) {
      this.machines.delete(name);
      this.write(redact("Node", { metadata: { name } }), true);
    }
    if (wanted.placements.size + wanted.ownMachines.size > 0) this.writeMachines();
  }

  private forgetOtherPods(): void {
    const { pods, events } = this.steps;
    this.steps = new Snapshot(this.client.clock);
    for (const [key, entry] of pods) {
      this.steps.pods.set(key, entry);
      this.steps.events.set(key, events.get(key) ?? []);
    }
  }

  private writeMachines(): void {
    const shared = new Map<string, unknown>();
    const trimmed: Machine[] = [...this.machines.values()].map((raw) => trimMachine(raw, shared));
    // The message for a misspelt key names the one that was meant.
    const keys = new Set([...this.asked.labels].flatMap((key) => [key, nearestKey(key, trimmed) ?? key]));
    const only = (map: unknown, keep: (key: string, value: string) => boolean): Json =>
      Object.fromEntries(Object.entries(stringMap(map)).filter(([key, value]) => keep(key, value)));
    const sizes = (map: unknown): Json => only(map, (name) => !isExtended(name) || this.asked.resources.has(name));
    for (const raw of this.machines.values()) {
      const [metadata, status] = [record(raw.metadata), record(raw.status)];
      const labels = only(metadata.labels, (key, value) => keys.has(key) || isVirtualLabel(key, value));
      this.write({
        ...raw,
        metadata: { ...metadata, labels },
        status: { ...status, capacity: sizes(status.capacity), allocatable: sizes(status.allocatable) },
      });
    }
  }

  /** Only what has changed. */
  private write(object: Json, isGone = false): void {
    const { namespace, name } = record(object.metadata);
    const [key, content] = [JSON.stringify([object.kind, namespace, name]), isGone ? "" : JSON.stringify(object)];
    const before = this.lastWritten.get(key);
    if (content === before) return;
    this.lastWritten.set(key, content);
    this.output.write(isGone ? "DELETED" : before ? "MODIFIED" : "ADDED", object);
  }

  private note(problem: string): void {
    if (!this.problems.has(problem) && !this.stopping.signal.aborted) this.output.warn(problem);
    this.problems.add(problem);
  }
}

/** Any number of placements need the one list. */
function keysOf({ placements, ownMachines, holders, heldClaims, claims }: Wanted): string[] {
  const kinds = Object.entries({ machines: placements.size > 0 ? [""] : [], ownMachines, holders, heldClaims, claims });
  return kinds.flatMap(([kind, names]) => [...names].map((name) => `${kind} ${name}`));
}
