import { unfinishedMark } from "../../../core/argo/mark.ts";
import { keys } from "../../../core/argo/names.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { trimPod } from "../../../core/objects/pod.ts";
import { pods } from "../../../core/objects/resources.ts";
import { fail, listOf, ok, type Result } from "./finding.ts";

/** An enforcement takes seconds, or two minutes when its pod will not stop. */
const PATIENCE = 5 * 60_000;

export async function checkLeftovers(client: KubeClient, isInstalled: boolean): Promise<Result[]> {
  const labelled = await client.listAll({ resource: pods }, { labelSelector: keys.enforcing });
  const marked = labelled.flatMap((object) => {
    const pod = trimPod(object);
    const mark = unfinishedMark(pod);
    return mark ? [{ name: `${pod.namespace}/${pod.name}`, age: client.clock.now() - Date.parse(mark.at) }] : [];
  });
  const stuck = marked.filter(({ age }) => age > PATIENCE || !isInstalled).map(({ name }) => name);
  if (stuck.length === 0)
    return [ok(marked.length === 0 ? "none is half finished" : `${marked.length} under way, none for long`)];
  const fix =
    "check that Argo's controller is running, since each ends only when Argo has acted; then stallwatch drain";
  return [fail(`half finished, so their workflows may be waiting: ${listOf(stuck)}`, fix)];
}
