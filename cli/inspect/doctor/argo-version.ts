import { argoLabels, workflows } from "../../../core/argo/names.ts";
import { versionOfImage } from "../../../core/argo/version.ts";
import { type Json, record, records, text } from "../../../core/json/fields.ts";
import { ignoring } from "../../../kube/api-error.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { pods } from "../../../core/objects/resources.ts";
import { fail, ok, type Result, skipped, warn } from "./finding.ts";

/** Failing a step relies on how Argo selects its pods, which is not a public API. */
const TESTED = ["3.4", "3.5", "3.6", "3.7", "4.0", "4.1"];
const RANGE = `${TESTED[0]} to ${TESTED.at(-1)}`;

/** Where the version shows in an image's tag. The executor's is the last resort: the controller may run elsewhere. */
const SIGNS = [
  { selector: "app=workflow-controller", containers: ["workflow-controller", "controller"] },
  { selector: "app.kubernetes.io/component=workflow-controller", containers: ["workflow-controller", "controller"] },
  { selector: `${argoLabels.completed}=false`, containers: ["wait", "supervisor"] },
  { selector: argoLabels.workflow, containers: ["wait", "supervisor"] },
];

export async function checkArgo(client: KubeClient): Promise<Result[]> {
  // Unlike `listAll` this reads one page. A kind that is not served gives a 404 that names no object.
  if (!(await client.get({ resource: workflows }, { query: { limit: 1 } }).catch(ignoring(404))))
    return [fail("the cluster has no Workflow kind", "install Argo Workflows")];

  for (const { selector, containers } of SIGNS) {
    const page = await client.get({ resource: pods }, { query: { labelSelector: selector, limit: 20 } });
    const versions = new Set(records(page?.items).flatMap((pod) => versionsIn(pod, containers)));
    if (versions.size > 0) return [...versions].map(judge);
  }
  return [skipped("no controller or workflow pod has a version in its image's tag", `check that Argo is ${RANGE}`)];
}

function versionsIn(pod: Json, names: string[]): string[] {
  return records(record(pod.spec).containers)
    .filter((container) => names.includes(text(container.name)))
    .flatMap((container) => versionOfImage(text(container.image)) ?? []);
}

function judge(version: string): Result {
  return TESTED.includes(version.split(".", 2).join("."))
    ? ok(`Argo Workflows ${version}`)
    : warn(
        `Argo Workflows ${version} is not among the tested releases, ${RANGE}`,
        "stay with the observe mode until a trial in one namespace shows steps being failed and retried",
      );
}
