import { keys } from "../../../core/argo/names.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { type Namespace, trimNamespace } from "../../../core/objects/namespace.ts";
import { namespaces } from "../../../core/objects/resources.ts";
import { namespaceMode } from "../../../core/policy/policy.ts";
import { modes, parseWord } from "../../../core/policy/words.ts";
import { listOf, ok, type Result, warn } from "./finding.ts";
import { type Release, scopeOf } from "./release.ts";

export async function labelledNamespaces(client: KubeClient): Promise<Namespace[]> {
  const found = await client.listAll({ resource: namespaces }, { labelSelector: keys.mode });
  return found.map((one) => trimNamespace(one));
}

export function optedInTo(release: Release, labelled: Namespace[]): string[] {
  return labelled
    .filter(({ name, labels }) => namespaceMode(labels) !== "off" && name !== "kube-system")
    .map(({ name }) => name)
    .filter((name) => scopeOf(release)?.includes(name) ?? true);
}

export function checkOptIn(labelled: Namespace[], releases: Release[]): Result[] {
  const relabel = (name: string): string => `kubectl label --overwrite namespace ${name} ${keys.mode}=observe`;
  const problems = labelled.flatMap((namespace) => {
    const { name, labels } = namespace;
    const { problem } = parseWord(labels[keys.mode] ?? "", modes);
    if (problem) return [warn(`${name} counts as off: ${problem}`, relabel(name))];
    if (namespaceMode(labels) === "off" || releases.length === 0) return [];
    if (name === "kube-system")
      return [warn("the webhooks never select kube-system", `kubectl label namespace ${name} ${keys.mode}-`)];
    const covering = releases.filter((release) => optedInTo(release, [namespace]).length > 0);
    if (covering.length === 1) return [];
    const count = covering.length === 0 ? "no release covers" : `${covering.length} releases cover`;
    return [warn(`${name} has opted in, and ${count} it`, "list it in the `namespaces` value of exactly one release")];
  });

  const summary = (["enforce", "observe"] as const).flatMap((mode) => {
    const names = labelled.filter(({ labels }) => namespaceMode(labels) === mode).map(({ name }) => name);
    return names.length > 0 ? [`${mode}: ${listOf(names)}`] : [];
  });
  return [
    summary.length > 0 ? ok(summary.join("; ")) : warn("no namespace has opted in", relabel("NAMESPACE")),
    ...problems,
  ];
}
