import { type Holder, lastKnownHolders, locksHeldBy } from "../../core/argo/locks.ts";
import { allNodes, isWithin, type Node, nodeOf } from "../../core/argo/node.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import { quietPeriod } from "../../core/decision/announcement.ts";
import { waitsOf } from "../../core/diagnosis/waits.ts";
import { explainSnapshot, type Inquiry } from "./explanation.ts";
import { byWorkflow, type Report, stepName } from "./report.ts";
import { keyOf, type Snapshot } from "./snapshot.ts";

/** More holders, waiters or links of a chain than this are counted and not named. */
export const FEW = 5;

/** Who holds each lock and who waits for it, among the workflows at hand. */
export class Locks {
  private readonly holders = new Map<string, Holder[]>();
  private readonly waiters = new Map<string, Set<Workflow>>();

  constructor(workflows: Iterable<Workflow>, now: number) {
    for (const workflow of workflows) {
      for (const { lock, holder } of locksHeldBy(workflow)) this.holders.getOrInsert(lock, []).push(holder);
      for (const lock of locksAwaitedBy(workflow, now)) this.waiters.getOrInsert(lock, new Set()).add(workflow);
    }
  }

  /** A workflow's own word that it holds a lock is newer than a waiter's. But a semaphore may have holders that are not at hand. */
  holdersOf(lock: string, waiter: Workflow): Holder[] {
    const own = this.holders.get(lock) ?? [];
    const isOther = ({ namespace, workflow }: Holder): boolean =>
      !own.some((one) => one.namespace === namespace && one.workflow === workflow);
    const recorded = lastKnownHolders(waiter, lock);
    return own.length >= recorded.length ? own : [...own, ...recorded.filter(isOther)];
  }

  waitersFor(lock: string): Workflow[] {
    return [...(this.waiters.get(lock) ?? [])];
  }
}

export function locksAwaitedBy(workflow: Workflow, now: number): Set<string> {
  return new Set(
    waitsOf(workflow, now).flatMap(({ cause, subject = "" }) => (cause.name === "WaitingForLock" ? subject : [])),
  );
}

/** Tells each waiter what has become of its lock's holders, and each holder who waits behind it. */
export function withLockChains(reports: Report[], snapshot: Snapshot, inquiry: Inquiry): Report[] {
  const chains = new Chains(snapshot, inquiry);
  const told = new Set<Workflow>();
  // Of a workflow's reports, the first that is stalled is the one to say whom it holds up.
  const stalled = new Set(reports.filter(isStalled).map(({ namespace, workflow }) => keyOf(namespace, workflow)));
  return reports.map((report) => {
    const key = keyOf(report.namespace, report.workflow);
    const workflow = snapshot.workflows.get(key);
    if (!workflow) return report;
    const lock = lockOf(report);
    const wait = report.wait && {
      ...report.wait,
      holders: (lock && chains.heldBy([lock], workflow)) || undefined,
    };
    const isFirst = !told.has(workflow) && (stalled.has(key) ? isStalled(report) : !report.node?.finished);
    if (isFirst) told.add(workflow);
    return { ...report, wait, notes: [...report.notes, ...(isFirst ? chains.behind(workflow, stalled.has(key)) : [])] };
  });
}

function lockOf({ wait }: Report): string | undefined {
  return wait?.cause.name === "WaitingForLock" ? wait.subject : undefined;
}

/** A pod that is only starting is not. */
function isStalled({ wait, outlook, at }: Report): boolean {
  return outlook ? at >= outlook.stall.since + quietPeriod(outlook.stall.cause) : wait !== undefined;
}

class Chains {
  private readonly locks: Locks;
  /** Of every workflow at hand, whatever was selected. */
  private reports: Map<string, Report[]> | undefined;
  /** Thousands of waiters can share a holder. */
  private readonly described = new Map<string, string>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly inquiry: Inquiry,
  ) {
    this.locks = new Locks(snapshot.workflows.values(), inquiry.now);
  }

  /** For the last lock of `path`, each of which is held by one who waits for the next. */
  heldBy(path: string[], waiter: Workflow, most = FEW): string[] {
    const holders = this.locks.holdersOf(path.at(-1) ?? "", waiter);
    if (holders.length === 0) return ["no holder is known"];
    const named = holders.slice(0, most).map((holder) => {
      const key = JSON.stringify([holder, path]);
      const words = this.described.getOrInsertComputed(key, () => this.describe(holder, path));
      return `held by ${words}`;
    });
    return holders.length > most ? [...named, `and by ${holders.length - most} more`] : named;
  }

  /** A CronWorkflow that only skips a run or two is no news, so that is said of a stalled run alone. */
  behind(workflow: Workflow, hasStall: boolean): string[] {
    const notes = [...new Set(locksHeldBy(workflow).map(({ lock }) => lock))].flatMap((lock) => {
      const waiters = this.locks.waitersFor(lock).filter((one) => one !== workflow);
      const crons = [...new Set(waiters.flatMap(({ cron }) => cron ?? []))];
      const count = waiters.length === 1 ? "1 workflow waits" : `${waiters.length} workflows wait`;
      const ofCrons = crons.length > 0 ? `, with runs of the CronWorkflow ${listed(crons)}` : "";
      return waiters.length > 0
        ? `${count} behind this one for ${lock}${ofCrons}: ${listed(waiters.map(({ name }) => name))}`
        : [];
    });
    const { namespace, cron, over } = workflow;
    const isForbidding =
      hasStall && !over && cron !== undefined && this.snapshot.forbiddingCrons.has(keyOf(namespace, cron));
    return isForbidding
      ? [...notes, `the CronWorkflow ${cron} starts no run until this one ends (concurrencyPolicy: Forbid)`]
      : notes;
  }

  private describe({ namespace, workflow: name, nodeId }: Holder, path: string[]): string {
    const key = keyOf(namespace, name);
    const workflow = this.snapshot.workflows.get(key);
    if (!workflow) {
      const elsewhere = path.at(-1)?.includes("/Database/") ? " or in another cluster" : "";
      return `${key}, which ${this.snapshot.goneWorkflows.has(key) ? `is gone${elsewhere}` : "is not at hand"}`;
    }
    const node = nodeId === undefined ? undefined : nodeOf(workflow, nodeId);
    return `${key}${node ? ` (step ${stepName(node)})` : ""}, which ${this.stateOf(workflow, node, path)}`;
  }

  /** Of the part of a workflow that holds a lock: `holder` and what is inside it, or else the whole. */
  private stateOf(workflow: Workflow, holder: Node | undefined, path: string[]): string {
    if (workflow.over || holder?.finished) return "has ended";
    const isInside = (node: Node): boolean => !holder || node.id === holder.id || isWithin(node.name, holder.name);
    this.reports ??= byWorkflow(explainSnapshot(this.snapshot, { ...this.inquiry, selection: {} }));
    const all = this.reports.get(keyOf(workflow.namespace, workflow.name)) ?? [];
    const own = all.filter(({ node }) => node === undefined || isInside(node));
    const stalls = own.filter(isStalled);
    const stall = stalls.find((one) => lockOf(one) === undefined);
    if (stall) return `is stalled: ${(stall.outlook?.stall ?? stall.wait)?.cause.name}`;

    const next = stalls[0] && lockOf(stalls[0]);
    if (next !== undefined) {
      if (path.includes(next)) return `waits for ${next}, so this may be a deadlock`;
      const further = path.length < FEW ? this.heldBy([...path, next], workflow, 1).slice(0, 1) : [];
      return [`waits for ${next}`, ...further].join(", ");
    }
    const isGated = allNodes(workflow).some((node) => node.type === "Suspend" && !node.finished && isInside(node));
    if (workflow.suspended || isGated) return "is suspended";
    return own.some(({ isUnseen }) => isUnseen) ? "has steps that cannot be seen" : "shows no stall";
  }
}

function listed(names: string[]): string {
  return names.slice(0, FEW).join(", ") + (names.length > FEW ? ` and ${names.length - FEW} more` : "");
}
