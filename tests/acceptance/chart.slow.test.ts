// The acceptance scenarios with the chart's own pods, accounts and webhook configurations, under real Argo.
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { load } from "js-yaml";
import { createHome, install, logsOf, uninstall } from "../install/release.ts";
import { createTeam, isStamped } from "../install/workload.ts";
import { describeOnRealArgo, removeNamespaces } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { POLICY } from "./backend.ts";
import { labBackend } from "./lab-backend.ts";
import { reportRestaging } from "./restaging.ts";
import { restraint } from "./restraint.ts";
import { sceneOn } from "./scene.ts";
import { stalls } from "./stalls.ts";

const TIMEOUT_MS = 600_000;
/** It depends on a namespace label that only the acceptance suite's own webhook configuration excludes. */
const WITHOUT_WEBHOOK = "a pod that the webhook never saw is failed all the same";

describeOnRealArgo("installed by the chart, under real Argo", () => {
  const backend = labBackend("real", 10_000);
  let cluster, releaseNamespace, probeNamespace;
  reportRestaging();

  beforeAll(async () => {
    cluster = await backend.cluster();
    [releaseNamespace, probeNamespace] = await Promise.all([createHome(), createTeam()]);
    await install(releaseNamespace, { policy: load(POLICY) });
    await eventually(async () => expect(await isStamped(probeNamespace)).toBe(true));
  }, TIMEOUT_MS);

  afterAll(async () => {
    try {
      expect(await logsOf(releaseNamespace)).not.toMatch(/HTTP 403/);
    } finally {
      await uninstall(releaseNamespace);
      await removeNamespaces(releaseNamespace, probeNamespace);
      await cluster.stop();
    }
  }, TIMEOUT_MS);

  for (const [name, runScenario] of Object.entries({ ...stalls, ...restraint })) {
    if (name !== WITHOUT_WEBHOOK) test.concurrent(name, () => runScenario(sceneOn(cluster, backend)), TIMEOUT_MS);
  }
});
