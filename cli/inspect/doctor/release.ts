import { integer, type Json, record, records, stringMap, text, texts } from "../../../core/json/fields.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { mutatingWebhooks, type Resource, validatingWebhooks } from "../../../core/objects/resources.ts";

const deployments: Resource = { apiVersion: "apps/v1", plural: "deployments" };
const OURS = "app.kubernetes.io/name=stallwatch";
const INSTANCE = "app.kubernetes.io/instance";

/** One installation of the chart, as far as it exists. */
export interface Release {
  namespace: string;
  name: string;
  mutating?: Json;
  validating?: Json;
  webhook?: Component;
  watchdog?: Component;
}

export interface Component {
  deployment: string;
  replicas: number;
  available: number;
  account: string;
  /** The container's flags, without their dashes. */
  flags: Record<string, string>;
  /** The Secret behind each of its pod's volumes that has one. */
  secrets: Record<string, string>;
}

/** Finds releases by the chart's labels, from whichever of their objects are left. */
export async function findReleases(client: KubeClient): Promise<Release[]> {
  const releases = new Map<string, Release>();
  const releaseOf = (object: Json, namespace: string): Release => {
    const name = stringMap(record(object.metadata).labels)[INSTANCE] ?? "";
    const release = releases.get(`${namespace}/${name}`) ?? { namespace, name };
    releases.set(`${namespace}/${name}`, release);
    return release;
  };
  const list = (resource: Resource): Promise<Json[]> => client.listAll({ resource }, { labelSelector: OURS });

  for (const deployment of await list(deployments)) {
    const release = releaseOf(deployment, text(record(deployment.metadata).namespace));
    release.webhook ??= componentIn(deployment, "webhook");
    release.watchdog ??= componentIn(deployment, "watchdog");
  }
  for (const one of await list(mutatingWebhooks)) releaseOf(one, text(serviceOf(one).namespace)).mutating = one;
  for (const one of await list(validatingWebhooks)) releaseOf(one, text(serviceOf(one).namespace)).validating = one;
  return [...releases.values()];
}

export function serviceOf(configuration: Json | undefined): Json {
  return record(record(records(configuration?.webhooks)[0]?.clientConfig).service);
}

/** The namespaces that a release is limited to; undefined when it works in all. */
export function scopeOf({ watchdog, webhook }: Release): string[] | undefined {
  return (watchdog ?? webhook)?.flags["only-namespaces"]?.split(",");
}

export function logsCommand({ namespace }: Release, component: Component | undefined, container: string): string {
  return `kubectl -n ${namespace} logs deployment/${component?.deployment} -c ${container}`;
}

export function restoreAdvice({ namespace, name }: Release): string {
  return `restore the chart's objects: helm upgrade -n ${namespace} ${name} CHART --reuse-values`;
}

function componentIn(deployment: Json, name: string): Component | undefined {
  const spec = record(deployment.spec);
  const pod = record(record(spec.template).spec);
  const container = records(pod.containers).find((candidate) => candidate.name === name);
  if (!container) return undefined;
  const secrets = stringMap(
    Object.fromEntries(records(pod.volumes).map((volume) => [text(volume.name), record(volume.secret).secretName])),
  );
  const flags = texts(container.args).flatMap((arg): [string, string][] => {
    const [, flag, value] = /^--([^=]+)=(.*)$/.exec(arg) ?? [];
    return flag ? [[flag, value ?? ""]] : [];
  });
  return {
    deployment: text(record(deployment.metadata).name),
    replicas: integer(spec.replicas) ?? 1,
    available: integer(record(deployment.status).availableReplicas) ?? 0,
    // A sidecar's token is in a Secret that is named after its account.
    account: secrets[`${name}-token`] ?? text(pod.serviceAccountName),
    flags: Object.fromEntries(flags),
    secrets,
  };
}
