import { MINUTE, openRig, SECOND } from "./rig.ts";
import { oneStep, steps } from "./steps.ts";
import { installWebhook } from "./webhook.ts";

export const RETRIED = { ...steps.runsFor(20), retryStrategy: { limit: 1 } };

/** An enforcing namespace whose quota allows `pods`, a webhook, and a watchdog that a test can come between. */
export async function refusingCluster({
  policy = "deadlines: { QuotaTooSmall: 5m }",
  pods = 0,
  mode = "enforce",
  argo = {},
} = {}) {
  const rig = openRig(policy, { argo });
  let interference;
  const allow = (count: number) =>
    rig.store.put("resourcequotas", {
      metadata: { namespace: "a", name: "team" },
      spec: { hard: { pods: `${count}` } },
    });
  allow(pods);
  rig.setMode("a", mode);
  const webhook = installWebhook(rig);
  const through = (server) => async (request) => (await interference?.(request, server)) ?? server(request);
  const start = () => rig.startWatchdog({ through });
  const watchdog = start();
  // Past the grace that follows a namespace's move to enforce.
  await rig.advance(6 * MINUTE + 10 * SECOND);
  return {
    rig,
    webhook,
    watchdog,
    start,
    allow,
    submit: (template = {}, rest = {}, name = "job") =>
      rig.submit("a", name, { ...oneStep(RETRIED, template), ...rest }),
    interfere: (how) => void (interference = how),
    said: (reason: string) => rig.events(reason, "Workflow").map(({ message }) => message),
  };
}
