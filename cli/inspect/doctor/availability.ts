import { pausedNamespace, readPauses } from "../../../core/decision/pause.ts";
import { integer, record, stringMap, text, time, timestamp } from "../../../core/json/fields.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { configMaps, leases } from "../../../core/objects/resources.ts";
import { fail, ok, type Result, warn } from "./finding.ts";
import { logsCommand, type Release, restoreAdvice } from "./release.ts";

export function checkInstalled(release: Release): Result[] {
  const missing = [
    ...(release.mutating ? [] : ["the MutatingWebhookConfiguration"]),
    ...(release.validating ? [] : ["the ValidatingWebhookConfiguration"]),
  ].map((what) => fail(`${what} is missing`, restoreAdvice(release)));

  const components = (["webhook", "watchdog"] as const).map((name) => {
    const component = release[name];
    if (!component) return fail(`the ${name}'s Deployment is missing`, restoreAdvice(release));
    const { available, replicas, deployment } = component;
    const count = `${name}: ${available} of ${replicas} replicas available`;
    const kubectl = `kubectl -n ${release.namespace}`;
    if (replicas === 0) return fail(count, `${kubectl} scale deployment/${deployment} --replicas=2`);
    if (available >= replicas) return ok(count);
    const selector = `app.kubernetes.io/instance=${release.name}`;
    return (available === 0 ? fail : warn)(count, `see why: ${kubectl} describe pods -l ${selector}`);
  });
  return [...missing, ...components];
}

export async function checkLeader(client: KubeClient, release: Release): Promise<Result[]> {
  const name = release.watchdog?.flags.lease;
  if (!name) return [];
  const spec = record((await client.get({ resource: leases, namespace: release.namespace, name }))?.spec);
  const holder = text(spec.holderIdentity);
  const fix = `a takeover needs up to 20 s; if this lasts, read ${logsCommand(release, release.watchdog, "watchdog")}`;
  if (holder === "") return [fail("no watchdog leads, so no step is being failed", fix)];

  const age = Math.round((client.clock.now() - (time(spec.renewTime) ?? 0)) / 1000);
  return age > (integer(spec.leaseDurationSeconds) ?? 0)
    ? [fail(`the leader, ${holder}, last renewed its Lease ${age} s ago, so no step is being failed`, fix)]
    : [ok(`${holder} leads`)];
}

/** Says nothing when there is no pause. One that was forgotten looks just like a watchdog that is broken. */
export async function checkPause(client: KubeClient, release: Release): Promise<Result[]> {
  const name = release.watchdog?.flags.state;
  if (!name) return [];
  const state = await client.get({ resource: configMaps, namespace: release.namespace, name });
  if (!state) return [warn(`the ConfigMap ${name}, which holds the pause, is missing`, restoreAdvice(release))];
  return Object.entries(readPauses(stringMap(state.data)))
    .filter(([, until]) => until > client.clock.now())
    .map(([key, until]) => {
      const namespace = pausedNamespace(key) ?? "";
      const end = until === Infinity ? "it is resumed" : timestamp(until);
      return warn(
        `no step is failed ${namespace ? `in ${namespace}` : "anywhere"} until ${end}`,
        `stallwatch resume${namespace && ` -n ${namespace}`}`,
      );
    });
}
