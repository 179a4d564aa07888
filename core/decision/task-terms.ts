import { overridesKey, type Task } from "../diagnosis/tasks.ts";
import { readOverrides } from "../policy/overrides.ts";
import { modeOf, type Policy, type Terms } from "../policy/policy.ts";

/**
 * The terms of the steps that wait for an agent pod. Each has the pod's policy under its own template's overrides, and gets
 * the whole deadline however long the pod had been stalled before it came. Undefined if there are none.
 */
export function termsOfTasks(
  tasks: readonly Task[],
  since: number,
  ofPod: Policy,
  termsIn: (policy: Policy) => Terms,
): { first: { terms: Terms; due: number }; byOverrides: Record<string, Terms> } | undefined {
  const all = tasks.map((task) => {
    const { layer } = readOverrides(task.overrides ?? {}, ofPod.rules.causes, 0);
    const policy: Policy = { ...ofPod, layers: [{ source: "pod", layer }, ...ofPod.layers] };
    const isSpared = !task.overrides || modeOf(policy, "enforce") !== modeOf(ofPod, "enforce");
    const terms: Terms = isSpared ? { ...termsIn(policy), deadline: Infinity, source: "pod" } : termsIn(policy);
    return { key: overridesKey(task), terms, due: Math.max(since, task.since) + terms.deadline };
  });
  const [first] = all.toSorted((a, b) => Number(a.due > b.due) - Number(a.due < b.due));
  return first && { first, byOverrides: Object.fromEntries(all.map(({ key, terms }) => [key, terms])) };
}
