// The workflows whose steps have no pod of their own, and what they need of the cluster.
import { sleep } from "../../sandbox/clock.ts";
import type { Transport } from "../../sandbox/transport.ts";
import { type Rig, SECOND } from "../support/rig.ts";
import { oneStep, steps } from "../support/steps.ts";
import type { Random } from "./random.ts";
import type { Workload } from "./workloads.ts";

const RETRY = { retryStrategy: { limit: 1 } };
/** Each has a quota of its own, for the priority class of its name. */
const refused = (name: string) =>
  oneStep(steps.runsFor(20), { ...RETRY, podSpecPatch: JSON.stringify({ priorityClassName: name }) });
const calling = oneStep({ http: { url: "https://service.example" } }, RETRY);

export const podless: Record<string, Workload & { mended?: [number, number] | "as it is failed" }> = {
  "over-quota": { spec: refused("over-quota"), endings: ["Failed Failed"] },
  "quota-raised": { spec: refused("quota-raised"), mended: [0, 40 * SECOND], endings: ["Succeeded"] },
  "quota-raised-late": {
    spec: refused("quota-raised-late"),
    mended: [100 * SECOND, 170 * SECOND],
    endings: ["Succeeded", "Failed Succeeded", "Failed Failed"],
  },
  "quota-raised-as-failed": {
    spec: refused("quota-raised-as-failed"),
    mended: "as it is failed",
    endings: ["Succeeded", "Failed Succeeded"],
  },
  "agent-stalls": { spec: calling, endings: ["Failed Failed"] },
  "agent-mended": { spec: calling, mended: [25 * SECOND, 70 * SECOND], endings: ["Succeeded", "Failed Succeeded"] },
};

/** Returns what stands between the watchdog and the API server. */
export function stagePodless({ store, clock, addSecret }: Rig, namespace: string, random: Random, workloads: string[]) {
  const name = workloads.find((one) => podless[one]);
  const { mended, spec } = podless[name] ?? {};
  const scopeSelector = { matchExpressions: [{ values: [name] }] };
  const allow = (pods: string) =>
    store.put("resourcequotas", { metadata: { namespace, name }, spec: { hard: { pods }, scopeSelector } });
  const mend = () => (spec === calling ? addSecret(namespace, "default.service-account-token") : allow("5"));
  if (name) allow("0");
  if (Array.isArray(mended)) clock.after(random.between(...mended), mend);
  return (server: Transport): Transport =>
    async (request) => {
      if (mended !== "as it is failed" || !request.path.endsWith(name) || !request.body?.includes("last-failure"))
        return server(request);
      mend();
      await sleep(clock, random.between(0, 11 * SECOND));
      return server({ ...request, signal: new AbortController().signal });
    };
}
