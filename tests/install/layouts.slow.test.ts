import { X509Certificate } from "node:crypto";
import { afterEach, beforeEach, expect, jest, test } from "@jest/globals";
import { keys } from "../../core/argo/names.ts";
import { issueAuthority, issueServing } from "../../certs/issue.ts";
import { issueEcdsa } from "../certs/ecdsa.ts";
import { apply, describeInLab, describeOnRealArgo, kubectl, removeNamespaces } from "../lab/lab.ts";
import { startArgo } from "../lab/real-argo.ts";
import { eventually } from "../support/eventually.ts";
import { createHome, doctor, helm, install, leftovers, logsOf, podsIn, servedBy, uninstall } from "./release.ts";
import * as work from "./workload.ts";

jest.setTimeout(400_000);
const policy = { deadlines: { ImageNotFound: "2s" } };
let home, team, argo;

function withNamespaces() {
  beforeEach(async () => {
    [home, team] = await Promise.all([createHome(), work.createTeam("Enforce")]);
  });
  afterEach(async () => {
    await argo?.stop();
    argo = undefined;
    await uninstall(home);
    await removeNamespaces(home, team);
    await eventually(async () => expect(await leftovers(home)).toEqual([]), { interval: 1000 });
  });
}

const untilHealthy = () => eventually(() => expect(doctor().problems).toEqual([]), { interval: 1000 });

async function expectEnforcement() {
  await untilHealthy();
  await work.submitLoop(team, "loop");
  await work.expectFailedAndRetried(team, "loop");
  expect(await logsOf(home)).not.toMatch(/HTTP 403/);
}

describeOnRealArgo("on real Argo", () => {
  withNamespaces();

  test("the default layout stamps, fails and retries a loop, and checks what is submitted", async () => {
    argo = await startArgo({ DEFAULT_REQUEUE_TIME: "1s" });
    await install(home, { policy });
    await expectEnforcement();

    const typo = `${keys.deadline}.ImageNotFuond=5m`;
    await expect(kubectl("annotate", "-n", team, "workflow/loop", typo)).rejects.toThrow(/ImageNotFound/);
    await expect(kubectl("annotate", "namespace", team, typo)).rejects.toThrow(/ImageNotFound/);
    const spec = { podMetadata: { annotations: { [`${keys.deadline}.ImageNotFuond`]: "5m" } } };
    const template = {
      apiVersion: "argoproj.io/v1alpha1",
      kind: "ClusterWorkflowTemplate",
      metadata: { name: "typo" },
    };
    await expect(apply({ ...template, spec })).rejects.toThrow(/ImageNotFound/);
  });
});

describeInLab("with the model of Argo", () => {
  withNamespaces();

  test("the sidecar layout, limited to one namespace, does the same with an account for each container", async () => {
    argo = work.startArgoModel();
    await install(home, { policy, namespaces: [team], watchdog: { sidecar: true }, networkPolicy: { enabled: true } });
    expect(await podsIn(home, "watchdog")).toEqual([]);
    await expectEnforcement();
    expect(await helm("test", "stallwatch", "-n", home)).toMatch(/Phase:\s+Succeeded/);

    const may = (account, ...request) =>
      kubectl("auth", "can-i", `--as=system:serviceaccount:${home}:stallwatch-${account}`, ...request).then(
        () => true,
        () => false,
      );
    expect({
      watchdogHere: await may("watchdog", "patch", "pods", "-n", team),
      watchdogElsewhere: await may("watchdog", "patch", "pods", "-n", "default"),
      watchdogKeys: await may("watchdog", "get", "secret/stallwatch-tls", "-n", home),
      webhookPods: await may("webhook", "patch", "pods", "-n", team),
      webhookToken: await may("webhook", "get", "secret/stallwatch-watchdog", "-n", home),
    }).toEqual({
      watchdogHere: true,
      watchdogElsewhere: false,
      watchdogKeys: false,
      webhookPods: false,
      webhookToken: false,
    });

    await kubectl("delete", "-n", team, "rolebinding/stallwatch-watchdog-work");
    await eventually(() =>
      expect(doctor().problems).toContainEqual(
        expect.objectContaining({ check: "permissions", message: expect.stringContaining(`pods in ${team}`) }),
      ),
    );
  });

  test("an existing Secret is trusted, and replaced by one with an ECDSA key and another CA without a gap", async () => {
    const hosts = [`stallwatch-webhook.${home}.svc`];
    const authority = await issueAuthority(Date.now());
    const supply = ({ key, cert, ca }) => {
      const stringData = { "tls.key": key, "tls.crt": cert, "ca.crt": ca };
      return apply({ apiVersion: "v1", kind: "Secret", metadata: { namespace: home, name: "own" }, stringData });
    };
    await supply({ ...(await issueServing(authority, hosts, Date.now())), ca: authority.cert });
    await install(home, { certificates: { existingSecret: "own" }, watchdog: { replicas: 1 } });
    await untilHealthy();

    const next = await issueEcdsa(hosts);
    const wanted = new X509Certificate(next.cert).toString();
    const tally = await work.underStream(team, async () => {
      await supply(next);
      // A change to a pod makes the kubelet refresh its volumes now, and not in a minute.
      await kubectl("annotate", "-n", home, "pods", "--all", "refresh=now");
      const limits = { timeout: 180_000, interval: 1000 };
      await eventually(async () => expect(await servedBy(home)).toEqual([wanted, wanted]), limits);
    });
    expect(tally).toMatchObject({ refused: [], unstamped: [] });
    expect((await podsIn(home, "webhook")).map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([
      0, 0,
    ]);

    // New pods, so that the API server has to shake hands with the new certificate.
    await kubectl("delete", "-n", home, "pods", "-l", "app.kubernetes.io/component=webhook");
    await untilHealthy();
    await kubectl("delete", "-n", home, "secret/own");
  });

  test("a release that has written its own caBundle hands it over to Helm without a conflict", async () => {
    await install(home, { watchdog: { replicas: 1 } });
    await untilHealthy();
    const { key, cert, ca } = await issueEcdsa([`stallwatch-webhook.${home}.svc`]);
    const stringData = { "tls.key": key, "tls.crt": cert };
    await apply({ apiVersion: "v1", kind: "Secret", metadata: { namespace: home, name: "own" }, stringData });
    await install(home, { certificates: { existingSecret: "own", caBundle: ca }, watchdog: { replicas: 1 } });
    await untilHealthy();
    await kubectl("delete", "-n", home, "secret/own");
  });

  test("the watchdog's Lease has the API priority of leader elections", async () => {
    await install(home, { watchdog: { replicas: 1 } });
    const { minor } = JSON.parse(await kubectl("get", "--raw", "/version"));
    if (Number.parseInt(minor) < 29) return expect(await kubectl("get", "flowschemas")).not.toContain("stallwatch");
    const renewals =
      /^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="stallwatch-watchdog",priority_level="leader-election"\} [1-9]/m;
    await eventually(async () => expect(renewals.test(await kubectl("get", "--raw", "/metrics"))).toBe(true), {
      interval: 1000,
    });
  });
});
