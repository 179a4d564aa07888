import * as z from "zod";
import { nodeIdOfPod } from "../../../core/argo/identity.ts";
import type { Json } from "../../../core/json/fields.ts";
import { SECOND } from "../../../core/policy/duration.ts";
import { type Entry, type Followed, grouped, secondsIn } from "./entry.ts";

/** A line that says what followed an earlier one. */
export interface Ending extends Pick<Entry, "at" | "namespace" | "workflow" | "workflowUid" | "nodeId" | "remedy"> {
  followed: Followed;
}

const name = z.string().max(300);
const cure = z.enum(["move", "stop-sidecars"]);
const about = {
  // A log store may have written it anew. Without a zone it could be hours off.
  time: z
    .string()
    .regex(/^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)$/)
    .transform(Date.parse)
    .pipe(z.number()),
  namespace: name,
  workflow: name,
  pod: name,
  workflowUid: name.nullish(),
  nodeId: name.nullish(),
};
const remedied = {
  ...about,
  cause: z.string().regex(/^\w{1,64}$/),
  step: z.string().max(1000).nullish(),
  seconds: z.coerce.number().min(0).max(1e10).nullish(),
  message: z.string().max(1000).nullish(),
};

/** What watchdog/report/ writes. 0.1.0 wrote only the first, and without the fields that are optional. */
const lineSchema = z.discriminatedUnion("msg", [
  z.object({ msg: z.literal("step failed"), ...remedied }),
  z.object({ msg: z.literal("step healed"), ...remedied, cure, node: name.nullish() }),
  z.object({ msg: z.literal("retry ended"), ...about, result: z.string() }),
  z.object({ msg: z.literal("heal ended"), ...about, cure, result: z.string() }),
]);

export const MESSAGES: readonly string[] = lineSchema.options.map(({ shape }) => shape.msg.value);

/** By a line's `result`. Any other, such as "vanished", leaves it unknown. */
const results = new Map<string, Followed>([
  ["succeeded", "succeeded"],
  ["failed-again", "failed-again"],
  ["none", "none"],
  ["started", "went-on"],
  ["ended", "went-on"],
  ["moved-again", "moved-again"],
  ["failed", "failed"],
  ["undone", "undone"],
]);

/** The lines of any number of logs, in any order, each counted once. */
export class LogEntries {
  private readonly remedies = new Map<string, Entry>();
  private readonly ends = new Map<string, Ending>();

  get size(): number {
    return this.remedies.size + this.ends.size;
  }

  /** Returns false for a line that lacks what it needs. */
  add(written: Json): boolean {
    const line = lineSchema.safeParse(written).data;
    if (!line) return false;
    const { time: at, namespace, workflow, pod } = line;
    const nodeId = line.nodeId || (nodeIdOfPod(workflow, pod) ?? pod);
    const remedy = "cure" in line ? line.cure : "fail";
    const common = { at, namespace, workflow, workflowUid: line.workflowUid || undefined, nodeId, remedy } as const;
    const key = JSON.stringify(Object.values(common));
    if ("result" in line) {
      this.ends.set(`${key}${line.result}`, { followed: results.get(line.result) ?? "unknown", ...common });
      return true;
    }
    this.remedies.set(key, {
      step: line.step ?? undefined,
      pod,
      cause: line.cause,
      seconds: line.seconds ?? secondsIn(line.message ?? ""),
      machine: (line.msg === "step healed" && remedy === "move" && line.node) || undefined,
      message: line.message ?? undefined,
      followed: undefined,
      isRerun: false,
      ...common,
    });
    return true;
  }

  entries(): Entry[] {
    const inOrder = [...this.remedies.values()].sort((a, b) => a.at - b.at);
    return grouped(inOrder, attemptKey).flatMap((all) => all.filter((one, index) => !repeats(one, all[index - 1])));
  }

  endings(): Ending[] {
    return [...this.ends.values()];
  }
}

/** An attempt that `argo retry` makes has the key of the one that it replaces. */
export function attemptKey({ namespace, workflow, workflowUid, nodeId, remedy }: Entry | Ending): unknown[] {
  return [namespace, workflow, workflowUid, nodeId, remedy];
}

/** A watchdog that takes over may log a failure again. A new attempt's wait would have begun after the earlier line. */
function repeats(entry: Entry, before: Entry | undefined): boolean {
  if (entry.remedy !== "fail" || !before || entry.message !== before.message) return false;
  return entry.at - (entry.seconds ?? 0) * SECOND < before.at;
}
