import pLimit from "p-limit";
import { readCountdown, stateOf } from "../../core/decision/countdown.ts";
import { judge } from "../../core/decision/judge.ts";
import { PATIENCE } from "../../core/decision/looking.ts";
import { readMoved } from "../../core/decision/move-note.ts";
import type { Stall } from "../../core/decision/verdict.ts";
import { isPlainlyHealthy } from "../../core/diagnosis/step.ts";
import { claimsMountedBy, holdersIn } from "../../core/diagnosis/surroundings.ts";
import type { Json } from "../../core/json/fields.ts";
import { CLAIM_KIND, trimClaimEvent } from "../../core/objects/claim.ts";
import { events, machines, pods, UNFINISHED } from "../../core/objects/resources.ts";
import { ApiError, messageOf } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { policyOfPod } from "./explanation.ts";
import { keyOf, type Snapshot } from "./snapshot.ts";

/** All that the steps of a snapshot want looked up. */
export interface Wanted {
  /** The placements that are to be tried on every machine. */
  placements: Set<string>;
  ownMachines: Set<string>;
  /** These by `namespace/name`. */
  holders: Set<string>;
  heldClaims: Set<string>;
  claims: Set<string>;
}

export interface NeighbourSink {
  take(kind: "Node" | "Pod" | "Event", raw: Json, isGone?: boolean): void;
  /** Every Node has been handed over. */
  onListed?(): void;
  /** Something could not be read. The rest still is. */
  note(problem: string): void;
}

/** For more machines than this, one list is cheaper than a read of each. */
const FEW_MACHINES = 50;
const AT_ONCE = 8;

export function wantedBy(snapshot: Snapshot, now: number): Wanted {
  const wanted: Wanted = {
    placements: new Set(),
    ownMachines: new Set(),
    holders: new Set(),
    heldClaims: new Set(),
    claims: new Set(),
  };
  for (const { pod, template, mobility } of snapshot.pods.values()) {
    if (isPlainlyHealthy(pod)) continue;
    const step = { pod, template, events: snapshot.eventsOf(pod.namespace, pod.name) };
    const [countdown, policy] = [readCountdown(pod), policyOfPod(pod, snapshot, undefined)];
    const move = readMoved(pod.annotations)?.last;
    const { wants, stalls } = judge(step, countdown && stateOf(countdown), { policy, now, mayEstimate: true, move });
    if (mobility && stalls.some((stall) => mayBeMoved(stall, now))) {
      wanted.placements.add(mobility.placement);
      for (const name of pod.claims) wanted.heldClaims.add(keyOf(pod.namespace, name));
    }
    if (wants?.machines) wanted.placements.add(pod.placement ?? "");
    // Every healthy pod wants its own machine for a moment.
    if (wants?.ownMachine && pod.machine && stalls.some(({ since, due }) => Math.min(since + PATIENCE, due) <= now))
      wanted.ownMachines.add(pod.machine);
    for (const name of holdersIn(wants)) wanted.holders.add(keyOf(pod.namespace, name));
    for (const name of wants?.heldClaims ?? []) wanted.heldClaims.add(keyOf(pod.namespace, name));
    for (const name of wants?.claims ?? []) wanted.claims.add(keyOf(pod.namespace, name));
  }
  return wanted;
}

/** A recording may be replayed under another policy, so the built-in wait counts as well as the step's own. */
function mayBeMoved({ cause: { cure }, heal, since }: Stall, now: number): boolean {
  if (cure?.name !== "move" || !heal || Math.min(cure.after, heal.value) === Infinity) return false;
  return Math.min(since + PATIENCE, heal.due) <= now;
}

export async function readNeighbours(client: KubeClient, wanted: Wanted, sink: NeighbourSink): Promise<void> {
  const each = async (what: string, keys: Iterable<string>, read: (key: string) => Promise<void>): Promise<void> => {
    const problems = new Set<string>();
    await pLimit(AT_ONCE).map([...keys], (key) =>
      read(key).catch((error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
        problems.add(error.status === 403 ? `you may not read ${what}` : `could not read ${what}: ${messageOf(error)}`);
      }),
    );
    for (const problem of [...problems].slice(0, 1)) sink.note(problem);
  };

  const listsAll = wanted.placements.size > 0 || wanted.ownMachines.size > FEW_MACHINES;
  await each("Kubernetes nodes", listsAll ? [""] : wanted.ownMachines, async (name) => {
    if (listsAll) {
      await client.list({ resource: machines }, (raw) => sink.take("Node", raw));
      return sink.onListed?.();
    }
    const raw = await client.get({ resource: machines, name });
    if (raw) sink.take("Node", raw);
  });
  await each("the pods that hold a step's volumes", wanted.holders, async (key) => {
    const [namespace, name = ""] = key.split("/");
    if (!/^[a-z0-9]/.test(name)) return;
    const raw = await client.get({ resource: pods, namespace, name });
    sink.take("Pod", raw ?? { metadata: { namespace, name } }, !raw);
  });
  await each("the pods that use a step's claims", namespacesOf(wanted.heldClaims), async (namespace) => {
    const take = (raw: Json): void => {
      if (claimsMountedBy(raw).some((claim) => wanted.heldClaims.has(keyOf(namespace, claim)))) sink.take("Pod", raw);
    };
    await client.list({ resource: pods, namespace }, take, { query: { fieldSelector: UNFINISHED } });
  });
  await each("the Events of PersistentVolumeClaims", namespacesOf(wanted.claims), async (namespace) => {
    const take = (raw: Json): void => {
      if (wanted.claims.has(keyOf(namespace, trimClaimEvent(raw)?.claim ?? ""))) sink.take("Event", raw);
    };
    const query = { fieldSelector: `involvedObject.kind=${CLAIM_KIND}` };
    await client.list({ resource: events, namespace }, take, { query });
  });
}

function namespacesOf(keys: Set<string>): Set<string> {
  return new Set([...keys].map((key) => key.slice(0, key.indexOf("/"))));
}
