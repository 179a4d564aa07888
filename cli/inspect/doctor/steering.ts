/** Without these everything else works, and no pod is moved. */
import { records } from "../../../core/json/fields.ts";
import { configMaps } from "../../../core/objects/resources.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { permissionsTo } from "../../../kube/permission.ts";
import { listOf, ok, type Result, warn } from "./finding.ts";
import { lackingOf } from "./permissions.ts";
import { type Release, restoreAdvice } from "./release.ts";

const PROBE = "probe.stallwatch.io";
/** What `serve` reads without `--state`. */
const DEFAULT_STATE = "stallwatch-state";

/** Says nothing of a release that lacks a component or the configuration, which `installed` reports. */
export async function checkSteering(client: KubeClient, release: Release): Promise<Result[]> {
  const { namespace, webhook, watchdog, mutating } = release;
  if (!webhook || !watchdog || !mutating) return [];
  const [read, written] = [webhook.flags.state ?? DEFAULT_STATE, watchdog.flags.state ?? DEFAULT_STATE];
  const needed = permissionsTo(["list", "watch"], { resource: configMaps, namespace, name: written });
  const lacking = await lackingOf(client, namespace, webhook, needed);
  const problems = [
    !records(mutating.webhooks).some(({ name }) => name === PROBE) &&
      `the MutatingWebhookConfiguration has no entry ${PROBE}`,
    read !== written && `the webhook does not read the watchdog's ConfigMap, ${written}`,
    lacking.length > 0 && `the webhook's account, ${webhook.account}, may not ${listOf(lacking)}`,
  ].filter((problem) => problem !== false);
  if (problems.length === 0) return [ok(`the webhook may read the notes of moves, and has the entry ${PROBE}`)];
  return problems.map((problem) => warn(`${problem}, so no pod is moved`, restoreAdvice(release)));
}
