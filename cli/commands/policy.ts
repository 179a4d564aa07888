import type { Command } from "commander";
import { policyOfPod } from "../inspect/explanation.ts";
import { addNamespaces, takeSnapshot } from "../inspect/live-snapshot.ts";
import type { PolicyView } from "../inspect/policy-view.ts";
import { type Selection, Snapshot } from "../inspect/snapshot.ts";
import type { KubeClient } from "../../kube/client.ts";
import { namespaceMode, policyOf } from "../../core/policy/policy.ts";
import { defaultRules } from "../../core/policy/rules.ts";
import { addClusterFlags } from "../cluster.ts";
import { InputError } from "../input-error.ts";
import { addOutputFlag, type OutputFlags, print, printJson, warn } from "../output.ts";
import { addPolicyFlag } from "../policy-flag.ts";
import { addNamespaceFlag, describeSelection } from "../step-flags.ts";
import { givenPolicy, loadFiles, loadLive, type SourceFlags, type StepSource } from "../step-source.ts";

export function addPolicy(program: Command): void {
  const command = program
    .command("policy")
    .description("Show the deadline, the outcome and the heal of each cause, and the layer that set them.")
    .argument("[target]", "a workflow's name, or pod/NAME; by default, the namespace")
    .option(
      "-f, --filename <file...>",
      "take the Namespace, Workflow or pod from files or folders, and not from the cluster",
    );
  for (const add of [addPolicyFlag, addOutputFlag, addNamespaceFlag, addClusterFlags]) add(command);
  command.action(async (target: string | undefined, flags: SourceFlags & OutputFlags) => {
    const source = await load(target, flags);
    const view = viewOf(source);
    source.snapshot.notes.forEach(warn);
    for (const { key, source, message } of view.policy.problems) warn(`${key} on the ${source} is ignored: ${message}`);
    const { policyJson, policyText } = await import("../inspect/policy-view.ts");
    if (flags.output === "json") printJson(policyJson(view));
    else print(policyText(view));
  });
}

/** Error messages send people here for the list of causes, so the bare command works without a cluster too. */
async function load(target: string | undefined, flags: SourceFlags): Promise<StepSource> {
  if (flags.filename) return loadFiles(target, flags, ["Namespace", "Workflow", "Pod"]);
  const isAimed = [target, flags.namespace, flags.kubeconfig, flags.context, flags.as].some(Boolean);
  if (isAimed) return loadLive(target, flags, target === undefined ? onlyNamespace : takeSnapshot);
  const offline = { ...(await givenPolicy(flags.policy)), snapshot: new Snapshot(), selection: {}, now: Date.now() };
  if (offline.rules) return offline;
  return loadLive(target, flags, onlyNamespace).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    offline.snapshot.notes.push(`these are the built-in defaults (${error.message})`);
    return { ...offline, policyProblem: error.message };
  });
}

async function onlyNamespace(client: KubeClient, { namespace }: Selection): Promise<Snapshot> {
  const snapshot = new Snapshot(client.clock);
  await addNamespaces(client, snapshot, namespace);
  if (snapshot.namespaces.size === 0 && snapshot.notes.length === 0)
    throw new InputError(`there is no namespace ${namespace}`);
  return snapshot;
}

/** The strongest layer that was named, or of which the files hold just one. */
function viewOf({ snapshot, selection, rules, origin, policyProblem }: StepSource): PolicyView {
  const matching = <T extends { namespace: string; name: string }>(all: T[], name: string | undefined): T[] =>
    all.filter((one) => one.name === (name ?? one.name) && [one.namespace, undefined].includes(selection.namespace));
  const pods = selection.workflow
    ? []
    : matching(
        [...snapshot.pods.values()].map(({ pod }) => pod),
        selection.pod,
      );
  const workflows = selection.pod ? [] : matching([...snapshot.workflows.values()], selection.workflow);
  const candidates = pods.length > 0 ? pods : workflows;
  if (candidates.length > 1) throw new InputError("there are several steps here; name a workflow or pod/NAME, and -n");
  if (candidates.length === 0 && (selection.pod ?? selection.workflow) !== undefined)
    throw new InputError(`found no ${describeSelection(selection)}`);

  const name = candidates[0]?.namespace || selection.namespace;
  if (name === undefined && snapshot.namespaces.size > 1)
    throw new InputError("there are several namespaces here; pass -n");
  const namespace = name === undefined ? [...snapshot.namespaces.values()][0] : snapshot.namespaces.get(name);
  const policy = pods[0]
    ? policyOfPod(pods[0], snapshot, rules)
    : policyOf(rules ?? defaultRules, { namespace: namespace?.annotations, workflow: workflows[0]?.annotations });
  return { policy, origin, policyProblem, namespaceMode: namespace && namespaceMode(namespace.labels) };
}
