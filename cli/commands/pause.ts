import type { Command } from "commander";
import { pausedNamespace, pausedUntil, pauseKey, writePause } from "../../core/decision/pause.ts";
import { timestamp } from "../../core/json/fields.ts";
import { plainText } from "../../core/json/plain-text.ts";
import { namespaces } from "../../core/objects/resources.ts";
import { addClusterFlags, type Cluster, type ClusterFlags, withCluster } from "../cluster.ts";
import { durationFlag } from "../flag-values.ts";
import { InputError } from "../input-error.ts";
import { print, warn } from "../output.ts";
import { createState, findStates, writeState } from "../state.ts";
import { addScopeFlags, type ScopeFlags } from "../step-flags.ts";

interface PauseFlags extends ClusterFlags, ScopeFlags {
  for?: number;
  reason?: string;
}

export function addPause(program: Command): void {
  addScopeFlags(addClusterFlags(program.command("pause")))
    .description(
      "Stop failing and healing steps, everywhere or with -n in one namespace. Enforcements in flight are finished.",
    )
    .option("--for <duration>", "resume by itself after this long (default: until resumed)", durationFlag)
    .option("--reason <text>", "kept with the pause, for whoever finds it")
    .action((flags: PauseFlags) => withCluster({ ...flags, namespace: undefined }, (cluster) => pause(cluster, flags)));

  addScopeFlags(addClusterFlags(program.command("resume")))
    .description("End the pause of the cluster, of one namespace with -n, or every pause with -A.")
    .action((flags: PauseFlags) =>
      withCluster({ ...flags, namespace: undefined }, (cluster) => resume(cluster, flags)),
    );
}

async function pause(cluster: Cluster, flags: PauseFlags): Promise<void> {
  const { client } = cluster;
  const namespace = flags.allNamespaces ? undefined : flags.namespace;
  // A misspelt name would pause nothing, and say that it had.
  if (namespace && !(await client.get({ resource: namespaces, name: namespace })))
    throw new InputError(`there is no namespace ${namespace}`);
  const states = await findStates(cluster);
  if (states.length === 0) {
    const state = await createState(cluster);
    states.push(state);
    warn(
      `found no release of the chart; wrote ${state.namespace}/${state.name}, which \`stallwatch serve\` reads with this kubeconfig`,
    );
  }
  const until = client.clock.now() + (flags.for ?? Infinity);
  const data = { [pauseKey(namespace)]: writePause(until, flags.reason?.slice(0, 500)) };
  await Promise.all(states.map((state) => writeState(cluster, state, data)));
  const end = until === Infinity ? `\`stallwatch resume${namespace ? ` -n ${namespace}` : ""}\`` : timestamp(until);
  print(`Paused ${where(namespace)} until ${end}. Steps that fall due meanwhile get five more minutes after that.`);
}

async function resume(cluster: Cluster, flags: PauseFlags): Promise<void> {
  const states = await findStates(cluster);
  const now = cluster.client.clock.now();
  const isMeant = (key: string): boolean => flags.allNamespaces === true || key === pauseKey(flags.namespace);
  const standing = new Set<string>();
  let ended = 0;
  for (const state of states) {
    const active = Object.keys(state.pauses).filter((key) => (state.pauses[key] ?? 0) > now);
    const data = Object.fromEntries(active.filter(isMeant).map((key) => [key, writePause(now)]));
    if (Object.keys(data).length > 0) await writeState(cluster, state, data);
    ended += Object.keys(data).length;
    for (const key of active) if (!isMeant(key)) standing.add(key);
  }
  const scope = where(flags.allNamespaces ? undefined : flags.namespace);
  print(ended > 0 ? `Resumed ${scope}. Steps that are overdue get five more minutes.` : `There was no pause ${scope}.`);
  for (const key of standing) {
    const namespace = pausedNamespace(plainText(key));
    const until = Math.max(...states.map(({ pauses }) => pausedUntil(pauses, namespace ?? "")));
    print(
      `Still paused ${where(namespace)}${until === Infinity ? "" : ` until ${timestamp(until)}`}: \`stallwatch resume${namespace ? ` -n ${namespace}` : ""}\` ends that.`,
    );
  }
}

function where(namespace: string | undefined): string {
  return namespace === undefined ? "across the cluster" : `in ${namespace}`;
}
