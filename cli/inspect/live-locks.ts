import { type Holder, locksHeldBy } from "../../core/argo/locks.ts";
import { cronWorkflows, workflows } from "../../core/argo/names.ts";
import type { Workflow } from "../../core/argo/workflow.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Reader } from "./live-reader.ts";
import { takeSnapshot, NOT_COMPLETED } from "./live-snapshot.ts";
import { FEW, Locks, locksAwaitedBy } from "./lock-chain.ts";
import { keyOf, type Selection, type Snapshot } from "./snapshot.ts";

/** Each costs several requests. */
const MOST_HOLDERS = 20;
/** A holder comes from a status, which its submitter can write. */
const NAME = /^[a-z0-9][a-z0-9.-]*$/;

/** The selected steps, with the workflows that hold their locks or wait behind them, and their CronWorkflows. */
export async function takeWithLocks(client: KubeClient, selection: Selection): Promise<Snapshot> {
  const snapshot = await takeSnapshot(client, selection);
  const selected = [...snapshot.workflows.values()].filter(({ over }) => !over);
  const now = client.clock.now();
  const reader = new Reader(client, snapshot, selection.namespace);
  const isNamed = (selection.workflow ?? selection.pod) !== undefined;

  const [cron] = selected.flatMap((one) => one.cron ?? []);
  if (cron !== undefined)
    await reader.optional("CronWorkflows", () =>
      isNamed ? reader.named("CronWorkflow", cronWorkflows, cron) : reader.list("CronWorkflow", cronWorkflows, {}),
    );
  if (isNamed && selected.some((one) => locksHeldBy(one).length + locksAwaitedBy(one, now).size > 0))
    await reader.optional("Workflows", () => reader.list("Workflow", workflows, { labelSelector: NOT_COMPLETED }));

  await addHolders(client, snapshot, selected, selection.pod === undefined ? selected : []);
  return snapshot;
}

/** Follows the waiters' locks from holder to holder. The pods of `whole` have been read already. */
async function addHolders(
  client: KubeClient,
  snapshot: Snapshot,
  waiters: Workflow[],
  whole: Workflow[],
): Promise<void> {
  const now = client.clock.now();
  const locks = new Locks(snapshot.workflows.values(), now);
  const holdersFor = (waiter: Workflow): Holder[] =>
    [...locksAwaitedBy(waiter, now)].flatMap((lock) => locks.holdersOf(lock, waiter).slice(0, FEW));
  const read = new Set(whole.map(({ namespace, name }) => keyOf(namespace, name)));
  const queue = waiters.flatMap(holdersFor);
  for (let next = queue.shift(); next && read.size < whole.length + MOST_HOLDERS; next = queue.shift()) {
    const { namespace, workflow } = next;
    const key = keyOf(namespace, workflow);
    if (read.has(key) || !NAME.test(namespace) || !NAME.test(workflow)) continue;
    read.add(key);
    const reader = new Reader(client, snapshot, namespace);
    await reader.optional("the workflow that holds a lock", async () => {
      await reader.named("Workflow", workflows, workflow);
      const found = snapshot.workflows.get(key);
      if (!found) return void snapshot.goneWorkflows.add(key);
      queue.push(...holdersFor(found));
      if (!found.over) await takeSnapshot(client, { namespace, workflow }, snapshot);
    });
  }
}
