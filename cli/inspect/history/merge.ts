import { MINUTE } from "../../../core/policy/duration.ts";
import { type Entry, type Followed, grouped } from "./entry.ts";
import { attemptKey, type Ending } from "./log-entries.ts";

/** A Workflow dates a remedy by its decision, and the log by its effect, which a failing write delays by up to 3 minutes. */
const SAME_REMEDY_WITHIN = 5 * MINUTE;
/** From the least said. A later copy of a Workflow can turn "pending" into "unknown", and never the reverse. */
const UNSETTLED: readonly (Followed | undefined)[] = [undefined, "pending", "unknown"];

/** One entry for each remedy, the oldest first. A source is one copy of a Workflow, or all the logs, and has no repeats. */
export function mergeEntries(sources: readonly (readonly Entry[])[], endings: readonly Ending[]): Entry[] {
  const tagged = sources.flatMap((entries, source) => entries.map((entry) => ({ entry, source })));
  const alike = grouped(tagged, ({ entry }) => [entry.namespace, entry.workflow, entry.nodeId, entry.remedy]);
  const merged = alike.flatMap((group) =>
    grouped(group, ({ source }) => [source])
      .map((ofSource) => ofSource.map(({ entry }) => entry))
      .reduce(joined),
  );
  const timeline = [...merged, ...endings].sort((a, b) => a.at - b.at);
  return grouped(timeline, attemptKey)
    .flatMap(settled)
    .sort((a, b) => a.at - b.at || a.nodeId.localeCompare(b.nodeId, "en"));
}

/** The pairs that are nearest in time are taken for one remedy first. */
function joined(known: readonly Entry[], more: readonly Entry[]): Entry[] {
  const pairs = known.flatMap((one) =>
    more.filter((other) => mayBeSame(one, other)).map((other) => ({ one, other, gap: Math.abs(one.at - other.at) })),
  );
  const [twins, unmatched] = [new Map<Entry, Entry>(), new Set(more)];
  for (const { one, other } of pairs.sort((a, b) => a.gap - b.gap))
    if (!twins.has(one) && unmatched.delete(other)) twins.set(one, other);
  return [...known.map((one) => combined(one, twins.get(one) ?? one)), ...unmatched];
}

function mayBeSame(one: Entry, other: Entry): boolean {
  return (
    Math.abs(one.at - other.at) <= SAME_REMEDY_WITHIN &&
    one.cause === other.cause &&
    one.machine === other.machine &&
    (one.workflowUid ?? other.workflowUid) === (other.workflowUid ?? one.workflowUid)
  );
}

function combined(one: Entry, other: Entry): Entry {
  return {
    ...one,
    workflowUid: one.workflowUid ?? other.workflowUid,
    step: one.step ?? other.step,
    pod: one.pod ?? other.pod,
    seconds: one.seconds ?? other.seconds,
    message: one.message ?? other.message,
    followed: rankOf(other.followed) > rankOf(one.followed) ? other.followed : one.followed,
    isRerun: one.isRerun || other.isRerun,
  };
}

function rankOf(followed: Followed | undefined): number {
  return UNSETTLED.includes(followed) ? UNSETTLED.indexOf(followed) : UNSETTLED.length;
}

/** Gives each ending to the remedy before it. The watchdog saw it happen, so it outranks what a Workflow suggests. */
function settled(timeline: readonly (Entry | Ending)[]): Entry[] {
  const slots: { entry: Entry; ended?: Followed }[] = [];
  for (const item of timeline) {
    if ("cause" in item) {
      slots.push({ entry: item });
      continue;
    }
    // That a pod was moved again is logged just before or just after the new move, which is not what it is about.
    const [earlier, last] = [slots.at(-2), slots.at(-1)];
    const slot = item.followed === "moved-again" && earlier && !earlier.ended ? earlier : last;
    if (slot && (!slot.ended || slot.ended === "moved-again")) slot.ended = item.followed;
  }
  return slots.map(({ entry, ended }) =>
    ended && rankOf(ended) >= rankOf(entry.followed) ? { ...entry, followed: ended } : entry,
  );
}
