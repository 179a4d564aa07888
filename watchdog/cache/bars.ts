import { type Bar, barKey, hasRoomFor, isInForce, readBars } from "../../core/argo/bar.ts";
import type { WorkflowRef } from "../../core/argo/identity.ts";
import { type Json, stringMap } from "../../core/json/fields.ts";
import { NEVER, type Reconciler, type Requeue } from "../../kube/work-queue.ts";
import { type Context, SINGLETON } from "../context.ts";
import { patchState, type StateLocation } from "../state.ts";

/** The bars in the state ConfigMap. As a reconciler it removes those that have lapsed. */
export class Bars implements Reconciler {
  readonly workers = 1;
  private written = new Map<string, Bar>();
  /** On their way, so that workflows which fall due together share the room. */
  private readonly pending = new Set<Bar>();

  constructor(
    private readonly context: Context,
    private readonly location: StateLocation,
  ) {}

  /** Takes the ConfigMap. Undefined means that there is none. */
  put(raw: Json | undefined): void {
    this.written = readBars(stringMap(raw?.data));
    if (this.written.size > 0) this.context.queue.add("barExpiry", SINGLETON);
  }

  hasRoom(namespace: string): boolean {
    const now = this.context.client.clock.now();
    return hasRoomFor(
      namespace,
      [...this.pending, ...this.written.values()].filter((bar) => isInForce(bar, now)),
    );
  }

  async set(workflow: WorkflowRef, bar: Bar): Promise<void> {
    this.pending.add(bar);
    await this.write({ [barKey(workflow)]: JSON.stringify(bar) }).finally(() => this.pending.delete(bar));
  }

  /** Unless it is a later round's, for other nodes. It lapses anyway, so an error costs only a wait. */
  async lift(workflow: WorkflowRef, nodeIds: Pick<ReadonlySet<string>, "has">): Promise<void> {
    const steps = Object.values(this.written.get(barKey(workflow))?.steps ?? {}).flat();
    if (steps.some((step) => nodeIds.has(workflow.name + step)))
      await this.write({ [barKey(workflow)]: null }).catch(() => undefined);
  }

  async reconcile(): Promise<Requeue> {
    const now = this.context.client.clock.now();
    const lapsed = [...this.written].filter(([, bar]) => !isInForce(bar, now)).map(([key]) => [key, null] as const);
    if (lapsed.length > 0) await this.write(Object.fromEntries(lapsed));
    return Math.min(NEVER, ...this.written.values().map(({ until }) => Math.max(until - now, 1000)));
  }

  private async write(data: Record<string, string | null>): Promise<void> {
    this.put(await patchState(this.context.client, this.location, { data }));
  }
}
