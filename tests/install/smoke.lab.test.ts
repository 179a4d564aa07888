import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { apply, BUSYBOX, describeInLab, kubectl, removeNamespaces } from "../lab/lab.ts";
import { eventually } from "../support/eventually.ts";
import { createHome, doctor, helm, install, leftovers, logsOf, uninstall } from "./release.ts";
import { createTeam, expectFailedAndRetried, startArgoModel, submitLoop } from "./workload.ts";

const PATIENCE = 300_000;

describeInLab("the chart with its defaults, and the model of Argo", () => {
  let home, team, argo;
  beforeAll(async () => {
    [home, team] = await Promise.all([createHome(), createTeam()]);
    argo = startArgoModel();
    await install(home, { policy: { deadlines: { ImageNotFound: "2s" } } });
  }, PATIENCE);
  afterAll(async () => {
    argo?.stop();
    await uninstall(home);
    await removeNamespaces(home, team);
  }, PATIENCE);

  test(
    "doctor finds nothing wrong",
    async () => {
      // A pod for it to try its patch on. No scheduler takes it.
      const metadata = { namespace: team, name: "queued", labels: { "workflows.argoproj.io/workflow": "queued" } };
      const spec = { schedulerName: "none", containers: [{ name: "main", image: BUSYBOX }] };
      await apply({ apiVersion: "v1", kind: "Pod", metadata, spec });
      const { findings, status } = await eventually(() => {
        const result = doctor();
        expect(result.problems).toEqual([]);
        return result;
      });
      await kubectl("delete", "pod", "queued", "--namespace", team);
      expect(findings.find(({ check }) => check === "marking").message).toContain("as the watchdog's account");
      expect(findings.filter(({ check, status }) => status === "skipped" && check !== "argo")).toEqual([]);
      expect(status).toBe(0);
    },
    PATIENCE,
  );

  test(
    "helm test passes",
    async () => {
      expect(await helm("test", "stallwatch", "-n", home)).toMatch(/Phase:\s+Succeeded/);
    },
    PATIENCE,
  );

  test(
    "a loop on a missing image is stamped, failed and retried, and no request is forbidden",
    async () => {
      await submitLoop(team, "loop");
      await expectFailedAndRetried(team, "loop");
      expect(await logsOf(home)).not.toMatch(/HTTP 403/);
    },
    PATIENCE,
  );

  test(
    "an uninstall leaves nothing behind",
    async () => {
      expect(await leftovers(home)).toContain("secret/stallwatch-tls");
      await uninstall(home);
      await eventually(async () => expect(await leftovers(home)).toEqual([]));
    },
    PATIENCE,
  );
});
