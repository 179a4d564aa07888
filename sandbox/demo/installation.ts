import { pino } from "pino";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { ServedCertificate } from "../../certs/source.ts";
import { KubeClient } from "../../kube/client.ts";
import { defaultRules, type Rules } from "../../core/policy/rules.ts";
import type { Clock } from "../clock.ts";
import type { Sandbox } from "../sandbox.ts";
import { DEFAULT_STATE } from "../../watchdog/state.ts";
import { startWatchdog } from "../../watchdog/watchdog.ts";
import { startWebhook } from "../../webhook/server.ts";
import { mutatingWebhooks } from "./webhooks.ts";

const HOST = "127.0.0.1";

/** Does for the simulated cluster what the chart does for a real one. Returns the undoing. */
export async function install({ api, client }: Sandbox, clock: Clock): Promise<() => Promise<void>> {
  const authority = await issueAuthority(Date.now());
  const certificate = new ServedCertificate(await issueServing(authority, [HOST], Date.now()));
  const common = {
    client: new KubeClient(api.transportAs("stallwatch"), clock),
    log: pino({ level: "warn" }, process.stderr),
    rules: (): Rules => defaultRules,
  };
  await client.create({ plural: "configmaps", namespace: DEFAULT_STATE.namespace }, { metadata: DEFAULT_STATE });
  const webhook = await startWebhook({ ...common, certificate, state: DEFAULT_STATE, host: HOST, port: 0 });
  const watchdog = await startWatchdog(common);

  const clientConfig = { url: `https://${HOST}:${webhook.port}/mutate`, caBundle: btoa(authority.cert) };
  await client.create({ plural: "mutatingwebhookconfigurations" }, mutatingWebhooks(clientConfig));
  return async () => void (await Promise.all([watchdog.stop(), webhook.stop()]));
}
