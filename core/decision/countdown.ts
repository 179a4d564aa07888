import * as z from "zod";
import { keys } from "../argo/names.ts";
import { isPullStage, strengths } from "../diagnosis/fault.ts";
import { parseJson } from "../json/fields.ts";
import { shorten } from "../json/plain-text.ts";
import type { Pod } from "../objects/pod.ts";
import { GRACE } from "./grace.ts";
import type { Judgement } from "./judge.ts";
import type { StallState } from "./stall-state.ts";
import { safeText } from "./message.ts";
import type { Verdict } from "./verdict.ts";

const VERSION = 1;
const LONGEST_EVIDENCE = 400;
/** A pod's annotations must fit in 256 KiB. A clock that is left out only starts again after a restart. */
const MOST_CLOCKS = 200;
/** RFC 3339 has four digits for the year. */
const LAST_DATE = Date.UTC(9999, 0);

const time = z.codec(z.iso.datetime(), z.number(), { decode: Date.parse, encode: (at) => new Date(at).toISOString() });

/** The fields that are for people. */
export const summarySchema = z.object({
  cause: z.string(),
  since: time,
  /** When the step will be failed, holds included. */
  deadline: time.nullable(),
  hold: z.object({ reason: z.enum(["outage", "paused", "grace"]), until: time.nullable() }).optional(),
});

export type Summary = z.output<typeof summarySchema>;

export function summaryOf(verdict: Exclude<Verdict, { kind: "ok" }>): Summary {
  const { cause, since, hold, due } = verdict.stall;
  const finite = (at: number): number | null => (at < LAST_DATE ? at : null);
  return {
    cause: cause.name,
    since,
    deadline: finite(verdict.kind === "wait" ? verdict.until : due),
    hold: hold && { reason: hold.reason, until: finite(hold.until) },
  };
}

/** `stallwatch.io/stall`. The first fields are for people; a restart resumes from the rest. */
const countdownSchema = z.object({
  version: z.literal(VERSION),
  ...summarySchema.shape,
  /** A submitter can put any annotation on a pod, but cannot know its UID beforehand. */
  podUid: z.string(),
  at: time,
  firstPodAt: time,
  recreated: z.boolean(),
  userCodeStarted: z.boolean(),
  blocked: z.object({ ended: z.int(), since: time }).optional(),
  moves: z.int().optional(),
  wasQueued: z.boolean().optional(),
  clocks: z
    .array(
      z.object({
        cause: z.string(),
        stage: z.string(),
        slow: z.boolean().optional(),
        doubted: z.enum(strengths).optional(),
        running: z.boolean(),
        at: time,
        spent: z.number().nonnegative(),
        inherited: z.number().nonnegative().optional(),
        isBridged: z.boolean().optional(),
        evidence: z.string(),
        subject: z.string().optional(),
        seenAt: time,
      }),
    )
    .max(MOST_CLOCKS),
  /** The outage that the step has been part of. */
  outage: z.string().optional(),
  /** For a pod that was never stamped, the stamp that the watchdog worked out. */
  policy: z.string().optional(),
});

export type Countdown = z.output<typeof countdownSchema>;

/** Undefined when the step has nothing to count down. */
export function countdownOf(
  { verdict, state }: Judgement,
  extras: Pick<Countdown, "outage" | "policy"> = {},
): Countdown | undefined {
  if (verdict.kind === "ok") return undefined;
  const { podUid, at, firstPodAt, recreated, userCodeStarted, blocked, moves, wasQueued } = state;
  return {
    version: VERSION,
    ...summaryOf(verdict),
    podUid,
    at,
    firstPodAt,
    recreated,
    userCodeStarted,
    blocked,
    moves,
    wasQueued,
    clocks: state.clocks.slice(0, MOST_CLOCKS),
    ...extras,
  };
}

/** The annotation's value. */
export function writeCountdown(countdown: Countdown): string {
  const clocks = countdown.clocks.map((clock) => ({
    ...clock,
    evidence: clock.running ? shorten(safeText(clock.evidence), LONGEST_EVIDENCE) : "",
  }));
  return JSON.stringify(countdownSchema.encode({ ...countdown, clocks }));
}

/** What is kept of a countdown that is on a pod, to tell whether the next one differs. */
export interface LastWritten {
  /** What an Event is written for. */
  notice: string;
  /** What the annotation is rewritten for: not the wording of the evidence, nor each of the kubelet's pulls. */
  gist: string;
}

export function lastWritten({ cause, deadline, hold, outage, userCodeStarted, clocks }: Countdown): LastWritten {
  const lasting = clocks.filter(({ stage, running }) => running && !isPullStage(stage));
  // As the annotation has them, in whole milliseconds.
  const times = [deadline, hold?.until, ...lasting.map(({ at }) => at)].map((at) => at && Math.trunc(at));
  const notice = `${cause} ${hold?.reason ?? ""}`;
  return {
    notice,
    gist: JSON.stringify([notice, outage, userCodeStarted, times, lasting.map((clock) => [clock.cause, clock.stage])]),
  };
}

/** Undefined unless stallwatch wrote one on this very pod. */
export function readCountdown(pod: Pod): Countdown | undefined {
  const annotation = pod.annotations[keys.stall];
  const countdown = annotation === undefined ? undefined : countdownSchema.safeParse(parseJson(annotation)).data;
  return countdown?.podUid === pod.uid ? countdown : undefined;
}

/** The state to resume from. What happened since it was written is unknown. */
export function stateOf(countdown: Countdown): StallState {
  const { podUid, at, firstPodAt, recreated, userCodeStarted, blocked, moves, wasQueued, clocks } = countdown;
  const state = { podUid, at, firstPodAt, recreated, userCodeStarted, blocked, moves, wasQueued, clocks };
  return { pulls: {}, watched: false, ...state };
}

/** When the grace ends that a countdown has promised. Its pause may since have been deleted by hand, leaving no trace. */
export function graceIn({ hold }: Summary, now: number): number | undefined {
  return hold && hold.reason !== "outage" ? Math.min(hold.until ?? Infinity, now + GRACE) : undefined;
}
