import { keys } from "../../../core/argo/names.ts";
import { ignoring } from "../../../sandbox/client.ts";
import type { Pod } from "../../../sandbox/objects.ts";
import { stamped } from "../cluster/template.ts";
import { atMost, median, percentile, reported, type Result } from "../result.ts";
import type { Rig } from "../rig.ts";
import { waitFor } from "../waiting.ts";
import type { BareFastify } from "../workers/bare-fastify.ts";
import type { LabApi } from "./api.ts";

const ADMISSION = "admissionregistration.k8s.io";
/** The label that says which kind of admission a namespace's pods go through. */
const ARM = "bench.stallwatch.io/arm";
const WARM_UP = 100;
const PODS = 300;

const STAMP = stamped()[keys.policy]!;
const STAMP_PATH = `/metadata/annotations/${keys.policy.replace("/", "~1")}`;
const rule = { operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] };
const selecting = (arm: string): object => ({ namespaceSelector: { matchLabels: { [ARM]: arm } } });

function addWebhook(
  api: LabApi,
  arm: string,
  port: number,
  ca: string,
  reinvocationPolicy = "IfNeeded",
): Promise<unknown> {
  const webhook = {
    name: "pods.stallwatch.io",
    clientConfig: { url: `https://127.0.0.1:${port}/mutate`, caBundle: btoa(ca) },
    rules: [rule],
    ...selecting(arm),
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    reinvocationPolicy,
    // Unlike an installation: a call that fails must not pass for a quick one.
    failurePolicy: "Fail",
  };
  const configuration = { metadata: { name: `bench-${arm}` }, webhooks: [webhook] };
  return api.create(`/apis/${ADMISSION}/v1/mutatingwebhookconfigurations`, configuration);
}

/** False if the API server has no such kind. */
async function addPolicy(api: LabApi): Promise<boolean> {
  const metadata = { name: "bench" };
  const expression = `[JSONPatch{op: "add", path: "${STAMP_PATH}", value: ${JSON.stringify(STAMP)}}]`;
  const spec = {
    matchConstraints: { resourceRules: [rule], ...selecting("policy") },
    reinvocationPolicy: "IfNeeded",
    mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
  };
  const root = `/apis/${ADMISSION}/v1beta1/mutatingadmission`;
  if (!(await api.create(`${root}policies`, { metadata, spec }).catch(ignoring(404)))) return false;
  await api.create(`${root}policybindings`, { metadata, spec: { policyName: metadata.name } });
  return true;
}

/** Creates pods one at a time, going round the kinds of admission so that each meets the same conditions. */
export async function creation(rig: Rig, api: LabApi): Promise<Result[]> {
  const { identity } = rig.settings;
  await addWebhook(api, "stallwatch", (await rig.serve("webhook", api.kubeconfig)).port, identity.ca);
  const bare = rig.worker<BareFastify>("bare-fastify").call;
  await addWebhook(api, "idle", await bare.listen(identity), identity.ca);
  const adding = (value: string): string => btoa(JSON.stringify([{ op: "add", path: STAMP_PATH, value }]));
  await addWebhook(api, "canned", await bare.listen(identity, adding(STAMP)), identity.ca);
  // The least that any webhook which changes a pod can cost.
  await addWebhook(api, "least", await bare.listen(identity, adding("1")), identity.ca, "Never");
  const hasPolicy = await addPolicy(api);
  if (!hasPolicy) console.error("Left out: creation's MutatingAdmissionPolicy rows. The API server does not serve it.");

  async function armOf(arm: string, title: string, stamp?: string): Promise<Arm> {
    const { podsPath, nextPod } = await api.namespace({ [ARM]: arm, [keys.mode]: "enforce" });
    const create = async (query = ""): Promise<number | undefined> => {
      const body = JSON.stringify(nextPod());
      const began = performance.now();
      const answer = await api.send("POST", podsPath + query, body);
      const took = performance.now() - began;
      return (JSON.parse(answer) as Pod).metadata.annotations?.[keys.policy] === stamp ? took : undefined;
    };
    // A new policy refuses requests until it has fetched the schema of a pod.
    await waitFor(`${title} to take effect`, 60, () => create("?dryRun=All").catch(ignoring(503)));
    return { title, create, times: [] };
  }
  const none = await armOf("none", "no webhook");
  const ours = await armOf("stallwatch", "stallwatch", STAMP);
  const least = await armOf("least", "a webhook that adds one character", "1");
  const others = [
    await armOf("idle", "a webhook that does nothing"),
    least,
    await armOf("canned", "a webhook with a canned stamp", STAMP),
  ];
  if (hasPolicy) others.push(await armOf("policy", "a MutatingAdmissionPolicy", STAMP));

  const arms = [none, ours, ...others];
  for (let round = -WARM_UP; round < PODS; round++) {
    // Shuffled, because one creation's after-effects slow the next.
    for (const { title, create, times } of arms.toSorted(() => Math.random() - 0.5)) {
      const took = await create(round < 0 ? "?dryRun=All" : "");
      if (took === undefined) throw new Error(`a pod created with ${title} has the wrong stamp`);
      if (round >= 0) times.push(took);
    }
  }

  const name = ({ title }: Arm): string => `Pod creation with ${title}, median against no webhook`;
  const ratio = ({ times }: Arm): number => median(times) / median(none.times);
  return [
    atMost(`Pod creation with stallwatch, median against ${least.title}`, "x", ratio(ours) / ratio(least), 1.1),
    ...[ours, ...others].map((arm) => reported(name(arm), "x", ratio(arm))),
    ...arms.flatMap(({ title, times }) => [
      reported(`Pod creation with ${title}, median`, "ms", median(times)),
      reported(`Pod creation with ${title}, p99`, "ms", percentile(times, 99)),
    ]),
  ];
}

interface Arm {
  title: string;
  /** Milliseconds, or undefined if the pod did not get the stamp that it should have. */
  create: (query?: string) => Promise<number | undefined>;
  times: number[];
}
