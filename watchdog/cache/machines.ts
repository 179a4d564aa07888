import pLimit from "p-limit";
import { Fleet } from "../../core/diagnosis/fit.ts";
import type { MachineFit, OwnMachine } from "../../core/diagnosis/surroundings.ts";
import type { Json } from "../../core/json/fields.ts";
import { type Machine, trimMachine } from "../../core/objects/machine.ts";
import type { Pod } from "../../core/objects/pod.ts";
import { machines } from "../../core/objects/resources.ts";
import { MINUTE, SECOND } from "../../core/policy/duration.ts";
import { hasStatus } from "../../kube/api-error.ts";
import { sleep } from "../../kube/clock.ts";
import { type Read, RecentReads } from "../../kube/recent-reads.ts";
import type { Context } from "../context.ts";

/** How long a 403 is taken to stand. */
const REFUSAL_LIFE = 10 * MINUTE;
/** However many steps fall due one after another, a list is followed by a rest of some times its length. */
const REST = { perList: 4, longest: 5 * SECOND };
const FAILURE_LIFE = 10 * SECOND;
/** Twice what Kubernetes supports. Past it nothing is concluded. */
const MOST_MACHINES = 10_000;

interface List {
  /** Infinity until it has been sent. */
  at: number;
  failedAt: number;
  read: Promise<Read<Fleet | undefined>>;
}

/**
 * The Kubernetes Nodes, read when a step wants them. They are not watched: they are large, and change all the time.
 * Times are by the local clock, and `notBefore` is the oldest read that will do. With no permission, answers are undefined.
 */
export class Machines {
  private list: List | undefined;
  /** Resolves to when the next list may be sent. */
  private rested = Promise.resolve(0);
  private readonly single: RecentReads<OwnMachine | undefined>;
  private readonly refusedAt = { get: -Infinity, list: -Infinity };
  private hasToldOfRefusal = false;
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly context: Context) {
    this.single = new RecentReads(context.client.localClock, MOST_MACHINES);
  }

  async fit(pod: Pod, notBefore: number): Promise<Read<MachineFit | undefined>> {
    const { client, stop } = this.context;
    const { answer: fleet, at } = await this.fleet(notBefore);
    if (!fleet || fleet.remembers(pod, client.clock.now())) return { answer: fleet?.fit(pod, client.clock.now()), at };
    // Each new placement is tried on every machine, so the event loop gets a turn between two.
    return this.oneAtATime(async () => {
      if (!fleet.remembers(pod, client.clock.now())) await sleep(client.localClock, 0, stop);
      return { answer: fleet.fit(pod, client.clock.now()), at };
    });
  }

  one(name: string, notBefore: number, canWait: boolean): Promise<Read<OwnMachine | undefined>> {
    const { client, stop } = this.context;
    return this.single.get(name, notBefore, () =>
      this.ifPermitted("get", async () => {
        const raw = await client.get({ resource: machines, name }, { canWait, signal: stop });
        const machine = raw && trimMachine(raw);
        return machine && { isVirtual: machine.isVirtual, createdAt: machine.createdAt };
      }),
    );
  }

  forget(before: number): void {
    if (this.list && this.list.at < before) this.list = undefined;
    this.single.forget(before);
  }

  get isEmpty(): boolean {
    return this.list === undefined && this.single.isEmpty;
  }

  fleet(notBefore: number): List["read"] {
    const { client, stop } = this.context;
    const known = this.list;
    if (known && known.at >= notBefore && this.now() < known.failedAt + FAILURE_LIFE) return known.read;

    const read = this.rested.then(async (mayBeginAt) => {
      if (mayBeginAt > this.now()) await sleep(client.localClock, mayBeginAt - this.now(), stop);
      list.at = this.now();
      return { answer: await this.ifPermitted("list", () => this.readAll()), at: list.at };
    });
    const list: List = (this.list = { at: Infinity, failedAt: Infinity, read });
    this.rested = read
      .catch(() => (list.failedAt = this.now()))
      .then(() => this.now() + Math.min((this.now() - list.at) * REST.perList, REST.longest));
    return read;
  }

  private async readAll(): Promise<Fleet | undefined> {
    const { client, stop } = this.context;
    const [all, shared] = [[] as Machine[], new Map<string, unknown>()];
    const take = (raw: Json): unknown => all.length <= MOST_MACHINES && all.push(trimMachine(raw, shared));
    await client.list({ resource: machines }, take, { signal: stop });
    return all.length > MOST_MACHINES ? undefined : new Fleet(all);
  }

  private async ifPermitted<Answer>(verb: "get" | "list", read: () => Promise<Answer>): Promise<Answer | undefined> {
    if (this.now() < this.refusedAt[verb] + REFUSAL_LIFE) return undefined;
    try {
      return await read();
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.refusedAt[verb] = this.now();
      if (!this.hasToldOfRefusal)
        this.context.log.warn({ verb }, "may not read Kubernetes nodes; judging by the scheduler's messages alone");
      this.hasToldOfRefusal = true;
      return undefined;
    }
  }

  private now(): number {
    return this.context.client.localClock.now();
  }
}
