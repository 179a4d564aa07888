import * as z from "zod";
import { keys } from "../argo/names.ts";
import type { Workflow } from "../argo/workflow.ts";
import { parseJson } from "../json/fields.ts";
import { summarySchema } from "./countdown.ts";

const VERSION = 1;
/** They must fit in an annotation. A step that is left out gets its clock once others have ended. */
const MOST = { steps: 4000, clocks: 200 };

const clockSchema = summarySchema.extend({
  /** The start of its node, in milliseconds. `argo retry` gives the same id to a new attempt. */
  attempt: z.number().optional(),
  /** The longest deadline that it has had, in milliseconds. As with a stamp, an edit never shortens a wait. */
  allowed: z.number().nonnegative(),
  /** In observe mode: it has been reported that the step would be failed. */
  wouldFail: z.boolean().optional(),
});

/** `stallwatch.io/stall` on a Workflow: the countdowns of its steps that have a deadline and no pod. */
const clocksSchema = z.object({
  version: z.literal(VERSION),
  /** A submitter can put any annotation on a Workflow, but cannot know its UID beforehand. */
  workflowUid: z.string(),
  /** Steps that began to wait together share a clock. Each is given by what follows the workflow's name in its id. */
  clocks: z.array(clockSchema.extend({ steps: z.array(z.string()) })).max(MOST.clocks),
});

export type WaitClock = z.output<typeof clockSchema>;

/** By node id. */
export type WaitClocks = ReadonlyMap<string, WaitClock>;

/** `shift` is how far the cluster's clock has been set since they were written. */
export function readWaitClocks({ name, uid, annotations }: Workflow, shift = 0): WaitClocks {
  const written = annotations[keys.stall];
  const parsed = written === undefined ? undefined : clocksSchema.safeParse(parseJson(written)).data;
  return new Map(
    (parsed?.workflowUid === uid ? parsed.clocks : []).flatMap(({ steps, ...clock }) => {
      const shifted = { ...clock, since: clock.since + shift };
      return steps.map((step) => [name + step, shifted] as const);
    }),
  );
}

/** The annotation's value, or null if there is to be none. The oldest clocks are kept. */
export function writeWaitClocks({ name, uid }: Workflow, byNode: WaitClocks): string | null {
  const shared = new Map<string, WaitClock & { steps: string[] }>();
  const oldest = [...byNode].sort(([a, one], [b, other]) => one.since - other.since || (a < b ? -1 : 1));
  for (const [id, clock] of oldest.slice(0, MOST.steps)) {
    const key = JSON.stringify(clock);
    const entry = shared.get(key) ?? { ...clock, steps: [] };
    entry.steps.push(id.slice(name.length));
    shared.set(key, entry);
  }
  const clocks = [...shared.values()].slice(0, MOST.clocks);
  return clocks.length > 0 ? JSON.stringify(clocksSchema.encode({ version: VERSION, workflowUid: uid, clocks })) : null;
}
