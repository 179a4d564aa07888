// `stamping`: 16 kept-alive connections send reviews for the pods of 100 Workflows. After a warm-up, the webhook and a
// bare Fastify take turns for nine rounds. The figure is the median of the rounds' ratios, and only stamped answers
// count.
import { randomUUID } from "node:crypto";
import { timestamp } from "../../../sandbox/objects.ts";
import { newPods } from "../cluster/new-pod.ts";
import { blanksOf, FIRST_STEP } from "../cluster/template.ts";
import { atLeast, atMost, median, reported, type Result } from "../result.ts";
import { cpuSeconds, peakMemory, type Rig } from "../rig.ts";
import type { BareFastify } from "../workers/bare-fastify.ts";
import type { LoadGenerator } from "../workers/load.ts";

const WORKFLOWS = 100;
const ROUNDS = 9;
const ROUND_SECONDS = 1.5;
/** Enough for V8 to have optimised what it is going to. */
const WARM_UP = { requests: 15_000, seconds: 60 };

/** One for a new pod of each Workflow. */
export function reviews(workflows: number): string[] {
  const newPod = newPods("healthy");
  const kind = { group: "", version: "v1", kind: "Pod" };
  const resource = { group: "", version: "v1", resource: "pods" };
  return Array.from({ length: workflows }, (_, at) => {
    const object = newPod(blanksOf(FIRST_STEP + at, timestamp(Date.now()), 0));
    const request = {
      ...{ uid: randomUUID(), kind, resource, requestKind: kind, requestResource: resource },
      ...{ name: object.metadata.name, namespace: object.metadata.namespace, operation: "CREATE" },
      userInfo: { username: "system:serviceaccount:argo:argo", groups: ["system:authenticated"] },
      ...{ object, oldObject: null, dryRun: false, options: { kind: "CreateOptions", apiVersion: "meta.k8s.io/v1" } },
    };
    return JSON.stringify({ kind: "AdmissionReview", apiVersion: "admission.k8s.io/v1", request });
  });
}

export async function stamping(rig: Rig): Promise<Result[]> {
  const { identity } = rig.settings;
  const { call: cluster, kubeconfig } = await rig.cluster();
  await cluster.addSteps(["healthy"], WORKFLOWS, 0, 0);
  const webhook = { ...(await rig.serve("webhook", kubeconfig)), expected: '"patch":"' };
  const { child, call } = rig.worker<BareFastify>("bare-fastify");
  const bare = { child, port: await call.listen(identity), expected: '"allowed":true' };
  const generator = rig.worker<LoadGenerator>("load").call;
  const bodies = reviews(WORKFLOWS);

  async function round(
    { child, port, expected }: typeof bare,
    seconds: number,
  ): Promise<{ rate: number; cpu: number }> {
    const before = cpuSeconds(child);
    const sent = await generator.send({ ca: identity.ca, port, bodies, seconds, expected });
    return { rate: sent.answers / sent.seconds, cpu: ((cpuSeconds(child) - before) * 1e6) / sent.answers };
  }
  for (const server of [bare, webhook]) {
    for (let seconds = 0, sent = 0; sent < WARM_UP.requests && seconds < WARM_UP.seconds; seconds += 3)
      sent += 3 * (await round(server, 3)).rate;
  }
  const rounds = [];
  while (rounds.length < ROUNDS)
    rounds.push({ bare: await round(bare, ROUND_SECONDS), webhook: await round(webhook, ROUND_SECONDS) });

  const ratio = median(rounds.map((one) => one.webhook.rate / one.bare.rate));
  return [
    atLeast("Stamping throughput over TLS, against Fastify doing nothing", "x", ratio, 0.8),
    reported(
      "Stamps for each second of CPU time, against Fastify doing nothing",
      "x",
      median(rounds.map((one) => one.bare.cpu / one.webhook.cpu)),
    ),
    reported("Stamping throughput over TLS", "a second", median(rounds.map((one) => one.webhook.rate))),
    reported("Baseline: Fastify parsing the same body", "a second", median(rounds.map((one) => one.bare.rate))),
    reported("CPU time for a stamp", "microseconds", median(rounds.map((one) => one.webhook.cpu))),
    reported("Baseline: Fastify's CPU time for a request", "microseconds", median(rounds.map((one) => one.bare.cpu))),
    atMost("Webhook peak RSS at full throughput", "MiB", peakMemory(webhook.child), 128),
    reported("Baseline: Fastify's peak RSS", "MiB", peakMemory(bare.child)),
  ];
}
