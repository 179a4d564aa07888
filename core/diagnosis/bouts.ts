import type { PodEvent } from "../objects/event.ts";
import { withoutNames } from "./classify.ts";
import type { Sightings } from "./fault.ts";
import { EVENT_BURST, isRepeated, THROTTLED_GAP } from "./history.ts";

/**
 * Of one stage's errors, oldest first, those that belong with the latest: the same error at any time, and any other that
 * had not yet passed when they began. Without this, two unrelated blips an hour apart would read as an hour of one fault.
 * `retry` is the longest that the source takes to try again.
 */
export function latestBout(errors: readonly PodEvent[], retry: number, sentInAll: number): readonly PodEvent[] {
  if (errors.length < 2) return errors;
  const gap = retry + (sentInAll >= EVENT_BURST ? THROTTLED_GAP : 0);
  const kinds = new Map(errors.map((event) => [event, kindOf(event)]));
  const inBout = new Set<string | undefined>();
  let began = Infinity;
  for (const event of errors.toReversed()) {
    if (inBout.size > 0 && event.lastAt < began - gap) break;
    if (inBout.has(kinds.get(event))) continue;
    inBout.add(kinds.get(event));
    const alike = errors.filter((other) => kinds.get(other) === kinds.get(event));
    began = Math.min(began, ...alike.map(({ firstAt }) => firstAt));
  }
  return errors.filter((event) => inBout.has(kinds.get(event)));
}

/**
 * An error is not proved by the repeats of another that came before it. One that is worded anew at every try is proved by
 * those tries. All of them together show how often the source tries.
 */
export function likeTheLatest(errors: readonly PodEvent[]): Pick<Sightings, "events" | "tries"> {
  if (errors.length < 2) return { events: errors };
  const kinds = errors.map(kindOf);
  const ofKind = (kind: string): PodEvent[] => errors.filter((_event, index) => kinds[index] === kind);
  const lastOther = kinds.findLastIndex((kind) => kind !== kinds.at(-1) && isRepeated(ofKind(kind)));
  const own = errors.filter((_event, index) => index > lastOther || kinds[index] === kinds.at(-1));
  return { events: own, tries: errors };
}

/** Each try words an error with its own ids, ports and durations, and lists volumes in an order of its own. */
function kindOf({ reason, message }: PodEvent): string {
  const words = withoutNames(message).replace(/\[[^[\]]*\]/g, "_");
  return `${reason} ${words.replace(/(?<!\S)\S*?\d\S*/g, "_")}`;
}
