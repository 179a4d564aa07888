import { workflowKey } from "../../core/argo/identity.ts";
import type { PodEvent } from "../../core/objects/event.ts";
import { StringPool } from "./string-pool.ts";
import type { StepRecord } from "./tracked-step.ts";

/** Measured: a record with its index entries, timer and judgement, and what each container and fault adds to that. */
const BYTES = { step: 1450, container: 100, stall: 400, event: 300 };
/** Shedding stops this far below the budget, and a namespace is taken up again further below, so that neither flaps. */
const [SHED_TO, RESUME_BELOW] = [0.95, 0.8];
/** The part of a namespace's steps that is shed at a time. */
const SHED_SHARE = 0.1;
/** A pool that has grown by more since it was last collected is collected before any step is shed. */
const MAY_BE_UNUSED = 1.25;

class Tenant {
  /** The oldest first, each with its size. */
  readonly steps = new Map<StepRecord, number>();
  strings = new StringPool();
  stepBytes = 0;
  /** What `strings` came to when it last held nothing unused. */
  liveStringBytes = 0;

  get bytes(): number {
    return this.stepBytes + this.strings.bytes;
  }
}

/** The tracked steps, indexed, and counted in bytes by namespace. */
export class StepStore {
  /** About how much heap they all take. */
  bytes = 0;
  private readonly tenants = new Map<string, Tenant>();
  private readonly byKey = new Map<string, StepRecord>();
  private readonly byPodUid = new Map<string, StepRecord>();
  private readonly byWorkflow = new Map<string, Set<StepRecord>>();

  constructor(readonly budget: number) {}

  get(key: string): StepRecord | undefined {
    return this.byKey.get(key);
  }

  ofPod(uid: string): StepRecord | undefined {
    return this.byPodUid.get(uid);
  }

  ofWorkflow(key: string): StepRecord[] {
    return [...(this.byWorkflow.get(key) ?? [])];
  }

  /** Of one namespace, or of all. */
  all(namespace?: string): StepRecord[] {
    return namespace === undefined ? [...this.byKey.values()] : [...(this.tenants.get(namespace)?.steps.keys() ?? [])];
  }

  add(record: StepRecord): void {
    const { namespace } = record.workflow;
    const workflow = workflowKey(record.workflow);
    this.tenants.getOrInsertComputed(namespace, () => new Tenant()).steps.set(record, 0);
    this.byKey.set(record.key, record);
    this.byPodUid.set(record.step.pod.uid, record);
    this.byWorkflow.getOrInsertComputed(workflow, () => new Set()).add(record);
  }

  delete(record: StepRecord): void {
    const workflow = workflowKey(record.workflow);
    const siblings = this.byWorkflow.get(workflow);
    if (!siblings?.delete(record)) return;
    if (siblings.size === 0) this.byWorkflow.delete(workflow);
    this.byKey.delete(record.key);
    this.byPodUid.delete(record.step.pod.uid);
    this.change(record, (tenant) => {
      tenant.stepBytes -= tenant.steps.get(record) ?? 0;
      tenant.steps.delete(record);
    });
  }

  /** Call it after a change to a record. `event` says that nothing else is new. */
  measure(record: StepRecord, event?: PodEvent): void {
    this.change(record, (tenant) => {
      const before = tenant.steps.get(record);
      if (before === undefined) return;
      const bytes = sizeOf(record, tenant.strings, event ? [event] : record.step.events);
      tenant.steps.set(record, bytes);
      tenant.stepBytes += bytes - before;
    });
  }

  /** Past the budget, gives the newest steps of whichever namespace holds the most. The caller deletes each. */
  *excess(): Generator<StepRecord> {
    if (this.bytes <= this.budget) return;
    while (this.bytes > this.budget * SHED_TO) {
      const largest = [...this.tenants.values()].reduce((most, next) => (next.bytes > most.bytes ? next : most));
      if (largest.strings.bytes <= largest.liveStringBytes * MAY_BE_UNUSED)
        yield* [...largest.steps.keys()].slice(-Math.ceil(largest.steps.size * SHED_SHARE));
      if (largest.steps.size > 0) this.collect(largest);
    }
  }

  /** There is room to spare, or this namespace is well under an equal share. */
  hasRoomFor(namespace: string): boolean {
    const share = this.budget / Math.max(this.tenants.size, 1);
    return this.bytes < this.budget * RESUME_BELOW || (this.tenants.get(namespace)?.bytes ?? 0) < share * RESUME_BELOW;
  }

  private change({ workflow: { namespace } }: StepRecord, work: (tenant: Tenant) => void): void {
    const tenant = this.tenants.get(namespace);
    if (!tenant) return;
    this.bytes -= tenant.bytes;
    work(tenant);
    if (tenant.steps.size === 0) return void this.tenants.delete(namespace);
    this.bytes += tenant.bytes;
    if (tenant.strings.bytes > 2 * tenant.liveStringBytes + tenant.stepBytes) this.collect(tenant);
  }

  /** Lets go of the strings that no step uses any more. */
  private collect(tenant: Tenant): void {
    this.bytes -= tenant.strings.bytes;
    tenant.strings = new StringPool(true);
    for (const record of tenant.steps.keys()) sizeOf(record, tenant.strings, record.step.events);
    tenant.strings.endRefill();
    this.bytes += tenant.liveStringBytes = tenant.strings.bytes;
  }
}

/** Also puts its strings in the pool. */
function sizeOf(record: StepRecord, strings: StringPool, newEvents: readonly PodEvent[]): number {
  const { step, state, workflowLayers, countdown, stamp, look } = record;
  for (const event of newEvents) strings.add(event);
  const parts = [
    step.pod,
    step.template,
    step.node,
    step.surroundings,
    look,
    state?.clocks,
    workflowLayers,
    countdown,
    stamp && [stamp],
  ];
  return (
    parts.reduce<number>((sum, part) => sum + (part ? strings.add(part) : 0), BYTES.step) +
    step.events.length * BYTES.event +
    step.pod.containers.length * BYTES.container +
    (state?.clocks.length ?? 0) * BYTES.stall
  );
}
