import { describe, expect } from "@jest/globals";
import { pino } from "pino";
import { ServedCertificate } from "../../certs/source.ts";
import { KubeClient } from "../../kube/client.ts";
import { parsePolicyFile } from "../../core/policy/policy-file.ts";
import { startWatchdog } from "../../watchdog/watchdog.ts";
import { startWebhook } from "../../webhook/server.ts";
import { simulatedCluster } from "../support/cluster.ts";
import { loopbackIdentity } from "../support/identity.ts";
import { MAX_WORKFLOW_SIZE, POLICY } from "./backend.ts";
import { acceptanceSuite } from "./suite.ts";

describe("on the simulated cluster", () =>
  acceptanceSuite({
    cluster: () => simulatedCluster({ maxWorkflowSize: MAX_WORKFLOW_SIZE }),

    async product({ transport, clock }, parts) {
      const identity = await loopbackIdentity();
      const rules = parsePolicyFile(POLICY);
      const complaints = [];
      const log = pino({ level: "warn" }, { write: (line) => complaints.push(line) });
      const common = { client: new KubeClient(transport, clock), log, rules: () => rules };
      const certificate = new ServedCertificate(identity);
      const webhook = await startWebhook({ ...common, certificate, host: "127.0.0.1", port: 0 });
      const watchdog = parts === "both" ? await startWatchdog(common) : undefined;
      return {
        port: webhook.port,
        ca: identity.ca,
        async stop() {
          await Promise.all([watchdog?.stop(), webhook.stop()]);
          expect(complaints).toEqual([]);
        },
      };
    },

    argoGet: async (run) => (await run.nodes()).map(({ message }) => message).join("\n"),
  }));
