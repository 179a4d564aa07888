import { createHash } from "node:crypto";
import * as z from "zod";
import type { Json } from "../../../core/json/fields.ts";
import { SECOND } from "../../../core/policy/duration.ts";
import { logEntriesIn } from "../log-lines.ts";

const MESSAGE = "stall ended";
const VERSION = 1;

const span = z
  .number()
  .min(0)
  .max(1e10)
  .transform((seconds) => Math.round(seconds * SECOND));

/** What watchdog/report/stall-log.ts writes. */
const lineSchema = z.object({
  version: z.literal(VERSION),
  time: z.union([z.string(), z.number()]).optional(),
  namespace: z.string(),
  workflow: z.string(),
  pod: z.string(),
  cause: z.string().regex(/^[A-Za-z][A-Za-z0-9]{0,47}$/),
  subject: z.string().optional(),
  seconds: span,
  deadlineSeconds: span.nullish(),
  deadlineSource: z.string().optional(),
  end: z.enum(["recovered", "healed", "failed", "would-have-failed", "vanished"]),
});

export interface EndedStall {
  cause: string;
  /** With its namespace. */
  workflow: string;
  subject: string | undefined;
  lasted: number;
  end: z.output<typeof lineSchema>["end"];
  /** The one that it ran under, where the line says. */
  deadline: number | undefined;
  /** An annotation set that deadline, so the policy file has no say in it. */
  overridden: boolean;
}

/** Picks the "stall ended" lines out of logs as they arrive. */
export class StallLines {
  readonly stalls: EndedStall[] = [];
  readonly skipped = { repeated: 0, damaged: 0, otherVersion: 0 };
  /** How many lines were of other namespaces. */
  elsewhere = 0;
  private readonly seen = new Set<string>();

  /** With a namespace, it keeps only the stalls there. */
  constructor(readonly namespace?: string) {}

  read(line: string): void {
    if (!line.includes(MESSAGE)) return;
    const { entries, rest } = logEntriesIn(line);
    if (rest.includes(MESSAGE)) this.skipped.damaged++;
    for (const entry of entries.reverse()) if (entry.msg === MESSAGE) this.add(entry);
  }

  private add(entry: Json): void {
    const fields = lineSchema.safeParse(entry).data;
    const isOtherVersion = typeof entry.version === "number" && entry.version !== VERSION;
    if (!fields) return void this.skipped[isOtherVersion ? "otherVersion" : "damaged"]++;

    const { time, namespace, workflow, pod, cause, subject, seconds, deadlineSeconds, deadlineSource, end } = fields;
    if (namespace !== (this.namespace ?? namespace)) return void this.elsewhere++;
    const identity = createHash("sha256")
      .update(JSON.stringify([time, namespace, pod, cause, subject, seconds, end]))
      .digest("base64");
    if (this.seen.has(identity)) return void this.skipped.repeated++;
    this.seen.add(identity);
    this.stalls.push({
      cause,
      workflow: `${namespace}/${workflow}`,
      subject,
      lasted: seconds,
      end,
      deadline: deadlineSeconds === null ? Infinity : deadlineSeconds,
      overridden: ["namespace", "workflow", "pod"].includes(deadlineSource ?? ""),
    });
  }
}
