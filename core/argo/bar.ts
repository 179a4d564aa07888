import * as z from "zod";
import { parseJson } from "../json/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { nodeIdOfPod, owningWorkflow, type WorkflowRef } from "./identity.ts";

/**
 * While a step with no pod is being failed, the webhook turns its pod away with a 429, which Argo takes for a reason to
 * wait. The watchdog asks for that in a key of the state ConfigMap, which lapses by itself.
 */

const VERSION = 1;
const KEY = "bar.";
export const BAR_LIFE = 60_000;
/** In characters, of which a step takes about 15 and its workflow 170. Past `shared`, only a namespace under its `own` gets more. */
const ROOM = { own: 4 * 1024, shared: 64 * 1024, all: 128 * 1024 };
const REFUSAL = /denied the request: stallwatch is about to fail this step for (\w+)$/;

const barSchema = z.object({
  version: z.literal(VERSION),
  namespace: z.string(),
  until: z.number(),
  /** By cause: what follows the workflow's name in each node's id. */
  steps: z.record(z.string(), z.array(z.string())),
});

export type Bar = z.infer<typeof barSchema>;

export function barKey({ uid }: Pick<WorkflowRef, "uid">): string {
  return KEY + uid;
}

export function newBar(workflow: WorkflowRef, causes: ReadonlyMap<string, string>, now: number): Bar {
  const steps: Bar["steps"] = {};
  for (const [nodeId, cause] of causes) (steps[cause] ??= []).push(nodeId.slice(workflow.name.length));
  return { version: VERSION, namespace: workflow.namespace, until: Math.round(now + BAR_LIFE), steps };
}

/** By key, from the ConfigMap's data. */
export function readBars(data: Record<string, string>): Map<string, Bar> {
  return new Map(
    Object.entries(data).flatMap(([key, value]) => {
      const bar = key.startsWith(KEY) ? barSchema.safeParse(parseJson(value)).data : undefined;
      return bar ? [[key, bar] as const] : [];
    }),
  );
}

/** One that ends too far ahead was written before the clock was set back. */
export function isInForce({ until }: Bar, now: number): boolean {
  return now < until && until - now < 2 * BAR_LIFE;
}

export function hasRoomFor(namespace: string, bars: Iterable<Bar>): boolean {
  const size = (some: Bar[]): number => some.reduce((sum, bar) => sum + JSON.stringify(bar).length + 50, 0);
  const all = [...bars];
  return size(all) < (size(all.filter((bar) => bar.namespace === namespace)) < ROOM.own ? ROOM.all : ROOM.shared);
}

/** What the webhook answers for a new pod. Undefined if it is not barred. */
export function refusalOf(
  bars: ReadonlyMap<string, Bar>,
  pod: Pick<Pod, "namespace" | "name" | "owner">,
  now: number,
): string | undefined {
  const owner = owningWorkflow(pod);
  const bar = owner && bars.get(barKey(owner));
  if (!bar || bar.namespace !== pod.namespace || !isInForce(bar, now)) return undefined;
  const step = nodeIdOfPod(owner.name, pod.name)?.slice(owner.name.length);
  const cause = Object.keys(bar.steps).find((name) => step !== undefined && bar.steps[name]?.includes(step));
  return cause && `stallwatch is about to fail this step for ${cause}`;
}

/** The cause that a node's message names, if that message is the webhook's refusal. */
export function barredFor(message: string): string | undefined {
  return REFUSAL.exec(message)?.[1];
}
