import type { V1SelfSubjectRulesReview } from "@kubernetes/client-node";
import { PREFIX } from "../../core/argo/names.ts";
import { type Json, record, records, stringMap, text, texts } from "../../core/json/fields.ts";
import { ignoring } from "../../kube/api-error.ts";
import type { KubeClient } from "../../kube/client.ts";
import { configMaps, type Resource } from "../../core/objects/resources.ts";
import { parsePolicyFile, PolicyError } from "../../core/policy/policy-file.ts";
import type { Rules } from "../../core/policy/rules.ts";

const rulesReviews: Resource = { apiVersion: "authorization.k8s.io/v1", plural: "selfsubjectrulesreviews" };
const labelSelector = "app.kubernetes.io/name=stallwatch,app.kubernetes.io/component=policy";
/** Where a release named as in the install guide keeps it. */
const USUAL = { namespace: "stallwatch", name: "stallwatch-policy" };

/** The chart's role for tenants has a rule for a name that is this, and then NAMESPACE/NAME of the ConfigMap. */
export const SIGNPOST = `${PREFIX}policy/`;
/** On the ConfigMap of a release that keeps to some namespaces: their names, separated by commas. */
export const SCOPE = `${PREFIX}namespaces`;

export type InstalledPolicy = { rules: Rules; origin: string } | { rules: undefined; problem: string };

interface Found {
  files: Json[];
  /** What could not be read, in words. */
  refused?: string;
}

/** The policy file in the ConfigMap of the release that works in this namespace, or else of the only release. */
export async function installedPolicy(client: KubeClient, namespace?: string): Promise<InstalledPolicy> {
  const unknown = (problem: string): InstalledPolicy => ({ rules: undefined, problem });
  const { files, refused } = await findFiles(client, namespace);
  const worksHere = (file: Json): boolean | undefined =>
    namespace === undefined ? undefined : scopeOf(file)?.includes(namespace);
  const [only, another] = files.length > 1 ? files.filter((file) => worksHere(file) ?? true) : files;
  // The one that could not be read may be the one that works here, unless another says that it does.
  if (refused !== undefined && !(only && worksHere(only)))
    return unknown(`you may not read the cluster's policy file${refused}`);
  if (!only && files.length > 0) return unknown(`no release of stallwatch works in namespace ${namespace}`);
  if (!only) return unknown("no policy file was found in the cluster");
  if (another) return unknown("the cluster has several policy files");

  const metadata = record(only.metadata);
  const origin = `ConfigMap ${text(metadata.namespace)}/${text(metadata.name)}`;
  try {
    return { rules: parsePolicyFile(text(record(only.data)["policy.yaml"])), origin };
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    return unknown(`the policy file in ${origin} is not valid (${error.message})`);
  }
}

/** An administrator can look everywhere. A tenant can only get the ConfigMap, and so must know its name. */
async function findFiles(client: KubeClient, own: string | undefined): Promise<Found> {
  const list = (namespace?: string): Promise<Json[] | undefined> =>
    client.listAll({ resource: configMaps, namespace }, { labelSelector }).catch(ignoring(403));
  const everywhere = await list();
  if (everywhere) return { files: everywhere };

  const places = own === undefined ? [] : await signpostsIn(client, own);
  const usual = places.length === 0 ? await list(USUAL.namespace) : undefined;
  if (usual) return { files: usual };

  const found: Found = { files: [] };
  for (const { namespace, name } of places.length > 0 ? places : [USUAL]) {
    const file = await client.get({ resource: configMaps, namespace, name }).catch(ignoring(403));
    if (file) found.files.push(file);
    else found.refused = places.length > 0 ? ` in ConfigMap ${namespace}/${name}` : "";
  }
  return found;
}

/** Anyone may ask what they are allowed to do in a namespace, unless the server or a proxy has no such route. */
async function signpostsIn(client: KubeClient, namespace: string): Promise<{ namespace: string; name: string }[]> {
  const review = {
    apiVersion: rulesReviews.apiVersion,
    kind: "SelfSubjectRulesReview",
    spec: { namespace },
  } satisfies V1SelfSubjectRulesReview;
  const answer = await client.create({ resource: rulesReviews }, review).catch(ignoring(403, 404, 501));
  const names = records(record(answer?.status).resourceRules).flatMap(({ resourceNames }) => texts(resourceNames));
  return [...new Set(names.filter((name) => name.startsWith(SIGNPOST)))].flatMap((signpost) => {
    const [, home, name] =
      /^([a-z0-9-]{1,63})\/([a-z0-9][a-z0-9.-]{0,252})$/.exec(signpost.slice(SIGNPOST.length)) ?? [];
    return home && name ? [{ namespace: home, name }] : [];
  });
}

function scopeOf({ metadata }: Json): string[] | undefined {
  return stringMap(record(metadata).annotations)[SCOPE]?.split(",");
}
