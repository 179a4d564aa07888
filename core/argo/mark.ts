import * as z from "zod";
import { parseJson } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { keys } from "./names.ts";
import { type Node, nodeOf } from "./node.ts";
import type { Workflow } from "./workflow.ts";

const VERSION = 1;

/** How many nodes with no pod of their own are failed in one write. Their marks must fit in an annotation. */
export const MOST_AT_ONCE = 100;

/** Every message of ours begins so. Retry expressions match on it. */
export const MESSAGE_PREFIX = "stallwatch: ";

/** The orders in which a step can be failed. protocol.ts has their moves. */
export const orders = ["fence-first", "stop-first", "node-first", "stop-only"] as const;
export type Order = (typeof orders)[number];

/** `stallwatch.io/verdict`: the decision to fail a step, with all that is needed to finish the job after a crash. */
export const markSchema = z.object({
  version: z.literal(VERSION),
  cause: z.string().max(64),
  phase: z.enum(["Failed", "Error"]),
  message: z.string().startsWith(MESSAGE_PREFIX).max(512),
  at: z.iso.datetime(),
  /** How long the step had waited. */
  seconds: z.number().nonnegative().optional(),
  /** A submitter can put any annotation on a pod, but cannot know its UID beforehand. */
  podUid: z.string(),
  nodeId: z.string(),
  /** Absent when the nodes are offloaded. */
  nodeStartedAt: z.iso.datetime().optional(),
  order: z.enum(orders),
  exitCode: z.string().max(12),
  /** Finish the Retry parent too, so that there is no further attempt. */
  endRetries: z.boolean(),
  /** Retries that the step inherits count once. */
  seldomClears: z.boolean().optional(),
  /** It has failed three times in a way that cannot clear, so a retry with no limit is ended. */
  isHopeless: z.boolean().optional(),
  /** The pod's machine is taken for dead, so no kubelet will confirm anything. */
  machineLost: z.boolean(),
  /** How many of the pod's containers had run. */
  containersRun: z.int().optional(),
  /** The pod came after its node had been failed, and that has been reported. */
  isLate: z.boolean().optional(),
  /** On an agent pod: the HTTP and plugin nodes to fail, each with its own ending. */
  tasks: z
    .array(
      z.object({
        nodeId: z.string(),
        nodeStartedAt: z.iso.datetime().optional(),
        phase: z.enum(["Failed", "Error"]),
        endRetries: z.boolean(),
        isHopeless: z.boolean().optional(),
      }),
    )
    .max(MOST_AT_ONCE)
    .optional(),
});

export type Mark = z.infer<typeof markSchema>;

export function containersRun({ containers }: Pod): number {
  return containers.filter(({ state, restarts }) => state === "running" || state === "terminated" || restarts > 0)
    .length;
}

export function newMark(fields: Omit<Mark, "version">): Mark {
  return { version: VERSION, ...fields };
}

/** Undefined unless stallwatch has decided to fail this very pod's step. It stays on the pod afterwards. */
export function readMark(pod: Pod): Mark | undefined {
  const annotation = pod.annotations[keys.verdict];
  const mark = annotation === undefined ? undefined : markSchema.safeParse(parseJson(annotation)).data;
  return mark?.podUid === pod.uid ? mark : undefined;
}

/** The node that a mark is for. After `argo retry` another attempt has its id. */
export function nodeOfMark(workflow: Workflow, mark: Pick<Mark, "nodeId" | "nodeStartedAt">): Node | undefined {
  const node = nodeOf(workflow, mark.nodeId);
  return mark.nodeStartedAt === undefined || node?.startedAt === Date.parse(mark.nodeStartedAt) ? node : undefined;
}

/** Values of the `enforcing` label. `podgc` is a finished enforcement whose pod waits to be collected. */
export const enforcing = { active: "true", collecting: "podgc" } as const;

/** The mark of an enforcement that has begun and not finished. */
export function unfinishedMark(pod: Pod): Mark | undefined {
  return pod.labels[keys.enforcing] === enforcing.active ? readMark(pod) : undefined;
}
