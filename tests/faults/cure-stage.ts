// What a schedule's curable workflows need of the cluster: their machines, and the webhook.
import { sleep } from "../../sandbox/clock.ts";
import type { Transport } from "../../sandbox/transport.ts";
import { rawMachine } from "../support/machines.ts";
import { type Rig, SECOND } from "../support/rig.ts";
import { isPodDeletion } from "../support/scene.ts";
import { installWebhook } from "../support/webhook.ts";
import { curable } from "./curable.ts";
import type { Plan } from "./plan.ts";
import { podless } from "./podless.ts";
import type { Random } from "./random.ts";

/** The simulated kubelet tries a sandbox every 12 s, so the deletion may land before, as or after the pod starts. */
const SLOWEST_DELETION = 17 * SECOND;

export async function stageCures(rig: Rig, random: Random, plan: Plan) {
  const { kubelet } = rig.sandbox;
  const names = plan.workloads.filter((name) => curable[name]);
  const mending =
    (server: Transport): Transport =>
    async (request) => {
      const name = names.find((one) => curable[one].mendsAsDeleted && request.path.includes(`/pods/${one}-`));
      if (!name || !isPodDeletion(request)) return server(request);
      kubelet.mend(`${name}-0`);
      await sleep(rig.clock, random.between(0, SLOWEST_DELETION));
      // Like a real server, it carries out a request whose sender has given up.
      return server({ ...request, signal: new AbortController().signal });
    };
  if (names.length === 0 && !plan.workloads.some((name) => podless[name])) return { mending };

  const machines = names.flatMap((pool) =>
    (curable[pool].pool ?? []).map((health, index) => ({ name: `${pool}-${index}`, pool, health })),
  );
  for (const { name, pool } of machines) kubelet.addPool({ pool }, [name]);
  kubelet.register();
  for (const { name, pool, health } of machines) {
    // The scheduler prefers a broken machine, so a silent one is broken too.
    if (health !== "healthy") kubelet.break(name, health === "silent" ? "sandbox" : health);
    if (health !== "silent") continue;
    kubelet.silence(name);
    rig.store.put("nodes", rawMachine(name, { labels: { pool }, ready: "Unknown" }));
  }
  const webhook = installWebhook(rig);
  await rig.advance(0);
  return { mending, webhook };
}
