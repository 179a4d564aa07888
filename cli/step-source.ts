import type { Inquiry } from "./inspect/explanation.ts";
import { installedPolicy } from "./inspect/installed-policy.ts";
import { takeSnapshot } from "./inspect/live-snapshot.ts";
import type { Snapshot } from "./inspect/snapshot.ts";
import type { KubeClient } from "../kube/client.ts";
import { defaultRules } from "../core/policy/rules.ts";
import { type ClusterFlags, withCluster } from "./cluster.ts";
import { readDumps } from "./dump-files.ts";
import { InputError } from "./input-error.ts";
import { warn } from "./output.ts";
import { loadRules } from "./policy-flag.ts";
import { liveNamespace, type ScopeFlags, selectionOf } from "./step-flags.ts";
import { nameOf } from "./text-file.ts";

export interface SourceFlags extends ClusterFlags, ScopeFlags {
  filename?: string[];
  policy?: string;
  at?: number;
}

/** The steps that a command was pointed at, and what to judge them by. */
export interface StepSource extends Inquiry {
  snapshot: Snapshot;
  /** Where the rules came from. */
  origin: string | undefined;
  /** Why the cluster's policy file was not read, if it was wanted. */
  policyProblem?: string;
}

/** From the files after -f. */
export async function loadFiles(
  target: string | undefined,
  flags: SourceFlags,
  needed?: string[],
): Promise<StepSource> {
  const { filename = [], policy, at = Date.now() } = flags;
  const selection = selectionOf(target, flags);
  readsInputOnce([...filename, policy]);
  return { ...(await givenPolicy(policy)), snapshot: await readDumps(filename, needed), selection, now: at };
}

/** From the cluster, with its own policy file unless another is given. `take` can read less than the steps. */
export async function loadLive(
  target: string | undefined,
  flags: SourceFlags,
  take = takeSnapshot,
): Promise<StepSource> {
  const wanted = selectionOf(target, flags);
  const given = await givenPolicy(flags.policy);
  return withCluster(flags, async (cluster) => {
    const { client } = cluster;
    const selection = { ...wanted, namespace: liveNamespace(flags, cluster) };
    const snapshot = await take(client, selection);
    const policy = given.rules ? given : await clusterPolicy(client, snapshot, selection.namespace);
    return { ...policy, snapshot, selection, now: flags.at ?? client.clock.now() };
  });
}

export async function givenPolicy(path: string | undefined): Promise<Pick<StepSource, "rules" | "origin">> {
  if (path === undefined) return { rules: undefined, origin: undefined };
  const rules = await loadRules(path);
  if (rules === defaultRules) warn(`${nameOf(path)} is empty, so the built-in defaults apply`);
  return { rules, origin: nameOf(path) };
}

export function readsInputOnce(paths: (string | undefined)[]): void {
  if (paths.filter((path) => path === "-").length > 1) throw new InputError("standard input (-) can be read only once");
}

async function clusterPolicy(
  client: KubeClient,
  snapshot: Snapshot,
  namespace: string | undefined,
): Promise<Pick<StepSource, "rules" | "origin" | "policyProblem">> {
  const found = await installedPolicy(client, namespace);
  if (found.rules) return found;
  snapshot.notes.push(
    `${found.problem}, so these deadlines may not be the true ones: where no pod's stamp or annotation sets one, it is the built-in default; --policy names a file`,
  );
  return { rules: undefined, origin: undefined, policyProblem: found.problem };
}
