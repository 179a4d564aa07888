import pLimit from "p-limit";
import type { WorkflowRef } from "../core/argo/identity.ts";
import { keys } from "../core/argo/names.ts";
import { lastWrite } from "../core/decision/follow-up.ts";
import { readMoveNotes } from "../core/decision/move-note.ts";
import { stringMap } from "../core/json/fields.ts";
import type { Pod } from "../core/objects/pod.ts";
import { configMaps } from "../core/objects/resources.ts";
import { SECOND } from "../core/policy/duration.ts";
import { hasStatus, ignoring, messageOf } from "../kube/api-error.ts";
import { sleep } from "../kube/clock.ts";
import { Reflector } from "../kube/reflector.ts";
import { MarkedPods } from "./cache/marked-pods.ts";
import { WorkflowReader } from "./cache/workflow-reader.ts";
import { closeContext, type Context, openContext } from "./context.ts";
import { FailStep } from "./remedies/fail-step.ts";
import { FailTasks } from "./remedies/fail-tasks.ts";
import { MovedStep } from "./remedies/moved-step.ts";
import { writeWorkflowMessage } from "./report/workflow-messages.ts";
import type { StateLocation } from "./state.ts";

export interface DrainOptions extends Pick<Context, "client" | "log"> {
  /** Undefined for the whole cluster. */
  namespace?: string;
  timeout: number;
}

/** After that a pod whose node is failed is released without Argo. It is fenced and stopped, and is not deleted. */
const PATIENCE_WITH_ARGO = 30 * SECOND;

/** Argo may write to a Workflow between our read and our write. */
const MOST_CONFLICTS = 10;

/** Takes back the moves that were noted and not made, and seals the reopened task results that no `wait` will. Returns how many. */
export async function settleMoves(
  { client, namespace }: Pick<DrainOptions, "client" | "namespace">,
  state: StateLocation,
): Promise<number> {
  const raw = await client.get({ resource: configMaps, namespace: state.namespace, name: state.name });
  const notes = [...readMoveNotes(stringMap(raw?.data)).values()];
  let settled = 0;
  for (const note of notes.filter((one) => one.namespace === (namespace ?? one.namespace))) {
    for (const move of note.moves) {
      const moved = new MovedStep(client, note, move);
      const owed = lastWrite(move, move.progress === "noted" || move.taskResult ? await moved.pod() : undefined);
      if (!owed) continue;
      await (owed.kind === "undo" ? moved.keep(owed.pod) : moved.seal());
      settled += 1;
    }
  }
  return settled;
}

/** Finishes the enforcements in flight and begins none, and takes our messages off the Workflows. It is safe beside a running watchdog. */
export async function drain({
  client,
  log,
  namespace,
  timeout,
}: DrainOptions): Promise<{ found: number; left: Pod[]; cleared: number }> {
  const stopping = new AbortController();
  const clock = client.localClock;
  const context = openContext({ client, log }, stopping.signal);
  const cache = new MarkedPods(context);
  const watch = new Reflector(client, cache.watch(namespace));
  try {
    await watch.start();
    const [endsAt, found] = [clock.now() + timeout, cache.all().length];
    const drainsAt = client.clock.now() + PATIENCE_WITH_ARGO;
    const reader = new WorkflowReader(context);
    context.queue.run({
      failStep: new FailStep(context, { cache, reader, drainsAt }),
      failTasks: new FailTasks(context, { cache, reader }),
      history: { workers: 4, reconcile: (key) => context.history.write(key, reader) },
      event: context.events,
    });
    while ((cache.all().length > 0 || cache.hasSkipped(namespace) || !watch.hasListed) && clock.now() < endsAt) {
      if (cache.hasSkipped(namespace) && cache.all().length === 0) watch.relist();
      await sleep(clock, SECOND / 2);
    }
    const cleared = await clearMessages(reader, namespace, log);
    return { found, cleared, left: cache.all().map(({ pod }) => pod) };
  } finally {
    stopping.abort();
    watch.stop();
    await closeContext(context);
  }
}

/** It only warns of what it cannot clear, since what `drain` does next matters more. */
async function clearMessages(
  reader: WorkflowReader,
  namespace: string | undefined,
  log: Context["log"],
): Promise<number> {
  const warn =
    (what: string) =>
    (error: unknown): void =>
      log.warn({ error: messageOf(error) }, what);
  const labelled: WorkflowRef[] = [];
  await reader
    .listMetadata(namespace, ({ namespace, name, uid }) => labelled.push({ namespace, name, uid }), keys.stalled)
    .catch(ignoring(404))
    .catch(warn("could not look for countdowns on Workflows"));
  const clear = (ref: WorkflowRef, conflicts = 0): Promise<boolean> =>
    writeWorkflowMessage(reader, ref).catch((error: unknown) => {
      if (!hasStatus(error, 409) || conflicts === MOST_CONFLICTS) throw error;
      return clear(ref, conflicts + 1);
    });
  const results = await pLimit(8).map(labelled, (ref) =>
    clear(ref).catch(warn(`could not take the countdown off ${ref.namespace}/${ref.name}`)),
  );
  return results.filter(Boolean).length;
}
